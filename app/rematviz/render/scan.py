"""A scan, and the changes between two, as plain text or as Markdown."""

from collections.abc import Sequence

from rematviz.render.document import Block, Items, Lead, Link, Paragraph, Section, Table
from rematviz_engine.explain.text import shortened
from rematviz_engine.names import short_title
from rematviz_engine.scan.changes import ScanDiff
from rematviz_engine.scan.result import Kernel, Scan, Skipped, limiter_of, waves_of

MOST_IN_A_COMMENT = 50
TOTAL_NAMES = {
    "occupancy": "Waves",
    "vgprs": "VGPRs",
    "vgpr_spills": "Spilled VGPRs",
    "sgpr_spills": "Spilled SGPRs",
    "scratch_bytes": "Bytes of scratch",
}

_LONGEST_NAME = 90
_LONGEST_REASON = 400


def spills_cell(kernel: Kernel) -> str:
    """VGPRs go to memory, and SGPRs to the lanes of a VGPR."""
    built = kernel.built
    kinds = [
        f"{built.vgpr_spills:,}" if built.vgpr_spills else "",
        f"{built.sgpr_spills:,} SGPR" if built.sgpr_spills else "",
        "in a callee" if built.spilling_callees else "",
    ]
    is_unknown = built.vgpr_spills is None or built.may_spill_in_callees
    return " + ".join(filter(None, kinds)) or ("?" if is_unknown else "0")


def scratch_cell(kernel: Kernel) -> str:
    return f"{'≥' if kernel.built.has_dynamic_stack else ''}{kernel.built.scratch_bytes:,}"


def scan_blocks(scan: Scan, most: int | None, url: str | None = None) -> list[Block]:
    shown = scan.kernels[:most]
    has_agprs = any(kernel.built.agprs for kernel in shown)
    has_files = len({kernel.file for kernel in scan.kernels}) > 1
    rows = [
        [
            "Waves",
            "Limit",
            "VGPRs",
            "AGPRs",
            "SGPRs",
            "Spills",
            "Scratch",
            "LDS",
            "Target",
            "Kernel",
            "File",
        ]
    ]
    for kernel in shown:
        built = kernel.built
        figures = [
            waves_of(built),
            limiter_of(built),
            *map(str, (built.vgprs, built.agprs, built.sgprs)),
        ]
        memory = [spills_cell(kernel), scratch_cell(kernel), f"{built.lds_bytes:,}"]
        label = shortened(f"{kernel.label} {kernel.variant}".strip(), _LONGEST_NAME)
        rows.append([*figures, *memory, kernel.target, label.replace("\n", " "), kernel.file])
    wanted = [name for name in rows[0] if {"AGPRs": has_agprs, "File": has_files}.get(name, True)]
    columns = [rows[0].index(name) for name in wanted]
    return [
        Lead(scan.message),
        Table([[row[column] for column in columns] for row in rows]),
        Paragraph([_rest(len(shown), len(scan.kernels), "worst"), *scan.notes]),
        _skipped(scan.skipped, most),
        Link(url),
    ]


def diff_blocks(diff: ScanDiff, most: int | None, url: str | None = None) -> list[Block]:
    shown = diff.changed[:most]
    rows = [["", "Kernel", "Target", "File", "What changes"]]
    for each in shown:
        label = shortened(short_title(each.name, each.title), _LONGEST_NAME).replace("\n", " ")
        rows.append([each.effect, label, each.target, each.file, each.summary])
    totals = [["In all, on both sides", "Old", "New"]]
    for name, total in diff.totals.items():
        if total.old != total.new:
            totals.append([TOTAL_NAMES[name], f"{total.old:,}", f"{total.new:,}"])
    return [
        Lead(diff.message),
        Table(rows),
        Paragraph([_rest(len(shown), len(diff.changed), "first")]),
        Table(totals),
        _skipped(diff.skipped, most),
        Link(url),
    ]


def _rest(shown: int, total: int, which: str) -> str:
    return (
        f"These are the {which} {shown:,} of {total:,}. The JSON has them all."
        if shown < total
        else ""
    )


def _skipped(skipped: Sequence[Skipped], most: int | None) -> Block:
    if not skipped:
        return Paragraph([])
    shown = skipped[:most]
    reasons = [f"{each.file}: {shortened(each.reason, _LONGEST_REASON)}" for each in shown]
    rest = Paragraph([_rest(len(shown), len(skipped), "first")])
    return Section(f"Not read: {len(skipped):,}", [Items(reasons), rest], is_folded=True)
