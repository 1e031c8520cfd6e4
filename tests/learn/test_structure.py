"""A network from raw records: the kernel's counts, the search, and the reading of columns."""

import math
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.special import gammaln, xlogy

import pdgfast as pf
from pdgfast._core.counts import Counter
from pdgfast._core.tree import EliminationTree
from pdgfast.learn import structure
from pdgfast.learn.network import STRENGTHS


def network(rng, n, most=2):
    model = pf.PDG({f"v{i}": 3 for i in range(n)})
    for i in range(n):
        given = [f"v{j}" for j in rng.permutation(i)[:most]]
        model.add_edge(f"v{i}", rng.dirichlet([0.5] * 3, [3] * len(given)), given)
    return model


def columns(records):
    return {f"v{i}": np.where(c < 0, np.nan, c) for i, c in enumerate(records.T)}


def arcs(model):
    return {(v, edge.target[0]) for edge in model.edges.values() for v in edge.given}


def counter_of(cells, cards):
    bases = [np.arange(1, k + 1) / (k * (k + 1) / 2) for k in cards]
    return Counter(np.ascontiguousarray(cells, np.uint16), bases, STRENGTHS, 1), bases


@pytest.mark.parametrize("n_rows", [1, 63, 257, 40_000])
def test_counts_and_scores_are_those_of_numpy(n_rows):
    rng, cards = np.random.default_rng(n_rows), [1, 2, 2, 3, 5, 7, 40, 30]
    cells = np.array([rng.choice(k, n_rows, p=rng.dirichlet([0.5] * k)) for k in cards])
    counter, bases = counter_of(cells, cards)
    for _ in range(40):
        child, *parents = rng.permutation(8)[: rng.integers(1, 5)].tolist()
        scope = [*sorted(parents), child]
        wanted = np.zeros([cards[v] for v in scope])
        np.add.at(wanted, tuple(cells[scope]), 1)
        score, counts, strength = counter.table(child, parents)
        assert np.array_equal(counts, wanted)
        prior = strength * bases[child]
        exact = (gammaln(wanted + prior) - gammaln(prior)).sum()
        exact -= (gammaln(wanted.sum(-1) + strength) - gammaln(strength)).sum()
        exact = exact if parents else xlogy(wanted, wanted / n_rows).sum()
        assert score == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_finds_the_best_of_all_graphs(seed):
    n, rng = 5, np.random.default_rng(seed)
    counter, _ = counter_of(network(rng, n).solve().sample(3000, seed).T, [3] * n)

    def score(child, parents):
        return counter.table(child, parents)[0] - math.log(n) * len(parents)

    sets = [set(some) for k in range(n) for some in combinations(range(n), k)]
    scores = [[(score(v, some), some) for some in sets if v not in some] for v in range(n)]
    best = max(
        sum(max(x for x, some in scores[v] if some <= {*order[:i]}) for i, v in enumerate(order))
        for order in permutations(range(n))
    )
    rules = structure.Rules([set()] * n, [set()] * n, 4, list(range(n))[::-1])
    graph = structure.searched(counter, rules, 16).graph
    assert sum(map(score, range(n), graph)) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(("n_rows", "missing"), [(5000, 0), (40_000, 0), (5000, 0.3)])
def test_the_network_predicts_as_well_as_the_true_graph(n_rows, missing):
    rng = np.random.default_rng(1)
    truth = network(rng, 12)
    solution = truth.solve()
    train, test = solution.sample(n_rows, 0), solution.sample(20_000, 1)
    train[rng.random(train.shape) < missing] = -1  # hardly a record stays whole
    models = pf.from_data(columns(train)), truth.fit(train, tol=1e-5)
    ours, best = ((solution.log_prob(test) - m.solve().log_prob(test)).mean() for m in models)
    assert ours < 1.3 * best


def test_threads_change_nothing():
    records = network(np.random.default_rng(2), 25).solve().sample(30_000, 0)
    one, two = (pf.from_data(records, n_threads=n).packed().tables for n in (1, 2))
    assert np.array_equal(one, two)


def test_unrelated_columns_get_no_arc():
    assert not arcs(pf.from_data(np.random.default_rng(0).random((2000, 10))))


def test_arcs_can_be_required_and_forbidden():
    records = columns(network(np.random.default_rng(3), 8).solve().sample(3000, 0))
    free = sorted(arcs(pf.from_data(records)))
    required = [("v7", "v0"), ("v0", "v3")]
    forbidden = {*free[:3], *(arc[::-1] for arc in free[:3])} - {*required}
    model = pf.from_data(records, max_parents=2, required=required, forbidden=forbidden)
    assert arcs(model) >= {*required} and arcs(model).isdisjoint(forbidden)
    assert max(len(edge.given) for edge in model.edges.values()) == 2
    assert model.inconsistency() == 0
    assert not arcs(pf.from_data(records, max_parents=0))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_common_value_leaves_the_other_bins_to_the_rest(sign):
    x = sign * np.r_[np.zeros(900), np.arange(100) + 0.5]
    s = pf.from_data({"x": x}).solve()
    np.testing.assert_allclose(s.marginal("x")[::sign], [0.9] + [0.025] * 4, atol=0.005)


@pytest.mark.parametrize("option", [{"missing": [99]}, {"bins": {"x0": [10]}}])
def test_options_are_not_ignored_for_an_integer_array(option):
    with pytest.raises(pf.InputError, match="holds positions"):
        pf.from_data(np.array([[0], [99]]), **option)


def test_narrowing_that_costs_much_is_reported():
    records = network(np.random.default_rng(4), 160).solve().sample(3000, 0)
    with pytest.warns(UserWarning, match="arcs were dropped .* narrow=False") as caught:
        pf.from_data(records)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore:.*were dropped")
@pytest.mark.parametrize("n", [70, 160])
def test_a_wide_truth_gives_a_narrow_network(n):
    truth = network(np.random.default_rng(4), n)
    model = pf.from_data(records := truth.solve().sample(3000, 0))
    assert arcs(pf.from_data(records, narrow=False)) > arcs(model)
    ours, true = (EliminationTree(m.packed().scopes).entries for m in (model, truth))
    assert ours <= 1 << 18 < true / 10
    assert len(arcs(model)) > 0.6 * len(arcs(truth))


def test_states_are_inferred():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {
            "word": ["b", " a", "a ", ""] * 25,
            "flag": [True, False] * 50,
            "few": [3, 1, None, 2.5] * 25,
            "many": np.arange(100) // 2,
            "text": [f"{x / 4}" for x in range(100)],
            "spike": [0] * 90 + list(range(1, 11)),
            "code": ["007", "010"] * 50,
            "long": [2**60, 2**60 + 1] * 50,
            "size": pd.Categorical(["small", "big"] * 50, ["small", "medium", "big"]),
        }
    )
    model = pf.from_data(frame, bins={"many": 2, "text": [10]})
    assert dict(model.variables) == {
        "word": ("a", "b"),
        "flag": ("False", "True"),
        "few": ("1", "2.5", "3"),
        "many": ("(-inf, 25]", "(25, inf)"),
        "text": ("(-inf, 10]", "(10, inf)"),
        "spike": ("(-inf, 0]", "(0, 3]", "(3, 5]", "(5, 8]", "(8, inf)"),
        "code": ("007", "010"),
        "long": (str(2**60), str(2**60 + 1)),
        "size": ("small", "medium", "big"),
    }
    assert np.isfinite(model.solve().log_prob(frame)).all()


@pytest.mark.parametrize("scale", [1e-300, 1e-7, 1, 1e9, 1e300])
def test_bins_hold_equal_shares_at_any_scale(scale):
    values = np.random.default_rng(0).normal(size=1000) * scale
    values[:2] = -np.inf, np.inf
    (edge,) = pf.from_data({"x": values}).edges.values()
    assert edge.table == pytest.approx([0.2] * 5, abs=0.02)


WORDS = ["a", "b"] * 30


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ({"x": WORDS, "who": [f"p{i}" for i in range(60)]}, {}, "'who' looks like ids or free"),
        ({"x": WORDS, "n": np.arange(60)[::-1]}, {}, "'n' looks like ids"),
        ({"x": WORDS, "user_id": np.arange(60) ** 3}, {}, "'user_id' looks like ids"),
        ({"x": [*map(str, np.arange(59) / 2), "NA"]}, {}, r"'x' holds numbers.*missing=\['NA'\]"),
        ({"x": [None] * 60, "y": WORDS}, {}, "'x' has no value"),
        ({"x": []}, {}, "no records"),
        ("file.csv", {}, "must be a DataFrame"),
        (np.array([[5000], [1]]), {}, "does not hold positions"),
        ({"x": WORDS}, {"bins": 1}, "bins must be"),
        ({"x": WORDS}, {"bins": {"y": 3}}, "unknown column 'y'"),
        ({"x": WORDS}, {"max_parents": -1}, "max_parents"),
        ({"x": WORDS, "y": WORDS}, {"required": ("x", "y")}, "list of pairs"),
        ({"x": WORDS, "y": WORDS}, {"forbidden": [("x", "z")]}, "unknown column 'z'"),
        ({"x": WORDS, "y": WORDS}, {"required": [("x", "y"), ("y", "x")]}, "cycle"),
        ({"x": WORDS, "y": WORDS}, {"required": [("x", "y")], "forbidden": [("x", "y")]}, "and f"),
    ],
)
def test_bad_input_is_named(records, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.from_data(records, **options)


@pytest.mark.parametrize("suffix", ["json", "bif", "xmlbif", "net", "xdsl"])
def test_a_saved_model_scores_raw_numbers(suffix, tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    records = {"x": x * 1e-6, "y": (x + np.sin(9 * x)).astype(np.float32)}
    model = pf.from_data(records)
    model.save(tmp_path / f"m.{suffix}")
    found = pf.load(tmp_path / f"m.{suffix}").solve().log_prob(records)
    assert found == pytest.approx(model.solve().log_prob(records))
