"""Block frequencies (LLVM's `BlockFrequencyInfoImpl`), to the last integer.

Blocks that should tie often differ by one, and that can decide an order.

Mass flows from a loop's header to its exits; the loop then counts as one node of the level around
it. Blocks are named by their rank in reverse post-order. `irr_loop` profile weights are not read.
"""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from msgspec import Struct

from rematviz_engine.analysis.cfg import ENTRY, ControlFlow

_MASS_BITS = 64
_FULL_MASS = 2**_MASS_BITS - 1
_SIGNIFICANT_BITS = 64  # of a real number
_PROBABILITY_BITS = 31
_WEIGHT_BITS = 32  # Weights whose sum needs more are scaled down.
_INFINITE_LOOP_TRIPS = 4096
_STEPS_OF_A_WALK = 16
_HOTTEST = 2**54


class _Edge(NamedTuple):
    target: int
    weight: int


class _Level(Struct, eq=False, dict=True):
    """A loop, or the whole function."""

    headers: list[int]
    nodes: list[int]
    inner: dict[int, "_Level"] = {}  # the nodes that stand for a loop
    mass: dict[int, int] = {}
    exits: list[_Edge] = []
    scale: Fraction = Fraction(1)  # how many times it runs for each time it is entered


def block_frequencies(flow: ControlFlow, *, walks_irreducible_cycles: bool) -> list[int]:
    """By place in the layout. The hottest block has about 2**54, an unreachable one 0."""
    values = _unwrap_loops(_solve_levels(flow, _Solver(flow, walks_irreducible_cycles)))
    scale = _rounded(_HOTTEST / max(values.values()))
    frequencies = [0] * len(flow.blocks)
    for node, value in values.items():
        frequencies[flow.order[node]] = max(1, int(_rounded(value * scale)))
    return frequencies


def _solve_levels(flow: ControlFlow, solver: "_Solver") -> _Level:
    """Innermost loops first. Returns the level of the whole function."""
    nodes = {loop: [flow.rank[block] for block in loop.blocks] for loop in flow.loops}
    outside = [rank for block, rank in flow.rank.items() if block not in flow.innermost_loop]
    for loop in flow.loops:
        header = flow.rank[loop.header]
        solver.solve(header, nodes[loop])
        around = nodes[loop.parent] if loop.parent else outside
        around.append(header)
    return solver.solve(flow.rank[ENTRY], outside)


def _unwrap_loops(function: _Level) -> dict[int, Fraction]:
    """How often each block runs for one run of the function."""
    values = {}
    pending = [(function, Fraction(1))]
    for level, factor in pending:
        for node, mass in level.mass.items():
            if inner := level.inner.get(node):
                trips = _rounded(factor * inner.scale)
                pending.append((inner, _rounded(trips * _real(mass))))
            else:
                values[node] = _rounded(factor * _real(mass))
    return values


class _Solver:
    def __init__(self, flow: ControlFlow, walks_irreducible_cycles: bool) -> None:
        self.walks_irreducible_cycles = walks_irreducible_cycles
        self.edges = [_block_edges(flow, place) for place in flow.order]
        self.stands_for = list(range(len(flow.order)))
        self.packaged: dict[int, _Level] = {}  # the solved loops, by the node that stands for each

    def _node(self, block: int) -> int:
        while self.stands_for[block] != block:
            block = self.stands_for[block]
        return block

    def _out_edges(self, node: int) -> list[_Edge]:
        edges = self.packaged[node].exits if node in self.packaged else self.edges[node]
        return [_Edge(self._node(target), weight) for target, weight in edges]

    def solve(self, header: int, nodes: list[int]) -> _Level:
        below_header = set(nodes) - {header}
        successors = {}
        for node in nodes:
            targets = [edge.target for edge in self._out_edges(node)]
            successors[node] = [target for target in targets if target in below_header]
        if any(target < node for node, targets in successors.items() for target in targets):
            self._solve_irreducible(successors)
        level = _Level([header], sorted({self._node(node) for node in nodes}))
        self._solve_level(level)
        return level

    def _solve_irreducible(self, successors: dict[int, list[int]]) -> None:
        """Each cycle that is no natural loop becomes a level. Before PR 215170 it has several headers."""
        import networkx  # slow to import, and seldom needed

        graph: networkx.DiGraph[int] = networkx.DiGraph(successors)
        for component in networkx.strongly_connected_components(graph):
            if len(component) > 1 and self.walks_irreducible_cycles:
                self._walk_cycle(_Level([min(component)], sorted(component)))
            elif len(component) > 1:
                predecessors = {node: set(graph.predecessors(node)) for node in component}
                headers = _irreducible_headers(predecessors)
                nodes = sorted(headers) + sorted(component - headers)
                self._solve_level(_Level(sorted(headers), nodes))

    def _walk_cycle(self, level: _Level) -> None:
        """A node's mass is the chance of finding there a random walk that has stayed inside for some steps."""
        odds = {node: _as_fractions(self._out_edges(node)) for node in level.nodes}
        chances = dict.fromkeys(level.nodes, Fraction(1, len(level.nodes)))
        for _ in range(_STEPS_OF_A_WALK):
            arriving = Counter[int]()
            for node, chance in chances.items():
                arriving.update(
                    {
                        target: int(chance * share * _FULL_MASS)
                        for target, share in odds[node].items()
                    }
                )
            staying = sum(arriving[node] for node in level.nodes)
            chances = {node: Fraction(arriving[node], staying or 1) for node in level.nodes}
        level.mass = {node: int(chance * _FULL_MASS) for node, chance in chances.items()}
        for node, mass in level.mass.items():
            level.exits += (
                _Edge(to, int(mass * share))
                for to, share in odds[node].items()
                if to not in chances
            )
        self._finish(level, leaving=sum(edge.weight for edge in level.exits))

    def _solve_level(self, level: _Level) -> None:
        returning = self._distribute_mass(level)
        if len(level.headers) > 1:
            weighted = [_Edge(header, mass) for header, mass in returning.items() if mass]
            level.mass.update(_share(_FULL_MASS, weighted))
        self._finish(level, leaving=_FULL_MASS - sum(returning.values()))

    def _finish(self, level: _Level, leaving: int) -> None:
        if leaving > 0:
            level.scale = _rounded(1 / _real(leaving))
        else:
            level.scale = Fraction(_INFINITE_LOOP_TRIPS)
        self._package(level)

    def _distribute_mass(self, level: _Level) -> dict[int, int]:
        """Fill in the level's masses and exits. Returns the mass that comes back to each header."""
        level.mass = dict.fromkeys(level.nodes, 0)
        level.mass.update(_share(_FULL_MASS, [_Edge(header, 1) for header in level.headers]))
        returning = dict.fromkeys(level.headers, 0)
        for node in level.nodes:
            for target, share in _share(level.mass[node], self._out_edges(node)).items():
                if target in returning:
                    returning[target] = _saturated(returning[target] + share)
                elif target in level.mass:
                    level.mass[target] = _saturated(level.mass[target] + share)
                else:
                    level.exits.append(_Edge(target, share))
        return returning

    def _package(self, level: _Level) -> None:
        """From now on the level is one node, named for its first header."""
        name = level.headers[0]
        for node in level.nodes:
            self.stands_for[node] = name
            if node in self.packaged:
                level.inner[node] = self.packaged.pop(node)
        self.packaged[name] = level


def _block_edges(flow: ControlFlow, place: int) -> list[_Edge]:
    """Weighted by probability. Where no weight is written, the edges share equally."""
    block = flow.blocks[place]
    weights = block.weights if any(block.weights) else [1] * len(block.weights)
    total = sum(weights)
    return [
        _Edge(flow.rank[target], _probability(weight, total))
        for target, weight in zip(block.successors, weights, strict=True)
    ]


def _as_fractions(edges: list[_Edge]) -> dict[int, Fraction]:
    """Each target's share of the weight."""
    weights = Counter[int]()
    for target, weight in edges:
        weights[target] += max(weight, 1)
    return {target: Fraction(weight, weights.total()) for target, weight in weights.items()}


def _irreducible_headers(predecessors: dict[int, set[int]]) -> set[int]:
    """A component's entries, and the targets of back edges from its other nodes."""
    component = predecessors.keys()
    entries = {node for node, sources in predecessors.items() if not sources <= component}
    headers = entries.copy()
    for node, sources in predecessors.items():
        if any(source >= node for source in sources - entries):
            headers.add(node)
    return headers


def _share(mass: int, edges: list[_Edge]) -> dict[int, int]:
    """Divide a mass among targets with nothing lost to rounding (`DitheringDistributer`)."""
    if len(edges) == 1:
        return {edges[0].target: mass}
    weights = _normalized_weights(edges)
    remaining = sum(weights.values())
    shares = {}
    for target, weight in weights.items():
        shares[target] = mass * _probability(weight, remaining) >> _PROBABILITY_BITS
        mass -= shares[target]
        remaining -= weight
    return shares


def _normalized_weights(edges: Iterable[_Edge]) -> dict[int, int]:
    """One for each target, in their order, and none of them 0 (`Distribution::normalize`)."""
    weights: dict[int, int] = {}
    total = 0
    for target, written in sorted(edges):
        weight = max(written, 1)
        weights[target] = _saturated(weights.get(target, 0) + weight)
        total += weight
    if total.bit_length() <= _WEIGHT_BITS:
        return weights
    shift = min(total.bit_length(), _MASS_BITS) - (_WEIGHT_BITS - 1)
    half = 1 << (shift - 1)
    return {target: max((weight + half) >> shift, 1) for target, weight in weights.items()}


def _saturated(mass: int) -> int:
    return min(mass, _FULL_MASS)


def _probability(weight: int, total: int) -> int:
    """The numerator of LLVM's `BranchProbability`."""
    return ((weight << _PROBABILITY_BITS) + total // 2) // total


def _real(mass: int) -> Fraction:
    return Fraction(mass + 1, _FULL_MASS + 1)


def _rounded(value: Fraction) -> Fraction:
    """To the precision of LLVM's `ScaledNumber`, half up."""
    top = value.numerator
    bottom = value.denominator
    shift = _SIGNIFICANT_BITS - top.bit_length() + bottom.bit_length()
    if shift >= 0:
        top <<= shift
    else:
        bottom <<= -shift
    if (top // bottom).bit_length() > _SIGNIFICANT_BITS:
        bottom *= 2
        shift -= 1
    digits = (2 * top + bottom) // (2 * bottom)
    return Fraction(digits, 1 << shift) if shift >= 0 else Fraction(digits << -shift)
