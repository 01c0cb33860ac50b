"""Keep the user's place when a setting changes, and bring it back when the setting does."""

import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from rematviz.store.format import COMPILED_FORMS, Header
from rematviz_engine.options.options import UNSEEN_BY_COMPILERS

_PAGE = re.compile(
    r"/f/(?P<key>[\w.-]+)(?P<below>/(regions/\d+|regs/[\w$~%-]+|steps(/\d+)?|source|compare"
    r"|versions|waves|code|map|allocation|passes|phases/[a-z]+))?",
    re.ASCII,
)
_OF_ANY_MIR = {"bank", "before", "colour", "file", "group", "line", "max_added_work", "q", "sort"}
_OF_ANY_MIR |= {"source", "variable", "view"}
_OF_THE_SAME_MIR = {"band", "debug", "like", "near", "offset", "opcode", "pin", "row", "zoom"}


class Place(NamedTuple):
    """A page of an analysis. With no `key`, it is the analysis's own."""

    key: str
    below: str
    query: list[tuple[str, str]]

    @staticmethod
    def of(page: str, query: str) -> "Place":
        found = _PAGE.fullmatch(page)
        key, below = found.group("key", "below") if found else ("", "")
        return Place(key, below or "", parse_qsl(query))

    @property
    def address(self) -> str:
        page = f"/f/{self.key}{self.below}" if self.key else ""
        return f"{page}?{urlencode(self.query)}" if self.query else page


class Visit(NamedTuple):
    """Exactly where the user was while one menu had one value."""

    setting: str
    value: str
    address: str

    @staticmethod
    def of(text: str) -> "Visit | None":
        words = text.split("|", 2)
        return Visit(*words) if len(words) == len(Visit._fields) else None


def place_after_rerun(
    header: Header, place: Place, changes: dict[str, Any], now: Visit | None, was: Visit | None
) -> str:
    """As much of it as the new analysis is sure to have, with the way back to the rest."""
    if was and now and was.setting == now.setting:
        if str(changes.get(was.setting, "")) == was.value:
            page, _, query = was.address.partition("?")
            return Place.of(page, query).address
        now = was
    is_recompiled = header.form in COMPILED_FORMS and not changes.keys() <= set(UNSEEN_BY_COMPILERS)
    landing = _in_other_mir(place) if is_recompiled else _in_the_same_mir(place)
    if now and landing.address != now.address:
        landing.query.append(("was", "|".join(now)))
    return landing.address


def _in_the_same_mir(place: Place) -> Place:
    """Only the steps have other numbers."""
    query = [each for each in place.query if each[0] in _OF_ANY_MIR | _OF_THE_SAME_MIR]
    asked = dict(place.query)
    if "step" in asked:
        query.append(("after", "true"))
    if place.below == "/map" and asked.get("at", "before") != "before":
        query.append(("at", "after"))
    elif "at" in asked:
        query.append(("at", asked["at"]))
    return place._replace(query=query)


def _in_other_mir(place: Place) -> Place:
    """No row, region or register is the same, so only the tab stays."""
    below = re.sub("^/(regions|regs)/.*", "/map", place.below)
    return Place(place.key, below, [each for each in place.query if each[0] in _OF_ANY_MIR])
