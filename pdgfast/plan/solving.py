"""The plan of a solve, and what it will cost."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pdgfast._core.reduction import Reduction
from pdgfast.model import Variables
from pdgfast.plan.budget import TRIVIAL, check_fits

CLIQUE_BYTES = 44  # per entry: four vectors of doubles, and three over separators of half the size
TERM_BYTES = 320  # per entry: the solver's vectors, the results and the indices


@dataclass(frozen=True)
class Plan:
    """What is left to solve after the exact reductions."""

    n_variables: int
    n_parts: int
    widest: tuple[str, ...]  # the variables of the largest clique
    widest_entries: float
    entries: float  # of all cliques
    bytes: float


def bytes_needed(reduction: Reduction) -> float:
    return CLIQUE_BYTES * reduction.entries + TERM_BYTES * reduction.term_entries


def describe(reduction: Reduction, variables: Variables) -> Plan:
    names = list(variables)
    widest = tuple(names[v] for v in reduction.widest)
    entries = min(math.prod(len(variables[name]) for name in widest), 1e300) if widest else 0
    return Plan(
        reduction.n_variables,
        reduction.n_parts,
        widest,
        float(entries),
        reduction.entries,
        bytes_needed(reduction),
    )


def check_plan(reduction: Reduction, variables: Variables, budget: float) -> float:
    """Raise if the solve would not fit in `budget` bytes. Returns the bytes that it needs."""
    size = bytes_needed(reduction)
    if size > min(budget, TRIVIAL):
        check_fits("solving it", size, describe(reduction, variables).widest, variables, budget)
    return size
