"""Merging sources of every kind, against their joints."""

import math

import numpy as np
import pytest

import pdgfast as pf
from tests.support import generate, reference


def lone(target, table, given=None, variables=None, **options):
    model = pf.PDG(variables or dict.fromkeys([*(given or ""), *target], 2))
    model.add_edge(list(target), table, list(given or ""), **options)
    return model


def other_network(seed, like, zeros=0.0):
    """A network over the same variables, with a graph of its own."""
    rng, model = np.random.default_rng(seed), pf.PDG(like.variables)
    order = rng.permutation(list(like.variables)).tolist()
    for i, child in enumerate(order):
        parents = rng.permutation(order[:i])[: rng.integers(3)].tolist()
        model.add_edge(child, generate.table(rng, model, parents, [child], zeros), parents)
    return model


def refitted(truth, seed):
    return truth.fit(truth.solve().sample(150, seed), encoded=True)


def joint(model, names=None):
    solution = model.solve()
    assert solution.status == "optimal"
    return solution.marginal(names or list(model.variables))


@pytest.mark.parametrize("weights", [None, [1, 0.3, 7], [500, 2000, 1e-4]])
@pytest.mark.parametrize("seed", range(3))
def test_copies_merge_to_the_network(seed, weights):
    network = generate.network(seed, 6, zeros=0.2)
    merged = pf.merge([network] * 3, weights)
    assert merged.gamma > 0
    assert merged.inconsistency() == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(joint(merged), reference.product(network), atol=1e-6)


@pytest.mark.parametrize("weights", [None, [0.01, 1], [5, 1]])
def test_a_chain_in_two_halves(weights):
    x, y, z = np.array([0.2, 0.8]), np.array([[0.9, 0.1], [0.3, 0.7]]), [[0.6, 0.4], [0.1, 0.9]]
    first = lone("X", x) | lone("Y", y, "X")
    chain = np.einsum("x,xy,yz->xyz", x, y, z)
    for second in lone("Z", z, "Y"), lone("Y", x @ y) | lone("Z", z, "Y"):
        merged = pf.merge([first, second], weights)
        np.testing.assert_allclose(joint(merged), chain, atol=1e-5)
        assert merged.inconsistency() == pytest.approx(0, abs=1e-6)


def test_lone_tables_give_their_weighted_geometric_mean():
    p, q = np.array([0.9, 0.1]), np.array([0.2, 0.8])
    mean = p**0.75 * q**0.25
    for alpha in 0, 1:
        merged = pf.merge(
            {"p": lone("X", p, alpha=alpha), "q": lone("X", q, alpha=alpha)}, {"p": 3}
        )
        assert (list(merged.edges), merged.gamma) == (["p/X", "q/X"], 1)
        np.testing.assert_allclose(joint(merged), mean / mean.sum(), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_tables_that_agree_with_a_network_leave_it_alone(seed):
    network = generate.network(seed, 5)
    truth = reference.product(network)
    edge = max(network.edges.values(), key=lambda edge: len(edge.given))
    child, parent = edge.target[0], edge.given[0]
    for target, given in [([child], []), ([parent], [child]), ([child, parent], [])]:
        table = reference.conditional(network, truth, target, given)
        study = lone(target, table, given, {v: network.variables[v] for v in given + target})
        np.testing.assert_allclose(joint(pf.merge([network, study])), truth, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_merge_is_solved_right_and_beats_its_sources(seed):
    truth = generate.network(seed, 5)
    sources = [refitted(truth, [seed, i]) for i in range(3)]
    merged, true = pf.merge(sources), reference.product(truth)
    np.testing.assert_allclose(
        joint(merged), reference.minimise(merged, merged.gamma)[1], atol=1e-5
    )
    losses = [-(true * np.log(joint(model))).sum() for model in (merged, *sources)]
    assert np.argmin(losses) == 0


@pytest.mark.parametrize("seed", range(15))
def test_what_a_source_allows_stays_possible(seed):
    first = generate.network(seed, 5, zeros=0.4)
    sources = [first, *(other_network([seed, i], first, 0.4) for i in range(1 + seed % 3))]
    allowed = sum(map(reference.product, sources)) > 0
    assert (joint(pf.merge(sources))[allowed] > 0).all()


def test_a_zero_stands_unless_it_is_contradicted():
    a, b = (lone("X", p, variables={"X": 3}) for p in ([0.5, 0.5, 0], [1, 0, 0]))
    merged = pf.merge([a, b])
    np.testing.assert_allclose(merged.edges["source2/X"].table, np.array([1, 0.05, 0]) / 1.05)
    silent = lone("Y", np.full((3, 2), 0.5), "X", {"X": 3, "Y": 2})
    assert joint(pf.merge([a, b, silent]), "X")[2] == 0
    never = lone("Y", [[1, 0], [1, 0]], "X")
    assert joint(pf.merge([never, lone("Y", [0.5, 0.5])]), "Y")[1] > 0.1


def test_hard_edges_hold_and_observations_are_opinions():
    network = lone("X", [0.3, 0.7]) | lone("Y", [[0.9, 0.1], [0.2, 0.8]], "X")
    for table in [0.5, 0.5], [1, 0]:
        merged = pf.merge([network, lone("Y", table, beta=math.inf)], [1, 0.1])
        np.testing.assert_allclose(joint(merged, "Y"), table, atol=1e-6)
    hard = [lone("X", table, beta=math.inf) for table in ([0.5, 0.5], [0.4, 0.6])]
    assert pf.merge(hard).solve().conflict == ("source1/X", "source2/X")
    assert 0.5 < joint(pf.merge([network, network.observe({"Y": "0"})]), "Y")[0] < 1
    seen = pf.merge([network, network], [20, 30]).observe({"Y": "0"})
    assert joint(seen, "Y")[0] == 1


def test_a_factor_graph_goes_in_as_its_distribution():
    rng = np.random.default_rng(0)
    factors = [(list(pair), rng.random((2, 2))) for pair in ("AB", "BC", "CD", "DA")]
    graph = pf.from_factors(dict.fromkeys("ABCD", 2), factors, [1, 2, 0.5, 1])
    for sources in [graph], [graph, graph], [graph, graph.solve().to_model()]:
        np.testing.assert_allclose(joint(pf.merge(sources)), joint(graph), atol=1e-6)


def test_a_single_source_and_weight_zero():
    network = generate.network(0)
    merged = pf.merge([network, other_network(1, network)])
    for model in network, merged, generate.model(0), lone("X", [0.9, 0.1], alpha=0):
        for single in pf.merge([model], [3]), pf.merge([model, lone("Q", [1, 0])], [1, 0]):
            assert single.variables == model.variables
            np.testing.assert_allclose(joint(single), joint(model), atol=1e-5)


def test_a_merge_of_merges_and_the_scale_of_weights():
    a = generate.network(2)
    b, c = other_network(1, a), other_network(2, a)
    flat = joint(pf.merge([a, b, c]))
    for same in pf.merge([pf.merge([a, b]), c]), pf.merge([a, b, c], [1e3] * 3):
        np.testing.assert_allclose(joint(same), flat, atol=1e-5)


def test_a_light_source_fades_even_where_it_knows_most():
    a = generate.network(2)
    b, c = other_network(1, a), a.copy()
    c.add_variable("N", 2)
    c.add_edge("N", [0.5, 0.5])
    c.add_edge("X0", generate.table(0, c, ["N"], ["X0"]), "N")
    found = joint(pf.merge([a, b, c], [1, 1, 1e-6]), list(a.variables))
    assert reference.total_variation(found, joint(pf.merge([a, b]))) < 0.1
    assert pf.merge([a, b, c], [1, 1, 1e-6]).gamma >= 0.2


def test_an_arc_that_one_source_missed_keeps_its_strength():
    x, y = np.array([0.4, 0.6]), np.array([[0.95, 0.05], [0.1, 0.9]])
    full, sparse = lone("X", x) | lone("Y", y, "X"), lone("X", x) | lone("Y", x @ y)
    np.testing.assert_allclose(joint(pf.merge([sparse, full, sparse])), x[:, None] * y, atol=1e-5)
    faint = joint(pf.merge([sparse, full], [1, 1e-4]))
    np.testing.assert_allclose(faint, np.outer(x, x @ y), atol=1e-3)


def test_disjoint_sources_are_independent():
    a = generate.network(0, 3)
    b = generate.network(1, 2).rename({"X0": "Y0", "X1": "Y1"})
    outer = np.multiply.outer(reference.product(a), reference.product(b))
    np.testing.assert_allclose(joint(pf.merge([a, b], [1, 0.01])), outer, atol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_any_sources_give_a_convex_merge_that_reopens_whole(seed, tmp_path):
    rng = np.random.default_rng(seed)
    sources = []
    for _ in range(rng.integers(2, 5)):
        model = generate.model(
            rng, rng.integers(2, 6), rng.integers(1, 5), zeros=0.1, weighted=True
        )
        sources.append(model.reweight(beta={"e0": rng.choice([0, 1e-3, 1, 100])}))
    merged = pf.merge(sources, 10 ** rng.uniform(-2, 2, len(sources)))
    for name in {v for edge in merged.edges.values() if edge.beta for v in edge.target}:
        assert sum(e.alpha for e in merged.edges.values() if name in e.target) == pytest.approx(1)
    merged.save(tmp_path / "m.json")
    again = pf.load(tmp_path / "m.json")
    assert (again.gamma, list(again.edges)) == (merged.gamma, list(merged.edges))
    np.testing.assert_allclose(joint(again), joint(merged), atol=1e-6)


def test_names_and_states_are_lined_up():
    a = lone(["Blood type"], [0.5, 0.3, 0.2], variables={"Blood type": ["A", "B", "O"]})
    b = lone(["blood_type"], [0.2, 0.5, 0.3], variables={"blood_type": ["o", "a", "b"]})
    merged = pf.merge([lone("Q", [1, 0]), a, b, a])
    assert dict(merged.variables) == {"Q": ("0", "1"), "Blood type": ("A", "B", "O")}
    np.testing.assert_allclose(joint(merged, "Blood type"), [0.5, 0.3, 0.2], atol=1e-9)
    with pytest.warns(UserWarning, match="'Blood type' and 'blood_type' apart"):
        assert len(pf.union([a, b]).variables) == 2
    both = pf.PDG({"ab": 2, "AB": 2})
    assert list(pf.merge([pf.PDG({"AB": 2}), both]).variables) == ["AB", "ab"]
    for sources in [both, pf.PDG({"Ab": 2})], [pf.PDG({"Ab": 2}), both]:
        with pytest.raises(pf.InputError, match="differ only in spelling"):
            pf.merge(sources)


def test_a_source_has_no_opinion_on_a_state_that_it_lacks():
    x, y = np.array([0.2, 0.3, 0.5]), np.array([[0.9, 0.1], [0.3, 0.7], [0.5, 0.5]])

    def network(kept):
        variables = {"X": ["abc"[i] for i in kept], "Y": 2}
        return lone("X", x[kept] / x[kept].sum(), None, variables) | lone(
            "Y", y[kept], "X", variables
        )

    merged = pf.merge([network([0, 1, 2]), network([2, 0])])
    np.testing.assert_allclose(joint(merged), x[:, None] * y, atol=1e-6)
    found = joint(pf.merge([network([0, 1]), network([1, 2])]))
    assert found.min() > 0
    np.testing.assert_allclose(found / found.sum(1, keepdims=True), y, atol=1e-6)


def test_held_out_records_choose_gamma():
    a = generate.network(5, 6)
    sources = [a, other_network(1, a), other_network(2, a)]
    default = pf.merge(sources)
    for gamma in default.gamma / 8, default.gamma * 4:
        records = default.solve(gamma).sample(40_000, 0)
        records[::3, 0] = -1
        assert 0.5 <= pf.merge(sources, records=records, encoded=True).gamma / gamma <= 2


def test_reweight_takes_patterns_and_keeps_a_merge_convex():
    a = generate.network(2)
    merged = pf.merge({"north": a, "south[1]": other_network(1, a)})
    light = merged.reweight(beta={"south[1]/X0": 0.2, "*": 2, "south[1]/*": 0.1})
    assert [light.edges[name].beta for name in ("north/X0", "south[1]/X0", "south[1]/X1")] == [
        2,
        0.2,
        0.1,
    ]
    assert light.gamma == pytest.approx(merged.gamma) and light.solve().status == "optimal"
    off = merged.reweight(beta={"south[1]/*": 0})
    np.testing.assert_allclose(joint(off), reference.product(a), atol=1e-6)
    alone = pf.merge({"a": a, "b": lone("Q", [0.5, 0.5])}).reweight(beta={"a/*": 0.1})
    assert alone.gamma == pytest.approx(0.1)
    assert merged.reweight(beta={"north/X?": 0.5}).gamma == merged.gamma
    assert pf.union({"a": pf.from_factors({"A": 2}, [("A", [1, 2])])}).reweight(0.5).gamma == 1
    with pytest.raises(pf.InputError, match=r"no edge fits the pattern 'east/\*'"):
        merged.reweight(beta={"east/*": 1})


def test_many_sources():
    sources = [lone([f"V{i + 1}"], [[0.9, 0.1], [0, 1]], [f"V{i}"]) for i in range(1500)]
    assert joint(pf.merge(sources), "V1500")[1] == pytest.approx(1)


COIN = lone("X", [0.5, 0.5])


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "one or more models"),
        (COIN, {}, "one or more models"),
        ({"a": "a.bif"}, {}, "source 'a' must be a PDG"),
        ({"a": COIN}, {"weights": {"b": 1}}, "unknown source 'b'"),
        ([COIN], {"weights": [1, 2]}, "list of 1"),
        ([COIN], {"weights": [-1]}, "source 'source1'"),
        ([COIN], {"weights": [math.inf]}, "finite"),
        ([COIN], {"weights": [0]}, "every source has weight 0"),
        ([COIN, pf.PDG({"X": ["yes", "no"]})], {}, "none in common; use recode"),
        (
            [pf.from_factors({"X": 2}, [("X", [1, 0]), ("X", [0, 1])])],
            {},
            "source1.*no distribution",
        ),
        ([COIN], {"records": {"X": [None]}}, "no cell"),
        ([lone("X", [1, 0])], {"records": {"X": ["1"]}}, "rule out every"),
    ],
)
def test_bad_input(sources, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.merge(sources, **options)


def test_sources_that_each_lack_a_state_keep_their_odds():
    first = lone("X", [0.5, 0.5], variables={"X": ["a", "b"]})
    second = lone("X", [0.2, 0.8], variables={"X": ["b", "c"]})
    merged = pf.merge([first, second], [1, 3])
    assert joint(merged) == pytest.approx([1 / 6, 1 / 6, 4 / 6])
    assert merged.inconsistency() == pytest.approx(0, abs=1e-9)


def test_spellings_that_a_source_tells_apart_are_not_joined():
    first = lone("X", [0.5, 0.5], variables={"X": ["aa", "Aa"]})
    second = lone("X", [0.5, 0.5], variables={"X": ["AA", "Aa"]})
    assert pf.merge([first, second]).variables["X"] == ("aa", "Aa", "AA")


@pytest.mark.parametrize("weights", [None, [500, 20], [1e-7, 1e-7]])
def test_lone_tables_that_agree_hold_exactly(weights):
    test = lone("Y", [[0.9, 0.1], [0.1, 0.9]], "X")
    merged = pf.merge([test, lone("Y", [0.26, 0.74])], weights)
    assert joint(merged, ["X"]) == pytest.approx([0.2, 0.8], abs=1e-4)
    assert merged.inconsistency() == pytest.approx(0, abs=1e-6)
    back = lone("X", [[18 / 26, 8 / 26], [2 / 74, 72 / 74]], "Y")
    assert joint(pf.merge([test, back], weights), ["X"]) == pytest.approx([0.2, 0.8], abs=1e-4)
    for rival in lone("Y", [0.01, 0.99]), lone("Y", [[0.5, 0.5], [0.1, 0.9]], "X"):
        assert (joint(pf.merge([test, rival], weights)) > 1e-3).all()


@pytest.mark.parametrize("pair", [("heart rate", "Heart-Rate"), ("a_b", "ab"), ("1.50", "1,5")])
def test_a_spelling_is_found_among_many_sources(pair):
    names = [pair[0], "u", "v", pair[1], "w"]
    assert list(pf.merge([pf.PDG({name: 2}) for name in names]).variables) == [pair[0], *"uvw"]
