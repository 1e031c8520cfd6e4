"""How far the inconsistency falls without each edge.

Every edge adds β KL + γ α H ≥ 0 to the score, so no fall is negative. A free edge needs no solve:
it costs nothing, and without it its target is uniform, which gains γ log(states). The
values of unconnected components add, so leaving an edge out solves only its own.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from pdgfast._core.driver import Outcome
from pdgfast._core.monitor import Watch
from pdgfast._core.plan import KINDS, edge_kinds
from pdgfast.arrays import Floats, Ints
from pdgfast.errors import ConvergenceError, NonConvexError
from pdgfast.learn.pooling import ParallelEdges, parallel_groups
from pdgfast.model import Edge, Model
from pdgfast.model.names import free_name
from pdgfast.plan.prepared import Prepared
from pdgfast.plan.settings import Settings
from pdgfast.plan.warm import State, carried_over
from pdgfast.solve.driver import fell_short
from pdgfast.solve.progress import bar

WARM_FROM = 10  # iterations of the whole model's solve, below which a warm start saves nothing
POOL_FROM = 16  # parallel edges, below which the solver adds them up faster than a pool is made
ABSENT = KINDS["absent"]


def leave_one_out(model: Model, settings: Settings, progress: bool) -> dict[str, float]:
    edges, gamma = list(model.edges.values()), settings.gamma
    prepared, deadline = Prepared(model, gamma > 0), time.monotonic() + settings.time_limit
    whole, free = _proved(prepared, settings, deadline), set(prepared.wiring.free_edges)
    falls = dict.fromkeys(model.edges, 0.0)
    for edge in (edges[j] for j in free if whole.upper < math.inf):
        falls[edge.name] = gamma * math.log(math.prod(edge.table.shape[len(edge.given) :]))
    tied = [e for j, e in enumerate(edges) if prepared.kinds[j] != ABSENT and j not in free]
    if gamma == 0 and whole.lower <= 0:
        tied = []
    pieces = list(_connected(model, tied))
    # The variables outside every component add to the value only through their entropy.
    same = len(pieces) == 1 and (gamma == 0 or len(pieces[0].variables) == len(model.variables))
    parts = [_Component(piece, settings, deadline, whole if same else None) for piece in pieces]
    if whole.upper == math.inf:  # one edge can mend only one component
        parts = [part for part in parts if part.upper == math.inf]
        parts = parts if len(parts) == 1 else []
    jobs = [(part, name) for part in parts if gamma > 0 or part.lower > 0 for name in part.names]
    settings = prepared.shared(settings, len(jobs))
    n_workers = settings.n_threads if len(jobs) > 1 else 1
    if n_workers > 1:
        settings = settings._replace(n_threads=1)
    errors: list[BaseException] = []

    def fall(job: int) -> float:
        part, name = jobs[job]
        with suppress(NonConvexError, ConvergenceError):
            rest = part.without(name)
            return _fall(part, _proved(rest, settings, deadline, part.warm(rest), errors))
        try:  # so that an error speaks of the caller's own edges
            rest = _without(model, gamma, prepared.kinds, list(model.edges).index(name))
            return _fall(whole, _proved(rest, settings, deadline, None, errors))
        except (NonConvexError, ConvergenceError) as error:
            error.args = (f"without the edge {name!r}, {error}",)
            raise

    found = _in_threads(fall, range(len(jobs)), n_workers, errors, progress)
    falls.update(zip((name for _, name in jobs), found, strict=True))
    return dict(sorted(falls.items(), key=lambda pair: -pair[1]))


def _fall(whole: Outcome | _Component, rest: Outcome) -> float:
    return whole.upper - rest.upper if rest.upper < whole.lower else 0.0


def _without(model: Model, gamma: float, kinds: Ints, j: int) -> Prepared:
    others = kinds.copy()
    others[j] = ABSENT
    return Prepared(model, gamma > 0, others)


def _connected(model: Model, edges: list[Edge]) -> Iterator[Model]:
    """The edges as models that share no variable."""
    at: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        for variable in edge.scope:
            at[variable].append(edge)
    numbers: dict[str, int] = {}
    for number, edge in enumerate(edges):
        waiting = [edge.target[0]]
        while waiting:
            if (variable := waiting.pop()) not in numbers:
                numbers[variable] = number
                waiting += (v for other in at[variable] for v in other.scope)
    parts: dict[int, list[Edge]] = defaultdict(list)
    for edge in edges:
        parts[numbers[edge.target[0]]].append(edge)
    for part in parts.values():
        names = sorted({v for edge in part for v in edge.scope}, key=model.positions.__getitem__)
        yield Model.assemble({v: model.variables[v] for v in names}, part, model.gamma)


class _Component:
    """A connected model, the bounds on its value, and the same model with parallel edges pooled."""

    def __init__(
        self, model: Model, settings: Settings, deadline: float, known: Outcome | None
    ) -> None:
        self.names, self._gamma = list(model.edges), settings.gamma
        prepared = Prepared(model, settings.gamma > 0)
        whole = known or _proved(prepared, settings, deadline)
        self.lower, self.upper, self._variables = whole.lower, whole.upper, model.variables
        self._state = _warm_state(prepared, _until(deadline, settings), whole)
        # Each edge's position in the pooled model, or that of its pool and its own in the pool.
        self._places: dict[str, tuple[int, ParallelEdges | None, int]] = {}
        variables, edges = dict(model.variables), list[Edge]()
        for group in parallel_groups(model.edges.values()):
            if len(group) < POOL_FROM:
                self._places |= {e.name: (len(edges) + i, None, 0) for i, e in enumerate(group)}
                edges += group
            else:
                witness = free_name(f"witness {len(edges)}", variables)[0]
                variables[witness], pool = ("seen", "unseen"), ParallelEdges(group, witness)
                self._places |= {e.name: (len(edges), pool, i) for i, e in enumerate(group)}
                edges += pool.pooled()
        self._pooled = Model.assemble(variables, edges, model.gamma)
        self._kinds = edge_kinds(self._pooled.packed(), settings.gamma > 0)

    def without(self, name: str) -> Prepared:
        at, pool, member = self._places[name]
        if pool is None:
            return _without(self._pooled, self._gamma, self._kinds, at)
        edges, others = list(self._pooled.edges.values()), pool.pooled(member)
        edges[at : at + len(others)] = others
        return Prepared(self._pooled.with_edges(edges), self._gamma > 0)

    def warm(self, rest: Prepared) -> Floats | None:
        if self._state is None:
            return None
        scopes = rest.wiring.core_scopes()
        return carried_over(self._state, self._variables, rest.model.variables, *scopes)


def _until(deadline: float, settings: Settings) -> Settings:
    left = deadline - time.monotonic()
    if left <= 0:
        raise ConvergenceError("the time limit was reached before every edge had been left out")
    return settings._replace(time_limit=left)


def _proved(
    prepared: Prepared,
    settings: Settings,
    deadline: float,
    warm: Floats | None = None,
    errors: list[BaseException] | None = None,
) -> Outcome:
    """The bounds, within the tolerance. A warm start that falls short is followed by a cold one."""
    outcome = prepared.solve(_until(deadline, settings), False, warm, Watch(errors))
    if outcome.status != "stopped":
        return outcome
    if warm is not None:
        return _proved(prepared, settings, deadline, None, errors)
    edges = zip(prepared.model.edges.values(), prepared.kinds, strict=True)
    model = prepared.model.with_edges(edge for edge, kind in edges if kind != ABSENT)
    raise fell_short(model, _until(deadline, settings), outcome)


def _warm_state(prepared: Prepared, settings: Settings, whole: Outcome) -> State | None:
    """θ after as many iterations as the value took. At γ = 0 it is no better than a cold start."""
    if settings.gamma == 0 or whole.iterations < WARM_FROM or whole.upper == math.inf:
        return None
    brief = settings._replace(max_iter=whole.iterations)
    return State(*prepared.wiring.core_scopes(), prepared.solve(brief, True).theta)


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
