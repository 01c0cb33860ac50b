"""The fewest registers to keep alive at a point, so that all that is live there can be recomputed.

That is a minimum vertex cut in the graph of inputs. It finds the cases where one input kept alive
stands in for the many values computed from it. Each recomputed register adds its price to the cut.
"""

from collections.abc import Callable, Collection, Hashable, Mapping

from msgspec import Struct

from rematviz_engine.mir.machine_function import Reg

# A register and one of its dwords if it cannot be recomputed, or else WHOLE. Nodes are made and
# hashed by the hundred thousand, so they are plain tuples.
Node = tuple[Reg, int]
WHOLE = -1

_WORK_PER_CUT = 5  # what setting up a network costs, in nodes

# In the flow network each node is an edge from its IN side to its OUT side.
_IN = 0
_OUT = 1
_SOURCE = "source"
_SINK = "sink"


class InputGraph(Struct):
    """Inputs that are alive at the point in any case are left out."""

    live: list[Node]
    inputs: dict[Node, list[Node]]  # of each node that can be recomputed
    weight: Callable[[Node], int]  # of keeping it alive
    price: Callable[[Node], int]  # of recomputing it, in the same unit

    def can_recompute_all(self) -> bool:
        return all(node in self.inputs for inputs in self.inputs.values() for node in inputs)


class CutSolver:
    def __init__(self) -> None:
        self.work_left = 0  # Once it is spent, only what needs no cut is answered.
        self._solved: dict[Hashable, set[Node]] = {}

    def recomputed(self, graph: InputGraph) -> set[Node]:
        """Of equal cuts, the one that recomputes least."""
        if graph.can_recompute_all():  # as with constants; this spares the import of networkx
            return set(graph.inputs)
        chosen: set[Node] = set()
        live = set(graph.live)
        for part in connected_parts(graph.live, graph.inputs):
            if all(node in graph.inputs for node in part):
                chosen.update(part)  # Nothing need be kept alive for it.
            elif self.work_left > 0:
                chosen |= self._solve(sorted(part), live, graph)
        return chosen

    def _solve(self, nodes: list[Node], live: set[Node], graph: InputGraph) -> set[Node]:
        inputs = graph.inputs
        key = tuple(
            (node, node in live, node in inputs and graph.price(node) + 1, graph.weight(node))
            for node in nodes
        )
        if key not in self._solved:
            self.work_left -= len(nodes) + _WORK_PER_CUT
            self._solved[key] = _cut(nodes, live, graph)
        return self._solved[key]


def connected_parts(
    starts: Collection[Node], inputs: Mapping[Node, Collection[Node]]
) -> list[set[Node]]:
    """The connected components, in the order of the first of `starts` that each holds."""
    edges = [(node, each) for node, its_inputs in inputs.items() for each in its_inputs]
    if not edges:
        return [{start} for start in starts]

    import networkx  # slow to import

    graph: networkx.Graph[Node] = networkx.Graph()
    graph.add_nodes_from(starts)
    graph.add_edges_from(edges)
    return list(networkx.connected_components(graph))


def _cut(nodes: list[Node], live: set[Node], graph: InputGraph) -> set[Node]:
    """Flow runs from what cannot be recomputed to what is live. Returns what is below the cut."""
    import networkx  # slow to import

    network: networkx.DiGraph[object] = networkx.DiGraph()
    for node in nodes:
        network.add_edge((node, _IN), (node, _OUT), capacity=graph.weight(node))
        if node not in graph.inputs:
            network.add_edge(_SOURCE, (node, _IN))
        elif price := graph.price(node):
            network.add_edge(_SOURCE, (node, _IN), capacity=price)
        for each in graph.inputs.get(node, ()):
            network.add_edge((each, _OUT), (node, _IN))
        if node in live:
            network.add_edge((node, _OUT), _SINK)
    method = networkx.flow.boykov_kolmogorov
    _, (_, near_sink) = networkx.minimum_cut(network, _SOURCE, _SINK, flow_func=method)
    return {node for node in nodes if (node, _IN) in near_sink}
