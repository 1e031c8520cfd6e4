"""The search for the best world, from a poor start, against exact answers."""

import math
from itertools import combinations

import numpy as np
import pytest

import pdgfast as pf
from pdgfast._core.annealing import anneal
from pdgfast.solve import search
from tests.support import wide


def chained_copies(seed):
    """Five groups of four equal variables: none can move alone, and the start is impossible."""
    rng, names = np.random.default_rng(seed), [f"x{i}" for i in range(20)]
    factors = [(names[i : i + 2], np.eye(2)) for i in range(19) if i % 4 < 3]
    factors += [(pair, rng.lognormal(0, 1, (2, 2))) for pair in combinations(names[::3], 2)]
    return pf.from_factors(dict.fromkeys(names, 2), factors)


def best_world(model):
    return np.array([int(state) for state in model.solve().map().values()], np.int32)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", [chained_copies, lambda seed: wide.bipartite(seed, 12)])
def test_the_search_finds_the_best_world(make, seed, monkeypatch):
    monkeypatch.setattr(search, "SMALL_TREE", 100)
    model = make(seed)
    finder, start = search.Search(model, math.inf), np.arange(len(model.variables), dtype="i") % 2
    most = finder.log_weight(best_world(model))
    assert finder.log_weight(start) < most - 1
    assert finder.log_weight(finder.improved(start, math.inf)) == pytest.approx(most)


def test_a_large_weight_is_not_taken_for_a_zero():
    model = pf.from_factors(
        {"a": 3}, [("a", [0.6, 0.4, 0]), ("a", [0.001, 0.002, 0.997])], [1e7] * 2
    )
    finder = search.Search(model, math.inf)
    best = finder.improved(np.array([2], np.int32), math.inf)
    assert (best[0], finder.log_weight(best)) == (1, pytest.approx(1e7 * math.log(0.4 * 0.002)))


def test_annealing_at_one_temperature_draws_from_the_tempered_tables():
    model = pf.PDG({"a": 2, "b": 3})
    model.add_edge(["a", "b"], np.arange(6).reshape(2, 3) / 15, alpha=1)
    network, start = search.Search(model, 0).network, np.ones(2, np.int32)
    worlds = np.array([anneal(network, start, 0.5, 0.5, 5, key, 1) for key in range(4000)])
    shares = np.bincount(worlds @ [3, 1], minlength=6) / len(worlds)
    np.testing.assert_allclose(shares, np.arange(6) ** 2 / 55, atol=0.03)
    with pytest.raises(ValueError, match="out of range"):
        anneal(network, 2 * start, 1, 1, 1, 0, 1)
