"""One solve: from a model to its solution, or to the error that says why not."""

from __future__ import annotations

import time
from functools import partial

from pdgfast._core.driver import Outcome
from pdgfast.arrays import frozen
from pdgfast.errors import ConvergenceError, check_type
from pdgfast.model import Model, Names
from pdgfast.plan.prepared import Prepared
from pdgfast.plan.settings import Settings
from pdgfast.plan.warm import State, carried_over
from pdgfast.query.distribution import Distribution, Inference
from pdgfast.query.network import Network
from pdgfast.query.posterior import ExactPosterior
from pdgfast.query.sampled import LEAST_MEMORY, any_width, exact_if_possible
from pdgfast.query.screened import screened, zeros_of
from pdgfast.solution import Solution
from pdgfast.solve.conflict import conflicting_edges
from pdgfast.solve.progress import watched

LIMIT_ADVICE = (
    ". Tiny table entries or widely spread weights can make the limit turn on conflicts too small "
    "to compute; a small gamma, such as 1e-4, does not depend on them"
)


def _shortfall(outcome: Outcome, distribution: bool) -> str:
    text = (
        f"the solve fell short after {outcome.iterations} iterations: the inconsistency lies "
        f"between {outcome.lower:.10g} and {outcome.upper:.10g}"
    )
    if outcome.residual:
        text += f", with the hard constraints met to {outcome.residual:.1e}"
    if distribution:
        text += f", and the distribution may be off by {outcome.error:.1e} in total variation"
    return text


def fell_short(model: Model, settings: Settings, outcome: Outcome) -> ConvergenceError:
    """The error for a search for the value alone, with the solution after as many iterations."""
    best, _ = attempt(Prepared(model, True), settings._replace(max_iter=outcome.iterations))
    return ConvergenceError(_shortfall(outcome, False), best)


def attempt(
    prepared: Prepared,
    settings: Settings,
    warm_start: Solution | None = None,
    progress: bool = False,
) -> tuple[Solution, Outcome]:
    """The best solution found, whatever its status, and what it was made from."""
    model, core, warm = prepared.model, prepared.wiring.core_scopes(), None
    if warm_start is not None:
        check_type(warm_start, Solution, "warm_start")
        warm = carried_over(warm_start.state, warm_start.variables, model.variables, *core)
    deadline = time.monotonic() + settings.time_limit
    outcome = watched(prepared, settings, True, warm, progress)
    model = model.copy()
    found: Distribution | tuple[str, ...]
    if outcome.status == "infeasible":
        found = conflicting_edges(model, settings, deadline)
    else:
        network, memory = Network.solved(prepared, outcome), settings.max_memory
        limit_of = None if settings.gamma or outcome.networks else model
        inference: Inference = exact_if_possible if prepared.approximate else ExactPosterior
        if outcome.networks:
            inference, memory = any_width, max(memory, LEAST_MEMORY)
            if zeros := zeros_of(model):
                inference = partial(screened, inference, zeros)
        found = Distribution(model.variables, network, memory, limit_of, inference)
    state = State(*core, frozen(outcome.theta))
    return Solution(model, settings.gamma, outcome, found, state, prepared.approximate), outcome


def find_solution(
    model: Model,
    settings: Settings,
    warm_start: Solution | None = None,
    progress: bool = False,
    approximate: bool = False,
    order: Names | None = None,
) -> Solution:
    """Like `attempt`, but falling short is an error unless the caller allowed it."""
    if approximate:
        prepared, settings = Prepared.at_any_width(model, True, settings, order)
    else:
        prepared = Prepared(model, True, order=order)
    solution, outcome = attempt(prepared, settings, warm_start, progress)
    if solution.status == "stopped" and not settings.limited:
        advice = LIMIT_ADVICE if settings.gamma == 0 else ""
        raise ConvergenceError(_shortfall(outcome, True) + advice, solution)
    return solution


def find_minimiser(prepared: Prepared, settings: Settings) -> tuple[Solution, Outcome]:
    """Like `find_solution`, but at γ = 0 any distribution whose score is proved least will do."""
    solution, outcome = attempt(prepared, settings)
    enough = settings.limited or (settings.gamma == 0 and outcome.proved)
    if solution.status == "stopped" and not enough:
        raise ConvergenceError(_shortfall(outcome, True), solution)
    return solution, outcome
