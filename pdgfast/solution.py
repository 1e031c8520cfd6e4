"""The public result of a solve."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pdgfast._core.driver import Outcome
from pdgfast.arrays import Bools, Floats, frozen
from pdgfast.errors import InfeasibleError
from pdgfast.io import FilePath
from pdgfast.model import Model, Names, Variables
from pdgfast.model.names import listing
from pdgfast.model.records import Positions, encode
from pdgfast.plan.warm import State
from pdgfast.query import answers
from pdgfast.query.answers import chosen_or_all
from pdgfast.query.distribution import Distribution, Evidence
from pdgfast.query.exclusion import excluded_share
from pdgfast.query.export import network_edges
from pdgfast.query.network import Network
from pdgfast.query.records import Likelihood
from pdgfast.query.soft import SoftEvidence
from pdgfast.readonly import ReadOnlyDict

if TYPE_CHECKING:
    from pdgfast.pdg import PDG


class Solution:
    """A model's distribution at one gamma, with its inconsistency and the proof's bounds.

    It never changes, and may be shared between threads.

    `evidence` is a dict from variable to state, on which the answer is conditioned. `likelihood`
    is soft evidence: for some variables, k weights that multiply the probabilities of their states.

    Records are a DataFrame or Arrow table of states, or an integer array of state positions with
    -1 for missing. Their `likelihood` has the shape (B, k). `encoded=True` says that integers are
    positions, and `unknown="missing"` that a cell which names no state counts as missing.
    """

    def __init__(
        self,
        model: Model,
        gamma: float,
        outcome: Outcome,
        found: Distribution | tuple[str, ...],
        state: State,
        approximate: bool = False,
    ) -> None:
        """`model` must never change. If it is infeasible, `found` names the edges at fault."""
        self._model, self._found = model, found
        self._gamma, self._state = gamma, state
        self._status, self._iterations = outcome.status, outcome.iterations
        self._upper, self._lower = outcome.upper, outcome.lower
        self._error, self._residual = outcome.error, outcome.residual
        self._idef, self._history = outcome.idef, outcome.history
        self._blames = outcome.blame
        self._margin, self._impossible_share = outcome.margin, outcome.impossible_share
        if approximate and (outcome.status == "stopped" or outcome.margin):
            self._status, self._upper = "approximate", outcome.attained
            self._error = outcome.error if outcome.attained < math.inf else 1.0

    @property
    def model(self) -> Model:
        """A copy of the model as it was solved."""
        return self._model.lazy_copy()

    @property
    def variables(self) -> Variables:
        """Each variable's states."""
        return self._model.variables

    @property
    def network(self) -> Network:
        return self.distribution.network

    @cached_property
    def distribution(self) -> Distribution:
        """What the queries are put to."""
        if isinstance(found := self._found, tuple):
            reason = f"together the edges {listing(found)} rule out every world"
            raise InfeasibleError(f"the model has no distribution: {reason}")
        return found

    @property
    def gamma(self) -> float:
        return self._gamma

    @property
    def status(self) -> str:
        """One of "optimal", "approximate", "infeasible", "local" and "stopped"."""
        return self._status

    @property
    def inconsistency(self) -> float:
        """The score of this distribution, so an upper bound on the least score."""
        return self._upper

    @property
    def lower_bound(self) -> float:
        """No distribution scores less."""
        return self._lower

    @property
    def margin(self) -> float:
        """What `inconsistency` includes for the noise of samples; 0 unless it was sampled."""
        return self._margin

    @property
    def impossible_share(self) -> float:
        """The share of an approximate solution's samples that a table rules out.

        `inconsistency` is the score of the others.
        """
        return self._impossible_share

    @property
    def distribution_error(self) -> float:
        """An estimate of the total variation to the exact distribution."""
        return self._error

    @property
    def residual(self) -> float:
        """The largest |μ(s,t) - μ(s) p(t|s)| over the edges with infinite beta."""
        return self._residual

    @property
    def inc(self) -> float:
        return math.inf if self._status == "infeasible" else math.fsum(self._blames)

    @property
    def idef(self) -> float:
        return self._idef

    @property
    def blame(self) -> dict[str, float]:
        """Each edge's share of `inc`, largest first. Empty for an infeasible model."""
        return self._blame

    @cached_property
    def _blame(self) -> ReadOnlyDict[float]:
        if self._status == "infeasible":
            return ReadOnlyDict()
        shares = zip(self._model.edges, self._blames.tolist(), strict=True)
        return ReadOnlyDict(sorted(shares, key=lambda share: -share[1]))

    @property
    def conflict(self) -> tuple[str, ...]:
        """For an infeasible model, edges that together rule out every world."""
        return self._found if isinstance(self._found, tuple) else ()

    @property
    def iterations(self) -> int:
        return self._iterations

    @property
    def history(self) -> Floats:
        """Rows of (iteration, lower bound, upper bound) while the largest part was solved."""
        return frozen(self._history)

    @property
    def state(self) -> State:
        """What a warm start takes from this solution."""
        return self._state

    @property
    def excluded(self) -> dict[str, tuple[str, ...]]:
        """For each variable that has any, the states that the limit rules out and no table does."""
        return self._excluded

    @cached_property
    def _excluded(self) -> ReadOnlyDict[tuple[str, ...]]:
        return ReadOnlyDict(
            {} if self._status == "infeasible" else answers.excluded(self.distribution)
        )

    @property
    def excluded_share(self) -> float:
        """The share of the tables' own probability that lies in worlds which the limit rules out.

        Unlike `excluded`, it also counts combinations of states. It is 0 at a positive gamma.
        """
        return self._excluded_share

    @cached_property
    def _excluded_share(self) -> float:
        if self._status == "infeasible" or (allowed := self.distribution.allowed) is None:
            return 0.0
        return excluded_share(self._model, self.network, allowed.network)

    def excludes(
        self,
        records: object,
        *,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> Bools:
        """For each record, whether the limit rules it out though no table does: (B,)."""
        positions = encode(self.variables, records, encoded, unknown=unknown)
        if self._status == "infeasible":
            return np.zeros(len(positions), np.bool_)
        return answers.excludes(self.distribution, positions, n_threads)

    def marginal(
        self,
        variables: Names,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> Floats:
        """P(variables | evidence), with the axes as asked."""
        evidence = self._softened(evidence, likelihood)
        return answers.marginal(self.distribution, variables, evidence, n_threads)

    def marginals(
        self,
        variables: Names | None = None,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> dict[str, Floats]:
        """The marginal of each of `variables` by itself; by default, of every variable."""
        evidence = self._softened(evidence, likelihood)
        return answers.marginals(self.distribution, variables, evidence, n_threads)

    def conditional(
        self,
        target: Names,
        given: Names | None = None,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> Floats:
        """P(target | given, evidence) with axes `(*given, *target)`; NaN for impossible sources."""
        evidence = self._softened(evidence, likelihood)
        return answers.conditional(self.distribution, target, given, evidence, n_threads)

    def joint(
        self,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> Floats:
        """The whole distribution, with an axis for each variable in order."""
        return self.marginal(self.variables, evidence, likelihood=likelihood, n_threads=n_threads)

    def log_evidence(
        self, evidence: Evidence, *, likelihood: Likelihood = None, n_threads: int | None = None
    ) -> float:
        """log P(evidence), which is -inf for impossible evidence."""
        evidence = self._softened(evidence, likelihood)
        return answers.log_evidence(self.distribution, evidence, n_threads)

    def map(
        self,
        evidence: Evidence = None,
        variables: Names | None = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> dict[str, str]:
        """The likeliest state of all variables, or of `variables` with the rest summed out."""
        evidence = self._softened(evidence, likelihood)
        return answers.likeliest(self.distribution, variables, evidence, n_threads)

    def sample(
        self,
        n: int = 1,
        seed: int | np.random.Generator | None = None,
        evidence: Evidence = None,
        *,
        frame: bool = False,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> Any:
        """`n` independent exact samples: integer records, or with `frame` a DataFrame of states."""
        from pdgfast.model.filling import labelled_records

        evidence = self._softened(evidence, likelihood)
        drawn = answers.sample(self.distribution, n, seed, evidence, n_threads)
        return labelled_records(self.variables, drawn) if frame else drawn

    def entropy(
        self,
        variables: Names | None = None,
        given: Names | None = None,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> float:
        """H(variables | given) in nats; by default, of all variables."""
        evidence = self._softened(evidence, likelihood)
        return answers.entropy(self.distribution, variables, given, evidence, n_threads)

    def mutual_information(
        self,
        first: Names,
        second: Names,
        given: Names | None = None,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
        n_threads: int | None = None,
    ) -> float:
        """I(first; second | given) in nats."""
        evidence = self._softened(evidence, likelihood)
        return answers.mutual_information(
            self.distribution, first, second, given, evidence, n_threads
        )

    def to_pandas(
        self,
        target: Names | None = None,
        given: Names | None = None,
        evidence: Evidence = None,
        *,
        likelihood: Likelihood = None,
    ) -> Any:
        """`conditional` with labels: a Series, or with `given` a DataFrame with a row per source.

        Without a target it is every marginal, as a Series indexed by variable and state.
        """
        evidence = self._softened(evidence, likelihood)
        return answers.to_pandas(self.distribution, target, given, evidence)

    def log_prob(
        self,
        records: object,
        *,
        likelihood: Likelihood = None,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> Floats:
        """log P(record), with missing cells summed out: (B,), and -inf if impossible."""
        scorer = self.distribution.scorer
        return scorer.log_prob(*scorer.read(records, likelihood, encoded, unknown), n_threads)

    def predict_proba(
        self,
        records: object,
        targets: Names | None = None,
        *,
        likelihood: Likelihood = None,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> dict[str, Floats]:
        """For each target (by default all), P(target | the record's other cells): (B, k).

        A row is NaN if those other cells are impossible.
        """
        scorer = self.distribution.scorer
        names = chosen_or_all(targets, scorer.variables)
        positions, soft = scorer.read(records, likelihood, encoded, unknown)
        return scorer.proba(positions, names, soft, n_threads)

    def predict(
        self,
        records: object,
        targets: Names | None = None,
        *,
        likelihood: Likelihood = None,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> dict[str, Positions]:
        """For each target, the position of the largest of `predict_proba`: (B,), or -1 for NaN."""
        scorer = self.distribution.scorer
        names = chosen_or_all(targets, scorer.variables)
        positions, soft = scorer.read(records, likelihood, encoded, unknown)
        return scorer.predict(positions, names, soft, n_threads)

    def impute(
        self,
        records: object,
        *,
        likelihood: Likelihood = None,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> Any:
        """The same kind of table, with each missing cell filled by its most probable state.

        The cells of an impossible record stay missing.
        """
        from pdgfast.model.filling import filled, rereadable

        records, scorer = rereadable(records), self.distribution.scorer
        before, soft = scorer.read(records, likelihood, encoded, unknown)
        after = scorer.impute(before, soft, n_threads)
        return after if records is None else filled(records, self.variables, before, after, encoded)

    def surprise(
        self,
        records: object,
        *,
        frame: bool = False,
        likelihood: Likelihood = None,
        encoded: bool = False,
        unknown: str = "error",
        n_threads: int | None = None,
    ) -> Any:
        """-log P(cell | the record's other cells): (B, variables).

        It is NaN if the cell is missing, or the other cells are impossible. `frame=True` gives a
        table in the library of `records`, with their index.
        """
        from pdgfast.model.filling import frame_like

        scorer = self.distribution.scorer
        positions, soft = scorer.read(records, likelihood, encoded, unknown)
        found = scorer.surprise(positions, soft, n_threads)
        return (
            frame_like(records, dict(zip(self.variables, found.T, strict=True))) if frame else found
        )

    def _softened(self, evidence: Evidence, likelihood: Likelihood) -> Evidence:
        if likelihood is None:
            return evidence
        return SoftEvidence.of(self.variables, evidence, likelihood)

    def to_model(self) -> PDG:
        """This distribution as a Bayesian network, in which no table has a needless parent."""
        from pdgfast.pdg import PDG

        return PDG.assemble(self.variables, network_edges(self._model, self.network), 0)

    def save(self, path: FilePath, format: str | None = None) -> None:
        """Write the network of `to_model`, in the format that the suffix names."""
        self.to_model().save(path, format)

    def to_pgmpy(self) -> Any:
        """This distribution as a pgmpy Bayesian network."""
        from pdgfast import interop

        return interop.to_pgmpy(self.to_model())

    def to_pyagrum(self) -> Any:
        """This distribution as a pyAgrum `BayesNet`."""
        from pdgfast import interop

        return interop.to_pyagrum(self.to_model())

    def __repr__(self) -> str:
        value = f"inconsistency {self._upper:.7g} at gamma {self._gamma:g}"
        if self._status == "approximate":
            value = value.replace(" ", f" {self._lower:.7g} to ", 1)
        return f"<Solution: {self._status}, {value}>"

    def _repr_html_(self) -> str:
        from pdgfast import plot

        return plot.solution_html(self)
