"""What a program that depends on pdgfast relies on: a light import, threads, processes, pickles."""

import gc
import importlib
import inspect
import math
import multiprocessing
import os
import pickle
import pkgutil
import re
import subprocess
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pdgfast as pf
from pdgfast import _core, resources
from pdgfast._core.threads import OPENMP

ROOT = Path(__file__).parents[1]
PATIENCE = 60  # seconds after which a child process counts as hung
HEAVY = """scipy pandas pyarrow matplotlib graphviz networkx dask distributed torch pgmpy pyagrum
    tqdm xml json gzip argparse multiprocessing concurrent subprocess logging numpy.random"""

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")
threaded = pytest.mark.skipif(
    not OPENMP or min(resources.cpu_quota(), resources.processors()) < 2, reason="one thread only"
)


def python(code, **environment):
    """What a new interpreter prints."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=inherited | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def cycle():
    model = pf.PDG({"A": 2, "B": 2})
    model.add_edge("A", [0.9, 0.1])
    model.add_edge("B", [[0.8, 0.2], [0.3, 0.7]], given="A")
    model.add_edge("A", [[0.4, 0.6], [0.1, 0.9]], given="B")
    return model


def work(model):
    """Answers from the solver and from a batch large enough for several threads."""
    joints = np.random.default_rng(0).dirichlet(np.ones(4), 50_000).reshape(-1, 2, 2)
    solution = model.solve(gamma=0.1)
    scores = model.score(joints, 0.1, n_threads=2)
    return [float(scores.sum()), solution.inconsistency, *solution.marginal("A").tolist()]


def test_import_loads_nothing_heavy_and_prints_nothing():
    loaded = python("""
        import sys, numpy
        before = set(sys.modules)
        import pdgfast
        print("modules", *set(sys.modules) - before)
    """).split()
    assert loaded[0] == "modules" and "pdgfast._core.threads" in loaded
    assert not set(loaded) & set(HEAVY.split())


def test_a_first_inconsistency_loads_only_what_it_needs():
    loaded = python("""
        import sys, pdgfast as pf
        model = pf.PDG({"A": 2})
        model.add_edge("A", [0.3, 0.7])
        model.add_edge("A", [0.6, 0.4])
        model.inconsistency()
        print(*(name.split(".")[1] for name in sys.modules if name.startswith("pdgfast.")))
        assert set(pf.__all__) <= set(dir(pf))
        assert pf.interop.to_pgmpy and all(getattr(pf, name) for name in pf.__all__)
    """).split()
    assert "plan" in loaded
    assert not {"interop", "learn", "merging", "query", "score", "solution"} & set(loaded)


@pytest.mark.parametrize("name", [module.name for module in pkgutil.iter_modules(_core.__path__)])
def test_stubs_name_what_an_extension_defines(name):
    module = importlib.import_module(f"pdgfast._core.{name}")
    stub = Path(_core.__file__).with_name(f"{name}.pyi")
    declared = set(re.findall(r"\w+", stub.read_text("utf-8"))) if stub.exists() else set()
    own = {k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__}
    assert {k for k in own if inspect.isroutine(vars(module)[k]) and k[0] != "_"} <= declared


@pytest.mark.parametrize("level", _core.LEVELS)
def test_each_instruction_set_has_its_own_kernels(level, monkeypatch):
    monkeypatch.setenv("PDGFAST_SIMD", level)
    found = python("""
        from pathlib import Path
        from pdgfast import resources
        from pdgfast._core import records
        print(resources.SIMD, Path(records.__file__).parent.name)
    """)
    assert found.split() == [level, "_core" if level == "baseline" else level]


@posix
def test_a_forked_child_can_use_threads():
    assert python("""
        import multiprocessing
        from tests.test_dependency import cycle, work
        expected = work(cycle())
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map_async(work, [cycle()] * 2).get(30) == [expected] * 2)
        print(work(cycle()) == expected)
    """).split() == ["True", "True"]


def test_spawned_processes_take_models_and_return_solutions():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        solution = pool.apply_async(cycle().solve).get(PATIENCE)
        with pytest.raises(pf.InputError, match="sums to 4"):
            pool.apply_async(cycle().inc, [np.ones((2, 2))]).get(PATIENCE)
    np.testing.assert_array_equal(solution.joint(), cycle().solve().joint())


def test_joblib():
    pytest.importorskip("joblib")
    assert (
        python("""
        from joblib import Parallel, delayed
        from tests.test_dependency import cycle, work
        expected = work(cycle())
        print(Parallel(2)(delayed(work)(cycle()) for _ in range(2)) == [expected] * 2)
    """)
        == "True"
    )


def test_many_threads_share_a_model_and_a_solution():
    model, solution = cycle(), cycle().solve()

    def job(_):
        return [*work(model), *solution.marginal("A", evidence={"B": "1"}).tolist()]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(job, range(32)))
    assert results == [job(0)] * 32


@pytest.mark.parametrize("kind", [getattr(pf, n) for n in pf.__all__ if n.endswith("Error")])
def test_errors_pickle(kind):
    copy = pickle.loads(pickle.dumps(kind("the cause")))
    assert (type(copy), str(copy)) == (kind, "the cause")
    assert isinstance(copy, pf.PDGError)


def test_an_error_keeps_its_solution():
    solution = cycle().solve()
    copy = pickle.loads(pickle.dumps(pf.ConvergenceError("short", solution)))
    assert copy.solution.blame == solution.blame


def test_repeated_calls_hold_no_memory():
    model, joint = cycle(), np.full((2, 2), 0.25)

    def held_after(calls):
        for i in range(calls):
            model.solve(gamma=0.1 * (i % 2)).marginal("A")
            model.score_and_grad(joint, 1 / (i + 1))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = held_after(100), held_after(500)
    finally:
        tracemalloc.stop()
    assert after - before < 20_000


@posix
def test_ctrl_c_stops_a_joint_that_would_take_hours():
    assert (
        python("""
        import signal, numpy, pdgfast
        model = pdgfast.PDG(dict.fromkeys("ABCD", 2048))
        joint = numpy.broadcast_to(2.0**-44, [2048] * 4)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            model.idef(joint)
        except KeyboardInterrupt:
            print("stopped")
    """)
        == "stopped"
    )


COUNT = "from pdgfast.resources import thread_count; print(thread_count(None))"


@threaded
def test_threads_follow_the_environment():
    assert [python(COUNT, OMP_NUM_THREADS=n) for n in "12"] == ["1", "2"]


@threaded
@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_threads_follow_a_later_change_of_affinity():
    pin = "import os, pdgfast; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert python(pin + COUNT) == "1"


@threaded
def test_threads_follow_threadpoolctl():
    threadpoolctl = pytest.importorskip("threadpoolctl")
    for limit in (1, 2):
        with threadpoolctl.threadpool_limits(limit):
            assert resources.thread_count(None) == limit


@pytest.mark.parametrize("n_threads", [0, -1, 1.5, "2", 10**6])
def test_a_bad_thread_count_is_refused(n_threads):
    with pytest.raises(pf.InputError, match="n_threads"):
        cycle().inc(np.full((2, 2), 0.25), n_threads=n_threads)


CONTROL_GROUPS = {
    "none": ("", {}, resources.MAX_THREADS, math.inf),
    "v2, limited above": (
        "0::/job/step",
        {
            "job/cpu.max": "250000 100000",
            "job/memory.max": "4000",
            "job/step/cpu.max": "max 100000",
            "job/step/memory.max": "max",
        },
        3,
        4000,
    ),
    "v2 in a container": ("0::/", {"cpu.max": "50000 100000", "memory.high": "900"}, 1, 900),
    "v1, with the host's paths": (
        "4:memory:/docker/1f\n3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/",
        {
            "cpu/cpu.cfs_quota_us": "200000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "7000",
        },
        2,
        7000,
    ),
    "v1, unlimited": (
        "1:cpu:/",
        {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"},
        resources.MAX_THREADS,
        math.inf,
    ),
}


@pytest.mark.parametrize("case", CONTROL_GROUPS)
def test_control_groups(case, tmp_path):
    membership, limits, cpus, memory = CONTROL_GROUPS[case]
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in limits.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert resources.cpu_quota(str(tmp_path)) == cpus
    assert resources.memory_limit(str(tmp_path)) == memory


def test_subpackages_are_attributes():
    code = "import pdgfast as pf; assert pf.plot.report and not hasattr(pf, 'plots')"
    subprocess.run([sys.executable, "-c", code], cwd=Path(pf.__file__).parents[1], check=True)
