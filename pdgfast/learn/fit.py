"""Learning tables from N records, by lowering

    loss = Σ_r [I(model with r observed) - I(model)] - pseudocount Σ_a β_a Σ log p_a,

where I is the inconsistency at γ = 1. With n the sum of the records' masses and m the model's own,

    ∂ loss / ∂ log p = β (N m - n - pseudocount).

If every learned edge is free, as in a network, I(model) is constant and p ∝ n + pseudocount is an
EM step. Otherwise L-BFGS runs on the logits. A prior adds to each entry's pseudocount what so many
records from the present model would.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pdgfast.arrays import Floats, aligned
from pdgfast.errors import InputError, NonConvexError, ZeroProbabilityError
from pdgfast.learn.likelihood import Likelihood, Sample, feasible_value
from pdgfast.model import Edge, Model, Names
from pdgfast.model.edge import refuse_partial
from pdgfast.model.model import M
from pdgfast.model.names import chosen, listing
from pdgfast.plan.prepared import Prepared
from pdgfast.plan.settings import checked_settings
from pdgfast.solve.progress import bar
from pdgfast.solve.value import find_value

SOLVER_TOL = 1e-9  # so that the solver's error is small beside a step's gain
SMOOTHING = 1e-3  # of the uniform table, mixed into a row whose zeros cannot stay
JITTER = 0.5  # the spread of the log noise that tells a hidden variable's states apart
DIAGONAL = 2.0  # times the states: the extra weight of a child that agrees with a hidden class
STRETCH = 1.5  # by which an EM step is lengthened after each that succeeds
MAX_STRETCH = 1e3
MAX_LEAP = 2.0  # in a log entry, beyond the EM step: more could lose an entry to underflow
LEAST_LOGIT = -600.0  # below its row's largest, so that no entry underflows
QUIET_STEPS = 3  # of L-BFGS in a row must gain less than `tol`, as single ones often do


class Options(NamedTuple):
    pseudocount: float | Floats  # for all entries, or for each
    tol: float
    max_iter: float
    callback: Callable[[float], object] | None = None
    progress: bool = False
    prior: float = 0.0


class Point(NamedTuple):
    tables: Floats
    loss: float
    counts: Floats  # n + pseudocount
    expected: Floats | float  # N m, where I(model) varies
    impossible: int | None  # the row of the first record that is


@dataclass
class Objective:
    likelihood: Likelihood
    sample: Sample
    pseudocount: float | Floats

    @cached_property
    def size(self) -> float:
        return float(self.sample.weights.sum())

    @cached_property
    def constant(self) -> float | None:
        """I(model), if the learned tables have no effect on it."""
        of = self.likelihood
        model = of.put(of.model, of.normalised(np.ones(len(of.tables))))
        names = list(model.edges)
        free = {names[j] for j in Prepared(model, True).wiring.free_edges}
        if not free.issuperset(edge.name for edge in of.edges):
            return None
        return find_value(model, of.settings)

    def __call__(self, tables: Floats) -> Point:
        of, own = self.likelihood, self.constant
        expected: Floats | float = 0.0
        logs = of.weighted_logs(tables)
        values, counts = of.expect(tables, logs, self.sample)
        if values.max() == math.inf:
            ruled_out = self.sample.rows[values == math.inf]
            return Point(tables, math.inf, counts, expected, int(ruled_out.min()))
        if own is None:
            (own,), masses = of.expect(tables, logs, Sample.blank(of.model))
            expected = self.size * masses
        values -= own
        values *= self.sample.weights
        np.copyto(logs, 0, where=self.pseudocount == 0)
        logs *= self.pseudocount
        counts += self.pseudocount
        return Point(tables, float(values.sum() - logs.sum()), counts, expected, None)


def learned_edges(model: Model, edges: Names | None) -> Sequence[str]:
    """The edges named, or by default all whole tables in the loss, but observations."""
    whole = (edge for edge in model.edges.values() if not edge.partial)
    soft = [e.name for e in whole if 0 < e.beta < math.inf and not _observes(e)]
    names = soft if edges is None else chosen(edges, model.edges, "edge")
    refuse_partial((model.edges[name] for name in names), "cannot be learned")
    for name in names:
        if not 0 < (beta := model.edges[name].beta) < math.inf:
            raise InputError(
                f"edge {name!r} has beta {beta:g}: only a table with a finite beta above 0 "
                "can be learned"
            )
    if not names:
        raise InputError("there is no table to learn: name an edge with a finite beta above 0")
    return names


def _observes(edge: Edge) -> bool:
    """Whether this is what `observe` adds: a point mass with a name like `variable=state`."""
    named = "=" in edge.name and edge.name != edge.target[0]
    return named and len(edge.scope) == 1 and np.count_nonzero(edge.table) == 1


def fit(
    model: M, sample: Sample, names: Sequence[str], options: Options, n_threads: int | None
) -> M:
    settings = checked_settings(1.0, SOLVER_TOL, n_threads=n_threads)
    objective = Objective(Likelihood(model, names, settings), sample, options.pseudocount)
    try:
        if options.prior:
            objective.pseudocount = options.pseudocount + options.prior * _own_masses(objective)
        best, start = _first_points(objective)
    except NonConvexError:
        weak = [edge.name for edge in model.edges.values() if edge.beta < edge.alpha]
        raise NonConvexError(
            f"fit works at gamma 1, where this model is not convex, as beta < alpha on the edges "
            f"{listing(weak)}: raise beta or lower alpha"
        ) from None
    with ExitStack() as stack:
        shown = (
            stack.enter_context(bar(desc="fitting", unit=" steps")) if options.progress else None
        )

        def reached(point: Point) -> None:
            nonlocal best
            best = point if point.loss <= best.loss else best
            if shown is not None:
                shown.set_postfix_str(f"loss {best.loss:.9g}", refresh=False)
                shown.update()
            if options.callback is not None:
                options.callback(best.loss)

        if options.max_iter >= 1:
            descend = _quasi_newton if objective.constant is None else _expectation_maximisation
            descend(objective, start, options, reached)
    return objective.likelihood.put(model, best.tables)


def _own_masses(objective: Objective) -> Floats:
    """μ(s) p(t|s) for each entry, where μ is the model's distribution."""
    of = objective.likelihood
    _, masses = of.expect(of.tables, of.weighted_logs(of.tables), Sample.blank(of.model))
    return of.by_row(masses) * of.tables


def _first_points(objective: Objective) -> tuple[Point, Point]:
    """The tables as given, and as near to them as a descent can start."""
    of = objective.likelihood
    given = start = objective(of.tables)
    tables = _without_symmetry(of, objective.sample)
    if given.loss == math.inf:
        lacking = of.by_row(tables, np.minimum) == 0
        tables = of.normalised(tables + SMOOTHING * lacking * of.normalised(np.ones(len(tables))))
    if tables is not of.tables:
        start = objective(tables)
    if start.impossible is not None:
        feasible_value(of.put(of.model, tables), of.settings)
        raise ZeroProbabilityError(
            f"row {start.impossible} of the records is impossible whatever is learned: a zero in "
            "another table, or an edge with infinite beta, rules it out"
        )
    return given, start


def _without_symmetry(of: Likelihood, sample: Sample) -> Floats:
    """The tables, changed where they all treat a hidden variable's states alike.

    Such a point is stationary, so no descent would leave it. Observed children with the variable's
    own states are taken to agree with it more often than not. Without any, fixed noise decides.
    """
    variables = of.model.variables
    seen = {v for v, top in zip(variables, sample.records.max(axis=0), strict=True) if top >= 0}
    alike = {v for v, states in variables.items() if v not in seen and len(states) > 1}

    def inputs(edge: Edge) -> tuple[str, ...]:
        """The variables whose states the edge can tell apart by what goes with them."""
        return edge.scope if len(edge.target) > 1 else edge.given

    for edge in of.model.edges.values():
        hidden = alike.intersection(inputs(edge)) if edge.beta else ()
        alike -= {v for v in hidden if np.ptp(edge.without_silence(), edge.scope.index(v)).any()}
    if all(alike.isdisjoint(inputs(edge)) for edge in of.edges):
        return of.tables
    tilts, named = [np.ones(edge.table.shape) for edge in of.edges], set()
    for edge, tilt in zip(of.edges, tilts, strict=True):
        pairs = [(v, t) for v in edge.given if v in alike for t in edge.target if t in seen]
        twins = [(v, t) for v, t in pairs if {*variables[v]} == {*variables[t]}]
        if len({v for v, _ in twins}) > 1:  # the child does not tell these parents apart
            continue
        for v, t in twins:
            same = np.equal.outer(np.array(variables[v]), np.array(variables[t]))
            tilt *= aligned(1 + DIAGONAL * len(same) * same, (v, t), edge.scope)
            named.add(v)
    noisy = [not (alike - named).isdisjoint(inputs(edge)) for edge in of.edges]
    spread = JITTER * np.repeat(noisy, [edge.table.size for edge in of.edges])
    noise = np.random.default_rng(0).lognormal(0, spread)
    return of.normalised(of.tables * np.concatenate(tilts, axis=None) * noise)


def _expectation_maximisation(
    objective: Objective, point: Point, options: Options, reached: Callable[[Point], None]
) -> None:
    """EM, with steps lengthened in log space for as long as that lowers the loss."""
    of, stretch, n_steps = objective.likelihood, 1.0, 0
    while n_steps < options.max_iter:
        tables = of.normalised(point.counts)
        if np.array_equal(tables, point.tables):
            return reached(point)
        if stretch > 1:
            with np.errstate(all="ignore"):  # an infinite step is clipped
                step = np.log(tables / point.tables)
            step[point.tables == 0] = 0
            tables = of.normalised(
                tables * np.exp(((stretch - 1) * step).clip(-MAX_LEAP, MAX_LEAP))
            )
        new = objective(tables)
        gained = point.loss - new.loss > options.tol * objective.size
        if stretch == 1 or new.loss < point.loss:
            point, n_steps = new, n_steps + 1
            reached(point)
        if stretch == 1 and not gained:
            return None
        # The first step comes from afar, and with complete records it is the last.
        stretch = min(stretch * STRETCH, MAX_STRETCH) if gained and n_steps > 1 else 1.0
    return None


def _quasi_newton(
    objective: Objective, start: Point, options: Options, reached: Callable[[Point], None]
) -> None:
    """L-BFGS on the logits, each in units of about its curvature at the start."""
    from scipy.optimize import minimize

    of, size, live = objective.likelihood, objective.size, start.tables > 0
    unit = np.sqrt(size / (of.beta * (start.counts + start.expected + size / len(live))))
    origin = np.log(start.tables, out=np.full(len(live), -math.inf), where=live)
    latest, losses = start, [start.loss]

    def loss_and_slope(x: Floats) -> tuple[float, Floats]:
        nonlocal latest
        logits = origin + unit * x
        logits = np.maximum(logits - of.by_row(logits, np.maximum), LEAST_LOGIT)
        latest = objective(of.normalised(np.exp(logits) * live)) if x.any() else start
        slope = of.beta * (latest.expected - latest.counts)
        return latest.loss / size, unit * (slope - latest.tables * of.by_row(slope)) / size

    def after_step(_: Any) -> None:
        reached(latest)
        losses.append(latest.loss)
        recent = losses[-1 - QUIET_STEPS :]
        settled = len(recent) > QUIET_STEPS and recent[0] - recent[-1] <= options.tol * size
        if settled or len(losses) > options.max_iter:
            raise StopIteration

    limits = {"ftol": 0, "gtol": 0, "maxiter": 1 << 30, "maxfun": 1 << 30}
    minimize(
        loss_and_slope,
        np.zeros(len(live)),
        jac=True,
        method="L-BFGS-B",
        callback=after_step,
        options=limits,
    )
