"""Each method against the oracle, the proof of the distribution, and the choice among methods."""

import math

import numpy as np
import pytest

import pdgfast as pf
from pdgfast._core.policy import methods_for
from tests.solve.checks import assert_solved, value
from tests.support import generate, oracle, reference, stress


@pytest.mark.parametrize("family", range(2 * len(stress.KINDS)))
def test_a_slice_of_the_stress_run(family):
    for index in range(family * stress.FAMILY, (family + 1) * stress.FAMILY):
        problem = stress.case(index, seed=1)
        verdict, reason = stress.judge(problem)
        assert verdict != "wrong", reason
        assert verdict == "right" or problem.method in ("descent", "newton"), reason


@pytest.mark.parametrize("index", [7195, 34917, 49496])
def test_the_rounding_of_hard_rows_that_repeat_each_other_breaks_no_tie(index):
    problem = stress.case(index)
    assert problem.kind == "one_joint"
    assert stress.judge(problem) == ("right", "")


@pytest.mark.parametrize("method", ["descent", "interior", "normal", "newton", "precise"])
@pytest.mark.parametrize("seed", range(4))
def test_each_method_alone_at_a_positive_gamma(seed, method):
    model = generate.model(seed, 4, 6, states=[2], zeros=0.05)
    truth, joint = oracle.solve(model, 0.2)
    with stress.forced(method):
        assert_solved(model.solve(0.2), truth, joint)
        assert model.inconsistency(0.2) == value(truth)


@pytest.mark.parametrize("method", ["descent", "interior", "normal", "newton"])
@pytest.mark.parametrize("gamma", [0.003, 0.3])
def test_the_distribution_error_is_a_bound_wherever_a_solve_stops(gamma, method):
    model = generate.model(3, 4, 7)
    joint, informative = oracle.solve(model, gamma).joint, 0
    for max_iter in [*range(12), 20, 40, 80, 400, 4000]:
        with stress.forced(method):
            solution = model.solve(gamma, max_iter=max_iter)
        distance = reference.total_variation(solution.joint(), joint)
        assert distance <= solution.distribution_error + 1e-7  # the oracle's own accuracy
        informative += solution.distribution_error < 0.5
    assert informative


@pytest.mark.parametrize("gamma", [0, 1e-4])
@pytest.mark.parametrize("seed", range(10))
def test_leaving_out_unlikely_entries_keeps_the_value(seed, gamma):
    """Cliques of this size make the automatic choice narrow them, which a forced one never does."""
    model = generate.model(seed, 7, 12, zeros=0.02 * (seed % 2))
    with stress.forced("interior"):
        truth = model.inconsistency(gamma, tol=1e-9)
    assert model.inconsistency(gamma) == value(truth)


@pytest.mark.parametrize("alpha", [0, 1, 3])
def test_a_joint_with_hard_margins_is_raked(alpha):
    rng = np.random.default_rng(0)
    model = pf.PDG({"A": 4, "B": 5, "C": 3})
    raked, population = generate.joint(0, model), generate.joint(1, model)
    raked = generate.normalised(np.where(rng.random(raked.shape) < 0.5, 1e-9, 1) * raked, 0)
    model.add_edge(["A", "B", "C"], raked, alpha=alpha)
    for scope in ["A", "B"], ["C"]:
        model.add_edge(scope, reference.marginal(model, population, scope), beta=math.inf)
    table = raked.copy()
    for _ in range(20000):
        for axes in 2, (0, 1):
            raked *= population.sum(axes, keepdims=True) / raked.sum(axes, keepdims=True)
    assert_solved(model.solve(), (raked * np.log(raked / table)).sum(), raked)


def chosen(**facts):
    usual = {"pass_time": 1e4, "step_time": 1e5, "step_fits": True}
    flags = "limit positive_gamma has_hard has_soft_duals precise handed_over"
    return methods_for(usual | dict.fromkeys(flags.split(), False) | facts)


def test_the_policy():
    assert chosen(has_soft_duals=True)["descent_steps"] > 0
    assert chosen(has_soft_duals=True, has_hard=True)["descent_steps"] == 0
    assert chosen(has_hard=True, positive_gamma=True)["fitting_passes"] > 0
    assert chosen()["interior_first"]
    assert not chosen(step_time=1e8)["interior_first"]
    assert chosen(step_time=1e8, limit=True)["interior_first"]
    cramped = chosen(step_fits=False)
    assert cramped["newton_passes"] == math.inf
    assert not cramped["interior_first"] and not cramped["interior_last"]


def chain(n, leak, beta):
    model = pf.PDG({f"X{i}": 2 for i in range(n)})
    model.add_edge("X0", [1 - leak, leak], beta=beta)
    for i in range(1, n):
        model.add_edge(f"X{i}", [[1 - leak, leak], [leak, 1 - leak]], f"X{i - 1}", beta=beta)
        model.add_variable(f"Y{i}", 2)
        model.add_edge(f"Y{i}", np.eye(2), f"X{i}")  # which plays no part
    model.add_edge(f"X{n - 1}", [0.3, 0.7] if leak else [0, 1], beta=beta, name="end")
    return model


@pytest.mark.parametrize(("leak", "beta"), [(0, 1), (1e-4, math.inf)])
def test_the_conflict_of_a_long_chain_is_the_chain(leak, beta):
    model = chain(200, leak, beta)
    assert set(model.solve().conflict) == {name for name in model.edges if name[0] != "Y"}


def test_a_conflict_cut_short_still_rules_out_every_world():
    model = chain(50, 0, 1)
    conflict = model.solve(time_limit=0).conflict
    assert len(conflict) > 51
    assert model.with_edges(model.edges[name] for name in conflict).inconsistency() == math.inf


@pytest.mark.parametrize("gamma", [1e-12, 1e-9])
@pytest.mark.parametrize("kind", [stress.ties, stress.sticky_cycle, stress.boundary])
@pytest.mark.parametrize("seed", [19, 21, 22])
def test_the_proof_allows_for_the_rounding_that_a_tiny_gamma_magnifies(seed, kind, gamma):
    model = kind(np.random.default_rng(seed))
    problem = stress.Case(kind.__name__, model, gamma, *oracle.solve(model, gamma))
    assert stress.judge(problem) == ("right", "")


def test_tables_that_agree_are_proved_to_at_any_weight():
    model = stress.sticky_cycle(np.random.default_rng(0))
    model = (model | model).reweight(dict.fromkeys((model | model).edges, 1e25))
    assert model.solve().inconsistency == value(0)


def test_a_light_table_merged_with_a_heavy_one_still_decides_the_limit():
    model = pf.PDG({"X": 2, "Y": 2})
    model.add_edge("Y", [[0.5, 0.5], [0.3, 0.7]], "X", beta=1e6)
    model.add_edge("Y", [[0.5, 0.5], [0.30001, 0.69999]], "X")
    assert model.solve().marginal("X") == pytest.approx([1, 0], abs=1e-5)


def test_the_rounds_of_a_slow_local_search_do_not_grow():
    model = pf.PDG({"A": 2, "B": 2, "C": 2})
    model.add_edge("A", [0.77, 0.23], alpha=0.5)
    rows = np.array([[0.51, 0.09], [0.54, 0.35]])
    model.add_edge("A", np.stack([rows, 1 - rows], -1), ["B", "C"], beta=0.1)
    assert model.solve(1, local=True, max_iter=100_000).status == "local"
