"""The control-flow graph, top down in layout order: loops indented, skips on the left, back edges on the right."""

from dataclasses import dataclass
from itertools import groupby

from rematviz_engine.record.schema import Bank, BlockInfo, FunctionSummary

MOST_BOXES = 60
WIDTH = 320
BOX_HEIGHT = 20

_PITCH = 30
_LANE = 6
_LANES = 6
_INDENT = 10
_MARGIN = _LANE * _LANES + 12


@dataclass(frozen=True, slots=True)
class Box:
    x: int
    y: int
    width: int
    name: str
    figure: str
    region: int | None
    is_over: bool


@dataclass(frozen=True, slots=True)
class Graph:
    height: int
    boxes: list[Box]
    forward: list[str]
    backward: list[str]
    is_collapsed: bool


def _collapse(blocks: list[BlockInfo]) -> list[list[BlockInfo]]:
    """Loops first; if that is not enough, stretches of blocks."""
    groups = [[block] for block in blocks]
    if len(groups) > MOST_BOXES:
        runs = ((in_loop, list(run)) for in_loop, run in groupby(blocks, key=lambda block: bool(block["loop_depth"])))
        groups = [group for in_loop, run in runs for group in ([run] if in_loop else [[block] for block in run])]
    if len(groups) > MOST_BOXES:
        size = -(-len(groups) // (MOST_BOXES // 3))
        groups = [[block for group in groups[at : at + size] for block in group] for at in range(0, len(groups), size)]
    return groups


def _lanes(edges: set[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """Short edges lie nearest the boxes, and overlapping ones side by side."""
    lanes: dict[tuple[int, int], int] = {}
    for edge in sorted(edges, key=lambda edge: (abs(edge[0] - edge[1]), edge)):
        taken = {lane for other, lane in lanes.items() if min(other) <= max(edge) and min(edge) <= max(other)}
        lanes[edge] = next((lane for lane in range(_LANES) if lane not in taken), _LANES - 1)
    return lanes


def build_graph(summary: FunctionSummary, bank: Bank) -> Graph:
    groups = _collapse(summary["blocks"])
    boxes = [_box(summary, bank, group, 4 + at * _PITCH) for at, group in enumerate(groups)]
    edges, right = _edges(groups), WIDTH - _MARGIN
    forward = [
        f"M{WIDTH // 2} {boxes[source].y + BOX_HEIGHT}V{boxes[target].y - 1}"
        for source, target in sorted(edges)
        if target == source + 1
    ]
    for (source, target), lane in _lanes({edge for edge in edges if edge[1] > edge[0] + 1}).items():
        start, end = boxes[source], boxes[target]
        forward.append(f"M{start.x} {start.y + 15}H{_MARGIN - 10 - lane * _LANE}V{end.y + 6}H{end.x - 1}")
    backward = [
        f"M{right} {boxes[source].y + 15}H{right + 10 + lane * _LANE}V{boxes[target].y + 5}H{right + 1}"
        for (source, target), lane in _lanes({edge for edge in edges if edge[1] <= edge[0]}).items()
    ]
    return Graph(len(groups) * _PITCH, boxes, forward, backward, len(groups) < len(summary["blocks"]))


def _box(summary: FunctionSummary, bank: Bank, group: list[BlockInfo], y: int) -> Box:
    regions = [summary["regions"][index] for block in group for index in block["regions"]]
    fullest = max(regions, key=lambda region: region["after"][bank], default=None)
    indent = _INDENT * min(3, *(block["loop_depth"] for block in group))
    return Box(
        _MARGIN + indent,
        y,
        WIDTH - 2 * _MARGIN - indent,
        name=f"bb.{group[0]['number']}" + (f"–{group[-1]['number']}" if len(group) > 1 else ""),
        figure=f"R{fullest['index']}  {fullest['after'][bank]}" if fullest else "",
        region=fullest["index"] if fullest else None,
        is_over=any(region["excess_after"] for region in regions),
    )


def _edges(groups: list[list[BlockInfo]]) -> set[tuple[int, int]]:
    """Between boxes. Of the edges within a box, only a loop's way back to its first block is drawn."""
    place = {block["number"]: at for at, group in enumerate(groups) for block in group}
    return {
        (at, place[successor])
        for at, group in enumerate(groups)
        for block in group
        for successor in block["successors"]
        if at != place[successor] or successor == block["loop_header"] == group[0]["number"]
    }
