"""Small models whose answers come from closed forms or from extended precision."""

import json
import math

import pytest

import pdgfast as pf
from tests.solve.checks import CASES, assert_solved, case, value

ANSWERS = [
    pytest.param(folder + name, answer, id=f"{name}-{answer['gamma']}")
    for folder in ("", "hard/")
    for name, entry in json.loads((CASES / folder / "expected.json").read_text()).items()
    for answer in entry["answers"]
]


@pytest.mark.parametrize(("name", "answer"), ANSWERS)
def test_the_value(name, answer):
    assert case(name).inconsistency(answer["gamma"]) == value(float(answer["inconsistency"]))


@pytest.mark.parametrize(("name", "answer"), ANSWERS)
def test_the_solution(name, answer):
    solution, truth = case(name).solve(answer["gamma"]), float(answer["inconsistency"])
    assert solution.gamma == answer["gamma"]
    if truth == math.inf:
        assert (solution.status, solution.inconsistency) == ("infeasible", math.inf)
        with pytest.raises(pf.InfeasibleError):
            solution.joint()
        return
    assert_solved(solution, truth, answer["joint"])
    assert solution.idef == pytest.approx(answer["idef"], abs=1e-4)
    assert solution.blame == pytest.approx(answer["blame"], abs=2e-5 * max(1, abs(truth)))
    shares = list(solution.blame.values())
    assert shares == sorted(shares, reverse=True)
    assert min(shares, default=0) >= 0
    assert solution.inc == pytest.approx(sum(shares))
    assert solution.inc + solution.gamma * solution.idef == value(truth)


@pytest.mark.parametrize(("name", "answer"), [a for a in ANSWERS if "hard/" not in a.values[0]])
def test_with_no_memory_to_spare(name, answer):
    """That leaves no room for the interior-point method, so the ladder must do its work."""
    model, truth = case(name), float(answer["inconsistency"])
    for_the_joint = 24 * len(answer.get("joint", ()))
    solution = model.solve(answer["gamma"], max_memory=max(model.plan().bytes, for_the_joint))
    if truth == math.inf:
        assert solution.status == "infeasible"
    else:
        assert_solved(solution, truth, answer["joint"])
