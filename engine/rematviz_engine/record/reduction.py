"""A reduced test, in plain JSON types."""

from typing import Literal

from msgspec import Struct


class Reduction(Struct, frozen=True):
    """`policy`, `enable`, `disable`, `goal`, `force`, `forbid` and `order` are the options that show the decision.

    `register` is the kept register's name in the test, and `original_register` its name in the input. `is_verified`
    says that `compiler` ran the test with its verifier. `is_confirmed` says that its output also bears the decision
    out, as far as `confirmation` tells.
    """

    keep: str
    function: str
    mir: str
    register: str | None
    original_register: str | None
    body_lines: int
    instructions_before: int
    sentence: str
    confirmation: str
    compiler: str | None
    is_verified: bool
    is_confirmed: bool
    policy: str
    enable: list[str]
    disable: list[str]
    goal: int | None
    force: list[str]
    forbid: list[str]
    order: Literal["auto", "as-is"]
