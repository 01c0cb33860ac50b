"""The control-flow graph, top down in layout order: loops indented, skips on the left, back edges on the right."""

from dataclasses import dataclass
from itertools import chain, groupby
from math import ceil
from typing import NamedTuple

from rematviz_engine.record.schema import BankKey, BlockInfo, FunctionSummary

MOST_BOXES = 60
WIDTH = 320
BOX_HEIGHT = 20

_PITCH = 30
_LANE = 6
_LANES = 6
_INDENT = 10
_PADDING = 6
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

    @property
    def name_x(self) -> int:
        return self.x + _PADDING

    @property
    def figure_x(self) -> int:
        return self.x + self.width - _PADDING

    @property
    def baseline(self) -> int:
        return self.y + 14


class _Edge(NamedTuple):
    """From one box to another, by their places."""

    source: int
    target: int

    def overlaps(self, other: "_Edge") -> bool:
        return min(other) <= max(self) and min(self) <= max(other)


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
        groups = []
        for in_loop, run in groupby(blocks, key=lambda block: bool(block.loop_depth)):
            stretch = list(run)
            groups += [stretch] if in_loop else [[block] for block in stretch]
    if len(groups) > MOST_BOXES:
        size = ceil(len(groups) / (MOST_BOXES // 3))
        stretches = [groups[at : at + size] for at in range(0, len(groups), size)]
        groups = [list(chain(*stretch)) for stretch in stretches]
    return groups


def _lanes(edges: set[_Edge]) -> dict[_Edge, int]:
    """Short edges lie nearest the boxes, and overlapping ones side by side."""
    lanes: dict[_Edge, int] = {}
    for edge in sorted(edges, key=lambda edge: (abs(edge.source - edge.target), edge)):
        taken = {lane for other, lane in lanes.items() if edge.overlaps(other)}
        lanes[edge] = next((lane for lane in range(_LANES) if lane not in taken), _LANES - 1)
    return lanes


def build_graph(summary: FunctionSummary, bank: BankKey) -> Graph:
    groups = _collapse(summary.blocks)
    boxes = [_box(summary, bank, group, 4 + at * _PITCH) for at, group in enumerate(groups)]
    edges = _edges(groups)
    falls = sorted(edge for edge in edges if edge.target == edge.source + 1)
    skips = _lanes({edge for edge in edges if edge.target > edge.source + 1})
    backs = _lanes({edge for edge in edges if edge.target <= edge.source})
    forward = [_fall_path(boxes[edge.source], boxes[edge.target]) for edge in falls]
    forward += [_skip_path(boxes[edge.source], boxes[edge.target], skips[edge]) for edge in skips]
    backward = [_back_path(boxes[edge.source], boxes[edge.target], backs[edge]) for edge in backs]
    is_collapsed = len(groups) < len(summary.blocks)
    return Graph(len(groups) * _PITCH, boxes, forward, backward, is_collapsed)


def _fall_path(start: Box, end: Box) -> str:
    return f"M{WIDTH // 2} {start.y + BOX_HEIGHT}V{end.y - 1}"


def _skip_path(start: Box, end: Box, lane: int) -> str:
    return f"M{start.x} {start.y + 15}H{_MARGIN - 10 - lane * _LANE}V{end.y + 6}H{end.x - 1}"


def _back_path(start: Box, end: Box, lane: int) -> str:
    right = WIDTH - _MARGIN
    return f"M{right} {start.y + 15}H{right + 10 + lane * _LANE}V{end.y + 5}H{right + 1}"


def _box(summary: FunctionSummary, bank: BankKey, group: list[BlockInfo], y: int) -> Box:
    regions = [summary.regions[index] for block in group for index in block.regions]
    fullest = max(regions, key=lambda region: region.after[bank], default=None)
    indent = _INDENT * min(3, *(block.loop_depth for block in group))
    return Box(
        _MARGIN + indent,
        y,
        WIDTH - 2 * _MARGIN - indent,
        name=f"bb.{group[0].number}" + (f"–{group[-1].number}" if len(group) > 1 else ""),
        figure=f"R{fullest.index}  {fullest.after[bank]}" if fullest else "",
        region=fullest.index if fullest else None,
        is_over=any(region.excess_after for region in regions),
    )


def _edges(groups: list[list[BlockInfo]]) -> set[_Edge]:
    """Between boxes. Of the edges within a box, only a loop's way back to its first block is drawn."""
    place = {block.number: at for at, group in enumerate(groups) for block in group}
    return {
        _Edge(at, place[successor])
        for at, group in enumerate(groups)
        for block in group
        for successor in block.successors
        if at != place[successor] or successor == block.loop_header == group[0].number
    }
