"""Queries beside pyAgrum, on one thread. Each run starts afresh, so both sides plan their tree."""

import copy
import gzip
from functools import cache

import numpy as np
import pyagrum
import pytest

from bench.workloads import bnlearn, bnlearn_path

MARGINALS = "All marginals under evidence"
SAMPLES = "One sample"
NETWORKS = ("alarm", "hepar2", "andes", "pigs", "munin")
OBSERVED = 0.25  # the share of the leaves that is evidence
SINGLE_PRECISION = 1e-5  # pyAgrum reads BIF numbers as floats
by_network = pytest.mark.parametrize("name", NETWORKS)


@cache
def workload(name, seed):
    """The distribution, and some leaves of one of its samples."""
    model = bnlearn(name)
    solution = model.solve()
    parents = {parent for edge in model.edges.values() for parent in edge.given}
    leaves = [v for v in model.variables if v not in parents]
    world = dict(zip(model.variables, solution.sample(1, seed)[0], strict=True))
    seen = np.random.default_rng(seed).choice(leaves, round(OBSERVED * len(leaves)), replace=False)
    return solution, {str(v): model.variables[v][world[v]] for v in seen}


@pytest.fixture
def peer_network(name, tmp_path):
    path = tmp_path / f"{name}.bif"
    path.write_bytes(gzip.decompress(bnlearn_path(name).read_bytes()))
    return pyagrum.loadBN(str(path))


def run(benchmark, group, case, who, function, items=1):
    benchmark.group = group
    result = benchmark.pedantic(function, rounds=5, warmup_rounds=1)
    if benchmark.stats:
        benchmark.extra_info.update(case=case, who=who, seconds=benchmark.stats.stats.min / items)
    return result


@by_network
def test_marginals(benchmark, name, seed):
    solution, evidence = workload(name, seed)

    def query():
        return copy.copy(solution).marginals(None, evidence, n_threads=1)  # a copy has no trees

    run(benchmark, MARGINALS, name, "pdgfast", query)


@by_network
def test_marginals_one_by_one(benchmark, name, seed):
    solution, evidence = workload(name, seed)

    def query():
        fresh = copy.copy(solution)
        return [fresh.marginal(v, evidence, n_threads=1) for v in fresh.variables]

    run(benchmark, MARGINALS, name, "pdgfast, one call per variable", query)


@by_network
def test_lazy_propagation(benchmark, name, seed, peer_network):
    solution, evidence = workload(name, seed)

    def query():
        engine = pyagrum.LazyPropagation(peer_network)
        engine.setNumberOfThreads(1)
        engine.setEvidence(evidence)
        engine.makeInference()
        return {v: engine.posterior(v) for v in solution.variables}

    theirs = run(benchmark, MARGINALS, name, "pyAgrum", query)
    for v, vector in solution.marginals(None, evidence).items():
        np.testing.assert_allclose(vector, theirs[v].toarray(), atol=SINGLE_PRECISION)


@by_network
def test_sample(benchmark, name, seed):
    solution, _ = workload(name, seed)
    n = 20_000
    run(benchmark, SAMPLES, name, "pdgfast", lambda: solution.sample(n, seed, n_threads=1), n)


@by_network
def test_database_generator(benchmark, name, peer_network):
    generator, n = pyagrum.BNDatabaseGenerator(peer_network), 1000
    run(benchmark, SAMPLES, name, "pyAgrum", lambda: generator.drawSamples(n), n)
