"""The fewest registers to keep alive at one point, so that all that is live there can be recomputed from them.

That is a minimum vertex cut in the graph of inputs. It finds the cases where one input kept alive stands in for the
many values computed from it.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from rematviz_engine.mir.machine_function import Reg

Node = tuple[Reg, int]  # a dword of a register that cannot be recomputed, or WHOLE for one that can
WHOLE = -1

_SOURCE, _SINK = "source", "sink"


@dataclass(slots=True)
class InputGraph:
    """Inputs that are alive at the point in any case are left out."""

    live: list[Node]
    inputs: dict[Node, list[Node]]  # of each node that can be recomputed
    weight: Callable[[Node], int]


class CutSolver:
    def __init__(self, work: int) -> None:
        self.work_left = work
        self._solved: dict[object, set[Node]] = {}

    def recomputed(self, graph: InputGraph) -> set[Node]:
        """Of equal cuts, the one that recomputes least."""
        chosen: set[Node] = set()
        live = set(graph.live)
        for part in connected_parts(graph.live, graph.inputs):
            paid = [node for node in part if node not in graph.inputs]
            if not paid:
                chosen.update(part)
            elif self.work_left > 0:
                key = tuple((node, node in live, node in graph.inputs, graph.weight(node)) for node in sorted(part))
                if key not in self._solved:
                    self.work_left -= len(part) + 5
                    self._solved[key] = _cut(sorted(part), live, graph)
                chosen |= self._solved[key]
        return chosen


def connected_parts(starts: Collection[Node], inputs: Mapping[Node, Collection[Node]]) -> list[list[Node]]:
    neighbours: dict[Node, list[Node]] = {}
    for node, its_inputs in inputs.items():
        for each in its_inputs:
            neighbours.setdefault(node, []).append(each)
            neighbours.setdefault(each, []).append(node)
    parts, seen = [], set()
    for start in starts:
        if start not in seen:
            seen.add(start)
            parts.append([start])
            for node in parts[-1]:
                for each in neighbours.get(node, ()):
                    if each not in seen:
                        seen.add(each)
                        parts[-1].append(each)
    return parts


def _cut(nodes: list[Node], live: set[Node], graph: InputGraph) -> set[Node]:
    import networkx  # slow to import, and only `best` needs it

    network: networkx.DiGraph[object] = networkx.DiGraph()
    for node in nodes:
        network.add_edge((node, 0), (node, 1), capacity=graph.weight(node))
        if node not in graph.inputs:
            network.add_edge(_SOURCE, (node, 0))
        network.add_edges_from(((each, 1), (node, 0)) for each in graph.inputs.get(node, ()))
        if node in live:
            network.add_edge((node, 1), _SINK)
    _, (_, near_sink) = networkx.minimum_cut(network, _SOURCE, _SINK, flow_func=networkx.flow.boykov_kolmogorov)
    return {node for node in nodes if (node, 0) in near_sink}
