"""A model as a networkx graph."""

from __future__ import annotations

from typing import Any

from pdgfast.errors import require
from pdgfast.model import Model


def to_networkx(model: Model) -> Any:
    """A bipartite graph, so that hyperedges, parallel edges and priors all keep their identity."""
    graph = require("networkx").DiGraph(gamma=model.gamma)
    for name, states in model.variables.items():
        graph.add_node(name, kind="variable", bipartite=0, states=states)
    for name, edge in model.edges.items():
        node = ("edge", name)
        fields = {field: getattr(edge, field) for field in edge.__slots__}
        graph.add_node(node, kind="edge", bipartite=1, **fields)
        graph.add_edges_from((source, node) for source in edge.given)
        graph.add_edges_from((node, target) for target in edge.target)
    return graph
