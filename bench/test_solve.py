"""The inconsistency against Clarabel, and the cost of the distribution over that of the value."""

import math
from functools import cache

import pytest

import pdgfast as pf
from bench import conic, workloads

GAMMAS = (0, 0.01)
ROUNDS = 5
# Clarabel's accuracy, times max(1, |value|). With any other status it gives no value to check.
ACCURACY = {"Solved": 2e-5, "AlmostSolved": 1e-3, "PrimalInfeasible": 0}

every_model = pytest.mark.parametrize("name", workloads.RECIPES)
every_gamma = pytest.mark.parametrize("gamma", GAMMAS)
build = cache(workloads.build)


@cache
def clarabel(name, seed, gamma):
    return conic.inconsistency(build(name, seed), gamma)


def title(gamma):
    return f"Inconsistency at γ = {gamma}, one thread: planning included, against solver time only"


def from_scratch(benchmark, model, job, rounds=ROUNDS):
    """Time `job` on copies of the model, which hold no plan."""
    return benchmark.pedantic(
        job, setup=lambda: ((model.copy(),), {}), rounds=rounds, warmup_rounds=1
    )


@every_model
@every_gamma
def test_clarabel(benchmark, seed, name, gamma):
    benchmark.group = title(gamma)
    result = benchmark.pedantic(clarabel, (name, seed, gamma))
    benchmark.extra_info.update(case=name, who="Clarabel", seconds=result.seconds)
    if result.status != "Solved":
        benchmark.extra_info["note"] = result.status


@every_model
@every_gamma
def test_inconsistency(benchmark, seed, name, gamma):
    benchmark.group = title(gamma)
    benchmark.extra_info.update(case=name, who="pdgfast")
    value = from_scratch(
        benchmark, build(name, seed), lambda model: model.inconsistency(gamma, n_threads=1)
    )
    peer = clarabel(name, seed, gamma)
    accuracy = ACCURACY.get(peer.status)
    if accuracy is not None:
        assert math.isclose(value, peer.value, rel_tol=accuracy, abs_tol=accuracy)


def best_solution(model, gamma=0):
    try:
        return model.solve(gamma, n_threads=1)
    except pf.ConvergenceError as error:
        return error.solution


@every_model
@pytest.mark.parametrize("who", ["pdgfast", "the value alone"])
def test_limit(benchmark, seed, name, who):
    benchmark.group = "The limit distribution, one thread"
    benchmark.extra_info.update(case=name, who=who)
    model = build(name, seed)
    if who == "pdgfast":
        solution = from_scratch(benchmark, model, best_solution)
        if solution.status != "optimal":
            benchmark.extra_info["note"] = f"fell short by {solution.distribution_error:.0e}"
        assert solution.inconsistency == pytest.approx(model.inconsistency(0), rel=2e-6, abs=2e-6)
    else:
        from_scratch(benchmark, model, lambda copy: copy.inconsistency(0, n_threads=1))
