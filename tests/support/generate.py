"""Seeded random tables, models and Bayesian networks. A seed is an integer or a NumPy generator."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import pdgfast as pf
from pdgfast.arrays import Floats

Seed = int | Sequence[int] | np.random.Generator
Scope = tuple[list[str], list[str]]  # given, target


def blank(seed: Seed, n_variables: int, states: Sequence[int] = (2, 3)) -> pf.PDG:
    """Variables X0, X1, ... and no edges."""
    sizes = np.random.default_rng(seed).choice(states, n_variables)
    return pf.PDG({f"X{i}": int(size) for i, size in enumerate(sizes)})


def shape(model: pf.PDG, names: Sequence[str]) -> tuple[int, ...]:
    return tuple(len(model.variables[name]) for name in names)


def normalised(weights: Floats, n_given: int) -> Floats:
    """`weights`, with each row over the axes after the first `n_given` scaled to sum to 1."""
    return weights / weights.sum(tuple(range(n_given, weights.ndim)), keepdims=True)


def table(
    seed: Seed,
    model: pf.PDG,
    given: Sequence[str],
    target: Sequence[str],
    zeros: float = 0.0,
    floor: float = 0.0,
) -> Floats:
    """Rows of uniform weights. A share `zeros` of the entries, never a whole row, is `floor`."""
    rng = np.random.default_rng(seed)
    rows = rng.random((np.prod(shape(model, given), dtype=int), np.prod(shape(model, target))))
    if zeros:
        dropped = rng.random(rows.shape) < zeros
        dropped[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] = False
        rows[dropped] = floor
    return normalised(rows, 1).reshape(shape(model, [*given, *target]))


def scope(seed: Seed, names: Sequence[str], max_given: int = 3) -> Scope:
    """Sources and one or two targets among `names`."""
    rng = np.random.default_rng(seed)
    order = [names[i] for i in rng.permutation(len(names))]
    n_target = rng.integers(1, min(2, len(names)) + 1)
    n_given = rng.integers(min(max_given, len(names) - n_target) + 1)
    return order[n_target : n_target + n_given], order[:n_target]


def model(
    seed: Seed,
    n_variables: int = 4,
    n_edges: int = 5,
    *,
    states: Sequence[int] = (2, 3),
    zeros: float = 0.0,
    weighted: bool = False,
) -> pf.PDG:
    """Random hyperedges e0, e1, ..., with cycles and parallel edges as they fall.

    With `weighted`, beta lies in [1, 3] and alpha in [0, 1], so every gamma up to 1 is convex.
    """
    rng = np.random.default_rng(seed)
    result = blank(rng, n_variables, states)
    for i in range(n_edges):
        given, target = scope(rng, list(result.variables))
        alpha, beta = (rng.random(), rng.uniform(1, 3)) if weighted else (1.0, 1.0)
        rows = table(rng, result, given, target, zeros)
        result.add_edge(target, rows, given, alpha=alpha, beta=beta, name=f"e{i}")
    return result


def network(
    seed: Seed,
    n_variables: int = 5,
    max_parents: int = 2,
    *,
    states: Sequence[int] = (2, 3),
    zeros: float = 0.0,
) -> pf.PDG:
    """A Bayesian network, each edge named for its child. The variables are in no causal order."""
    rng = np.random.default_rng(seed)
    result = blank(rng, n_variables, states)
    order = [f"X{i}" for i in rng.permutation(n_variables)]
    for i, child in enumerate(order):
        parents = [order[j] for j in rng.permutation(i)[: rng.integers(max_parents + 1)]]
        result.add_edge(child, table(rng, result, parents, [child], zeros), parents)
    return result


def joint(seed: Seed, model: pf.PDG, zeros: float = 0.0) -> Floats:
    """A distribution over all the variables of `model`."""
    return table(seed, model, [], list(model.variables), zeros)
