"""What the switches and the fates are called."""

from rematviz_engine.remat.fates import Fate
from rematviz_engine.remat.switches import Switch

SWITCH_MEANINGS = {
    Switch.MULTI_USER: "PR 214725: several users in one region",
    Switch.MULTI_REGION: "PR 215598: users in several regions",
    Switch.MULTI_DEF: "PR 197580: a register built by several instructions",
    Switch.SOP2: "PR 187084: SOP2 opcodes are rematerializable",
    Switch.WHOLE_LOAD: "PR 225209: wide scalar loads are not narrowed",
    Switch.DEAD_SCC: "What-if: move an instruction that writes SCC to where SCC is dead",
    Switch.CHAINS: "What-if: copy unavailable inputs along with the register",
}

FATE_LABELS = {
    Fate.REJECTED: "rejected",
    Fate.REMATERIALIZED: "moved",
    Fate.ROLLED_BACK: "moved, then rolled back",
    Fate.OUTRANKED: "outranked",
    Fate.NOT_NEEDED: "goal already met",
    Fate.PLAN_DROPPED: "chosen, but the plan was dropped",
    Fate.NOT_CHOSEN: "not chosen",
    Fate.NOT_CONSIDERED: "not considered",
    Fate.COPY: "a copy",
    Fate.UNDEFINED: "never defined",
}
