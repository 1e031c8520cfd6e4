"""To and from pgmpy. Its `values` have one axis for each of `variables`, a CPD's child first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import InputError, require
from pdgfast.model import Model
from pdgfast.model.factors import factor_graph
from pdgfast.model.names import state_order
from pdgfast.model.network import families


def from_pgmpy(source: Any) -> Model:
    models = require("pgmpy.models")
    if isinstance(source, models.DiscreteBayesianNetwork):
        return _from_network(source)
    if isinstance(source, (models.DiscreteMarkovNetwork, models.FactorGraph, models.ClusterGraph)):
        return _from_factors(source)
    raise InputError(
        "from_pgmpy takes a DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph or "
        f"JunctionTree, not {type(source).__name__}"
    )


def _from_network(network: Any) -> Model:
    model = Model()
    cpds = {cpd.variable: cpd for cpd in network.get_cpds()}
    for node in network.nodes():
        if not hasattr(cpds.get(node), "state_names"):
            raise InputError(f"variable {node!r} has no TabularCPD")
        if set(cpds[node].variables[1:]) != set(network.predecessors(node)):
            raise InputError(f"the CPD of {node!r} and the graph disagree about its parents")
        model.add_variable(str(node), cpds[node].state_names[node])
    for node in network.nodes():
        child, *parents = map(str, cpds[node].variables)
        model.add_edge(child, np.moveaxis(_values(cpds[node], model), 0, -1), parents)
    return model


def _from_factors(graph: Any) -> Model:
    factors = graph.get_factors()
    states: dict[object, Iterable[object]] = {}
    for factor in factors:
        for node in factor.variables:
            states.setdefault(node, factor.state_names[node])
    nodes = [node for node in graph.nodes() if not hasattr(node, "cardinality")]
    if isinstance(graph, require("pgmpy.models").ClusterGraph):
        nodes = [node for clique in nodes for node in clique]
    model = Model()
    for node in dict.fromkeys([*nodes, *states]):
        if node not in states:
            raise InputError(f"variable {node!r} is in no factor, so its states are unknown")
        model.add_variable(str(node), states[node])
    pairs = [(list(map(str, factor.variables)), _values(factor, model)) for factor in factors]
    return factor_graph(model.variables, pairs)


def _values(factor: Any, model: Model) -> Floats:
    """A factor's values, with states in the model's order: each factor has an order of its own."""
    values: Floats = np.asarray(factor.values)
    for axis, node in enumerate(factor.variables):
        name, states = str(node), tuple(map(str, factor.state_names[node]))
        if states != model.variables[name]:
            values = values.take(state_order(name, model.variables[name], states), axis)
    return values


def to_pgmpy(model: Model) -> Any:
    """The `DiscreteBayesianNetwork` of a model that is a Bayesian network."""
    try:
        tables = families(model)
    except InputError as error:
        raise InputError(f"the model is not a Bayesian network: {error}") from None
    network = require("pgmpy.models").DiscreteBayesianNetwork()
    tabular = require("pgmpy.factors.discrete").TabularCPD
    network.add_nodes_from(model.variables)
    for child, edge in tables.items():
        *sizes, k = edge.table.shape
        states = {name: list(model.variables[name]) for name in edge.scope}
        network.add_edges_from([(parent, child) for parent in edge.given])
        values = edge.table.reshape(-1, k).T
        network.add_cpds(tabular(child, k, values, list(edge.given) or None, sizes or None, states))
    return network
