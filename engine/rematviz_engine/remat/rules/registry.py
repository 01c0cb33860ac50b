"""Every reason and every type of evidence that this package defines."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from rematviz_engine.remat import rules
from rematviz_engine.remat.facts import Evidence
from rematviz_engine.remat.rules.rule import Reason


def _classes() -> list[type]:
    modules = [
        import_module(f"{rules.__name__}.{found.name}") for found in iter_modules(rules.__path__)
    ]
    return [
        value for module in modules for value in vars(module).values() if isinstance(value, type)
    ]


@cache
def reasons() -> dict[str, type[Reason]]:
    """By code."""
    found = (each for each in _classes() if issubclass(each, Reason) and hasattr(each, "code"))
    return {each.code: each for each in sorted(found, key=lambda each: each.code)}


@cache
def evidence_types() -> dict[str, type[Evidence]]:
    """By the name that they are stored under."""
    return {each.__name__: each for each in _classes() if issubclass(each, Evidence)}
