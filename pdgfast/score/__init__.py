"""Scores of given distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from pdgfast.arrays import Floats
from pdgfast.errors import InputError
from pdgfast.model import Model, Names
from pdgfast.model.names import chosen
from pdgfast.model.packed import Packed
from pdgfast.score import evaluate, objective
from pdgfast.score.joints import Joints
from pdgfast.score.objective import Objective
from pdgfast.score.plan import plan_marginals

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

REMEMBERED = 8  # objectives per model: a loop that scores one joint at a time builds each once

_objectives: WeakKeyDictionary[Model, tuple[Packed, dict[object, Objective]]] = WeakKeyDictionary()


class Scoring(Model):
    """The methods of a model that take joint distributions.

    A joint has one axis per variable, in the order of `variables`, and a batch has one more in
    front. A score is a float for one joint and an array for a batch, in nats.
    """

    def inc(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """The incompatibility Σ β·E KL(μ(T|S) ‖ p(T|S)) with the tables."""
        return self._values(joints, n_threads, objective.score, True, 0.0)

    def idef(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """The information deficiency Σ α·H(T|S) − H(μ)."""
        return self._values(joints, n_threads, objective.score, False, 1.0)

    def score(
        self, joints: ArrayLike, gamma: float | None = None, *, n_threads: int | None = None
    ) -> Any:
        """Inc + γ·IDef."""
        return self._values(joints, n_threads, objective.score, True, self.resolve_gamma(gamma))

    def score_and_grad(
        self, joints: ArrayLike, gamma: float | None = None, *, n_threads: int | None = None
    ) -> tuple[Any, Floats]:
        """The score, and its derivative in each entry of the joints.

        As a joint is rescaled to sum to 1, the gradient has mean 0 under it. At an entry of 0 it
        is one-sided and may be infinite. Tables with β = ∞ add nothing but their zeros.
        """
        batch = Joints(self, joints, n_threads)
        score = self._objective(objective.score, True, self.resolve_gamma(gamma))
        values, gradients = evaluate.values_and_gradients(score, batch)
        return (values, gradients) if batch.batched else (float(values[0]), gradients[0, ...])

    def gibbs_free_energy(self, joints: ArrayLike, *, n_threads: int | None = None) -> Any:
        """Σ β·E[−log φ] − H(μ) for the factors of `to_factors`. Its least value is −log Z."""
        return self._values(joints, n_threads, objective.free_energy)

    def conditional_entropy(
        self,
        joints: ArrayLike,
        target: Names,
        given: Names | None = None,
        *,
        n_threads: int | None = None,
    ) -> Any:
        """H(target | given)."""
        targets, sources = chosen(target, self.variables), chosen(given, self.variables)
        if not targets:
            raise InputError("an entropy needs at least one target variable")
        return self._values(joints, n_threads, objective.entropy, targets, sources)

    def marginalize(
        self, joints: ArrayLike, variables: Names, *, n_threads: int | None = None
    ) -> Floats:
        """The marginal on `variables`, with its axes in that order."""
        names = chosen(variables, self.variables)
        batch = Joints(self, joints, n_threads)
        scopes = dict.fromkeys([frozenset(), objective.axes_of(self, names)])
        flat = evaluate.marginals(plan_marginals(objective.cards_of(self), tuple(scopes)), batch)
        stored = sorted(names, key=self.positions.__getitem__)
        tables = flat.reshape(len(flat), *(len(self.variables[v]) for v in stored))
        tables = tables.transpose(0, *(1 + stored.index(v) for v in names))
        return tables if batch.batched else tables[0, ...]

    def _values(
        self,
        joints: ArrayLike,
        n_threads: int | None,
        build: Callable[..., Objective],
        *args: object,
    ) -> Any:
        batch = Joints(self, joints, n_threads)
        values = evaluate.values(self._objective(build, *args), batch)
        return values if batch.batched else float(values[0])

    def _objective(self, build: Callable[..., Objective], *args: object) -> Objective:
        packed, known = _objectives.get(self, (None, {}))
        if packed is not self.packed():
            known = {}
        result = known.get((build, args))
        if result is None:
            result = build(self, *args)
            known = {} if len(known) >= REMEMBERED else known
            _objectives[self] = self.packed(), {**known, (build, args): result}
        return result
