"""Block frequencies, to the last integer: blocks that should tie often differ by one, and that can decide an order.

Mass flows from a loop's header to its exits; the loop then counts as one node of the level around it. Blocks are
named by their rank in reverse post-order. `irr_loop` profile weights are not read.
"""

from dataclasses import dataclass, field
from fractions import Fraction

from rematviz_engine.analysis.cfg import ControlFlow

_FULL = 2**64 - 1
_INFINITE_LOOP_TRIPS = 4096
_HOTTEST = 2**54

_Edges = list[tuple[int, int]]  # (target, weight)


@dataclass(eq=False)
class _Level:
    """A loop, or the whole function."""

    headers: list[int]
    nodes: list[int]
    inner: dict[int, "_Level"] = field(default_factory=dict)  # the nodes that stand for a loop
    mass: dict[int, int] = field(default_factory=dict)
    exits: _Edges = field(default_factory=list)
    scale: Fraction = Fraction(1)


def _rounded(value: Fraction) -> Fraction:
    """To 64 significant bits, half up."""
    top, bottom = value.numerator, value.denominator
    shift = 64 - top.bit_length() + bottom.bit_length()
    top, bottom = (top << shift, bottom) if shift >= 0 else (top, bottom << -shift)
    if top // bottom >> 64:
        bottom, shift = bottom * 2, shift - 1
    digits = (2 * top + bottom) // (2 * bottom)
    return Fraction(digits, 1 << shift) if shift >= 0 else Fraction(digits << -shift)


def _real(mass: int) -> Fraction:
    return Fraction(mass + 1, 2**64)


def _probability(weight: int, total: int) -> int:
    return (weight * 2**31 + total // 2) // total


def _share(mass: int, edges: _Edges) -> _Edges:
    weights: dict[int, int] = {}
    for target, weight in sorted(edges):
        weights[target] = min(weights.get(target, 0) + max(weight, 1), _FULL)
    if len(weights) == 1:
        return [(edges[0][0], mass)]
    total = sum(max(weight, 1) for _, weight in edges)
    if total >= 2**32:
        shift = 33 if total > _FULL else total.bit_length() - 31
        weights = {target: max(1, (weight >> shift) + (weight >> shift - 1 & 1)) for target, weight in weights.items()}
    remaining, shares = sum(weights.values()), []
    for target, weight in weights.items():
        share = mass * _probability(weight, remaining) >> 31
        shares.append((target, share))
        mass, remaining = mass - share, remaining - weight
    return shares


class _Solver:
    def __init__(self, flow: ControlFlow) -> None:
        self.edges: list[_Edges] = []
        for place in flow.order:
            block = flow.blocks[place]
            weights = block.weights if any(block.weights) else [1] * len(block.weights)
            total = sum(weights)
            pairs = zip(block.successors, weights, strict=True)
            self.edges.append([(flow.rank[target], _probability(weight, total)) for target, weight in pairs])
        self.stands_for = list(range(len(flow.order)))
        self.packed: dict[int, _Level] = {}

    def _node(self, block: int) -> int:
        while self.stands_for[block] != block:
            block = self.stands_for[block]
        return block

    def _out_edges(self, node: int) -> _Edges:
        edges = self.packed[node].exits if node in self.packed else self.edges[node]
        return [(self._node(target), weight) for target, weight in edges]

    def solve(self, header: int, nodes: list[int]) -> _Level:
        members = set(nodes)
        forward = {node: [t for t, _ in self._out_edges(node) if t in members and t != header] for node in nodes}
        if any(target < node for node, targets in forward.items() for target in targets):
            self._pack_irreducible(forward)
        return self._flow(_Level([header], sorted({self._node(node) for node in nodes})))

    def _pack_irreducible(self, forward: dict[int, list[int]]) -> None:
        import networkx  # slow to import, and seldom needed

        graph: networkx.DiGraph[int] = networkx.DiGraph(forward)
        for component in networkx.strongly_connected_components(graph):
            if len(component) > 1:
                entries = {node for node in component if not component.issuperset(graph.predecessors(node))}
                reentered = {
                    node
                    for node in component
                    if any(source not in entries and source >= node for source in graph.predecessors(node))
                }
                headers = entries | reentered
                self._flow(_Level(sorted(headers), sorted(headers) + sorted(component - headers)))

    def _flow(self, level: _Level) -> _Level:
        mass = level.mass = dict.fromkeys(level.nodes, 0)
        mass.update(_share(_FULL, [(header, 1) for header in level.headers]))
        back = dict.fromkeys(level.headers, 0)
        for node in level.nodes:
            for target, share in _share(mass[node], self._out_edges(node)):
                if target in mass:
                    receiver = back if target in back else mass
                    receiver[target] = min(receiver[target] + share, _FULL)
                else:
                    level.exits.append((target, share))
        if len(level.headers) > 1:
            mass.update(_share(_FULL, [(header, share) for header, share in back.items() if share]))
        leaving = max(_FULL - sum(back.values()), 0)
        level.scale = _rounded(1 / _real(leaving)) if leaving else Fraction(_INFINITE_LOOP_TRIPS)
        for node in level.nodes:
            self.stands_for[node] = level.headers[0]
            if node in self.packed:
                level.inner[node] = self.packed.pop(node)
        self.packed[level.headers[0]] = level
        return level


def block_frequencies(flow: ControlFlow) -> list[int]:
    """By place in the layout. The hottest block has about 2**54, an unreachable one 0."""
    solver = _Solver(flow)
    nodes = {loop: [flow.rank[block] for block in loop.blocks] for loop in flow.loops}
    outside = [rank for block, rank in flow.rank.items() if block not in flow.innermost_loop]
    for loop in flow.loops:
        solver.solve(flow.rank[loop.header], nodes[loop])
        (nodes[loop.parent] if loop.parent else outside).append(flow.rank[loop.header])
    values: dict[int, Fraction] = {}
    pending = [(solver.solve(0, outside), Fraction(1))]
    for level, factor in pending:
        for node, mass in level.mass.items():
            if inner := level.inner.get(node):
                pending.append((inner, _rounded(_rounded(factor * inner.scale) * _real(mass))))
            else:
                values[flow.order[node]] = _rounded(factor * _real(mass))
    scale = _rounded(_HOTTEST / max(values.values()))
    return [max(1, int(_rounded(values[at] * scale))) if at in values else 0 for at in range(len(flow.blocks))]
