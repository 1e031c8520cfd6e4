"""The form in which a solved distribution is kept."""

from __future__ import annotations

from typing import NamedTuple

from pdgfast.arrays import Floats
from pdgfast.model.packed import Scopes


class Network(NamedTuple):
    """A Bayesian network: one table of log P(child | parents) per variable, laid end to end.

    Each scope is `(child, *parents)`, so the child is the slowest axis, and a parent's table comes
    before its children's. Every conditional sums to 1, also for impossible parents.
    """

    scopes: Scopes
    log_tables: Floats
