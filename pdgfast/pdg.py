"""The public model class, and the functions that make one.

Only what `inconsistency` needs is imported at the top, so that `import pdgfast` is quick. So is
`io`, without its formats: Python can deadlock if one thread first imports a package while another
first imports a module that the package itself imports, as `plot` and `stream` do with `io.files`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from pdgfast import io
from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.model import Model, Names
from pdgfast.model.edge import checked_weight
from pdgfast.model.factors import FactorGraph, factor_graph, geometric_pool, to_factors
from pdgfast.model.names import chosen
from pdgfast.plan.prepared import Plan, Prepared
from pdgfast.plan.settings import Settings, checked_settings
from pdgfast.solve.value import find_value

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from pdgfast.learn.columns import Bins
    from pdgfast.learn.gradient import Gradient
    from pdgfast.solution import Solution
    from pdgfast.solve.batch import BatchResult, Texts
    from pdgfast.solve.bounds import Bounds


class PDG(Model):
    """A probabilistic dependency graph: probability tables that may conflict.

    `gamma=None` means the model's own, and 0 the limit. A solve's bounds end at most
    `tol * max(1, |value|)` apart. With `max_iter` or `time_limit` (seconds), a solve that falls
    short returns what it has; without, it raises `ConvergenceError`. `max_memory` is in bytes.
    `local=True` accepts a local minimum where the problem is not convex.

    `edges` is one name or a list of them, and where it may be None that means all.

    A joint has one axis per variable, in the order of `variables`, and a batch has one more in
    front. A score is a float for one joint and an array for a batch, in nats.
    """

    def plan(self, order: Names | None = None) -> Plan:
        """The sizes of what a solve has to do after the exact reductions, at any gamma.

        The variables in `order` are eliminated first, in that order.
        """
        return Prepared(self, True, order=order).plan()

    def bounds(
        self,
        gamma: float | None = None,
        time_limit: float | None = 10,
        *,
        tol: float = 1e-6,
        max_iter: int | None = None,
        max_memory: float | None = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Bounds:
        """`(lower, upper)` around the inconsistency, at any width, as tight as the limits allow."""
        from pdgfast.solve import bounds

        settings = checked_settings(
            self.resolve_gamma(gamma), tol, max_iter, time_limit, False, n_threads, max_memory
        )
        return bounds.find_bounds(self, settings, progress)

    def inconsistency(
        self,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        max_iter: int | None = None,
        time_limit: float | None = None,
        max_memory: float | None = None,
        local: bool = False,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> float:
        """The least score of any distribution, in nats."""
        settings = checked_settings(
            self.resolve_gamma(gamma), tol, max_iter, time_limit, local, n_threads, max_memory
        )
        return find_value(self, settings, progress)

    def is_consistent(self, tol: float = 1e-8, *, n_threads: int | None = None) -> bool:
        """Whether some distribution meets every table, to `tol` nats in all with unit weights."""
        settings = checked_settings(0.0, tol, n_threads=n_threads)
        settings = settings._replace(tol=settings.tol / 100, threshold=settings.tol)
        return find_value(self.reweight(beta=1), settings) <= settings.threshold

    def solve(
        self,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        max_iter: int | None = None,
        time_limit: float | None = None,
        max_memory: float | None = None,
        warm_start: Solution | None = None,
        approximate: bool = False,
        order: Names | None = None,
        local: bool = False,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Solution:
        """The distribution of least score. `warm_start` is the solution of a similar model.

        With `approximate`, what would not fit in the time or memory is approximated, by default
        for 10 seconds. `order` is as for `plan`.
        """
        from pdgfast.solve import driver

        settings = checked_settings(
            self.resolve_gamma(gamma), tol, max_iter, time_limit, local, n_threads, max_memory
        )
        return driver.find_solution(self, settings, warm_start, progress, approximate, order)

    def solve_batch(
        self,
        tables: Mapping[str, object] | None = None,
        beta: Mapping[str, object] | None = None,
        observations: object = None,
        marginals: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        alpha: Mapping[str, object] | None = None,
        encoded: bool = False,
        max_iter: int | None = None,
        time_limit: float | None = None,
        max_memory: float | None = None,
        local: bool = False,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> BatchResult:
        """Solve many models that differ from this one in tables, weights or observations.

        `tables`, `beta` and `alpha` map edge names to arrays with the batch as their first axis,
        and `observations` are records. `max_iter` and `time_limit` hold for each row.
        """
        from pdgfast.solve import batch, rows

        settings = checked_settings(
            self.resolve_gamma(gamma), tol, max_iter, time_limit, local, n_threads, max_memory
        )
        checked = rows.checked_rows(self, tables, beta, alpha, observations, encoded)
        return batch.solve_batch(checked, settings, marginals, progress)

    def inconsistency_and_grad(
        self,
        edges: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        local: bool = False,
        n_threads: int | None = None,
    ) -> tuple[float, dict[str, Floats]]:
        """The inconsistency, and its partial derivatives in each edge's table.

        They are -beta μ(s,t)/p(t|s), 0 where p is 0, minus the multiplier for an infinite beta,
        and NaN for an infeasible model.
        """
        from pdgfast.learn import gradient

        settings = self._settings(gamma, tol, n_threads, local)
        found = gradient.slopes(self, self._edges_or_all(edges), settings)
        return found.solution.inconsistency, found.tables

    def gradient(
        self,
        edges: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        local: bool = False,
        n_threads: int | None = None,
    ) -> Gradient[float, str]:
        """The inconsistency, and its derivatives in each edge's table and in its beta."""
        from pdgfast.learn import gradient

        settings = self._settings(gamma, tol, n_threads, local)
        return gradient.gradient(self, self._edges_or_all(edges), settings)

    def gradient_batch(
        self,
        edges: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        tables: Mapping[str, object] | None = None,
        beta: Mapping[str, object] | None = None,
        alpha: Mapping[str, object] | None = None,
        observations: object = None,
        encoded: bool = False,
        local: bool = False,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Gradient[Floats, Texts]:
        """`gradient` for each row of a batch, which is given as to `solve_batch`."""
        from pdgfast.learn import gradient
        from pdgfast.solve import rows

        settings = self._settings(gamma, tol, n_threads, local)
        checked = rows.checked_rows(self, tables, beta, alpha, observations, encoded)
        return gradient.gradient_batch(checked, self._edges_or_all(edges), settings, progress)

    def leave_one_out(
        self,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        time_limit: float | None = None,
        max_memory: float | None = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> dict[str, float]:
        """How far the inconsistency falls without each edge, largest first.

        A fall too small for `tol` to prove is 0. In an infeasible model it is inf for an edge
        without which the model is feasible, and 0 for the others. `time_limit` is for all the
        solves together, and `ConvergenceError` is raised when it is reached.
        """
        from pdgfast.learn import removal

        settings = checked_settings(
            self.resolve_gamma(gamma), tol, None, time_limit, False, n_threads, max_memory
        )
        return removal.leave_one_out(self, settings, progress)

    def repair(
        self,
        edges: Names,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        local: bool = False,
        n_threads: int | None = None,
    ) -> Self:
        """A model in which each of `edges` has the conditional of the model solved without them.

        A row whose source is impossible there stays as it was.
        """
        from pdgfast.learn import tables as derived

        settings = self._settings(gamma, tol, n_threads, local)
        return derived.repair(self, chosen(edges, self.edges, "edge"), settings)

    def best_table(
        self,
        target: Names,
        given: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        n_threads: int | None = None,
    ) -> Floats:
        """A table that adds least inconsistency as a new edge with alpha 0.

        It is the solution's conditional, with uniform rows for impossible sources.
        """
        from pdgfast.learn import tables as derived

        edge = derived.uniform_edge(self, target, given)
        return derived.conditionals(self, [edge], self._settings(gamma, tol, n_threads))[0]

    def added_inconsistency(
        self,
        target: Names,
        table: object,
        given: Names | None = None,
        gamma: float | None = None,
        tol: float = 1e-6,
        *,
        beta: float = 1.0,
        n_threads: int | None = None,
    ) -> float:
        """How far the inconsistency rises with this table as a new edge with alpha 0."""
        from pdgfast.learn.likelihood import feasible_value

        settings, asked = self._settings(gamma, tol, n_threads), self.copy()
        asked.add_edge(target, table, given, alpha=0, beta=beta)
        before = feasible_value(self, settings)
        return max(find_value(asked, settings) - before, 0.0)

    def add_data(
        self,
        records: object,
        target: Names | None = None,
        given: Names | None = None,
        *,
        beta: float = 1.0,
        alpha: float = 0.0,
        name: str | None = None,
        pseudocount: float | None = None,
        weights: object = None,
        encoded: bool = False,
    ) -> str:
        """Add the records' table of `target` given `given` as an edge, and return its name.

        The target is by default every other variable that the records observe. Missing cells are
        filled in by EM, and a source that no record has gets a uniform row. By default a state
        that the records lack counts as a fraction of one record; `pseudocount=0`, or an infinite
        beta, takes them as exact and rules it out.
        """
        from pdgfast.learn import tables as derived
        from pdgfast.learn.likelihood import weighted

        positions, weights = weighted(self, records, weights, encoded)
        edge = derived.data_edge(self, positions, weights, target, given, beta, pseudocount)
        name = self._free_name("data") if name is None else name
        return self.add_edge(edge.target, edge.table, edge.given, alpha=alpha, beta=beta, name=name)

    def fit(
        self,
        records: object,
        edges: Names | None = None,
        pseudocount: float | None = None,
        *,
        prior: float | None = None,
        weights: object = None,
        encoded: bool = False,
        tol: float = 1e-9,
        max_iter: int | None = None,
        callback: Callable[[float], object] | None = None,
        n_threads: int | None = None,
        progress: bool = False,
    ) -> Self:
        """A model with tables learned from records, which may have missing cells.

        The loss is what the records add to the inconsistency at gamma 1, less `pseudocount` times
        Σ beta log p: for a network, the negative penalised log likelihood. It is lowered from the
        present tables until a step gains less than `tol` nats a record, and `callback` gets it
        after each step. `weights` says how many times each record counts.

        With `prior`, the present tables count as that many records drawn from the model, and
        `pseudocount` is 0 by default. Otherwise it is 1.
        """
        from pdgfast.learn import fit
        from pdgfast.learn.likelihood import Sample, weighted

        if callback is not None and not callable(callback):
            raise InputError(f"callback must be a function of the loss, not {callback!r}")
        if pseudocount is None:
            pseudocount = 1.0 if prior is None else 0.0
        options = fit.Options(
            checked_weight(pseudocount, "pseudocount"),
            checked_weight(tol, "tol"),
            math.inf if max_iter is None else checked_weight(max_iter, "max_iter", infinite=True),
            callback,
            progress,
            checked_weight(0 if prior is None else prior, "prior"),
        )
        names = fit.learned_edges(self, edges)
        sample = Sample.of(*weighted(self, records, weights, encoded))
        return fit.fit(self, sample, names, options, n_threads)

    def inc(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """The incompatibility Σ β·E KL(μ(T|S) ‖ p(T|S)) with the tables."""
        from pdgfast.score import objective, scores

        return scores.value(self, joints, n_threads, objective.score, True, 0.0)

    def idef(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """The information deficiency Σ α·H(T|S) − H(μ)."""
        from pdgfast.score import objective, scores

        return scores.value(self, joints, n_threads, objective.score, False, 1.0)

    def score(
        self, joints: ArrayLike, gamma: float | None = None, *, n_threads: int | None = None
    ) -> Any:
        """Inc + γ·IDef."""
        from pdgfast.score import objective, scores

        return scores.value(
            self, joints, n_threads, objective.score, True, self.resolve_gamma(gamma)
        )

    def score_and_grad(
        self, joints: ArrayLike, gamma: float | None = None, *, n_threads: int | None = None
    ) -> tuple[Any, Floats]:
        """The score, and its derivative in each entry of the joints.

        As a joint is rescaled to sum to 1, the gradient has mean 0 under it. At an entry of 0 it
        is one-sided and may be infinite. Tables with β = ∞ add nothing but their zeros.
        """
        from pdgfast.score import scores

        return scores.value_and_gradient(self, joints, gamma, n_threads)

    def gibbs_free_energy(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """Σ β·E[−log φ] − H(μ) for the factors of `to_factors`. Its least value is −log Z."""
        from pdgfast.score import objective, scores

        return scores.value(self, joints, n_threads, objective.free_energy)

    def conditional_entropy(
        self,
        joints: ArrayLike,
        target: Names,
        given: Names | None = None,
        *,
        n_threads: int | None = None,
    ) -> Any:
        """H(target | given)."""
        from pdgfast.score import objective, scores

        targets, sources = chosen(target, self.variables), chosen(given, self.variables)
        if not targets:
            raise InputError("an entropy needs at least one target variable")
        return scores.value(self, joints, n_threads, objective.entropy, targets, sources)

    def marginalize(
        self, joints: ArrayLike, variables: Names, *, n_threads: int | None = None
    ) -> Floats:
        """The marginal on `variables`, with its axes in that order."""
        from pdgfast.score import scores

        return scores.marginalize(self, joints, variables, n_threads)

    def separated(self, first: Names, second: Names, given: Names | None = None) -> bool:
        """Whether the graph alone makes `first` independent of `second`, given `given`.

        This is d-separation for a Bayesian network. For any other model, it is whether `given`
        blocks every path through the scopes of the edges.
        """
        from pdgfast.query import structure

        return structure.separated(self, first, second, given)

    def log_partition(
        self, evidence: Mapping[str, object] | None = None, *, n_threads: int | None = None
    ) -> float:
        """log Σ_w Π_a (p_a(w) exp(log_scale_a))^β_a, over the worlds that have the evidence."""
        from pdgfast.query import structure

        return structure.log_partition(self, evidence, n_threads)

    def save(self, path: io.FilePath, format: str | None = None) -> None:
        """Write the model, whole or not at all, in the format that the suffix names.

        JSON holds any model. A format that would change the distribution is refused.
        """
        io.save(self, path, format)

    def rename(self, names: Mapping[str, str]) -> Self:
        """A model with other names for some variables, from a dict of old name to new."""
        from pdgfast.model.recode import renamed

        return renamed(self, names)

    def recode(self, variable: str, states: Mapping[Any, Any]) -> Self:
        """A model with other names for some of a variable's states. Those with one name are joined.

        The rows for joined states are averaged, each weighted by how likely its state is.
        """
        from pdgfast.model.recode import recoded

        distribution = cache(lambda: geometric_pool(self).solve())
        return recoded(self, variable, states, lambda *names: distribution().conditional(*names))

    def do(self, settings: Mapping[str, object]) -> Self:
        """The network in which each of these variables is set to a state, whatever its parents."""
        from pdgfast.model.network import intervened

        return intervened(self, settings)

    def to_factors(self) -> FactorGraph:
        """`(variables, factors, weights)`: each table as a factor, weighted by its beta."""
        return to_factors(self)

    def expand(self) -> Self:
        """An equivalent model without hyperedges: product variables and their projections."""
        from pdgfast.model.expand import expand

        return expand(self)

    def to_networkx(self) -> Any:
        """A bipartite `networkx.DiGraph`: sources → the node `("edge", name)` → targets."""
        from pdgfast import interop

        return interop.to_networkx(self)

    def _repr_html_(self) -> str:
        from pdgfast import plot

        return plot.model_html(self)

    def _settings(
        self, gamma: float | None, tol: float, n_threads: int | None, local: bool = False
    ) -> Settings:
        return checked_settings(self.resolve_gamma(gamma), tol, local=local, n_threads=n_threads)

    def _edges_or_all(self, edges: Names | None) -> tuple[str, ...]:
        return tuple(self.edges) if edges is None else chosen(edges, self.edges, "edge")


def _public(model: Model) -> PDG:
    return PDG.assemble(model.variables, model.edges.values(), model.gamma)


def load(
    path: io.FilePath,
    format: str | None = None,
    *,
    normalize: bool = False,
    encoding: str | None = None,
) -> PDG:
    """Read a JSON, BIF, XMLBIF, NET, XDSL, UAI, DSC or DNE file, by its suffix, also with `.gz`.

    `normalize=True` divides each row by its sum, for tables of counts or percentages. Text is
    UTF-8 unless a byte-order mark, `encoding` or an XML declaration says otherwise.
    """
    return _public(io.load(path, format, normalize, encoding))


def from_data(
    records: object,
    bins: Bins = 5,
    max_parents: int | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    n_threads: int | None = None,
    *,
    missing: Names = (),
    narrow: bool = True,
) -> PDG:
    """A Bayesian network learned from a raw table, which may have missing cells.

    A column with more than `bins` different numbers is cut into that many intervals; a dict gives
    some columns their own count or cut points. `required` and `forbidden` list arcs as pairs
    (parent, child), and `missing` texts that mean an empty cell. `narrow=False` keeps the arcs
    that make records with missing cells slow or too large to score.
    """
    from pdgfast.learn.network import from_records

    return _public(
        from_records(records, bins, max_parents, required, forbidden, n_threads, missing, narrow)
    )


def from_factors(
    variables: Mapping[str, int | Iterable[object]],
    factors: Iterable[tuple[Names, object]],
    weights: Iterable[float] | None = None,
) -> PDG:
    """The model of a factor graph: at its default gamma of 1 it is proportional to Π φ^weight."""
    return _public(factor_graph(variables, factors, weights))


def from_pgmpy(model: Any) -> PDG:
    """The model of a discrete pgmpy Bayesian network, Markov network or factor graph."""
    from pdgfast import interop

    return _public(interop.from_pgmpy(model))


def from_pyagrum(model: Any) -> PDG:
    """The model of a pyAgrum `BayesNet` or `MarkovRandomField`."""
    from pdgfast import interop

    return _public(interop.from_pyagrum(model))


def read_evidence(path: io.FilePath) -> list[dict[str, str]]:
    """The samples in a UAI evidence file, each a dict from variable to state."""
    return io.read_evidence(path)
