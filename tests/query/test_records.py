import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pdgfast as pf
from pdgfast.model.packed import Scopes
from pdgfast.query import batch
from pdgfast.query.latent import latent_class
from tests.query.direct import distribution, from_logs
from tests.query.record_cases import random_network, random_records
from tests.support import generate, reference

BINARY = ("0", "1")
MIXED = np.resize([0, 0.05, 0.4, 0.8], (40, 1))  # the share of missing cells, by row


@pytest.fixture(params=["shared", "alone", "cut", "own"])
def route(request, monkeypatch):
    """Send small networks down the ways that wide ones take."""
    if request.param != "shared":
        monkeypatch.setattr(batch, "SHARED_ENTRIES", 25)
        monkeypatch.setattr(batch, "NARROW_ENTRIES", 0)
        monkeypatch.setattr(batch, "SPLIT_GROWTH", 1.5)
    if request.param in ("cut", "own"):
        monkeypatch.setattr(batch, "PLAN_BYTES", 2000)  # which only the least plans fit
    if request.param == "own":
        monkeypatch.setattr(batch, "ONE_TREE_ENTRIES", 0)


def weighted(joint, record, soft=(), ignore=None):
    """The joint times the record's indicators and likelihoods."""
    factors = [(v, np.arange(joint.shape[v]) == x) for v, x in enumerate(record) if x >= 0]
    for v, factor in [pair for pair in factors if pair[0] != ignore] + list(soft):
        joint = joint * np.expand_dims(factor, [a for a in range(joint.ndim) if a != v])
    return joint


@np.errstate(divide="ignore", invalid="ignore")
def check(model, records, targets, likelihood=None):
    joint, solution = reference.product(model), distribution(model)
    log_prob = solution.log_prob(records, likelihood=likelihood)
    proba = solution.predict_proba(records, targets, likelihood=likelihood)
    best = solution.predict(records, targets, likelihood=likelihood)
    for i, record in enumerate(records):
        soft = [(model.positions[name], rows[i]) for name, rows in (likelihood or {}).items()]
        assert_allclose(log_prob[i], np.log(weighted(joint, record, soft).sum()), atol=1e-12)
        for name in targets:
            mass = weighted(joint, record, soft, model.positions[name])
            mass = reference.marginal(model, mass, name)
            assert_allclose(proba[name][i], mass / mass.sum(), atol=1e-12)
            assert best[name][i] == (mass.argmax() if mass.any() else -1)


@pytest.mark.parametrize("seed", range(6))
def test_against_the_explicit_joint(seed, route):
    model = random_network(seed, 7, zeros=0.3 * (seed % 2))
    check(model, random_records(seed, model, 40, MIXED), list(model.variables))
    check(model, random_records(seed, model, 20, [1, 0, 0, 0, 0, 0, 0.3]), ["X0"])
    check(model, random_records(seed, model, 20, [1, 0, 1, 0.5, 1, 0, 1]), ["X1", "X4"])


@pytest.mark.parametrize("seed", range(3))
def test_soft_evidence(seed, route):
    model, rng = random_network(seed, 7, zeros=0.2), np.random.default_rng(seed)
    shapes = {name: (40, len(model.variables[name])) for name in ("X1", "X5")}
    soft = {name: rng.integers(0, 4, shape) * rng.random(shape) for name, shape in shapes.items()}
    check(model, random_records(seed, model, 40, MIXED), ["X1", "X2"], soft)
    solution = distribution(model)
    assert_array_equal(
        solution.log_prob(None, likelihood=soft),
        solution.log_prob(np.full((40, 7), -1), likelihood=soft),
    )


@pytest.mark.parametrize("seed", range(8))
def test_records_that_share_their_missing_cells(seed, route):
    """With more states than are retracted at a time, and with impossible records."""
    model = random_network(seed, 6, zeros=0.25 * (seed % 2), states=(1, 2, 3, 5, 9))
    solution, patterns = distribution(model), random_records(seed, model, 4, 0.5) < 0
    patterns[0] = True
    records = np.where(patterns.repeat(11, 0), -1, random_records(seed, model, 44, 0))
    rng = np.random.default_rng(seed)
    soft = {v: rng.random((44, len(model.variables[v]))).round(1) for v in ("X0", "X2", "X4")}
    for targets in ([], ["X2"], ["X0", "X3"], list(model.variables)):
        check(model, records, targets)
        check(model, records, targets, soft)
    together = solution.log_prob(records, likelihood=soft)
    for i in range(0, 44, 5):
        own = {v: weights[i : i + 1] for v, weights in soft.items()}
        assert solution.log_prob(records[i : i + 1], likelihood=own) == together[i]
    for method in (solution.log_prob, lambda some: solution.predict_proba(some, "X2")["X2"]):
        assert_array_equal(method(records), np.concatenate([method([row]) for row in records]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rare", [0.1, 1e-150])
def test_a_batch_that_is_sorted_into_cuts(seed, rare):
    rng, model = np.random.default_rng(seed), pf.PDG({f"X{i}": 3 + i % 2 for i in range(14)})
    for i, name in enumerate(model.variables):
        parents = [f"X{j}" for j in rng.permutation(i)[:3]]
        model.add_edge(name, generate.table(rng, model, parents, [name], 0.1), parents)
    for name in ("Y", "Z"):
        model.add_variable(name, 2)
        model.add_edge(name, [rare, 1 - rare])
    solution, records = distribution(model), random_records(seed, model, 20_000)
    together = answers(solution, records, n_threads=1)
    assert len(solution.distribution.scorer._factors.steps) > 8
    assert_array_equal(together, answers(solution, np.asfortranarray(records, "i1"), n_threads=3))
    assert_array_equal(together[::200], answers(solution, records[::200]))
    names = list(model.variables)
    for record, found in zip(records[:30], together[:, 0], strict=False):
        evidence = {names[v]: str(x) for v, x in enumerate(record) if x >= 0}
        assert_allclose(found, solution.log_evidence(evidence))


@pytest.mark.parametrize("tiny", [-300.0, -500.0, -2000.0])
def test_tiny_entries_are_not_taken_for_zeros(tiny, route):
    step = np.array([[0, tiny], [tiny, 0]])
    tables = {("A",): np.array([0, -np.inf]), ("B", "A"): step, ("C", "B"): step}
    tables |= {
        ("D", "B"): step,
        ("E", "B"): step,
        ("F", "C", "D", "E"): np.log(np.full([2] * 4, 0.5)),
    }
    solution = from_logs(dict.fromkeys("ABCDEF", BINARY), tables)
    records = [[-1, -1, 1, 0, 0, 0], [-1, -1, 1, 1, 0, 0], [1, -1, 0, 0, 0, 0]]
    expected = [tiny - np.log(2), 2 * tiny, -np.inf]
    assert_allclose(solution.log_prob(records), expected)
    proba = solution.predict_proba(records)
    assert_allclose(proba["B"], [[1, 0], [0.5, 0.5], [np.nan] * 2], atol=1e-12)
    assert_allclose(proba["A"], [[1, 0]] * 3)


def answers(solution, records, **options):
    proba = solution.predict_proba(records, ["X2", "X9"], **options)
    return np.column_stack([solution.log_prob(records, **options), *proba.values()])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [1, 1e-150])
def test_no_bit_depends_on_the_batch(seed, scale, route):
    model = random_network(seed, 20, zeros=0.1)
    model.add_variable("rare", 3)
    model.add_edge("rare", [scale**2 / 3, scale / 3, 1 - (scale + scale**2) / 3])
    solution, records = distribution(model), random_records(seed, model, 40, MIXED)
    together = answers(solution, records)
    assert_array_equal(together, np.vstack([answers(solution, [record]) for record in records]))
    assert_array_equal(together[::-3], answers(solution, records[::-3]))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("soft", [False, True])
def test_records_unlike_the_sample(seed, soft, monkeypatch):
    model, rng = random_network(seed, 20, zeros=0.1), np.random.default_rng(seed)
    solution, records = distribution(model), random_records(seed, model, 200, MIXED.repeat(5, 0))
    shares = rng.choice([0, 0.5, 1], 20)
    shares[0], shares[9:11] = 1, 0
    records[::3] = random_records(seed, model, 67, shares)
    records[-1] = records[0]
    likelihood = {"X4": rng.random((200, len(model.variables["X4"])))} if soft else None
    expected = answers(solution, records, likelihood=likelihood)
    for name, value in {"GUESS_FROM": 2, "SAMPLE": 2, "GUESS_SUMS": 0}.items():
        monkeypatch.setattr(batch, name, value)
    assert_array_equal(answers(solution, records, likelihood=likelihood), expected)
    records[99, 19] = 9
    with pytest.raises(pf.InputError, match="row 99, column 'X19'"):
        solution.log_prob(records, likelihood=likelihood)


def test_no_bit_depends_on_threads_layout_or_pickling():
    model = random_network(0, 30)
    solution, records = (
        distribution(model),
        random_records(0, model, 8000, np.tile(MIXED, (200, 1))),
    )
    expected = answers(solution, records, n_threads=1)
    assert_array_equal(answers(solution, records, n_threads=3), expected)
    assert_array_equal(answers(pickle.loads(pickle.dumps(solution)), records), expected)
    layouts = [np.asarray(records, dtype, "F") for dtype in ("i1", "i2", "i4", ">i8")]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda layout: answers(solution, layout), layouts):
            assert_array_equal(result, expected)


def test_records_that_underflow(route):
    n, table = 1500, np.array([[0.9, 0.1, 0], [0.1, 0.9, 0]])
    model = pf.PDG({"class": 2, **{f"F{i}": 3 for i in range(n)}})
    model.add_edge("class", [0.3, 0.7])
    for i in range(n):
        model.add_edge(f"F{i}", table, "class")
    records = np.full((3, n + 1), -1)
    records[:2, 1:] = np.arange(n) >= n // 2  # one half rules a class out, and the other revives it
    records[1, 1] = 2
    records[2, 1] = 0
    solution = distribution(model)
    assert_allclose(solution.log_prob(records), [n / 2 * np.log(0.09), -np.inf, np.log(0.34)])
    assert_allclose(
        solution.predict_proba(records, "class")["class"],
        [[0.3, 0.7], [np.nan, np.nan], [27 / 34, 7 / 34]],
    )


def test_extreme_likelihoods():
    model = pf.PDG({"A": 2})
    model.add_edge("A", [1, 0])
    soft = np.array([[1e-300, 1e300], [1e308, 1e308], [5e-324, 0], [0, 1]])
    expected = [*np.log(soft[:3, 0]), -np.inf]
    assert_allclose(distribution(model).log_prob(None, likelihood={"A": soft}), expected)


def grid(side):
    rng = np.random.default_rng(0)
    model = pf.PDG({f"{i},{j}": 2 for i in range(side) for j in range(side)})
    for i, j in np.ndindex(side, side):
        given = [f"{i - 1},{j}"] * (i > 0) + [f"{i},{j - 1}"] * (j > 0)
        model.add_edge(f"{i},{j}", rng.dirichlet([1, 1], (2,) * len(given)), given)
    return model


def test_a_network_too_wide_to_calibrate():
    model = grid(40)
    solution, records = distribution(model), random_records(0, model, 3, 0)

    def by_hand(record):
        cells = dict(zip(model.variables, record, strict=True))
        return sum(np.log(e.table[tuple(cells[v] for v in e.scope)]) for e in model.edges.values())

    assert_allclose(solution.log_prob(records), [by_hand(record) for record in records])
    records[:, 500] = 0, 1, -1
    records[1:, :500], records[1:, 501:] = records[0, :500], records[0, 501:]
    both = np.array([by_hand(record) for record in records[:2]])
    total, name = np.logaddexp(*both), list(model.variables)[500]
    assert_allclose(solution.log_prob(records), [*both, total])
    assert_allclose(solution.predict_proba(records)[name], [np.exp(both - total)] * 3)

    corner = np.full((1, 1600), -1)
    corner[0, 1] = 1
    expected = model.edges["0,0"].table @ model.edges["0,1"].table[:, 1]
    assert_allclose(solution.log_prob(corner), np.log([expected]))
    corner[0, -1] = 0
    with pytest.raises(pf.TooLargeError, match="row 3"):
        solution.log_prob(np.vstack([records, corner]))


def test_empty_batches_and_records():
    solution = distribution(random_network(0, 4, states=[3]))
    assert solution.log_prob(np.empty((0, 4), int)).shape == (0,)
    assert solution.predict_proba([], "X1")["X1"].shape == (0, 3)
    assert solution.predict([], "X1")["X1"].shape == (0,)
    assert solution.log_prob([[-1] * 4]).tolist() == [0]
    assert solution.predict_proba([[-1] * 4], []) == {}


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([[0, 0], [0, 3]], {}, "row 1, column 'X1'"),
        ([[0, 1 << 32]], {}, "row 0, column 'X1'"),
        ([[-2, 0]], {}, "row 0, column 'X0'"),
        ([[0, 0]], {"likelihood": {"X0": [1, 1, 1]}}, r"\(1, 3\)"),
        ([[0, 0]], {"likelihood": {"X0": [[1, np.nan, 1]]}}, "row 0"),
        ([[0, 0]], {"likelihood": {"X0": [[1, -1, 1]]}}, "negative"),
        ([[0, 0]], {"likelihood": {"X0": "high"}}, "numbers"),
        ([[0, 0]], {"likelihood": {"W": [[1, 1, 1]]}}, "unknown variable"),
        ([[0, 0]], {"n_threads": 0}, "n_threads"),
    ],
)
def test_bad_input(records, options, message):
    solution = distribution(random_network(0, 2, states=[3]))
    for method in (solution.log_prob, solution.predict_proba, solution.predict):
        with pytest.raises(pf.InputError, match=message):
            method(records, **options)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs timers")
def test_a_signal_stops_the_kernel():
    solution = distribution(grid(10))
    records = np.full((2, 100), -1, np.int8)
    records[:, -1] = 0
    solution.log_prob(records)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.5)
            solution.log_prob(np.broadcast_to(records[0], (10**6, 100)))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def factor_graph(seed, spread=1):
    rng = np.random.default_rng(seed)
    model = random_network(seed, 7)
    cards = [len(states) for states in model.variables.values()]
    scopes = [rng.permutation(6)[: rng.integers(4)].tolist() for _ in range(8)]
    logs = [np.array(rng.normal(2, spread, [cards[v] for v in scope])) for scope in scopes]
    for table in logs:
        table[(rng.random(table.shape) < 0.1) & (table < table.max())] = -np.inf
    return model, scopes, logs, batch.Tables(model.variables, Scopes.of(cards, scopes))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spread", [1, 60, 400])
def test_expected_counts(seed, spread, route):
    model, scopes, logs, tables = factor_graph(seed, spread)
    records = random_records(seed, model, 40, MIXED * (np.arange(7) != 2))
    weights = np.random.default_rng(seed).integers(0, 3, 40) * 1.5
    result = batch.expected_counts(tables, np.concatenate(logs, axis=None), records, weights)
    check_counts(model, scopes, logs, records, weights, result.counts, result.log_partitions)
    counted = weights > 0
    assert_allclose(result.log_partition, weights[counted] @ result.log_partitions[counted])


def test_counts_of_a_wide_model_with_rare_and_common_gaps(monkeypatch):
    model, rng = grid(6), np.random.default_rng(0)
    packed, records = model.packed(), random_records(0, model, 3000, 0.4)
    records[::4] = np.where(records[0] < 0, -1, rng.integers(2, size=(750, 36)))

    def counts(n_threads):
        tables = batch.Tables(model.variables, packed.scopes)
        return batch.expected_counts(tables, np.log(packed.tables), records, None, n_threads)

    expected = counts(1)
    monkeypatch.setattr(batch, "SHARED_ENTRIES", 25)
    monkeypatch.setattr(batch, "NARROW_ENTRIES", 0)
    found = counts(1)
    assert_allclose(found.counts, expected.counts)
    assert_allclose(found.log_partitions, expected.log_partitions)
    assert_array_equal(counts(3).counts, found.counts)


def check_counts(model, scopes, logs, records, weights, found_counts, found_log_z):
    worlds = np.array(list(np.ndindex(reference.shape(model))))
    pairs = list(zip(scopes, logs, strict=True))
    log_weight = sum((t[tuple(worlds[:, s].T)] for s, t in pairs), np.zeros(len(worlds)))
    agree = ((records[:, None] < 0) | (records[:, None] == worlds)).all(2)
    log_joint = np.where(agree, log_weight, -np.inf)
    log_z = np.logaddexp.reduce(log_joint, axis=1)
    possible = log_z > -np.inf
    mass = weights[possible] @ np.exp(log_joint[possible] - log_z[possible, None])
    counts = [mass[(worlds[:, s] == i).all(1)].sum() for s, t in pairs for i in np.ndindex(t.shape)]
    assert_allclose(found_log_z, log_z)
    assert_allclose(found_counts, counts, atol=1e-9)


@pytest.mark.parametrize("n_classes", [1, 2, 5, 11, 19])
@pytest.mark.parametrize("spread", [1, 400])
@pytest.mark.parametrize("n_priors", range(3))
def test_counts_of_a_latent_class(n_classes, spread, n_priors):
    rng, cards = np.random.default_rng([n_classes, n_priors]), [2, 3, n_classes, 1, 2, 2, 3]
    model = pf.PDG({f"X{v}": k for v, k in enumerate(cards)})
    scopes = [rng.permutation([2, v]).tolist() for v in (5, 0, 1, 3, 6, 4)] + [[2]] * n_priors
    logs = [rng.normal(2, spread, [cards[v] for v in scope]) for scope in scopes]
    for table in logs:
        table[(rng.random(table.shape) < 0.25) & (table < table.max())] = -np.inf
    records = random_records(0, model, 40, np.maximum(MIXED, 0.7 * (np.arange(7) == 2)))
    records[0], weights = -1, rng.integers(0, 3, 40) * 1.5
    found = latent_class(Scopes.of(cards, scopes), records).expect(
        np.concatenate(logs, axis=None), weights, 1
    )
    check_counts(model, scopes, logs, records, weights, *found)


@pytest.mark.parametrize("n_children", [70, 1500])
def test_a_latent_class_with_many_children(n_children):
    """The longer records underflow."""
    rng, model = np.random.default_rng(0), pf.PDG({f"X{v}": 3 for v in range(n_children + 1)})
    scopes = Scopes.of([3] * (n_children + 1), [[0], *([0, v + 1] for v in range(n_children))])
    logs = np.log(rng.dirichlet([5] * 3, 1 + 3 * n_children)).ravel()
    records = random_records(0, model, 300_000 // n_children, 0)
    records[rng.random(records.shape) < rng.random((len(records), 1))] = records[:, 0] = -1
    latent, weights = latent_class(scopes, records), rng.random(len(records))
    counts, log_z = latent.expect(logs, weights, 1)
    expected = batch.expected_counts(batch.Tables(model.variables, scopes), logs, records, weights)
    assert_allclose(counts, expected.counts)
    assert_allclose(log_z, expected.log_partitions, atol=1e-11)
    assert_array_equal(latent.expect(logs, weights, 3)[0], counts)


def test_counts_where_a_state_is_all_but_lost_and_then_wins():
    """Every record underflows, and in the sorted ones rescaling would lose the winning state."""
    rng, n = np.random.default_rng(0), 1200
    model = pf.PDG({f"X{v}": 2 for v in range(n + 1)})
    tables = batch.Tables(model.variables, Scopes.of([2] * (n + 1), [[0, v + 1] for v in range(n)]))
    logs, cells = np.log([[0.9, 0.1], [0.1, 0.9]]), rng.integers(2, size=(70, n))
    cells[::9], cells[1::9] = np.sort(cells[::9]), np.sort(cells[1::9])[:, ::-1]
    records, weights = np.column_stack([np.full(70, -1), cells]), rng.random(70)
    found = batch.expected_counts(tables, np.tile(logs.ravel(), n), records, weights)
    log_joint = logs[:, cells].sum(2)
    log_z = np.logaddexp.reduce(log_joint)
    counts = np.einsum("cr,rvx->vcx", weights * np.exp(log_joint - log_z), np.eye(2)[cells])
    assert_allclose(found.log_partitions, log_z)
    assert_allclose(found.counts, counts.ravel(), atol=1e-9)


@pytest.mark.parametrize(
    "scopes", [[[0, 1], [0, 2], [1]], [[0, 1], [1, 0], [0, 2]], [[0], [0, 1]], [[0], [0, 1, 2]]]
)
def test_what_is_no_latent_class(scopes):
    assert latent_class(Scopes.of([2] * 3, scopes), np.full((2, 3), -1)) is None


def test_counts_do_not_depend_on_threads():
    model, _, logs, tables = factor_graph(1)
    arguments = tables, np.concatenate(logs, axis=None), random_records(0, model, 300_000)
    one, three = (batch.expected_counts(*arguments, n_threads=n) for n in (1, 3))
    assert_array_equal(one.counts, three.counts)
    assert_allclose(one.counts.sum(), len(logs) * np.isfinite(one.log_partitions).sum())
