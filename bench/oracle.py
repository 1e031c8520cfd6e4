"""A model's value and distribution by a barrier method on the explicit joint, in 768-bit floats.

The stored doubles are taken as exact, and each row is normalised exactly. Newton's method follows

    μ(τ) = argmin  Inc_soft(μ) + B(τ)·Inc_hard(μ) + g(τ)·IDef(μ) − τ·Σ_w log μ(w)

as τ → 0. The penalty B ~ τ^(−3/2) stands for β = ∞. For γ > 0, g is γ. For the limit, g ends up as
1e16·τ: it vanishes, yet so outweighs the barrier that IDef alone picks among the minimisers of Inc.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat, ctx

import pdgfast as pf
from pdgfast.arrays import Floats
from tests import reference

BITS = 768  # the Hessian's condition number is about B/τ, up to 1e165
LAST_LOG_TAU = -152.0  # τ = 1e-66 and g = 1e-50, far below the products of a few entries of 1e-12
G_OVER_TAU = 1e16  # the barrier then moves the joint by less than √(worlds/1e16)
CENTRED = 1e-2  # the squared Newton decrement, over τ, at which a point counts as on the path
MAX_NEWTON = 12  # a stride that needs more steps is taken again, shorter
EASY_NEWTON = 4  # a stride that needs no more is doubled
MIN_STRIDE = 1e-3  # in log τ; a path that needs less has been lost
TO_BOUNDARY = 0.9  # the most of its mass that a world loses in one step


class Answer(NamedTuple):
    value: float
    joint: Floats | None  # None if the model is infeasible


def solve(model: pf.PDG, gamma: float, last_log_tau: float = LAST_LOG_TAU) -> Answer:
    """The inconsistency and the distribution of a convex model; `gamma=0` is the limit."""
    possible = reference.possible(model)
    if not possible.any():
        return Answer(math.inf, None)
    with ctx.workprec(BITS):
        path = _Path(model, gamma)
        log_tau, stride = math.log(100 * path.ceiling), 2.0
        point = path.centre(_exact(np.ones(possible.sum())), log_tau)
        assert point, "the barrier outweighs the score, so the uniform joint is near the path"
        while log_tau > last_log_tau:
            stride = min(stride, log_tau - last_log_tau)
            ahead = path.centre(point.predict(stride), log_tau - stride)
            if ahead is None:
                stride /= 3
                if stride < MIN_STRIDE:
                    raise ArithmeticError(f"the oracle lost the path at log τ = {log_tau}")
                continue
            point, log_tau = ahead, log_tau - stride
            stride *= 2 if point.steps <= EASY_NEWTON else 1
            if point.penalty > 2 * (path.ceiling + len(point.mass) * math.exp(log_tau)):
                return Answer(math.inf, None)
    joint = np.zeros(possible.shape)
    joint[possible] = point.mass.astype(float)
    return Answer(point.value, joint)


def _exact(values: np.ndarray) -> np.ndarray:
    return np.frompyfunc(arb, 1, 1)(values.astype(object))


_midpoints = np.frompyfunc(arb.mid, 1, 1)  # of arb's intervals: only the floats are used


class _Point(NamedTuple):
    mass: np.ndarray
    slope: np.ndarray  # d log μ / d log τ
    steps: int
    value: float  # Inc_soft + γ·IDef
    penalty: float  # B·Inc_hard

    def predict(self, stride: float) -> np.ndarray:
        """μ a `stride` further down in log τ, if each world goes as τ^k·(a + b·τ), 2k an integer."""
        powers = _exact(np.round(2 * self.slope.astype(float)) / 2)
        shrink = arb(-stride).exp()
        return self.mass * np.exp(powers * -stride) * (1 + (self.slope - powers) * (shrink - 1))


class _Partition:
    """The possible worlds, grouped by their states of some variables."""

    def __init__(self, entries: np.ndarray) -> None:
        self.cell = np.unique(entries, return_inverse=True)[1]
        self.order = np.argsort(self.cell)
        self.starts = np.flatnonzero(np.diff(self.cell[self.order], prepend=-1))
        self.pairs = np.nonzero(self.cell[:, None] == self.cell)
        self.weights = _exact(np.zeros(3))  # of Σ μ(cell) log μ(cell) in Inc_soft, Inc_hard, IDef

    def sums(self, mass: np.ndarray) -> np.ndarray:
        return np.add.reduceat(mass[self.order], self.starts)


class _Path:
    """Inc_soft, Inc_hard and IDef, each a linear term plus weighted entropies of marginals."""

    def __init__(self, model: pf.PDG, gamma: float) -> None:
        edges = model.edges.values()
        convex = min((e.beta / e.alpha for e in edges if e.alpha), default=math.inf)
        if gamma > convex or convex == 0:
            raise ValueError(f"the model is not convex at gamma {gamma}")
        self.gamma, self.first_g = gamma, min(convex, 1.0)
        self.first_b = 1 + max(gamma, 1) * max((e.alpha for e in edges), default=0)
        partitions: dict[frozenset[str], _Partition] = {}

        def partition(names: tuple[str, ...]) -> _Partition:
            new = _Partition(reference.entries(model, names))
            return partitions.setdefault(frozenset(names), new)

        worlds = partition(tuple(model.variables))
        worlds.weights[2] += 1
        self.linear = _exact(np.zeros((3, len(worlds.cell))))
        for edge in edges:
            hard = edge.beta == math.inf
            weights = _exact(np.array([0 if hard else edge.beta, hard, -edge.alpha]))
            partition(edge.scope).weights += weights
            partition(edge.given).weights -= weights
            if edge.beta > 0:
                width = math.prod(edge.table.shape[len(edge.given) :])
                rows = _exact(edge.table.reshape(-1, width))
                table = (rows / rows.sum(1, keepdims=True)).ravel()
                logs = np.log(table[reference.entries(model, edge.scope)])
                self.linear[int(hard)] -= logs * weights[int(hard)]
        self.partitions = [part for part in partitions.values() if len(part.starts) > 1]
        # No two joints differ by more in Inc_soft + g·IDef.
        entropies = (1 + sum(e.alpha for e in edges)) * math.log(len(worlds.cell))
        self.ceiling = 1 + self.linear[0].astype(float).max() + max(gamma, 1) * entropies

    def weights(self, log_tau: float) -> tuple[arb, np.ndarray, np.ndarray]:
        """τ, the weights (1, B, g), and their derivatives in log τ."""
        tau = arb(log_tau).exp()
        growth = self.first_b * tau**-1.5
        level = 1 + G_OVER_TAU * tau / self.first_g
        g = arb(self.gamma) if self.gamma else G_OVER_TAU * tau / level
        rates = [arb(0), -1.5 * growth, arb(0) if self.gamma else g / level]
        return tau, np.array([arb(1), self.first_b + growth, g]), np.array(rates)

    def gradients(self, mass: np.ndarray) -> np.ndarray:
        """Of the three terms, up to constants, and such that each term is gradient·μ."""
        result = self.linear.copy()
        for part in self.partitions:
            logs = np.log(part.sums(mass))
            for term, weight in enumerate(part.weights):
                if not weight.is_zero():
                    result[term] += (logs * weight)[part.cell]
        return result

    def solve(self, mass: np.ndarray, tau: arb, weights: np.ndarray, *sides: np.ndarray) -> list:
        """For each right-hand side r, the d with Hessian·d = r + constant and Σ d = 0."""
        hessian = np.full((len(mass),) * 2, arb(0))
        np.fill_diagonal(hessian, tau / mass / mass)
        for part in self.partitions:
            curvature = (weights @ part.weights) / part.sums(mass)
            hessian[part.pairs] += curvature[part.cell[part.pairs[0]]]
        right = np.column_stack([*sides, np.full(len(mass), arb(1))])
        scale = mass[:, None]  # so that pivoting compares like with like
        solution = arb_mat((hessian * scale).tolist()).solve(
            arb_mat((right * scale).tolist()), algorithm="approx"
        )
        *columns, normal = np.array(solution.tolist()).T
        return [column - normal * (column.sum() / normal.sum()) for column in columns]

    def centre(self, mass: np.ndarray, log_tau: float) -> _Point | None:
        """Newton's method from `mass` to the path, or None if that is not near."""
        tau, weights, rates = self.weights(log_tau)
        for steps in range(1, MAX_NEWTON + 1):
            mass = _midpoints(mass / mass.sum())
            gradients, barrier = self.gradients(mass), tau / mass
            descent = barrier - weights @ gradients
            step, tangent = self.solve(mass, tau, weights, descent, barrier - rates @ gradients)
            if abs(float((descent @ step / tau).mid())) < CENTRED:
                soft, hard, idef = gradients @ mass
                value, penalty = float(soft + self.gamma * idef), float(weights[1] * hard)
                return _Point(mass + step, _midpoints(tangent / mass), steps, value, penalty)
            fall = -(step / mass).astype(float).min()
            mass = mass + step * (TO_BOUNDARY / max(fall, TO_BOUNDARY))
        return None
