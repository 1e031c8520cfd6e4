"""How a solve scales: with the number of variables, with threads, and down to a tiny model."""

import os
import subprocess
import sys
from time import perf_counter

import numpy as np
import pytest

import pdgfast as pf
from bench import workloads
from bench.memory import megabytes

# Runs in a process of its own, and prints the seconds and the growth of the peak memory in MB.
MEASURE = """
import sys, time
from bench import test_scale
from bench.memory import megabytes
make = getattr(test_scale, sys.argv[1])
make(0, 10).solve()
before, start = megabytes("VmRSS"), time.perf_counter()
model = make(*map(int, sys.argv[2:4]))
getattr(model, sys.argv[4])(0, n_threads=1)
print(time.perf_counter() - start, megabytes("VmHWM") - before)
"""


def chain(seed, n):
    """Each variable depends on the two before it, and the one before it on it."""
    rng = np.random.default_rng(seed)
    model = pf.PDG({f"X{i}": 3 for i in range(n)})
    forward, back = rng.dirichlet(np.ones(3), (n, 3, 3)), rng.dirichlet(np.ones(3), (n, 3))
    for i in range(2, n):
        model.add_edge(f"X{i}", forward[i], [f"X{i - 1}", f"X{i - 2}"])
        model.add_edge(f"X{i - 1}", back[i], f"X{i}")
    return model


def ktree(seed, n):
    return workloads.ktree(seed, n, 3, 3 * n // 2)


@pytest.mark.parametrize("make", ["chain", "ktree"])
@pytest.mark.parametrize("job", ["inconsistency", "solve"])
@pytest.mark.parametrize("n", [1000, 10_000])
def test_many_variables(benchmark, seed, make, job, n):
    benchmark.group = "From building a model of 1,000 variables to its answer at γ = 0"
    command = [sys.executable, "-c", MEASURE, make, str(seed), str(n), job]
    runs = []
    benchmark.pedantic(lambda: runs.append(subprocess.check_output(command).split()), rounds=3)
    seconds, peak = np.median(np.array(runs, dtype=float), axis=0)
    benchmark.extra_info.update(
        case=f"{make}, {job}",
        who="pdgfast" if n == 1000 else "10,000 variables",
        seconds=seconds,
        note=f"{peak:.0f} MB",
    )


@pytest.mark.parametrize("network", ["andes", "pigs", "water"])
@pytest.mark.parametrize("n_threads", [2, 1])
def test_threads(benchmark, seed, network, n_threads):
    benchmark.group = "One solve with large cliques at γ = 0.01, on two threads"
    model = workloads.union(seed, network)
    benchmark.extra_info.update(
        case=f"{network}_union", who="pdgfast" if n_threads == 2 else "one thread"
    )
    benchmark.pedantic(model.inconsistency, (0.01,), {"n_threads": n_threads}, rounds=3)


def test_tiny_model(benchmark):
    benchmark.group = "Fixed costs"
    benchmark.extra_info.update(case="build and solve a model of two variables")

    def build_and_solve():
        model = pf.PDG({"F": ["legal", "banned"], "G": ["legal", "banned"]})
        model.add_edge("F", [0.9, 0.1])
        model.add_edge("G", [0.05, 0.95])
        model.add_edge("G", [[0.92, 0.08], [0.08, 0.92]], given="F")
        return model.solve()

    assert benchmark(build_and_solve).status == "optimal"


def test_import(benchmark, tmp_path):
    """With compiled bytecode, as in an installed package."""
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    benchmark.group = "Fixed costs"
    code = "import numpy; from time import time; t = time(); import pdgfast; print(time() - t)"
    command = [sys.executable, "-c", code]
    runs = []
    benchmark.pedantic(
        lambda: runs.append(float(subprocess.check_output(command, env=env))), rounds=9
    )
    benchmark.extra_info.update(case="import pdgfast, after NumPy", seconds=np.median(runs))


def test_a_million_solves(benchmark, seed):
    benchmark.group = "Fixed costs"
    model = chain(seed, 3)

    def solve(times):
        for _ in range(times):
            model.solve()

    solve(10_000)
    before, start = megabytes("VmRSS"), perf_counter()
    benchmark.pedantic(solve, (1_000_000,))
    benchmark.extra_info.update(
        case="a million solves",
        seconds=perf_counter() - start,
        note=f"memory grew by {megabytes('VmRSS') - before:.1f} MB",
    )
