"""Running the solver over the rows of a batch, on one plan that is valid for them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pdgfast._core import solver
from pdgfast._core.reduction import KINDS, Reduction, edge_kinds
from pdgfast.arrays import Floats, Ints
from pdgfast.errors import NonConvexError
from pdgfast.model import Edge, Model
from pdgfast.plan.solving import check_plan
from pdgfast.solve.driver import attempt
from pdgfast.solve.progress import bar
from pdgfast.solve.rows import Rows
from pdgfast.solve.settings import Settings

STOPPED, NONCONVEX = map(solver.STATUSES.index, ("stopped", "nonconvex"))
SLICES = 200  # into which a batch is cut for the progress bar


class Wanted(NamedTuple):
    """What to find beside the values. Anything here makes the solver find the distribution."""

    blame: bool = False
    marginals: Sequence[str] = ()  # variables
    masses: Sequence[str] = ()  # edges, for their marginals and multipliers


class Found(NamedTuple):
    """Arrays with one row per model. They are NaN where a row has no answer to give."""

    lower: Floats
    upper: Floats
    status: Ints  # positions in solver.STATUSES
    blame: Floats  # a column per edge, if wanted
    marginals: dict[str, Floats]
    masses: dict[str, Floats]  # μ(s,t), shaped like the table
    multipliers: dict[str, Floats]  # μ(s) λ(s,t), meaningful where β = ∞


def _with_probes(model: Model, variables: Sequence[str]) -> Model:
    """The model with an edge of ones on each variable: it costs nothing, but has a marginal."""
    probes = (Edge("", (), (name,), np.ones(len(model.variables[name]))) for name in variables)
    return model.with_edges([*model.edges.values(), *probes]) if variables else model


def _kinds(rows: Rows, probed: Model, wanted: Wanted, structure: bool) -> Ints:
    kinds = edge_kinds(probed.packed(), structure)
    kinds[len(rows.model.edges) :] = KINDS["cost"]
    for j, (name, edge) in enumerate(rows.model.edges.items()):
        if name in wanted.masses:
            kinds[j] = KINDS["general"]
        elif name in rows.tables or name in rows.beta or name in rows.alpha:
            plain = not structure or np.all(rows.alpha.get(name, edge.alpha) == 1)
            kinds[j] = KINDS["plain" if plain else "general"]
    return kinds


def _sweep(rows: Rows, settings: Settings, wanted: Wanted, progress: bool) -> Found:
    model, size = rows.model, rows.size
    probed = _with_probes(model, (*wanted.marginals, *rows.observed))
    packed, structure = probed.packed(), settings.gamma > 0 or any(wanted)
    reduction = Reduction(packed.scopes, packed.n_given, _kinds(rows, probed, wanted, structure))
    each = check_plan(reduction, model.variables, settings.max_memory)
    n_threads = max(int(min(settings.n_threads, settings.max_memory / (each + 1))), 1)
    settings = settings._replace(n_threads=n_threads, local=settings.local and structure)

    number = {name: j for j, name in enumerate(model.edges)}
    at = [0, *accumulate(edge.table.size for edge in probed.edges.values())]
    inputs = [(at[number[name]], stack) for name, stack in rows.tables.items()]
    inputs += [(at[-1] + number[name], weights) for name, weights in rows.alpha.items()]
    inputs += [(at[-1] + len(at) - 1 + number[name], w) for name, w in rows.beta.items()]
    found = Found(
        np.empty(size),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty((size, len(number) * wanted.blame)),
        {name: np.empty((size, len(model.variables[name]))) for name in wanted.marginals},
        {name: np.empty((size, *model.edges[name].table.shape)) for name in wanted.masses},
        {name: np.empty((size, *model.edges[name].table.shape)) for name in wanted.masses},
    )
    terms = reduction.term_entries
    outputs = [(2 * terms, found.blame)] * wanted.blame
    outputs += zip(at[len(number) :], found.marginals.values(), strict=False)
    outputs += [(at[number[name]], array) for name, array in found.masses.items()]
    outputs += [(terms + at[number[name]], array) for name, array in found.multipliers.items()]

    def solve(part: slice) -> None:
        solver.solve_rows(
            reduction,
            packed,
            settings,
            settings.max_memory / n_threads - each,
            [(place, array[part]) for place, array in inputs],
            rows.states[part],
            [(place, array[part]) for place, array in outputs],
            found.lower[part],
            found.upper[part],
            found.status[part],
        )

    if not progress:
        solve(slice(None))
        return found
    step = max(math.ceil(size / SLICES), 4 * n_threads)
    with bar(desc="solving", total=size, unit=" models") as shown:
        for first in range(0, size, step):
            solve(slice(first, first + step))
            shown.update(min(step, size - first))
    return found


def _solve_alone(rows: Rows, row: int, settings: Settings, wanted: Wanted, found: Found) -> None:
    model = rows.model_at(row)
    solution, outcome, _ = attempt(model, settings)
    found.lower[row], found.upper[row] = outcome["lower"], outcome["upper"]
    found.status[row] = solver.STATUSES.index(solution.status)
    if found.status[row] >= STOPPED:
        return
    found.blame[row] = outcome["blame"][: found.blame.shape[1]]
    for name, marginal in solution.marginals(wanted.marginals).items():
        found.marginals[name][row] = marginal
    at = 0
    for name, edge in model.edges.items():
        if name in wanted.masses:
            found.masses[name][row] = solution.marginal(edge.scope)
            found.multipliers[name][row].flat = outcome["multiplier"][at : at + edge.table.size]
        at += edge.table.size


def sweep(rows: Rows, settings: Settings, wanted: Wanted, progress: bool = False) -> Found:
    """Solve every row, and raise only if none of them is convex.

    A row that is not convex under the shared plan gets its own, whose reductions may solve it.
    """
    found = _sweep(rows, settings, wanted, progress)
    refusals: list[NonConvexError] = []
    for row in np.flatnonzero(found.status == NONCONVEX).tolist():
        try:
            _solve_alone(rows, row, settings, wanted, found)
        except NonConvexError as error:
            refusals = refusals or [error]
    if refusals and np.all(found.status == NONCONVEX):
        raise refusals[0]
    found.upper[(found.status == STOPPED) | (found.status == NONCONVEX)] = np.nan
    found.lower[found.status == NONCONVEX] = np.nan
    return found
