"""The tree passes on cliques large enough for blocks, chunks and threads."""

import numpy as np
import pytest

from pdgfast._core.calibrate import calibrate
from pdgfast._core.tree import EliminationTree
from pdgfast.model.packed import Scopes


@pytest.mark.parametrize("seed", range(12))
def test_large_cliques_match_the_joint_on_any_number_of_threads(seed):
    rng = np.random.default_rng(seed)
    cards = rng.permutation([1, 2, 2, 2, 3, 3, 3, 4, 5, 7, 9])
    axes = list(range(len(cards)))
    sizes = [10, *rng.integers(0, 10, 6)]
    scopes = [rng.permutation(axes)[:size].tolist() for size in sizes]
    tables = [rng.random(cards[scope]) for scope in scopes]
    tables[0][tables[0] < 0.2] = 0
    joint = np.ones(cards)
    for scope, table in zip(scopes, tables, strict=True):
        joint = np.einsum(joint, axes, table, scope, axes)
    with np.errstate(divide="ignore"):
        logs = np.log(np.concatenate(tables, axis=None))

    tree = EliminationTree(Scopes.of(cards, scopes))
    log_z, masses = calibrate(tree, logs, 1)
    assert log_z == pytest.approx(np.log(joint.sum()), abs=1e-11)
    expected = [np.einsum(joint, axes, scope) / joint.sum() for scope in scopes]
    np.testing.assert_allclose(masses, np.concatenate(expected, axis=None), rtol=1e-10)
    for n_threads in 2, 3, 5:
        again = calibrate(tree, logs, n_threads)
        assert again[0] == log_z
        np.testing.assert_array_equal(again[1], masses)
