"""The patches and what-ifs that can be turned on or off on top of a policy."""

from enum import StrEnum


class Switch(StrEnum):
    MULTI_USER = "multi-user"
    MULTI_REGION = "multi-region"
    MULTI_DEF = "multi-def"
    SOP2 = "sop2"
    WHOLE_LOAD = "whole-load"
    DEAD_SCC = "dead-scc"
    CHAINS = "chains"


# Each of these cannot be on without the other.
IMPLIES = {
    Switch.MULTI_REGION: Switch.MULTI_USER,
    Switch.DEAD_SCC: Switch.SOP2,
}

# No LLVM build that this was compared with has these, so they follow the text of their patches.
UNCONFIRMED_SWITCHES = (Switch.SOP2,)


def switches_needing(switch: str) -> list[Switch]:
    """The switch, and those that cannot stay on without it."""
    return [Switch(switch), *(other for other, implied in IMPLIES.items() if implied == switch)]
