"""Factor graphs both ways, and the expansion of hyperedges."""

import math

import numpy as np
import pytest

import pdgfast as pf
from tests.model.samples import joint, product, random_pdg


def score(model, mu, gamma):
    """Inc + gamma IDef, world by world over the support of `mu`."""
    worlds = dict(zip(model.variables, np.nonzero(mu), strict=True))
    mass = mu[mu > 0]

    def marginal(names):
        keys = sum((worlds[name] * 100**i for i, name in enumerate(names)), np.zeros(len(mass)))
        return (keys[:, None] == keys) @ mass

    total = gamma * mass @ np.log(mass)
    for edge in model.edges.values():
        stated = edge.table[tuple(worlds[name] for name in edge.scope)]
        log_mu = np.log(marginal(edge.scope) / marginal(edge.given))
        total += mass @ (edge.beta * (log_mu - np.log(stated)) - gamma * edge.alpha * log_mu)
    return total


@pytest.mark.parametrize("seed", range(10))
def test_score_is_the_free_energy(seed):
    rng = np.random.default_rng(seed)
    sizes = {"A": 2, "B": 3, "C": 2}
    scopes = [("B", "A"), ("C",), (), ("C", "B"), ("B", "A")]
    factors = [(scope, 9 * rng.random([sizes[v] for v in scope]) + 0.1) for scope in scopes]
    weights = 2 * rng.random(5)
    model = pf.from_factors(sizes, factors, weights)

    def weighted(pairs, thetas):
        powers = [(s, np.power(f, t)) for (s, f), t in zip(pairs, thetas, strict=True)]
        return product(model.variables, powers)

    expected = weighted(factors, weights)
    np.testing.assert_allclose(weighted(*model.to_factors()[1:]), expected)
    np.testing.assert_allclose(joint(model), expected / expected.sum())
    mu = rng.dirichlet(np.ones(12)).reshape(2, 3, 2)
    scale = sum(edge.beta * edge.log_scale for edge in model.edges.values())
    assert score(model, mu, model.gamma) - scale == pytest.approx(
        (mu * np.log(mu / expected)).sum()
    )


@pytest.mark.parametrize("values", [[1.5e308, 1.5e308], [1e-300, 3e-310], [0, 2]])
def test_extreme_scales_come_back(values):
    _, [(scope, factor)], weights = pf.from_factors({"A": 2}, [("A", values)]).to_factors()
    assert (scope, weights) == (("A",), [1])
    np.testing.assert_allclose(factor, values, rtol=1e-11)


def test_to_factors_weighs_by_beta():
    model = random_pdg(0)
    variables, factors, weights = model.to_factors()
    assert variables == model.variables
    for edge, (scope, factor), weight in zip(model.edges.values(), factors, weights, strict=True):
        assert (scope, weight) == (edge.scope, edge.beta)
        assert np.array_equal(factor, edge.table)


@pytest.mark.parametrize(
    ("factors", "weights", "message"),
    [
        ([("A", [0, 0])], None, "factor 0 is 0 everywhere"),
        ([("A", [1, 1]), ((), 0)], None, "factor 1 is 0 everywhere"),
        ([("A", [1, -1])], None, "negative"),
        ([("A", [1, math.nan])], None, "NaN"),
        ([("A", [1e300, 1e-300])], None, "span"),
        ([("A", [1, 2, 3])], None, "shape"),
        ([("Z", [1, 2])], None, "unknown variable 'Z'"),
        ([("A", [1, 2])], [-1], "factor 0: the weight"),
        ([("A", [1, 2])], [1, 1], "one for each factor"),
        ([np.ones(2)], None, "pair"),
        (None, None, "pairs"),
    ],
)
def test_bad_factors(factors, weights, message):
    with pytest.raises(pf.InputError, match=message):
        pf.from_factors({"A": 2}, factors, weights)


@pytest.mark.parametrize("seed", range(15))
def test_expansion_changes_no_score(seed):
    model = random_pdg(seed)
    expanded = model.expand()
    assert all(len(e.given) <= 1 and len(e.target) == 1 for e in expanded.edges.values())
    assert list(expanded.edges)[:4] == list(model.edges)
    shape = [len(states) for states in model.variables.values()]
    allowed = product(expanded.variables, [(e.scope, e.table) for e in expanded.edges.values()]) > 0
    assert (allowed.reshape(*shape, -1).sum(-1) == 1).all()  # each world extends in just one way
    mu = np.random.default_rng(seed).dirichlet(np.ones(math.prod(shape))).reshape(shape)
    lifted = (allowed.T * mu.T).T
    for gamma in (0, 0.7):
        assert score(expanded, lifted, gamma) == pytest.approx(score(model, mu, gamma))


def test_expansion_avoids_clashing_names():
    model = pf.PDG({"A": ["a", "a,b"], "B": ["b,c", "c"], "A×B": 2})
    model.add_edge("A×B", np.full((2, 2, 2), 0.5), ["A", "B"])
    expanded = model.expand()
    assert expanded.edges["A×B"].given == ("A×B#2",)
    assert len(expanded.variables["A×B#2"]) == 4


def test_expansion_refuses_a_huge_product():
    model = pf.PDG({"A": 1000, "B": 1000})
    model.add_edge(["A", "B"], np.full((1000, 1000), 1e-6))
    with pytest.raises(pf.TooLargeError, match="A×B"):
        model.expand()
