"""Infinite and zero weights, infeasibility, the non-convex range, and what the limit zeroes."""

import math
from itertools import product

import numpy as np
import pytest

import pdgfast as pf
from tests.solve.checks import JOINT, assert_solved, case, opinions, value
from tests.support import generate, oracle, reference

P, Q = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])


@pytest.mark.parametrize("gamma", [0, 0.5])
@pytest.mark.parametrize("seed", range(5))
def test_a_hard_network_is_the_answer_whatever_else_is_said(seed, gamma):
    rng = np.random.default_rng(seed)
    model = generate.network(rng, 5, 1, zeros=0.1).reweight(beta=math.inf)
    model.add_edge("X0", generate.table(rng, model, [], ["X0"]), beta=3, name="study")
    joint = reference.product(model.with_edges(list(model.edges.values())[:-1]))
    solution = model.solve(gamma)
    assert_solved(solution, reference.score(model, joint, gamma), joint)
    assert solution.residual < 1e-7
    assert all(nats == 0 for name, nats in solution.blame.items() if name != "study")


def test_equal_hard_tables_are_feasible():
    assert_solved(opinions(P, P, beta=[math.inf] * 2).solve(), 0, P)


def test_hard_tables_that_differ_in_one_row_rule_out_its_source():
    model = pf.PDG({"X": 3, "Y": 3})
    model.add_edge("Y", [P, P, Q], "X", beta=math.inf, alpha=0.5)
    model.add_edge("Y", [P, Q, Q], "X", beta=math.inf, alpha=0.5)
    solution = model.solve()
    assert_solved(solution, 0, [P / 2, 0 * P, Q / 2])
    assert solution.marginal("X")[1] == 0


@pytest.mark.parametrize("gamma", [0, 1])
def test_an_edge_with_no_weight_says_nothing_and_its_zeros_forbid_nothing(gamma):
    model = opinions(P)
    model.add_edge("X", [1, 0, 0], beta=0, alpha=0)
    assert_solved(model.solve(gamma), 0, P)


def test_beta_zero_leaves_the_value_at_gamma_zero_alone():
    model = case("floomp").reweight(beta={"hunch": 0})
    assert model.inconsistency() == value(0)


def test_beta_zero_keeps_the_structural_claim():
    """G should depend on F alone, so the two are coupled as tightly as the priors allow."""
    model = case("floomp").reweight(beta={"hunch": 0}, alpha={"hunch": 2})
    with pytest.raises(pf.NonConvexError, match=r"'hunch'.*alpha=0.*local=True"):
        model.solve()
    solution = model.solve(local=True)
    vertices = [[0.05, 0.85], [0, 0.1]], [[0, 0.9], [0.05, 0.05]]
    assert solution.status == "local"
    assert min(reference.total_variation(solution.joint(), np.array(v)) for v in vertices) < 1e-4


def test_the_refusal_names_the_edges_and_the_largest_convex_gamma():
    model = case("floomp_cycle").reweight(beta={"hunch": 0.25, "reverse": 0.5})
    for call in model.solve, model.inconsistency:
        with pytest.raises(pf.NonConvexError, match=r"'hunch'.*gamma is 0\.25\b.*local=True") as e:
            call(0.75)
        assert "'reverse'" in str(e.value)
        assert "'book'" not in str(e.value)
    assert model.solve(0.25).status == model.solve(0.25, local=True).status == "optimal"


@pytest.mark.parametrize("seed", range(5))
def test_a_local_minimum_beats_its_neighbours(seed):
    model = generate.model(seed, 3, 6, states=[2])
    solution = model.solve(1.5, local=True)
    joint = solution.joint()
    assert solution.status in ("local", "optimal")
    assert solution.inconsistency == value(reference.score(model, joint, 1.5))
    for other in range(30):
        far = generate.joint(other, model)
        assert (
            reference.score(model, 0.999 * joint + 0.001 * far, 1.5) > solution.inconsistency - 1e-6
        )
        assert reference.score(model, far, 1.5) > solution.lower_bound


def test_a_local_search_leaves_a_symmetric_maximum():
    model = pf.PDG({"X": 2, "Y": 2})
    for target, given in "XY", "YX":
        model.add_edge(target, np.full((2, 2), 0.5), given, alpha=2)
    solution = model.solve(3, local=True)
    assert solution.inconsistency == value(2 * math.log(2) - 3 * math.log(2))


def test_a_concave_edge_alone_is_solved_exactly():
    assert_solved(opinions(P, P).solve(3), -2 * math.log(0.5), [1, 0, 0])


@pytest.mark.parametrize(
    ("name", "consistent"),
    [
        ("floomp_priors", True),
        ("consistent_cycle", True),
        ("smoking_restricted", True),
        ("no_edges", True),
        ("hard/sticky_cycle", True),
        ("floomp", False),
        ("triangle", False),
        ("disjoint_supports", False),
        ("hard_conflict", False),
    ],
)
def test_is_consistent_whatever_the_weights(name, consistent):
    for beta in None, 1e-20, 1e20, math.inf:
        assert case(name).reweight(beta=beta).is_consistent() is consistent


def test_is_consistent_honours_its_tolerance():
    model = pf.PDG({"X": 2, "Y": 2})
    model.add_edge(["X", "Y"], np.full((2, 2), 0.25))
    model.add_edge("X", [0.5005, 0.4995])  # 2.5e-7 nats
    assert not model.is_consistent()
    assert not model.is_consistent(2e-7)
    assert model.is_consistent(3e-7)


@pytest.mark.parametrize("seed", range(5))
def test_conditionals_of_one_joint_are_consistent(seed):
    scopes = generate.model(seed, 5, 8)
    model, joint = scopes.with_edges([]), generate.joint(seed, scopes)
    for edge in scopes.edges.values():
        table = reference.conditional(model, joint, edge.target, edge.given)
        model.add_edge(edge.target, table, edge.given)
    assert model.is_consistent()


@pytest.mark.parametrize("seed", range(10))
def test_the_conflict_is_infeasible_and_has_no_needless_edge(seed):
    model = generate.model(seed, 4, 14, zeros=0.6)
    assert not reference.possible(model).any()
    conflict = [model.edges[name] for name in model.solve().conflict]
    assert not reference.possible(model.with_edges(conflict)).any()
    for edge in conflict:
        assert reference.possible(model.with_edges(e for e in conflict if e is not edge)).any()


def test_an_infeasible_model_names_its_hard_edges_and_refuses_queries():
    model = opinions(P, Q, P / 2 + Q / 2, beta=[math.inf, math.inf, 1])
    solution = model.solve()
    assert solution.inconsistency == solution.lower_bound == solution.inc == math.inf
    assert (solution.conflict, solution.blame, solution.excluded) == (("e0", "e1"), {}, {})
    for query in solution.joint, solution.map, solution.marginals, lambda: solution.sample(1):
        with pytest.raises(pf.InfeasibleError, match="'e0', 'e1'"):
            query()
    assert opinions(P, Q).solve().conflict == ()


def test_observations_carry_no_blame():
    solution = case("floomp").observe({"G": "legal"}).solve()
    assert solution.blame["G=legal"] == 0
    assert solution.blame["book"] == value(-math.log(0.05))


@pytest.mark.parametrize(
    ("name", "variable", "state"),
    [
        ("supreme_leader", "T", "yes"),
        ("smoking_tanning", "T", "no"),
        ("near_tie", "X", "no"),
        ("tie", "X", "c"),
    ],
)
def test_what_the_limit_rules_out_is_exactly_zero(name, variable, state):
    model = case(name)
    position = model.variables[variable].index(state)
    limit, warm = model.solve(), model.solve(0.01)
    assert limit.marginal(variable)[position] == 0
    assert limit.excluded == {variable: (state,)}
    with pytest.raises(pf.ZeroProbabilityError, match="gamma > 0"):
        limit.joint({variable: state})
    assert warm.marginal(variable)[position] > 0
    assert warm.excluded == {}


def test_what_a_table_rules_out_is_not_laid_on_the_limit():
    solution = case("zeros").solve()
    assert solution.excluded == {}
    with pytest.raises(pf.ZeroProbabilityError) as error:
        solution.joint({"X": "a"})
    assert "gamma" not in str(error.value)


@pytest.mark.parametrize("rare", [1e-6, 1e-12, 1e-30, 1e-200])
def test_a_rare_state_keeps_its_probability(rare):
    """The tables on Y cost each state of X a factor of its Bhattacharyya coefficient squared."""
    model = pf.PDG({"X": 2, "Y": 3})
    model.add_edge("X", [rare, 1 - rare])
    model.add_edge("Y", [P, P], "X")
    model.add_edge("Y", [Q, P], "X")
    solution, pooled = model.solve(), np.sqrt(P * Q)
    assert solution.excluded == {}
    assert solution.marginal("X")[0] == pytest.approx(rare * pooled.sum() ** 2, rel=1e-3, abs=0)
    assert solution.marginal("Y", {"X": "0"}) == pytest.approx(pooled / pooled.sum(), abs=1e-4)


@pytest.mark.parametrize("rare", [1e-6, 1e-12])
def test_a_rare_state_keeps_its_probability_in_a_cycle(rare):
    model = case("floomp_cycle")
    model.add_variable("R", 2)
    model.add_edge("R", [rare, 1 - rare])
    model.add_edge("F", [[0.5, 0.5], [0.5, 0.5]], "R")
    solution = model.solve()
    assert solution.excluded == {}
    assert solution.marginal("R")[0] == pytest.approx(rare, rel=1e-2, abs=0)


@pytest.mark.parametrize("off", [1e-3, 1e-6, 1e-9, 1e-12])
def test_a_sticky_cycle_is_solved_or_says_that_it_is_not(off):
    model, joint = pf.PDG({"X": 2, "Y": 2}), np.array([[0.9 - 2 * off, off], [off, 0.1]])
    for target, given in "XY", "YX":
        model.add_edge(target, reference.conditional(model, joint, target, given), given)
    try:
        solution = model.solve()
    except pf.ConvergenceError as error:
        assert off < 1e-6
        assert error.solution.distribution_error > 1e-5
    else:
        assert reference.total_variation(solution.joint(), joint) < JOINT


@pytest.mark.parametrize(("gamma", "n_variables"), list(product([0, 1], [0, 1, 3])))
def test_variables_with_one_state_or_none_at_all(gamma, n_variables):
    model = generate.blank(0, n_variables, [1])
    for target, given in product(model.variables, repeat=2):
        model.add_edge(
            target, [1] if target == given else [[1]], None if target == given else given
        )
    assert_solved(model.solve(gamma), 0, 1)
    assert model.solve_batch(gamma=gamma).inconsistency.tolist() == [0]


def test_the_order_of_a_hubs_many_children_does_not_change_the_value():
    """The messages of one half underflow in a product, and those of the other would raise it."""
    rows, n = np.array([[0.85, 0.15], [0.98, 0.02]]), 3000

    def hub(flipped):
        model = pf.PDG({"H": 2, **{f"C{i}": 2 for i in range(n)}})
        model.add_edge("H", [0.9, 0.1])
        for i in range(n):
            model.add_edge(f"C{i}", rows[::-1] if flipped(i) else rows, "H")
            model.add_edge(f"C{i}", [0.02, 0.98])
        return model.inconsistency(0.9)

    assert hub(lambda i: 2 * i >= n) == pytest.approx(hub(lambda i: i % 2), rel=2e-6)


@pytest.mark.parametrize("gamma", [0, 0.01, 0.5])
def test_a_subnormal_entry_that_gets_mass(gamma):
    model = pf.PDG({"X": 2, "Y": 2})
    model.add_edge("X", [1, 1e-309])
    model.add_edge("Y", [[0.9, 0.1], [0.2, 0.8]], "X", beta=1000)
    model.add_edge("Y", [0.3, 0.7], beta=1000)
    model.add_edge("X", [[0.4, 0.6], [0.1, 0.9]], "Y", beta=1000)
    truth = oracle.solve(model, gamma)
    assert_solved(model.solve(gamma), *truth)


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_the_value_goes_on_until_a_rare_hard_entry_is_met(gamma):
    model = pf.PDG({"X": 2, "Y": 2, "Z": 2})
    model.add_edge("Y", [[1, 1e-25], [0.3, 0.7]], "X", beta=math.inf)
    model.add_edge("X", [[0.6, 0.4], [0.8, 0.2]], "Y")
    model.add_edge("Z", [[0.6, 0.4], [0.1, 0.9]], "Y")
    model.add_edge("X", [[0.5, 0.5], [0.9, 0.1]], "Z")
    assert model.inconsistency(gamma) == value(oracle.solve(model, gamma)[0])
