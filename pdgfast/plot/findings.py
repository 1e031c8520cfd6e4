"""What a solution says about its edges, apart from how it is drawn."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdgfast.arrays import Floats
from pdgfast.errors import TooLargeError, check_type
from pdgfast.model import Edge, Variables
from pdgfast.solution import Solution

NEGLIGIBLE = 1e-9  # nats of blame that rounding and the tolerance can leave


class Comparison(NamedTuple):
    """An edge's table beside the solution's, with a row per source value.

    nats[s] = β μ(s) KL(μ(T|s) ‖ p(T|s)), and they sum to the edge's blame.
    """

    stated: Floats
    resolved: Floats
    mass: Floats
    nats: Floats

    def worst_rows(self, limit: int) -> list[int]:
        """By blame, and among rows without any, by probability."""
        blame = np.where(self.nats > NEGLIGIBLE, self.nats, 0)
        rows: list[int] = np.lexsort((-self.mass, -blame))[:limit].tolist()
        return rows

    def worst_columns(self, rows: Sequence[int], limit: int) -> list[int]:
        """Those that move most in `rows`, in the table's order."""
        moves = np.nan_to_num(np.abs(self.resolved[rows] - self.stated[rows])).max(axis=0)
        return sorted(np.argsort(-moves, kind="stable")[:limit].tolist())


def as_rows(edge: Edge, table: Floats) -> Floats:
    return table.reshape(math.prod(table.shape[: len(edge.given)]), -1)


def compare(solution: Solution, edge: Edge) -> Comparison:
    stated = as_rows(edge, edge.table)
    resolved = as_rows(edge, solution.conditional(edge.target, edge.given))
    mass = solution.marginal(edge.given).ravel()
    nats = np.zeros(len(mass))
    if 0 < edge.beta < math.inf:
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.where(resolved > 0, resolved * (np.log(resolved) - np.log(stated)), 0)
            nats = np.fmax(edge.beta * mass * terms.sum(axis=1), 0)
    return Comparison(stated, resolved, mass, nats)


def states_at(variables: Variables, names: Sequence[str], position: int) -> list[str]:
    """The states of `names` at a position in their C-ordered table."""
    index = np.unravel_index(position, [len(variables[name]) for name in names])
    return [variables[name][i] for name, i in zip(names, index, strict=True)]


def row_label(variables: Variables, edge: Edge, row: int) -> str:
    states = states_at(variables, edge.given, row)
    return ", ".join(f"{name} = {state}" for name, state in zip(edge.given, states, strict=True))


def column_label(variables: Variables, edge: Edge, column: int) -> str:
    return ", ".join(states_at(variables, edge.target, column))


class Findings:
    """A solution's derived fields, each read once."""

    def __init__(self, solution: Solution) -> None:
        check_type(solution, Solution, "what is plotted")
        self.solution, self.model, self.blame = solution, solution.model, solution.blame
        self.culprits = {name: nats for name, nats in self.blame.items() if nats > NEGLIGIBLE}
        top = max(self.culprits.values(), default=1)
        # Blame as a share of the largest, and 1 for the edges that make the model infeasible.
        self.heat = {name: nats / top for name, nats in self.culprits.items()}
        self.heat |= dict.fromkeys(solution.conflict, 1.0)

    @cached_property
    def excluded(self) -> dict[str, tuple[str, ...]]:
        """Empty if the marginals do not fit, which whoever shows those will say."""
        try:
            return self.solution.excluded
        except TooLargeError:
            return {}

    def disputed_first(self) -> list[str]:
        """The variables: those with an excluded state, the culprits' targets, and the rest."""
        targets = [v for name in self.culprits for v in self.model.edges[name].target]
        return list(dict.fromkeys([*self.excluded, *targets, *self.model.variables]))
