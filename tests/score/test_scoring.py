"""Scores of given joints, against the definitions written out in NumPy."""

import math
import tracemalloc

import numpy as np
import pytest
from scipy.special import rel_entr, xlogy

import pdgfast as pf
from pdgfast.score import joints as joints_module

SHAPES = [
    (2,),
    (1, 3, 1, 2),
    (2, 3, 2, 3, 2),
    (3, 4, 5, 2, 3, 2),
    (3,) * 8,  # several blocks
    (5, 3000, 2),  # an axis that is cut in two
    (3, 2053),  # a prime axis longer than a block
    (65537, 3),  # a prime axis too long to be one
    (2, 3, 2, 5, 2, 2, 7, 2, 3, 2, 3, 2, 2, 3),  # several pieces
]


def draw(rng, shape, row_axes, zeros=0.0):
    """Random numbers that sum to 1 over the last `row_axes` axes."""
    values = rng.random(shape) * (rng.random(shape) >= zeros)
    values[(..., *[0] * row_axes)] += 0.01
    return values / values.sum(axis=tuple(range(len(shape) - row_axes, len(shape))), keepdims=True)


def random_model(rng, cards, zeros=0.0):
    model = pf.PDG({f"V{i}": card for i, card in enumerate(cards)})
    for _ in range(6):
        scope = rng.permutation(len(cards))[: rng.integers(1, 5)]
        split = rng.integers(len(scope))
        names = [f"V{i}" for i in scope]
        table = draw(rng, [cards[i] for i in scope], len(scope) - split, zeros)
        alpha, beta = rng.choice([0, 0.3, 1, 2.5], 2)
        model.add_edge(names[split:], table, names[:split], alpha=alpha, beta=beta)
    return model


def marginal(model, joint, names):
    return np.einsum(joint, range(joint.ndim), [model.positions[v] for v in names])


def entropy(model, joint, names):
    table = marginal(model, joint, names)
    return -xlogy(table, table).sum()


def inc(model, joint):
    total = 0.0
    for edge in model.edges.values():
        if edge.beta:
            sources = marginal(model, joint, edge.given)[(..., *[None] * len(edge.target))]
            total += (
                edge.beta * rel_entr(marginal(model, joint, edge.scope), sources * edge.table).sum()
            )
    return total


def idef(model, joint):
    return xlogy(joint, joint).sum() + sum(
        e.alpha * (entropy(model, joint, e.scope) - entropy(model, joint, e.given))
        for e in model.edges.values()
    )


def close(expected):
    return pytest.approx(np.asarray(expected), rel=1e-10, abs=1e-10)


@pytest.fixture
def coin():
    model = pf.PDG({"F": ["a", "b"], "G": ["x", "y", "z"]})
    model.add_edge("F", [0.9, 0.1], name="prior")
    model.add_edge("G", [[0.5, 0.5, 0], [0.2, 0.3, 0.5]], given="F", name="link")
    return model


NETWORK = np.array([[0.45, 0.45, 0], [0.02, 0.03, 0.05]])


@pytest.mark.parametrize("cards", SHAPES, ids=str)
def test_every_method_matches_its_definition(cards):
    rng = np.random.default_rng(len(cards))
    model = random_model(rng, cards)
    batch = draw(rng, (11 if math.prod(cards) < 10**4 else 2, *cards), len(cards), zeros=0.3)
    incs, idefs = (np.array([f(model, joint) for joint in batch]) for f in (inc, idef))
    assert model.inc(batch) == close(incs)
    assert model.idef(batch) == close(idefs)
    assert model.score(batch, gamma=0.4) == close(incs + 0.4 * idefs)
    assert model.score_and_grad(batch, 0.4)[0] == close(incs + 0.4 * idefs)
    for size in (1, 3, len(cards)):
        names = [f"V{i}" for i in rng.permutation(len(cards))[:size]]
        expected = [marginal(model, joint, names) for joint in batch]
        np.testing.assert_allclose(model.marginalize(batch, names), expected, rtol=1e-10)
        expected = [entropy(model, j, names) - entropy(model, j, names[1:]) for j in batch]
        assert model.conditional_entropy(batch, names[0], given=names[1:]) == close(expected)


@pytest.mark.parametrize("seed", range(60))
def test_random_models_with_zeros(seed):
    rng = np.random.default_rng(seed)
    cards = tuple(rng.integers(1, 6, rng.integers(1, 9)))
    model = random_model(rng, cards, zeros=0.1)
    batch = draw(rng, (5, *cards), len(cards), zeros=rng.choice([0, 0.9, 1]))
    assert model.score(batch, 1.5) == close([inc(model, j) + 1.5 * idef(model, j) for j in batch])


@pytest.mark.parametrize("cards", SHAPES, ids=str)
def test_bits_do_not_depend_on_threads_layout_or_batching(cards, monkeypatch):
    rng = np.random.default_rng(1)
    model = random_model(rng, cards)
    count = min(max(3, 300_000 // math.prod(cards)), 20_000)
    batch = draw(rng, (count, *cards), len(cards)).astype(np.float32)

    def results(joints, n_threads=1):
        return [
            model.score(joints, 0.3, n_threads=n_threads),
            *model.score_and_grad(joints, 0.3, n_threads=n_threads),
            model.marginalize(joints, "V0", n_threads=n_threads),
        ]

    expected = results(batch)
    wide = batch.astype(np.float64)
    backwards = np.flip(np.flip(batch).copy())
    for other in (wide, np.asfortranarray(wide), backwards, wide.astype(">f8")):
        np.testing.assert_equal(results(other), expected)
    np.testing.assert_equal(results(batch, 3), expected)
    np.testing.assert_equal(results(batch[-1], 2), [result[-1] for result in expected])
    monkeypatch.setattr(joints_module, "RUN_WORK", 50_000)
    np.testing.assert_equal(results(batch), expected)


@pytest.mark.parametrize("cards", SHAPES[1:], ids=str)
@pytest.mark.parametrize("gamma", [0, 0.7])
def test_gradient_matches_finite_differences(cards, gamma):
    rng = np.random.default_rng(2)
    model = random_model(rng, cards)
    joint = draw(rng, cards, len(cards)) * 1.0005
    direction = joint * rng.normal(size=cards)
    _, gradient = model.score_and_grad(joint, gamma)
    ends = [joint + step * direction for step in (1e-4, -1e-4)]
    up, down = (inc(model, j / j.sum()) + gamma * idef(model, j / j.sum()) for j in ends)
    assert (gradient * direction).sum() == pytest.approx((up - down) / 2e-4, abs=1e-7)


@pytest.mark.parametrize("seed", range(30))
def test_gradient_at_zeros_is_one_sided(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, (2, 3, 2))
    joint = draw(rng, (2, 3, 2), 3, zeros=0.7)
    gamma = rng.choice([0, 1])
    _, gradient = model.score_and_grad(joint, gamma)
    for world in map(tuple, np.argwhere(joint == 0)):
        slopes = []
        for mass in (1e-50, 1e-200):
            nudged = joint.copy()
            nudged[world] = mass
            up = sum(
                (e.beta - gamma * e.alpha) * math.log(at(model, nudged, e.scope, world))
                - (e.beta - gamma * e.alpha) * math.log(at(model, nudged, e.given, world))
                - e.beta * math.log(e.table[tuple(world[model.positions[v]] for v in e.scope)])
                for e in model.edges.values()
            )
            slopes.append(
                up + gamma * math.log(mass) - inc(model, joint) - gamma * idef(model, joint)
            )
        trend = slopes[1] - slopes[0]
        assert gradient[world] == close(slopes[0] if abs(trend) < 1e-6 else trend * math.inf)


def at(model, joint, names, world):
    return marginal(model, joint, names)[tuple(world[model.positions[v]] for v in names)]


def test_a_network_scores_zero_and_its_zeros_forbid(coin):
    value = coin.score(NETWORK, gamma=2)
    assert type(value) is float and value == close(0)
    assert 0 <= coin.inc(NETWORK) < 1e-14
    stray = NETWORK.copy()
    stray[0, 2] = 5e-324
    assert coin.inc(stray) == math.inf
    assert coin.idef(stray) == close(0)
    assert coin.reweight(beta={"link": 0}).inc(stray) == close(0)
    assert coin.score_and_grad(NETWORK, 0.5)[1][0, 2] == math.inf


def test_hard_tables_cost_nothing_or_everything(coin):
    hard = coin.reweight(beta={"link": math.inf})
    meets = coin.edges["link"].table * [[0.3], [0.7]]
    misses = meets + np.array([[1e-3, -1e-3, 0], [0, 0, 0]])
    expected = rel_entr([0.3, 0.7], [0.9, 0.1]).sum()
    for dtype in (np.float32, np.float64):
        batch = np.array([meets, misses], dtype)
        assert hard.inc(batch) == pytest.approx([expected, math.inf])
        assert hard.score_and_grad(batch)[0] == pytest.approx([expected, math.inf])


def test_free_energy_is_least_at_the_factor_graphs_distribution():
    rng = np.random.default_rng(3)
    first, second = 5 * rng.random((2, 3)), np.array([0, 7.0, 2])
    model = pf.from_factors({"A": 2, "B": 3}, [(["A", "B"], first), (["B"], second)], [2, 0.5])
    product = first**2 * second**0.5
    best, other = product / product.sum(), draw(rng, (2, 3), 2) * (second > 0)
    other /= other.sum()
    least = -math.log(product.sum())
    assert model.gibbs_free_energy([best, other, np.full((2, 3), 1 / 6)]) == close(
        [least, least + rel_entr(other, best).sum(), math.inf]
    )
    gap = model.score([best, other]) - model.gibbs_free_energy([best, other])
    assert gap[0] == close(gap[1])
    with pytest.raises(pf.InputError, match="beta = inf"):
        model.reweight(beta=math.inf).gibbs_free_energy(best)


def test_scores_follow_changes_to_the_model(coin):
    assert coin.inc(NETWORK) == close(0)
    coin.add_edge("F", [0.5, 0.5], name="other")
    assert coin.inc(NETWORK) == close(rel_entr([0.9, 0.1], 0.5).sum())
    coin.remove_edge("other")
    assert coin.inc(NETWORK) == close(0)


def test_odd_but_valid_joints(coin):
    assert coin.inc([[1, 0, 0], [0, 0, 0]]) == close(-math.log(0.45))
    assert coin.inc(NETWORK * 0.999) == close(0)
    assert coin.inc(np.where(NETWORK > 0, NETWORK, -0.0)) == close(0)
    assert coin.marginalize(NETWORK * 1.001, "F") == close([0.9, 0.1])
    assert coin.marginalize(NETWORK, []) == 1
    assert coin.conditional_entropy(NETWORK, "F", given=["F", "G"]) == 0
    assert coin.inc(np.broadcast_to(NETWORK, (4, 2, 3))) == close([0] * 4)
    value, gradient = coin.score_and_grad(np.empty((0, 2, 3)))
    assert (value.shape, gradient.shape) == ((0,), (0, 2, 3))
    assert pf.PDG().score(1.0, 1) == 0
    assert pf.PDG({"A": 1}).score([1.0005], 1) == close(0)
    unaligned = np.frombuffer(b"\0" + NETWORK.tobytes(), offset=1).reshape(2, 3)
    assert coin.idef(unaligned) == coin.idef(NETWORK)


@pytest.mark.parametrize("cards", [(2, 3), (9, 40, 30)])
@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (math.nan, "a NaN entry at V0=1, V1=1"),
        (-1e-9, "the negative entry -1e-09 at V0=1, V1=1"),
        (math.inf, "sums to inf"),
        (0.9, r"sums to 1\.[0-9]+, but must sum to 1"),
    ],
)
def test_a_bad_joint_is_named(cards, entry, message):
    rng = np.random.default_rng(4)
    model = random_model(rng, cards)
    batch = draw(rng, (20, *cards), len(cards))
    batch[(13, *[1] * len(cards))] = entry
    for method in (model.inc, model.score_and_grad, lambda j: model.marginalize(j, "V0")):
        with pytest.raises(pf.InputError, match=f"joint 13 of the batch.*{message}"):
            method(batch)


@pytest.mark.parametrize(
    "joint",
    [NETWORK.T, NETWORK.ravel(), NETWORK[None, None], NETWORK + 0j, [[1], []], "joint", None],
)
def test_what_is_no_joint_is_refused(coin, joint):
    with pytest.raises(pf.InputError, match="the joint"):
        coin.inc(joint)


def test_bad_arguments_are_refused(coin):
    with pytest.raises(pf.InputError, match="unknown variable 'H'"):
        coin.marginalize(NETWORK, "H")
    with pytest.raises(pf.InputError, match="gamma"):
        coin.score(NETWORK, -1)
    with pytest.raises(pf.TooLargeError, match="pass fewer joints"):
        coin.score_and_grad(np.broadcast_to(NETWORK, (10**14, 2, 3)))
    vast = pf.PDG(dict.fromkeys("ABCD", 2048))
    with pytest.raises(pf.TooLargeError, match="marginals"):
        vast.conditional_entropy(np.broadcast_to(2.0**-44, [2048] * 4), "A", given=["B", "C"])


@pytest.mark.parametrize("shape", [(4000, 4, 16, 16), (1, 128, 128, 256)])
def test_a_mapped_batch_is_not_copied(shape, tmp_path):
    rng = np.random.default_rng(5)
    model = pf.PDG(dict(zip("ABC", shape[1:], strict=True)))
    model.add_edge("A", draw(rng, shape[1:2], 1))
    batch = draw(rng, shape, 3).astype(np.float32)
    np.save(tmp_path / "joints.npy", batch)
    mapped = np.load(tmp_path / "joints.npy", mmap_mode="r")
    tracemalloc.start()
    values = [model.score(view, 1, n_threads=2) for view in (mapped, mapped[:, :, ::-1])]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < batch.nbytes / 8
    assert values[0] == close(model.score(batch, 1))
    assert values[1] == close(values[0])
