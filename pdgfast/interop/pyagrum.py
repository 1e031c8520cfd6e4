"""From pyAgrum. A tensor's `toarray()` has its `names` as axes in reverse, a CPT's child last."""

from __future__ import annotations

from typing import Any

import numpy as np

from pdgfast.errors import InputError, require
from pdgfast.model import Model
from pdgfast.model.factors import factor_graph


def from_pyagrum(source: Any) -> Model:
    gum = require("pyagrum")
    if not isinstance(source, (gum.BayesNet, gum.MarkovRandomField)):
        kind = type(source).__name__
        raise InputError(f"from_pyagrum takes a BayesNet or a MarkovRandomField, not {kind}")
    nodes = sorted(source.nodes())
    variables = {variable.name(): variable.labels() for variable in map(source.variable, nodes)}
    if isinstance(source, gum.MarkovRandomField):
        tensors = map(source.factor, sorted(source.factors(), key=sorted))
        return factor_graph(variables, [(tensor.names, tensor.toarray().T) for tensor in tensors])
    model = Model(variables)
    for tensor in map(source.cpt, nodes):
        child, *parents = tensor.names
        model.add_edge(child, np.moveaxis(tensor.toarray().T, 0, -1), parents)
    return model
