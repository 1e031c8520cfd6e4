"""The form in which a solved distribution is kept."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.model import Model, Variables
from pdgfast.model.packed import Scopes


class Network(NamedTuple):
    """A Bayesian network: one table of log P(child | parents) per variable, laid end to end.

    Each scope is `(child, *parents)`, so the child is the slowest axis, and a parent's table comes
    before its children's. Every conditional sums to 1, also for impossible parents.
    """

    scopes: Scopes
    log_tables: Floats

    def to_model(self, variables: Variables) -> Model:
        """The network as a model with one edge per variable."""
        model, names, at = Model(variables), list(variables), 0
        for start, stop in pairwise(self.scopes.starts):
            scope = self.scopes.members[start:stop]
            shape = self.scopes.cards[scope].tolist()
            table = np.exp(self.log_tables[at : at + math.prod(shape)]).reshape(shape)
            model.add_edge(
                names[scope[0]], np.moveaxis(table, 0, -1), [names[v] for v in scope[1:]]
            )
            at += table.size
        return model
