"""One solve: plan, check the memory, run the kernel, and turn its status into errors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pdgfast._core import solver
from pdgfast._core.reduction import Reduction, edge_kinds
from pdgfast.arrays import Floats, frozen
from pdgfast.errors import ConvergenceError, NonConvexError, check_type
from pdgfast.model import Edge, Model
from pdgfast.model.names import listing
from pdgfast.model.packed import Packed, Scopes
from pdgfast.plan.solving import check_plan
from pdgfast.query.network import Network
from pdgfast.solution import Solution
from pdgfast.solve.progress import gap_bar
from pdgfast.solve.settings import Settings, checked_settings
from pdgfast.solve.warm import State, carried_over

if TYPE_CHECKING:
    from pdgfast._core.solver import Outcome

LOCAL_HINT = ", or pass local=True for a local minimum"

LIMIT_ADVICE = (
    ". Tiny table entries or widely spread weights can make the limit turn on conflicts too small "
    "to compute; a small gamma, such as 1e-4, does not depend on them"
)


def reduced(packed: Packed, structure: bool) -> Reduction:
    """Without `structure`, the plan serves only for the value at γ = 0."""
    return Reduction(packed.scopes, packed.n_given, edge_kinds(packed, structure))


def run(
    model: Model,
    reduction: Reduction,
    settings: Settings,
    distribution: bool,
    warm: Floats | None = None,
    progress: bool = False,
    errors: list[BaseException] | None = None,
) -> Outcome:
    spare = settings.max_memory - check_plan(reduction, model.variables, settings.max_memory)
    job = reduction, model.packed(), settings, spare, distribution, warm
    errors = [] if errors is None else errors
    if progress:
        with gap_bar(settings.tol) as show:
            outcome = solver.solve(*job, show, errors)
    else:
        outcome = solver.solve(*job, None, errors)
    if outcome["status"] == "nonconvex":
        edges = list(model.edges.values())
        at_fault = [edges[j] for j in outcome["nonconvex"]]
        raise _not_convex(at_fault, settings.gamma, outcome["convex_gamma"])
    return outcome


def _not_convex(edges: list[Edge], gamma: float, largest: float) -> NonConvexError:
    edges = [e for e in edges if e.beta < gamma * e.alpha or (e.beta == 0 and e.alpha > 0)]
    remedies = [f"use gamma of at most {largest:.12g}"] if largest > 0 else []
    if any(edge.beta == 0 for edge in edges):
        remedies.append("set alpha=0 too where beta is 0")
    return NonConvexError(
        f"the problem is not convex at gamma={gamma:g}, as beta < gamma*alpha on the edges "
        f"{listing([edge.name for edge in edges])}; the largest convex gamma is {largest:.12g}. "
        + ", or ".join(remedies).capitalize()
        + LOCAL_HINT
    )


def _shortfall(outcome: Outcome, distribution: bool) -> str:
    text = (
        f"the solve fell short after {outcome['iterations']} iterations: the inconsistency lies "
        f"between {outcome['lower']:.10g} and {outcome['upper']:.10g}"
    )
    if outcome["residual"]:
        text += f", with the hard constraints met to {outcome['residual']:.1e}"
    if distribution:
        text += f", and the distribution may be off by {outcome['error']:.1e} in total variation"
    return text


def fell_short(model: Model, settings: Settings, outcome: Outcome) -> ConvergenceError:
    """The error for a search for the value alone, with the solution after as many iterations."""
    best, _, _ = attempt(model, settings._replace(max_iter=outcome["iterations"]))
    return ConvergenceError(_shortfall(outcome, False), best)


def find_value(model: Model, settings: Settings, progress: bool = False) -> float:
    """The inconsistency, without the work that only the distribution needs."""
    if settings.gamma == 0 and settings.local:  # the value at 0 is convex whatever α is
        settings = settings._replace(local=False)
    reduction = reduced(model.packed(), settings.gamma > 0)
    outcome = run(model, reduction, settings, False, None, progress)
    if outcome["status"] == "stopped" and not settings.limited:
        raise fell_short(model, settings, outcome)
    return outcome["upper"]


def attempt(
    model: Model, settings: Settings, warm_start: Solution | None = None, progress: bool = False
) -> tuple[Solution, Outcome, Reduction]:
    """The best solution found, whatever its status, and what it was made from."""
    packed = model.packed()
    reduction = reduced(packed, True)
    core, warm = reduction.core_scopes(), None
    if warm_start is not None:
        check_type(warm_start, Solution, "warm_start")
        warm = carried_over(warm_start.state, warm_start.variables, model.variables, *core)
    outcome = run(model, reduction, settings, True, warm, progress)
    network: Network | tuple[str, ...]
    if outcome["status"] == "infeasible":
        network = conflicting_edges(model, settings)
    else:
        scopes = Scopes(packed.scopes.cards, *reduction.network_scopes())
        network = Network(scopes, frozen(outcome["log_tables"]))
    state = State(*core, frozen(outcome["theta"]))
    solution = Solution(model, settings.gamma, outcome, network, state, settings.max_memory)
    return solution, outcome, reduction


def first_guess(model: Model, gamma: float) -> Solution:
    """Where a solve starts: a distribution with mass on every world that the tables allow."""
    settings = checked_settings(gamma, max_iter=0, local=True, max_memory=math.inf)
    return attempt(model, settings)[0]


def find_solution(
    model: Model, settings: Settings, warm_start: Solution | None = None, progress: bool = False
) -> tuple[Solution, Outcome, Reduction]:
    """Like `attempt`, but falling short is an error unless the caller set a limit."""
    solution, outcome, reduction = attempt(model, settings, warm_start, progress)
    if solution.status == "stopped" and not settings.limited:
        advice = LIMIT_ADVICE if settings.gamma == 0 else ""
        raise ConvergenceError(_shortfall(outcome, True) + advice, solution)
    return solution, outcome, reduction


def find_minimiser(model: Model, settings: Settings) -> tuple[Solution, Outcome, Reduction]:
    """Like `find_solution`, but at γ = 0 any distribution whose score is proved least will do."""
    solution, outcome, reduction = attempt(model, settings)
    enough = settings.limited or (settings.gamma == 0 and outcome["proved"])
    if solution.status == "stopped" and not enough:
        raise ConvergenceError(_shortfall(outcome, True), solution)
    return solution, outcome, reduction


def conflicting_edges(model: Model, settings: Settings) -> tuple[str, ...]:
    """Edges of an infeasible model that together rule out every world, none of them needless."""
    any_value = settings._replace(gamma=0.0, local=False, threshold=1e300, max_iter=math.inf)

    def infeasible(edges: Sequence[Edge]) -> bool:
        used = {v: model.variables[v] for edge in edges for v in edge.scope}
        part = Model.assemble(used, edges, 0)
        return run(part, reduced(part.packed(), False), any_value, False)["upper"] == math.inf

    def needed(kept: list[Edge], candidates: list[Edge], check: bool) -> list[Edge]:
        """By halves: the candidates without which `kept` and the rest would be feasible."""
        if check and infeasible(kept):
            return []
        if len(candidates) <= 1:
            return candidates
        left, right = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        right = needed(kept + left, right, True)
        return needed(kept + right, left, bool(right)) + right

    strict = [
        edge
        for edge in model.edges.values()
        if edge.beta == math.inf or (edge.beta > 0 and not edge.table.all())
    ]
    return tuple(edge.name for edge in needed([], strict, False))
