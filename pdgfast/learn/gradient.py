"""The derivatives of the inconsistency. As it is a minimum over μ, they are the score's, at μ:

∂/∂p(t|s) = -β μ(s,t) / p(t|s),    or for β = ∞, minus the multiplier μ(s) λ(s,t)
∂/∂β      = E_s KL(μ(T|s) ‖ p(T|s))
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from pdgfast._core.calibrate import calibrate
from pdgfast._core.solver import STATUSES
from pdgfast.arrays import Floats
from pdgfast.model import Edge, Model
from pdgfast.query.cover import cover
from pdgfast.query.parts import PASS_BYTES, Planner
from pdgfast.solution import Solution
from pdgfast.solve.batch import Texts
from pdgfast.solve.driver import find_solution
from pdgfast.solve.rows import Rows
from pdgfast.solve.settings import Settings
from pdgfast.solve.sweep import NONCONVEX, STOPPED, Wanted, sweep

Value = TypeVar("Value")
Status = TypeVar("Status")


@dataclass(frozen=True, eq=False)
class Gradient(Generic[Value, Status]):
    """The inconsistency and its derivatives, by edge. A batch adds one axis in front of each.

    The derivatives are NaN where there is no solution.
    """

    inconsistency: Value
    status: Status
    tables: dict[str, Floats]
    beta: dict[str, Value]


class Slopes(NamedTuple):
    """One model's solution, and for each edge asked for, μ(s,t) and the derivative in its table."""

    solution: Solution
    masses: dict[str, Floats]
    tables: dict[str, Floats]


def _table_slopes(tables: Floats, beta: Floats, masses: Floats, multipliers: Floats) -> Floats:
    with np.errstate(all="ignore"):
        slopes = np.where(beta == math.inf, multipliers, beta * masses / tables)
    return 0 - np.where(tables > 0, slopes, 0 * masses)  # NaN stays, and no zero is negative


def _beta_slopes(edge: Edge, tables: Floats, beta: Floats | float, masses: Floats) -> Floats:
    """With or without a batch axis."""
    target = tuple(range(-len(edge.target), 0))
    with np.errstate(all="ignore"):
        logs = np.log(masses / masses.sum(target, keepdims=True)) - np.log(tables)
        terms = np.where(masses == 0, 0, masses * logs)
    nats = np.maximum(terms.sum(tuple(range(-edge.table.ndim, 0))), 0)
    return np.where((beta == math.inf) & ~np.isnan(nats), 0.0, nats)


def _family_masses(
    solution: Solution, children: list[int], settings: Settings
) -> tuple[Floats, list[int]]:
    """μ on the solution's tables for `children`, and where each variable's table begins."""
    scopes, log_tables = solution.network
    planner = Planner(solution.variables, scopes, log_tables, settings.max_memory)
    sizes = np.multiply.reduceat(scopes.cards[scopes.members], scopes.starts[:-1])
    states, masses = np.full(len(scopes.cards), -1, np.int32), np.empty(len(log_tables))
    for part in cover(planner, children, states):
        planner.check(part, PASS_BYTES)
        entries = np.frombuffer(part.choice, np.bool_).repeat(sizes)
        masses[entries] = calibrate(part.tree, log_tables[entries], settings.n_threads)[1]
    places = np.empty(len(sizes), np.intp)
    places[planner.children] = sizes.cumsum() - sizes
    return masses, places.tolist()


def slopes(model: Model, names: Sequence[str], settings: Settings) -> Slopes:
    """The masses of an edge with α = β = 0 are left at 0, as its table has no effect."""
    solution, outcome, reduction = find_solution(model, settings)
    packed, edges, masses = model.packed(), list(model.edges.values()), outcome["mass"]
    sizes = [edge.table.size for edge in edges]
    at, wanted = [0, *accumulate(sizes)], set(names)
    if solution.status == "infeasible":
        masses = np.full(at[-1], math.nan)
    elif free := [j for j in reduction.free_edges if edges[j].name in wanted]:
        positions = model.positions
        children = [positions[edges[j].target[-1]] for j in free]
        families, places = _family_masses(solution, children, settings)
        for j, child in zip(free, children, strict=True):  # a family has the child first
            family = families[places[child] : places[child] + sizes[j]]
            masses[at[j] : at[j + 1]] = family.reshape(edges[j].table.shape[-1], -1).T.ravel()
    multipliers = outcome["multiplier"][: at[-1]] + 0 * masses[: at[-1]]
    flat = _table_slopes(packed.tables, packed.beta.repeat(sizes), masses[: at[-1]], multipliers)
    number = {name: j for j, name in enumerate(model.edges)}

    def by_edge(values: Floats) -> dict[str, Floats]:
        return {
            name: values[at[j] : at[j + 1]].reshape(edges[j].table.shape)
            for name in names
            for j in [number[name]]
        }

    return Slopes(solution, by_edge(masses), by_edge(flat))


def gradient(model: Model, names: Sequence[str], settings: Settings) -> Gradient[float, str]:
    solution, masses, tables = slopes(model, names, settings)
    beta = {}
    for name, mass in masses.items():
        edge = model.edges[name]
        if edge.alpha == edge.beta == 0 and solution.status != "infeasible":
            mass = solution.marginal(edge.scope, n_threads=settings.n_threads)
        beta[name] = float(_beta_slopes(edge, edge.table, edge.beta, mass))
    return Gradient(solution.inconsistency, solution.status, tables, beta)


def gradient_batch(
    rows: Rows, names: Sequence[str], settings: Settings, progress: bool = False
) -> Gradient[Floats, Texts]:
    found = sweep(rows, settings, Wanted(masses=names), progress)
    found.upper[(found.status == STOPPED) | (found.status == NONCONVEX)] = np.nan
    result = Gradient[Floats, Texts](found.upper, np.array(STATUSES)[found.status], {}, {})
    for name in names:
        edge, masses = rows.model.edges[name], found.masses[name]
        tables, beta = rows.tables.get(name, edge.table), rows.beta.get(name, edge.beta)
        by_entry = np.reshape(beta, [-1] + [1] * edge.table.ndim)
        result.tables[name] = _table_slopes(tables, by_entry, masses, found.multipliers[name])
        result.beta[name] = _beta_slopes(edge, tables, beta, masses)
    return result
