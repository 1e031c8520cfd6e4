"""Dense scoring beside NumPy, in seconds per world, on one thread unless stated."""

import math
import timeit
from functools import cache, partial

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import pdgfast as pf

GAMMA = 0.1
WORLDS = 1 << 24  # in every batch: far more than the caches hold
TINY = np.finfo(float).tiny
BLAS_WORLDS = 1 << 14  # beyond this a dense matrix has no chance
CHUNKS = (1 << 13, 1 << 15, 1 << 17, 1 << 20)  # worlds that NumPy takes at a time; the best counts
SHAPES = {
    "72 worlds": (2, 3, 2, 3, 2),
    "432 worlds": (3, 2, 2, 3, 2, 3, 2),
    "5,184 worlds": (2, 3, 2, 3, 2, 2, 3, 2, 3, 2),
    "279,936 worlds": (2, 3) * 7,
    "16,777,216 worlds": (2,) * 24,
}
by_size = pytest.mark.parametrize("case", SHAPES, scope="module")


@cache
def workload(case):
    """Ten random edges with up to three sources and two targets, and a batch of joints."""
    cards, rng = SHAPES[case], np.random.default_rng(0)
    model = pf.PDG({f"V{i}": card for i, card in enumerate(cards)})
    for _ in range(10):
        n_given, n_target = rng.integers(0, 4), rng.integers(1, 3)
        scope = rng.permutation(len(cards))[: n_given + n_target]
        table = rng.random([cards[i] for i in scope])
        table /= table.sum(axis=tuple(range(n_given, len(scope))), keepdims=True)
        names = [f"V{i}" for i in scope]
        model.add_edge(names[n_given:], table, names[:n_given])
    joints = rng.random((WORLDS // math.prod(cards), math.prod(cards)))
    joints /= joints.sum(axis=1, keepdims=True)
    return model, joints.reshape(-1, *cards)


def summing_matrix(cards, axes, scopes):
    """The sparse matrix that takes a table over `axes` to its marginals, laid end to end."""
    shape = [cards[a] for a in axes]
    rows, start = np.empty((len(scopes), *shape), np.int32), 0
    for row, scope in zip(rows, scopes, strict=True):
        kept = [cards[a] if a in scope else 1 for a in axes]
        row[...] = start + np.arange(math.prod(kept)).reshape(kept)
        start += math.prod(kept)
    entries = np.moveaxis(rows, 0, -1).ravel()
    columns = np.arange(0, entries.size + 1, len(scopes), dtype=np.int32)
    return sparse.csc_array((np.ones(entries.size), entries, columns), (start, math.prod(shape)))


def numpy_forms(model):
    """Functions from a chunk of flat joints to scores. They check nothing.

    One product gives the largest marginals, a small one gives the rest, and terms over the same
    variables share their logarithms.
    """
    cards = [len(states) for states in model.variables.values()]
    weights, costs = {}, {}
    for edge in model.edges.values():
        axes = [model.positions[v] for v in edge.scope]
        scope, given = tuple(sorted(axes)), tuple(sorted(axes[: len(edge.given)]))
        weights[scope] = weights.get(scope, 0) + edge.beta - GAMMA * edge.alpha
        weights[given] = weights.get(given, 0) - edge.beta + GAMMA * edge.alpha
        logs = np.log(edge.table).transpose(np.argsort(axes)).ravel()
        costs[scope] = costs.get(scope, 0) - edge.beta * logs
    largest = [s for s in weights if not any(set(s) < set(other) for other in weights)]
    homes = {s: next(big for big in largest if set(s) <= set(big)) for s in weights}
    groups = [[s for s in weights if homes[s] == big] for big in largest]
    sizes = {s: math.prod(cards[a] for a in s) for group in groups for s in group}
    k = np.concatenate([np.full(size, weights[s]) for s, size in sizes.items()])
    c = np.concatenate([costs.get(s, np.zeros(size)) for s, size in sizes.items()])
    first = summing_matrix(cards, range(len(cards)), largest)
    second = sparse.block_diag(list(map(partial(summing_matrix, cards), largest, groups)), "csr")

    def xlogx(x):
        logs = np.maximum(x, TINY)
        return np.multiply(np.log(logs, out=logs), x, out=logs)

    def score(marginals, joints):
        m = marginals(joints)
        return xlogx(m) @ k + m @ c + GAMMA * (xlogx(joints) @ ones)

    ones = np.ones(math.prod(cards))
    forms = {"sparse": partial(score, lambda joints: (second @ (first @ joints.T)).T)}
    if len(ones) <= BLAS_WORLDS:
        dense = (second @ first).T.toarray()
        forms["BLAS"] = partial(score, lambda joints: joints @ dense)
    return forms


def in_chunks(function, flat, worlds):
    step = max(1, worlds // flat.shape[1])
    return [function(flat[i : i + step]) for i in range(0, len(flat), step)]


def run(benchmark, group, case, who, function, note=""):
    benchmark.group = group
    with threadpool_limits(1, "blas"):
        result = benchmark.pedantic(function, rounds=5, warmup_rounds=1)
    if benchmark.stats:
        seconds = benchmark.stats.stats.min / workload(case)[1].size
        benchmark.extra_info.update(case=case, who=who, seconds=seconds, note=note)
    return result


SCORE = f"Dense scoring at γ = {GAMMA}, per world"
VARIANTS = "Dense scoring in other ways, per world"


@by_size
def test_pdgfast(benchmark, case):
    model, joints = workload(case)
    run(benchmark, SCORE, case, "pdgfast", lambda: model.score(joints, GAMMA, n_threads=1))


@by_size
def test_numpy(benchmark, case):
    model, joints = workload(case)
    flat = joints.reshape(len(joints), -1)
    sample, forms = flat[: max(1, len(flat) // 8)], numpy_forms(model)
    chunks = {max(chunk, flat.shape[1]) for chunk in CHUNKS}
    with threadpool_limits(1):
        _, name, chunk = min(
            (
                min(timeit.repeat(partial(in_chunks, form, sample, chunk), number=1, repeat=2)),
                name,
                chunk,
            )
            for name, form in forms.items()
            for chunk in chunks
        )
    parts = run(benchmark, SCORE, case, "NumPy", partial(in_chunks, forms[name], flat, chunk), name)
    np.testing.assert_allclose(np.concatenate(parts), model.score(joints, GAMMA), rtol=1e-9)


@by_size
def test_read_and_log(benchmark, case):
    """The limit: one read and one logarithm per world, as in the entropy of one flat joint."""
    side = math.isqrt(WORLDS)
    model = pf.PDG({"row": side, "column": side})
    flat = np.random.default_rng(0).random((side, side))
    flat /= flat.sum()
    run(benchmark, SCORE, case, "read and log only", lambda: model.idef(flat, n_threads=1))


@by_size
@pytest.mark.parametrize("who", ["pdgfast", "two threads", "float32", "inc", "with gradient"])
def test_variants(benchmark, case, who):
    model, joints = workload(case)
    method = model.score_and_grad if who == "with gradient" else model.score
    joints = joints.astype(np.float32) if who == "float32" else joints
    gamma, threads = 0 if who == "inc" else GAMMA, 2 if who == "two threads" else 1
    run(benchmark, VARIANTS, case, who, lambda: method(joints, gamma, n_threads=threads))
