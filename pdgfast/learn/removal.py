"""How far the inconsistency falls without each edge.

Every edge adds β KL + γ α H ≥ 0 to the score, so no fall is negative. A free edge needs no solve:
it costs nothing, and without it its target is uniform, which gains γ log(states).
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pdgfast._core.reduction import KINDS, Reduction, edge_kinds
from pdgfast.arrays import Floats
from pdgfast.errors import ConvergenceError, NonConvexError
from pdgfast.model import Model
from pdgfast.model.packed import Packed
from pdgfast.plan.solving import bytes_needed
from pdgfast.solve.driver import fell_short, reduced, run
from pdgfast.solve.progress import bar
from pdgfast.solve.settings import Settings
from pdgfast.solve.warm import State, carried_over

if TYPE_CHECKING:
    from pdgfast._core.solver import Outcome

WARM_FROM = 10  # iterations of the whole model's solve, below which a warm start saves nothing


class _Muted(Model):
    """A model as the solver sees it, with one edge's weights at 0. It copies no table."""

    def __init__(self, model: Model, j: int) -> None:
        vars(self).update(vars(model))
        packed, self._left_out = model.packed(), j
        self._muted = packed._replace(alpha=packed.alpha.copy(), beta=packed.beta.copy())
        self._muted.alpha[j] = self._muted.beta[j] = 0

    def packed(self) -> Packed:
        return self._muted

    def copy(self) -> Any:
        """An ordinary model without the edge."""
        kept = (edge for j, edge in enumerate(self.edges.values()) if j != self._left_out)
        return Model.assemble(self.variables, kept, self.gamma)


def leave_one_out(model: Model, settings: Settings, progress: bool) -> dict[str, float]:
    packed, edges, gamma = model.packed(), list(model.edges.values()), settings.gamma
    kinds = edge_kinds(packed, gamma > 0)
    reduction = reduced(packed, gamma > 0)
    deadline = time.monotonic() + settings.time_limit
    whole = _proved(model, reduction, settings, deadline)
    falls = [0.0] * len(edges)
    free = set(reduction.free_edges)
    for j in free if whole["upper"] < math.inf else ():
        edge = edges[j]
        falls[j] = gamma * math.log(math.prod(edge.table.shape[len(edge.given) :]))
    wanted = [j for j, kind in enumerate(kinds) if kind != KINDS["absent"] and j not in free]
    if gamma == 0 and whole["lower"] <= 0:
        wanted = []
    state = None
    if len(wanted) > 1:
        state = _warm_state(model, reduction, _until(deadline, settings), whole)
    room = settings.max_memory / (bytes_needed(reduction) + 1)
    n_workers = max(int(min(settings.n_threads, len(wanted), room)), 1)
    if n_workers > 1:
        settings = settings._replace(n_threads=1, max_memory=settings.max_memory / n_workers)
    errors: list[BaseException] = []

    def fall(j: int) -> float:
        others = kinds.copy()
        others[j] = KINDS["absent"]
        plan, warm = Reduction(packed.scopes, packed.n_given, others), None
        if state is not None:
            warm = carried_over(state, model.variables, model.variables, *plan.core_scopes())
        try:
            value = _proved(_Muted(model, j), plan, settings, deadline, warm, errors)["upper"]
        except (NonConvexError, ConvergenceError) as error:
            error.args = (f"without the edge {edges[j].name!r}, {error}",)
            raise
        return whole["upper"] - value if value < whole["lower"] else 0.0

    for j, value in zip(
        wanted, _in_threads(fall, wanted, n_workers, errors, progress), strict=True
    ):
        falls[j] = value
    return dict(sorted(zip(model.edges, falls, strict=True), key=lambda pair: -pair[1]))


def _until(deadline: float, settings: Settings) -> Settings:
    left = deadline - time.monotonic()
    if left <= 0:
        raise ConvergenceError("the time limit was reached before every edge had been left out")
    return settings._replace(time_limit=left)


def _proved(
    model: Model,
    plan: Reduction,
    settings: Settings,
    deadline: float,
    warm: Floats | None = None,
    errors: list[BaseException] | None = None,
) -> Outcome:
    """The bounds, within the tolerance. A warm start that falls short is followed by a cold one."""
    outcome = run(model, plan, _until(deadline, settings), False, warm, errors=errors)
    if outcome["status"] != "stopped":
        return outcome
    if warm is not None:
        return _proved(model, plan, settings, deadline, None, errors)
    raise fell_short(model.copy(), _until(deadline, settings), outcome)


def _warm_state(
    model: Model, reduction: Reduction, settings: Settings, whole: Outcome
) -> State | None:
    """θ after as many iterations as the value took. At γ = 0 it is no better than a cold start."""
    if settings.gamma == 0 or whole["iterations"] < WARM_FROM or whole["upper"] == math.inf:
        return None
    brief = settings._replace(max_iter=whole["iterations"])
    return State(*reduction.core_scopes(), run(model, reduction, brief, True)["theta"])


def _in_threads(
    job: Callable[[int], float],
    items: Sequence[int],
    n_workers: int,
    errors: list[BaseException],
    progress: bool,
) -> list[float]:
    """`job` of each item. An exception, Ctrl-C too, ends the running solves through `errors`."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(n_workers) as pool:
        try:
            results = pool.map(job, items) if n_workers > 1 else map(job, items)
            if progress:
                results = bar(iterable=results, desc="leaving out", total=len(items), unit=" edges")
            return list(results)
        except BaseException as error:
            errors.append(error)
            pool.shutdown(cancel_futures=True)
            raise
