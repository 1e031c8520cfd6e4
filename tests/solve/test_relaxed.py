"""Brackets and approximate solutions, against exact solves that a memory cap keeps them from."""

import math
import pickle
from itertools import combinations

import numpy as np
import pytest

import pdgfast as pf
from pdgfast._core.monitor import Watch
from pdgfast.plan.prepared import Prepared
from pdgfast.plan.settings import checked_settings
from pdgfast.query import sampled
from tests.solve.checks import pairwise
from tests.support import generate, wide

CAPPED = {"max_iter": 150, "max_memory": 0, "n_threads": 1}
SLACK = 2e-6  # the exact solve's own tolerance


def tangle(seed, zeros=0.0, hard=0, partial=False):
    """Small tables on so many sets of 11 variables that the tree is larger than they are."""
    rng = np.random.default_rng(seed)
    model = pf.PDG({f"X{i}": size for i, size in enumerate([1, 2, 2] + [3] * 8)})
    for i in range(36):
        *given, child = rng.permutation(list(model.variables))[: 1 if i % 9 == 8 else 2].tolist()
        given, target = ([], [*given, child]) if i % 6 == 0 else (given, [child])
        table = generate.table(rng, model, given, target, zeros * (i % 3 == 1))
        alpha, beta = rng.random(), math.inf if i < hard else rng.uniform(1, 3)
        if silent := partial and bool(given) and i % 3 == 1 and len(table) > 1:
            table[0], alpha = np.nan, 0
        model.add_edge(target, table, given, alpha=alpha, beta=beta, partial=silent)
    return model


def is_split(model):
    return Prepared.at_any_width(model, True, checked_settings(1.0, **CAPPED))[0].wiring.is_relaxed


def variation(a, b):
    first, second = a.marginals(), b.marginals()
    return np.mean([np.abs(first[name] - second[name]).sum() / 2 for name in first])


KINDS = {
    "plain": {},
    "zeros": {"zeros": 0.2},
    "hard": {"hard": 2},
    "both": {"zeros": 0.15, "hard": 3},
    "partial": {"zeros": 0.1, "hard": 2, "partial": True},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("gamma", [0, 0.01, 1])
def test_the_bracket_holds_the_exact_value(gamma, kind):
    models = [tangle([seed, len(kind)], **KINDS[kind]) for seed in range(6)]
    assert sum(map(is_split, models)) >= 3
    for seed, model in enumerate(models):
        exact = model.inconsistency(gamma)
        slack = SLACK * max(1, abs(exact)) if exact < math.inf else 0
        limits = CAPPED | {"max_iter": (0, 10, 300)[seed % 3]}
        lower, upper = model.bounds(gamma, None, **limits)
        assert lower <= exact + slack
        assert exact - slack <= upper
        assert upper < math.inf or kind != "plain"


@pytest.mark.parametrize("kind", ["plain", "zeros", "hard"])
@pytest.mark.parametrize("gamma", [0, 0.5])
def test_the_upper_bound_is_the_score_of_the_solution(gamma, kind):
    scored = 0
    for seed in range(3):
        model = tangle(seed, **KINDS[kind])
        s = model.solve(gamma, approximate=True, **CAPPED)
        if s.status != "approximate" or s.inconsistency == math.inf:
            continue
        joint = s.to_model().solve().joint()
        possible = np.ones(joint.shape, bool)
        for edge in model.edges.values():
            worlds = np.indices(joint.shape)
            possible &= edge.table[tuple(worlds[model.positions[v]] for v in edge.scope)] > 0
        assert joint[~possible].sum() == pytest.approx(s.impossible_share, abs=0.03)
        score = model.score(joint * possible / joint[possible].sum(), gamma)
        assert s.lower_bound - SLACK <= score <= s.inconsistency + SLACK
        assert s.inconsistency <= score + 2 * s.margin + 0.05
        scored += 1
    assert scored


def test_small_regions_bound_closely_from_both_sides():
    model = tangle(0)
    exact = model.inconsistency(0)
    bounds = model.bounds(0, None, **CAPPED | {"max_iter": 2000})
    assert 0.9 * exact < bounds.lower <= exact + SLACK < bounds.upper + 2 * SLACK < 1.1 * exact
    assert not bounds.sampled


def test_more_memory_narrows_the_bracket_until_it_is_exact():
    model = wide.grid(0, 11)
    exact, size = model.solve(), model.plan().bytes
    found = [
        model.solve(approximate=True, max_iter=200, max_memory=share * size)
        for share in (0, 0.3, 1)
    ]
    assert [s.status for s in found] == ["approximate", "approximate", "optimal"]
    widths = [s.inconsistency - s.lower_bound for s in found]
    assert widths[0] > 4 * widths[1] > 1e-3 > widths[2]
    assert all(s.lower_bound <= exact.inconsistency <= s.inconsistency + 1e-9 for s in found)
    assert variation(found[1], exact) < 0.01


def test_strong_couplings_keep_their_modes():
    model = wide.bipartite(1, 12)
    s = model.solve(approximate=True, max_iter=100, max_memory=8e5)
    assert s.status == "approximate"
    assert variation(s, model.solve()) < 0.03


def test_a_sampled_bound_says_so():
    bounds = wide.grid(0, 8).bounds(None, None, **CAPPED)
    assert bounds.sampled
    assert 0 < bounds.margin < bounds.upper - bounds.lower
    assert "sampled" in repr(bounds)
    assert pickle.loads(pickle.dumps(bounds)).margin == bounds.margin


def test_a_factor_graph_whose_messages_fit_gets_its_exact_value():
    model = wide.bipartite(0, 14)
    limits = CAPPED | {"max_memory": model.plan().bytes / 5}
    bounds, exact = model.bounds(None, None, **limits), model.inconsistency()
    assert bounds == pytest.approx((exact, exact), abs=1e-7)
    assert not bounds.sampled
    s = model.solve(approximate=True, **limits)
    assert (s.status, s.lower_bound) == ("approximate", pytest.approx(bounds.lower, abs=1e-7))


def test_opinions_with_deterministic_tables_merge_closely():
    first = generate.network(5, 40, 3, states=(3,), zeros=0.5)
    rng, second = np.random.default_rng(0), pf.PDG(first.variables)
    for edge in first.edges.values():
        noisy = edge.table * rng.lognormal(0, 0.5, edge.table.shape)
        second.add_edge(edge.target, generate.normalised(noisy, len(edge.given)), edge.given)
    merged = pf.merge([first, second])
    s = merged.solve(approximate=True, **CAPPED | {"max_iter": 600})
    assert (s.status, s.impossible_share) == ("approximate", 0)
    assert variation(s, merged.solve()) < 0.01


def test_a_model_that_fits_is_solved_exactly():
    model = tangle(1)
    lower, upper = bounds = model.bounds(0.5)
    assert (upper - lower, bounds.sampled) == (pytest.approx(0, abs=1e-5), False)
    s = model.solve(0.5, approximate=True)
    assert (s.status, s.inconsistency) == ("optimal", model.solve(0.5).inconsistency)


@pytest.fixture(scope="module")
def too_wide():
    """A 32 × 32 grid with a child, and a separate conflict."""
    model = wide.grid(0, 32, 0.5)
    model.add_variable("child", 2)
    model.add_variable("apart", 2)
    model.add_edge("child", [[0.9, 0.1], [0.2, 0.8]], "s0")
    model.add_edge("apart", [0.9, 0.1], name="one")
    model.add_edge("apart", [0.5, 0.5], name="other")
    return model, model.solve(approximate=True, max_iter=60, max_memory=6e6)


def test_the_refusal_names_the_option(too_wide):
    with pytest.raises(pf.TooLargeError, match=r"approximate=True"):
        too_wide[0].solve()


def test_what_is_not_wide_is_exact_in_a_wide_model(too_wide):
    _, s = too_wide
    assert s.status == "approximate"
    assert s.blame["other"] == pytest.approx(0.9 * math.log(1.8) + 0.1 * math.log(0.2))
    np.testing.assert_allclose(s.marginal("apart"), [0.9, 0.1], atol=0.01)
    np.testing.assert_allclose(s.conditional("child", "s0"), [[0.9, 0.1], [0.2, 0.8]], atol=0.02)


def test_queries_describe_one_distribution(too_wide, tmp_path):
    model, s = too_wide
    records = s.sample(3000, 0)
    np.testing.assert_allclose(records.mean(0), [p[1] for p in s.marginals().values()], atol=0.2)
    logs = s.log_prob(records)
    assert s.entropy() == pytest.approx(-logs.mean(), abs=5 * logs.std() / math.sqrt(len(logs)))
    assert s.log_evidence(s.map()) > logs.max()
    s.save(tmp_path / "wide.json")
    np.testing.assert_allclose(pf.load(tmp_path / "wide.json").solve().log_prob(records), logs)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(s)).sample(3000, 0), records)
    with pytest.raises(pf.TooLargeError, match="too many joint states"):
        s.entropy(list(model.variables)[:40])


def test_evidence_is_weighed_in(too_wide):
    _, s = too_wide
    both = s.marginal("s0")[:, None] * [[0.9, 0.1], [0.2, 0.8]]
    posterior = both[:, 1] / both[:, 1].sum()
    np.testing.assert_allclose(s.marginal("s0", {"child": 1}), posterior, atol=0.02)
    assert s.log_evidence({"child": 1}) == pytest.approx(math.log(both[:, 1].sum()), abs=0.03)
    assert s.sample(2000, 0, {"child": 1})[:, 0].mean() == pytest.approx(posterior[1], abs=0.05)


def test_unlikely_evidence_is_solved_for(monkeypatch):
    model = wide.grid(1, 12)
    model.add_variable("copy", 2)
    model.add_edge("copy", np.eye(2), "s0")
    s = model.solve(approximate=True, max_iter=40, max_memory=3e5)
    network, evidence = s.to_model().solve(), dict.fromkeys(list(model.variables)[1:144:3], 0)
    monkeypatch.setattr(sampled, "LARGEST_TREE", 0)
    monkeypatch.setattr(sampled, "STATES", 1 << 22)
    found, truth = s.marginals(None, evidence), network.marginals(None, evidence)
    assert network.log_evidence(evidence) < -30
    assert max(np.abs(found[name] - truth[name]).max() for name in truth) < 0.02
    assert s.log_evidence(evidence) == pytest.approx(network.log_evidence(evidence), abs=0.05)
    assert len(np.unique(s.sample(500, 0, evidence), axis=0)) > 490
    assert s.log_evidence({"s0": 0, "copy": 1}) == -math.inf
    with pytest.raises(pf.ZeroProbabilityError):
        s.marginal("s5", {"s0": 0, "copy": 1})


def test_no_sample_is_a_world_that_a_table_rules_out():
    pairs = np.random.default_rng(0).choice(40, (80, 2))
    factors = [([f"x{i}", f"x{j}"], 1 - np.eye(4)) for i, j in pairs if i != j]
    colouring = pf.from_factors({f"x{i}": 4 for i in range(40)}, factors)
    s = colouring.solve(approximate=True, **CAPPED)
    assert s.impossible_share > 0.1
    best = [int(state) for state in s.map().values()]
    worlds = np.vstack([pickle.loads(pickle.dumps(s)).sample(3000, 0), best])
    assert all((worlds[:, i] != worlds[:, j]).all() for i, j in pairs if i != j)
    np.testing.assert_array_equal(s.sample(10, 0), worlds[:10])


def test_a_cycle_is_broken_where_no_table_has_zeros():
    for seed in range(4):
        model = generate.network(seed, 70, 3, states=(4,), zeros=0.3)
        for edge in [edge for edge in model.edges.values() if edge.given][::3]:
            parent = edge.given[:1]
            model.add_edge(parent, generate.table(seed, model, edge.target, parent), edge.target)
        s = model.solve(0.2, approximate=True, **CAPPED)
        assert (s.status, s.impossible_share) == ("approximate", 0)


def doubled(network):
    """With a noisy copy of each table."""
    model, rng = network.copy(), np.random.default_rng(0)
    for name, edge in network.edges.items():
        noisy = edge.table * rng.lognormal(0, 0.5, edge.table.shape)
        model.add_edge(name, noisy, edge.given, normalize=True)
    return model


def test_two_opinions_at_gamma_0_are_bracketed_in_few_sweeps():
    network = generate.network(3, 50, 3, states=(3,), zeros=0.3)
    model = doubled(network)
    assert is_split(model)
    exact = model.inconsistency(tol=1e-3)
    lower, upper = model.bounds(0, None, **CAPPED | {"max_iter": 700, "max_memory": 2e5})
    assert 0.96 * exact < lower <= exact < upper < 1.1 * exact


def studied(seed, zeros):
    """A network, and six tables against its arcs, one of them with a silent row."""
    rng = np.random.default_rng(seed)
    model = generate.network(rng, 45, 3, states=(3,), zeros=zeros)
    for i, edge in enumerate([edge for edge in model.edges.values() if edge.given][-6:]):
        table = generate.table(rng, model, edge.target, edge.given[:1])
        table[0] = table[0] if i else np.nan
        weights = {"alpha": 0, "beta": 10 ** rng.uniform(-1, 1), "partial": not i}
        model.add_edge(edge.given[:1], table, edge.target, **weights)
    return model


def by_engine(model, gamma, sweeps, memory=0, slow_proof=False):
    """With ample memory, by the engine that would be chosen for this much and a moment's time."""
    prepared = Prepared(model, True)
    prepared.wiring.choose_engines(memory, 0.01, 1, slow_proof)
    assert prepared.wiring.is_relaxed == (memory == 0)
    return prepared.solve(checked_settings(gamma, max_iter=sweeps, n_threads=1), False)


@pytest.mark.parametrize("zeros", [0, 0.3])
@pytest.mark.parametrize("gamma", [0, 0.002])
def test_walks_around_a_whole_tree_bracket_it_closely(gamma, zeros):
    for seed in range(2):
        model = studied(seed, zeros)
        exact = model.bounds(gamma, None, tol=1e-5)
        for sweeps in 0, 9, 200:
            found = by_engine(model, gamma, sweeps)
            assert found.lower <= exact.upper
            assert exact.lower <= found.upper
        assert found.upper - found.lower < 0.003 * found.upper
        assert found.margin == 0


def test_walks_bound_both_sides_before_a_slow_exact_solve():
    model = studied(0, 0)
    alone, both = (by_engine(model, 0.0, 120, 1e9, slow_proof) for slow_proof in (False, True))
    assert max(alone.lower, both.lower) <= min(alone.upper, both.upper)
    assert both.upper - both.lower < min(0.01 * both.upper, (alone.upper - alone.lower) / 3)


def test_walks_that_lag_leave_the_budget_to_regions():
    model = pairwise(0, 13)
    found = by_engine(model, 0.0, 600)
    assert found.lower <= model.inconsistency() + SLACK < 1.01 * found.lower


def ringed(seed, rare):
    """A tangle with zeros, and a cycle of three hard edges. One has a `rare` entry."""
    model, rng = tangle(seed, zeros=0.1), np.random.default_rng(seed)
    for name in "ABC":
        model.add_variable(name, 2)
        model.add_edge(name, generate.table(rng, model, ["X5"], [name]), "X5")
    model.add_edge("B", [[1 - rare, rare], [0.3, 0.7]], "A", beta=math.inf)
    for given, target in "BC", "CA":
        model.add_edge(target, generate.table(rng, model, [given], [target]), given, beta=math.inf)
    return model


@pytest.mark.parametrize(("gamma", "rare", "excess"), [(0, 1e-7, 0.02), (1, 0.1, 0.6)])
def test_weighted_worlds_meet_hard_edges_in_a_cycle(gamma, rare, excess):
    model = ringed(0, rare)
    assert is_split(model)
    exact, bounds = model.inconsistency(gamma), model.bounds(gamma, None, **CAPPED)
    assert bounds.lower - SLACK <= exact <= bounds.upper + SLACK < exact + excess
    assert bounds.sampled == (gamma > 0)


def test_worlds_of_the_least_weight_do_not_close_the_bracket():
    def with_entry(rare):
        model = tangle(0, zeros=0.1)
        for name in "RS":
            model.add_variable(name, 2)
            model.add_edge(name, [1 - rare, rare], beta=math.inf)
        for i, pair in enumerate([["R", "X5"], ["R", "X6"], ["S", "X5"], ["S", "X6"], ["R", "S"]]):
            model.add_edge(pair, generate.table(i, model, [], pair), name=f"pair{i}")
        return model

    lower, upper = with_entry(5e-324).bounds(0, None, **CAPPED | {"max_iter": 30})
    assert lower - SLACK <= with_entry(0).inconsistency() <= upper + SLACK


def test_an_exact_solve_that_is_cut_short_beside_hard_edges_has_an_upper_bound():
    model = ringed(0, 0.1)
    found = by_engine(model, 0.0, 3, 1e9, slow_proof=True)
    assert found.lower - SLACK <= model.inconsistency() <= found.attained + SLACK < math.inf


def test_a_slow_exact_solve_leaves_time_for_the_next_part():
    one = doubled(generate.network(3, 60, 3, states=(3,), zeros=0.3))
    two = one | one.rename({name: f"{name}b" for name in one.variables})
    assert two.bounds(0, 1, tol=1e-12, n_threads=1).lower > 1.85 * by_engine(one, 0.0, 40).lower


def test_hard_edges_that_no_weights_meet_have_no_upper_bound():
    """Three bits cannot each differ from the others in 70% of the worlds."""
    model = wide.grid(0, 8)
    for pair in combinations(["s0", "s30", "s63"], 2):
        model.add_edge(pair, [[0.15, 0.35], [0.35, 0.15]], beta=math.inf, alpha=0)
    assert is_split(model)
    assert model.bounds(0, None, **CAPPED).upper == math.inf


def test_tables_too_large_to_fill_with_samples_are_estimated_from_conditionals():
    network = generate.network(0, 20, 2, states=(40,))
    model = doubled(network)
    bounds = model.bounds(0, None, **CAPPED | {"max_iter": 60})
    assert bounds.sampled
    assert bounds.lower < bounds.upper < 1.3 * bounds.lower


def test_no_accuracy_is_claimed_until_the_hard_edges_are_met():
    model = generate.model(46, 7, 10).reweight(beta={"e0": math.inf, "e1": math.inf})
    s = model.solve(0.5, approximate=True, **CAPPED | {"max_iter": 300})
    assert s.inconsistency < math.inf or s.distribution_error == 1


def test_a_loose_tolerance_ends_the_search():
    settings = checked_settings(1.0, tol=0.2, max_iter=400, max_memory=1e8, n_threads=1)
    prepared, settings = Prepared.at_any_width(wide.grid(0, 30), True, settings)
    outcome = prepared.solve(settings, False)
    assert outcome.upper - outcome.lower <= 0.2 * outcome.lower
    assert outcome.iterations < 40


def test_a_wide_network_is_sampled_where_a_query_does_not_fit():
    network = generate.network(0, 40, 5, states=(3,))
    capped = network.solve(approximate=True, max_memory=1e5)
    with pytest.raises(pf.TooLargeError):
        network.solve(max_memory=1e5).marginals()
    assert variation(capped, network.solve()) < 0.005


def test_threads_change_no_bit():
    model = wide.grid(2, 16)
    one, two = (
        model.solve(approximate=True, max_iter=20, max_memory=1e7, n_threads=n) for n in (1, 2)
    )
    assert (one.lower_bound, one.inconsistency) == (two.lower_bound, two.inconsistency)
    np.testing.assert_array_equal(one.network.log_tables, two.network.log_tables)


def test_an_interrupt_ends_the_search():
    def interrupt(*_):
        raise KeyboardInterrupt

    settings = checked_settings(1.0, time_limit=60, max_memory=1e8)
    prepared, settings = Prepared.at_any_width(wide.grid(0, 30), True, settings)
    with pytest.raises(KeyboardInterrupt):
        prepared.solve(settings, True, None, Watch(None, interrupt))


def test_a_wide_model_without_a_world_is_infeasible():
    model = wide.spins(0, 60, combinations(range(60), 2))
    model.add_edge("s1", [[1, 0], [1, 0]], "s0", name="first")
    model.add_edge("s1", [[0, 1], [0, 1]], "s2", name="second")
    assert model.bounds(None, None, **CAPPED) == (math.inf, math.inf)
    assert model.solve(approximate=True, **CAPPED).conflict == ("first", "second")


def test_only_a_convex_score_is_bracketed():
    model = wide.grid(0, 8)
    with pytest.raises(pf.NonConvexError, match=r"Use gamma of at most 1$"):
        model.bounds(2, None, **CAPPED)
    with pytest.raises(pf.InputError, match="local=True cannot be approximate"):
        model.solve(2, approximate=True, local=True)


def test_a_grid_is_planned_at_the_width_of_a_row():
    assert len(wide.grid(0, 20).plan().widest) <= 22
    assert len(wide.grid(0, 20).plan(order=["s0"]).widest) <= 22


def test_an_order_is_followed():
    star = wide.spins(0, 12, [(0, i) for i in range(1, 12)] + [(1, 2)])
    assert len(star.plan().widest) == 3
    assert len(star.plan(order=["s0"]).widest) == 12
    assert star.solve(order=["s0"]).inconsistency == pytest.approx(star.inconsistency())
    with pytest.raises(pf.TooLargeError):
        star.solve(order=["s0"], max_memory=1e5)
    for order in ["s0", "s0"], ["nobody"]:
        with pytest.raises(pf.InputError, match=order[0]):
            star.plan(order=order)
