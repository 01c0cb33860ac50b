"""Two analyses side by side: what they were asked differently, and which functions differ."""

from dataclasses import dataclass

from typing_extensions import TypedDict

from rematviz.ids import make_id
from rematviz.jobs.request import UNSEEN_BY_COMPILERS
from rematviz.store.format import COMPILED_FORMS, FunctionBrief, Header
from rematviz.store.reader import StoredAnalysis
from rematviz.views.function import StoredFunction
from rematviz.views.function_comparison import (
    FunctionComparison,
    alignment_of,
    compare_functions,
    ends_differently,
    pair_regions,
    parting_of,
)
from rematviz_engine.facade.records import Alignment
from rematviz_engine.facade.sentences import (
    builds_difference,
    comparison_message,
    difference_sentence,
    differing_functions_message,
    policy_phrase,
)

_DIGITS_SHOWN = 6


class FunctionPair(TypedDict):
    name: str
    a: FunctionBrief | None
    b: FunctionBrief | None
    differs: bool
    difference: str


class Comparison(TypedDict):
    """`function` is filled for the function asked for, or for the only one."""

    a: str
    b: str
    label_a: str
    label_b: str
    differs_in: list[str]
    message: str
    functions: list[FunctionPair]
    function: FunctionComparison | None


@dataclass(frozen=True, slots=True)
class ComparisonLayout:
    """What the page needs beyond the JSON."""

    paths: dict[str, str]  # of each side's own page, by "a" and "b"
    swapped_key: str | None  # the function to ask for once the sides are swapped
    mentions_a: bool  # whether the registers in the message are A's
    differing: list[FunctionPair]
    alike: list[FunctionPair]


def comparison_layout(view: Comparison) -> ComparisonLayout:
    detail = view["function"]
    paths = {"a": f"/a/{view['a']}", "b": f"/a/{view['b']}"}
    mentions_a = False
    if detail:
        paths["a"] += f"/f/{detail['key_a']}"
        paths["b"] += f"/f/{detail['key_b']}"
        first = detail["first_difference"]
        mentions_a = first is None or first["a"] is not None
    return ComparisonLayout(
        paths=paths,
        swapped_key=detail["key_b"] if detail and len(view["functions"]) > 1 else None,
        mentions_a=mentions_a,
        differing=[pair for pair in view["functions"] if pair["differs"]],
        alike=[pair for pair in view["functions"] if not pair["differs"]],
    )


def build_comparison(
    a: StoredAnalysis,
    b: StoredAnalysis,
    key: str | None,
    offset: int = 0,
) -> Comparison:
    is_same_upload = a.header["source_digest"] == b.header["source_digest"]
    is_same_mir = is_same_upload and _what_made_the_mir(a.header) == _what_made_the_mir(b.header)
    pairs = _pair_functions(a.header["functions"], b.header["functions"])
    alignments = [_describe(pair, a, b, is_same_mir) for pair in pairs]
    place = a.number_of(key) if key else 0
    first = _function_or_first(a, pairs[place]["a"])
    second = _function_or_first(b, pairs[place]["b"])
    message = differing_functions_message(sum(pair["differs"] for pair in pairs), len(pairs))
    detail = None
    if (key or len(pairs) == 1) and (alignment := alignments[place]):
        detail = compare_functions(first, second, alignment, offset)
        message = comparison_message(
            first.record, second.record, alignment.edits, parting_of(detail), names_settings=not is_same_upload
        )
    differs_in = _differs_in(first, second, is_same_upload)
    return {
        "a": a.id,
        "b": b.id,
        "label_a": _label(first, second, differs_in),
        "label_b": _label(second, first, differs_in),
        "differs_in": differs_in,
        "message": message,
        "functions": sorted(pairs, key=lambda pair: not pair["differs"]),
        "function": detail,
    }


def _what_made_the_mir(header: Header) -> object:
    """Source and IR give other MIR, with other register names, under other settings or another compiler."""
    if header["form"] not in COMPILED_FORMS:
        return None
    seen = {name: value for name, value in header["options"].items() if value and name not in UNSEEN_BY_COMPILERS}
    compilers = header["compiler"], header.get("chosen_compiler")
    return seen, compilers, header.get("source_options"), header.get("includes_digest")


def _function_or_first(analysis: StoredAnalysis, brief: FunctionBrief | None) -> StoredFunction:
    brief = brief or analysis.header["functions"][0]
    return StoredFunction(analysis, brief["key"])


def _is_analysed(brief: FunctionBrief | None) -> bool:
    return brief is not None and brief["status"] == "analysed"


def _label(function: StoredFunction, other: StoredFunction, differs_in: list[str]) -> str:
    """Two files that have one name are told apart by the start of their hashes."""
    header = function.analysis.header
    summary = function.summary
    options = header["options"]
    by_hand = [f"{verb} {' '.join(options[verb])}" for verb in ("force", "forbid") if options[verb]]
    if options["goal"]:
        by_hand.append(f"goal {options['goal']}")
    is_namesake = "upload" in differs_in and header["filename"] == other.analysis.header["filename"]
    output = _output_digest(function.analysis)
    settings = [
        f"{header['filename']} #{header['source_digest'][:_DIGITS_SHOWN]}" if is_namesake else header["filename"],
        f"output #{output[:_DIGITS_SHOWN]}" if output else "",
        summary["target"],
        policy_phrase(summary),
        f"order {summary['order']}",
        header.get("chosen_compiler"),
        " ".join([*_clang_flags(header), *options.get("llc_flags", ())]),
    ]
    return ", ".join(filter(None, settings + by_hand))


def _output_digest(analysis: StoredAnalysis) -> str:
    return analysis.load("after", make_id) if analysis.header["has_after"] else ""


def _clang_flags(header: Header) -> list[str]:
    return list(header.get("source_options", {}).get("flags", ()))


def _scheduler(function: StoredFunction) -> str | None:
    compiler = function.summary["compiler"]
    return compiler["version"] if compiler and function.summary["order"] == "llc" else None


def _differs_in(a: StoredFunction, b: StoredFunction, is_same_upload: bool) -> list[str]:
    ours = a.analysis.header["options"]
    theirs = b.analysis.header["options"]
    changed = (name for name in ours if (ours[name] or None) != (theirs.get(name) or None))
    names = [name for name in changed if name not in ("target", "policy", "enable", "disable", "versions")]
    is_same_policy = a.summary["policy"] == b.summary["policy"]
    differences = {
        "upload": not is_same_upload,
        "compiler's output": _output_digest(a.analysis) != _output_digest(b.analysis),
        "target": a.summary["target"] != b.summary["target"],
        "policy": not is_same_policy,
        **dict.fromkeys((name.replace("_", " ") for name in names), True),
        "switches": is_same_policy and a.summary["switches"] != b.summary["switches"],
        "order": a.summary["order"] != b.summary["order"],
        "compiler": len({_scheduler(a), _scheduler(b)} - {None}) > 1,
        "clang flags": _clang_flags(a.analysis.header) != _clang_flags(b.analysis.header),
        "rematviz's model": a.analysis.header["model_version"] != b.analysis.header["model_version"],
    }
    return [name for name, differs in differences.items() if differs]


def _pair_functions(ours: list[FunctionBrief], theirs: list[FunctionBrief]) -> list[FunctionPair]:
    """All of `ours` first, in their order."""
    unpaired = {brief["key"]: brief for brief in theirs}
    is_one_each = len(ours) == len(theirs) == 1
    sides = [(a, unpaired.pop(theirs[0]["key"] if is_one_each else a["key"], None)) for a in ours]
    pairs: list[FunctionPair] = [
        {"name": a["name"], "a": a, "b": b, "differs": True, "difference": ""} for a, b in sides
    ]
    return pairs + [
        {"name": b["name"], "a": None, "b": b, "differs": True, "difference": ""} for b in unpaired.values()
    ]


def _describe(pair: FunctionPair, a: StoredAnalysis, b: StoredAnalysis, is_same_mir: bool) -> Alignment | None:
    """Fills in the pair's difference. There is an alignment where both sides were analysed."""
    ours, theirs = pair["a"], pair["b"]
    alignment = None
    if ours is None or theirs is None:
        pair["difference"] = f"Only {'A' if ours else 'B'} has it."
    elif _is_analysed(ours) and _is_analysed(theirs):
        first = StoredFunction(a, ours["key"])
        second = StoredFunction(b, theirs["key"])
        alignment = alignment_of(first, second, is_same_mir)
        regions_changed = sum(map(ends_differently, pair_regions(first, second, alignment)))
        pair["difference"] = difference_sentence(
            first.record,
            second.record,
            alignment,
            regions_changed,
            names_settings=a.header["source_digest"] != b.header["source_digest"],
        )
    elif ours.get("built") or theirs.get("built"):
        pair["difference"] = builds_difference(ours.get("built"), theirs.get("built"))
    elif ours["status"] != theirs["status"]:
        pair["difference"] = f"It is {ours['status']} in A, and {theirs['status']} in B."
    pair["differs"] = bool(pair["difference"])
    return alignment
