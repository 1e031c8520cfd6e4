"""Row i of a batch is what a solve of that row's model gives; and fusing, against NumPy."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

import pdgfast as pf
from tests.solve.checks import case, pooled, value
from tests.support import generate

ROWS = 6


def row_model(model, row, tables=None, beta=None, alpha=None, observations=None):
    result = pf.PDG(model.variables)
    for name, edge in model.edges.items():
        table, b, a = (
            changes[name][row] if name in (changes or {}) else usual
            for changes, usual in ((tables, edge.table), (beta, edge.beta), (alpha, edge.alpha))
        )
        result.add_edge(edge.target, table, edge.given, alpha=a, beta=b, name=name)
    cells = zip(
        model.variables.items(), [] if observations is None else observations[row], strict=False
    )
    return result.observe({name: states[i] for (name, states), i in cells if i >= 0})


def assert_rows_match(model, gamma, **batch):
    full = model.solve_batch(gamma=gamma, marginals=list(model.variables), **batch)
    bare = model.solve_batch(gamma=gamma, **batch)
    assert bare.marginals == {}
    for row in range(len(full)):
        alone = row_model(model, row, **batch).solve(gamma)
        for result in full, bare:
            assert result.status[row] == alone.status
            assert result.inconsistency[row] == value(alone.inconsistency)
            assert result.lower_bound[row] <= alone.inconsistency + 1e-7
            blame = {name: shares[row] for name, shares in result.blame.items()}
            expected = {name: alone.blame.get(name, math.nan) for name in model.edges}
            assert blame == pytest.approx(expected, abs=1e-4, nan_ok=True)
        for name, marginals in full.marginals.items():
            if alone.status == "infeasible":
                assert np.isnan(marginals[row]).all()
            else:
                assert marginals[row] == pytest.approx(alone.marginal(name), abs=2e-5)
                assert np.array_equal(marginals[row] == 0, alone.marginal(name) == 0)
    return full


def random_batch(rng, model, parts):
    first, second, third, *_ = model.edges.values()
    stack = [generate.table(rng, model, first.given, first.target, 0.2) for _ in range(ROWS)]
    batch = {
        "tables": {first.name: np.array(stack)},
        "beta": {second.name: rng.choice([1, 2.5, 100, math.inf], ROWS)},
        "alpha": {third.name: rng.choice([0, 0.3, 1, 2], ROWS)},
        "observations": rng.choice([-1, -1, 0, 1], (ROWS, len(model.variables))),
    }
    return {part: batch[part] for part in parts.split()}


@pytest.mark.parametrize("gamma", [0, 0.5])
@pytest.mark.parametrize(
    "parts", ["tables", "beta", "alpha", "observations", "tables beta alpha observations"]
)
@pytest.mark.parametrize("make", [generate.model, generate.network], ids=["cyclic", "network"])
@pytest.mark.parametrize("seed", range(3))
def test_rows_match_single_solves(seed, make, parts, gamma):
    rng = np.random.default_rng(seed)
    model = make(rng, 5)
    assert len(assert_rows_match(model, gamma, **random_batch(rng, model, parts))) == ROWS


def test_an_infeasible_row_does_not_stop_the_rest():
    tables = {"q": np.array([[0.2, 0.4, 0.4], [0, 0.5, 0.5], [1, 0, 0]])}
    result = assert_rows_match(case("disjoint_supports"), 0, tables=tables)
    assert result.status.tolist() == ["optimal", "infeasible", "optimal"]
    result = assert_rows_match(case("hard_conflict"), 0, beta={"q": [1, math.inf]})
    assert result.status.tolist() == ["optimal", "infeasible"]


def test_an_edge_may_be_switched_off_by_row():
    off = {"q": np.array([1, 0, 1])}
    assert_rows_match(case("disjoint_supports"), 0, beta=off, alpha=off)


def test_a_row_that_is_not_convex_does_not_stop_the_rest():
    model, beta = case("floomp_cycle"), {"hunch": [1, 0.1]}
    result = model.solve_batch(beta=beta, gamma=0.5, marginals="F")
    assert result.status.tolist() == ["optimal", "nonconvex"]
    assert result.inconsistency[0] == value(model.inconsistency(0.5))
    assert np.isnan(
        [result.inconsistency[1], result.blame["book"][1], *result.marginals["F"][1]]
    ).all()
    local = model.solve_batch(beta=beta, gamma=0.5, local=True)
    assert local.status.tolist() == ["optimal", "local"]
    alone = model.reweight({"hunch": 0.1}).inconsistency(0.5, local=True)
    assert local.inconsistency[1] == value(alone)
    with pytest.raises(pf.NonConvexError, match="'hunch'"):
        model.solve_batch(beta={"hunch": [0.1, 0.2]}, gamma=0.5)


def test_a_network_with_weak_edges_is_solved_at_any_gamma():
    assert_rows_match(case("smoking"), 2, beta={"C": [0.1, 1, 5]})


def test_a_stopped_row_has_no_value():
    model = generate.model(3, 4, 7)
    result = model.solve_batch(beta={"e0": [1, 2]}, max_iter=1)
    assert result.status.tolist() == ["stopped"] * 2
    assert np.isnan(result.inconsistency).all()
    assert result.lower_bound[0] <= model.inconsistency()


def test_observed_records_cost_their_surprise_at_gamma_one():
    model = generate.network(0, 20, 3)
    solution = model.solve()
    records = solution.sample(200, seed=0)
    records[np.random.default_rng(0).random(records.shape) < 0.4] = -1
    result = model.solve_batch(observations=records, gamma=1)
    assert result.inconsistency == pytest.approx(-solution.log_prob(records), abs=1e-9)


def test_data_frames_in_and_out():
    pd = pytest.importorskip("pandas")
    model = case("floomp")
    result = model.solve_batch(observations=pd.DataFrame({"G": ["legal", None]}), marginals="F")
    frame = result.to_pandas(blame=True)
    assert list(frame)[:6] == [
        "inconsistency",
        "lower_bound",
        "status",
        "F=legal",
        "F=banned",
        "blame:locals",
    ]
    expected = [model.observe({"G": "legal"}).inconsistency(), model.inconsistency()]
    assert frame["inconsistency"].tolist() == value(expected)


def test_an_empty_batch():
    model = case("floomp")
    for batch in (
        {"tables": {"hunch": np.empty((0, 2, 2))}},
        {"beta": {"book": []}},
        {"observations": np.empty((0, 2), int)},
    ):
        result = model.solve_batch(marginals="F", **batch)
        assert (
            result.inconsistency.shape == result.status.shape == result.blame["book"].shape == (0,)
        )
        assert result.marginals["F"].shape == (0, 2)


def test_lazy_blame_survives_pickling_and_changes_to_the_inputs():
    model, stack = case("floomp"), np.array([[0.05, 0.95], [0.5, 0.5]])
    expected = model.solve().blame["hunch"]
    result = model.solve_batch({"book": stack})
    stack[:] = 0.5
    model.remove_edge("locals")
    assert pickle.loads(pickle.dumps(result)).blame["hunch"][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("gamma", [0, 0.1])
def test_threads_and_neighbours_change_no_bit(gamma):
    model, beta = generate.model(0, 5, 7), np.geomspace(0.2, 50, 70)

    def answers(rows, **options):
        result = model.solve_batch(beta={"e0": beta[rows]}, marginals="X0", gamma=gamma, **options)
        return np.c_[result.inconsistency, result.lower_bound, result.marginals["X0"]][rows]

    first = answers(slice(None), n_threads=1)
    assert np.array_equal(first, answers(slice(None), n_threads=3))
    assert np.array_equal(first, answers(slice(None, None, -1), n_threads=2, progress=True))


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"tables": {"hunk": np.ones((1, 2, 2)) / 2}}, "hunk"),
        ({"tables": [np.ones((1, 2, 2)) / 2]}, "dict by edge name"),
        ({"tables": {"hunch": np.ones((3, 2, 3)) / 3}}, "hunch.*shape"),
        ({"tables": {"book": [[0.5, 0.5], [0.5, 0.6]]}}, "book.*item 1"),
        ({"tables": {"book": [[0.5, 0.5], [math.nan, 1]]}}, "book.*item 1"),
        ({"beta": {"book": [1, -1]}}, "book.*item 1"),
        ({"beta": {"book": [[1, 1]]}}, "one beta per row"),
        ({"alpha": {"book": [math.inf]}}, "book.*alpha"),
        ({"beta": {"book": [1, 2], "hunch": [1, 2, 3]}}, "2 for .*book.*3 for .*hunch"),
        ({"observations": np.array([[0, 2]])}, "'G'"),
        ({"observations": {"G": "unheard of"}}, "unheard of"),
        ({"marginals": "H"}, "'H'"),
    ],
)
def test_bad_batches_are_refused(batch, message):
    with pytest.raises(pf.InputError, match=message):
        case("floomp").solve_batch(**batch)


@pytest.mark.parametrize("gamma", [0, 0.5, 1])
@pytest.mark.parametrize("n_classes", [1, 2, 7, 300])
def test_fuse_is_the_weighted_geometric_mean(n_classes, gamma):
    rng = np.random.default_rng(n_classes)
    predictions = rng.dirichlet(np.ones(n_classes), (3, 21))
    beta = np.array([np.full(21, 3), rng.uniform(0.5, 2, 21), np.full(21, 0.5)])
    fusion = pf.fuse(predictions, [3, beta[1], 0.5], gamma)
    for i in range(21):
        truth, proba = pooled(predictions[:, i], beta[:, i], gamma)
        blame = beta[:, i] * (np.log(proba / predictions[:, i]) @ proba)
        assert fusion.inconsistency[i] == pytest.approx(truth, abs=1e-10)
        assert fusion.proba[i] == pytest.approx(proba, rel=1e-9, abs=0)
        assert fusion.blame[i] == pytest.approx(blame, abs=1e-10)


def test_fuse_with_zeros():
    fusion = pf.fuse([[[0.5, 0.5, 0], [1, 0, 0]], [0, 0.25, 0.75]])
    assert fusion.proba[0].tolist() == [0, 1, 0]
    assert fusion.inconsistency.tolist() == pytest.approx([math.log(8), math.inf])
    assert np.isnan(fusion.proba[1]).all()


def test_fuse_is_accurate_down_to_subnormal_numbers():
    rare = np.r_[5e-324, 10.0 ** -np.linspace(1, 323, 99)]
    p = np.column_stack([rare, 1 - rare])
    fusion = pf.fuse([p, p[:, ::-1], [0.5, 0.5]], [1, 1, 0])
    expected = -np.log(4) - np.log(rare) - np.log1p(-rare)
    np.testing.assert_allclose(fusion.inconsistency, expected, rtol=2e-15)
    np.testing.assert_allclose(fusion.proba, 0.5, rtol=1e-13)


def test_fuse_with_a_certain_source_and_an_ignored_one():
    p, q = np.array([[0.2, 0.8]]), np.array([[0.6, 0.4]])
    certain = pf.fuse([p, q], [math.inf, 2])
    assert certain.proba == pytest.approx(p, abs=1e-6)
    assert certain.inconsistency[0] == value(2 * (p * np.log(p / q)).sum())
    assert pf.fuse([p, [1, 0]], [1, 0]).proba == pytest.approx(p)


def test_fuse_keeps_the_shape_of_its_input():
    assert pf.fuse([[0.2, 0.8], [0.2, 0.8]]).proba == pytest.approx(np.array([0.2, 0.8]))
    assert pf.fuse([np.empty((0, 4))] * 2).proba.shape == (0, 4)


@pytest.mark.parametrize(
    ("predictions", "beta", "message"),
    [
        ([], None, "one or more"),
        ([[0.5, 0.5]], [1, 2], "one weight for each"),
        ([[0.5, 0.5], [0.5, 0.5]], [1, -2], "source 1"),
        ([[0.5, 0.5], [0.2, 0.2, 0.6]], None, "source 1.*shape"),
        ([[0.5, 0.5], [[2.0, -1.0]]], None, "source 1"),
        ([np.ones((2, 2)) / 2, np.ones((3, 2)) / 2], None, "different numbers of rows"),
        ([np.ones((2, 2, 2)) / 2], None, "shape"),
    ],
)
def test_bad_predictions_are_refused(predictions, beta, message):
    with pytest.raises(pf.InputError, match=message):
        pf.fuse(predictions, beta)


def test_a_table_without_a_batch_axis_may_have_any_form():
    pandas = pytest.importorskip("pandas")
    model = pf.PDG({"A": ["x", "y"], "B": ["u", "v"]})
    for target, table in [("A", [0.9, 0.1]), ("B", [0.2, 0.8])]:
        model.add_edge(target, table)
    model.add_edge("B", np.full((2, 2), 0.5), "A", name="link")
    rows = [[0.7, 0.3], [0.4, 0.6]]
    frame = pandas.DataFrame(rows, ["x", "y"], ["u", "v"])
    beta = {"A": [1, 2]}
    expected = model.solve_batch({"link": np.array([rows, rows])}, beta).inconsistency
    by_row = {"y": rows[1], "x": {"v": 0.3, "u": 0.7}}
    for table in rows, by_row, frame, frame.stack(), frame.stack().to_dict(), [by_row, frame]:
        found = model.solve_batch({"link": table}, pandas.DataFrame(beta))
        assert np.array_equal(found.inconsistency, expected)
    assert len(model.solve_batch({"link": rows})) == 1
    assert len(model.solve_batch({"link": []})) == 0


def test_fuse_matches_labelled_classes_by_label():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"cat": [0.9, 0.9], "dog": [0.1, 0.1]})
    sources = [frame, frame[["dog", "cat"]], pandas.Series({"dog": 0.1, "cat": 0.9}), [0.9, 0.1]]
    fused = pf.fuse(sources, gamma=None)
    np.testing.assert_allclose(fused.proba, frame)
    np.testing.assert_allclose(fused.inconsistency, 0, atol=1e-12)
    with pytest.raises(pf.InputError, match=r"source 1.*'fox'"):
        pf.fuse([frame, frame.rename(columns={"dog": "fox"})])


def test_transposed_tables_are_told_so():
    model = pf.PDG({"A": 2, "B": 3})
    model.add_edge("B", np.full((2, 3), 1 / 3), "A")
    with pytest.raises(pf.InputError, match=r"need \(4, 2, 3\).*transposed"):
        model.solve_batch({"B": np.full((4, 3, 2), 1 / 3)})


def test_repeated_records_get_the_answers_of_their_own_solves():
    model, rng = generate.model(5, 4, 7), np.random.default_rng(0)
    names = list(model.variables)[:2]
    records = {name: rng.choice(model.variables[name], 40).tolist() for name in names}
    found = model.solve_batch(observations=records, marginals=list(model.variables), gamma=0.1)
    for row in range(40):
        alone = model.observe({name: records[name][row] for name in names}).solve(0.1)
        assert found.inconsistency[row] == pytest.approx(alone.inconsistency, rel=2e-6, abs=2e-6)
        for name, marginals in found.marginals.items():
            np.testing.assert_allclose(marginals[row], alone.marginal(name), atol=2e-5)


@pytest.mark.parametrize("gamma", [0, 0.05])
@pytest.mark.parametrize("seed", range(12))
def test_models_side_by_side_depend_on_no_neighbour(seed, gamma):
    """Some rows have zeros, tiny entries or hard weights, and so are solved alone in between."""
    rng, size = np.random.default_rng(seed), 37
    model = generate.model(rng, 3, 6, states=[2, 3], zeros=0.05 * (seed % 2))
    first, *_, last = model.edges.values()
    kinds = rng.choice(3, size, p=[0.8, 0.1, 0.1])
    tables = np.array([
        generate.table(rng, model, last.given, last.target, 0.3 * (k > 0), 1e-14 * (k == 2))
        for k in kinds
    ])  # fmt: skip
    beta = rng.choice([0.05, 1, 7, 1e4, math.inf], size, p=[0.2, 0.4, 0.2, 0.1, 0.1])

    def solve(rows, n_threads=1):
        varied = {last.name: tables[rows]}, {first.name: beta[rows]}
        return model.solve_batch(*varied, gamma=gamma, n_threads=n_threads)

    found, order = solve(slice(None)), rng.permutation(size)
    np.testing.assert_array_equal(solve(order, 2).inconsistency, found.inconsistency[order])
    for row in range(size):
        edges = {**model.edges, first.name: replace(first, beta=beta[row])}
        edges[last.name] = replace(last, table=tables[row])
        truth = model.with_edges(edges.values()).inconsistency(gamma, tol=1e-9)
        assert found.inconsistency[row] == pytest.approx(truth, rel=1.1e-6, abs=1.1e-6)
        assert found.lower_bound[row] <= truth + 1e-11 * max(1, abs(truth))


@pytest.mark.parametrize("gamma", [0.02, 0.6])
@pytest.mark.parametrize("seed", range(6))
def test_records_side_by_side_depend_on_no_neighbour(seed, gamma):
    rng = np.random.default_rng(seed)
    model = generate.model(rng, 6, 9, zeros=0.03 * (seed % 2))
    records = np.where(rng.random((29, 6)) < 0.7, -1, rng.integers(2, size=(29, 6)))
    records[0] = 0  # so that every order observes every variable

    def solve(rows, n_threads=1):
        options = {"encoded": True, "gamma": gamma, "n_threads": n_threads}
        return model.solve_batch(observations=records[rows], **options).inconsistency

    found, order = solve(slice(None)), np.append(0, rng.permutation(29)[:20])
    np.testing.assert_array_equal(solve(order, 2), found[order])
    for record, ours in zip(records, found, strict=True):
        seen = {v: str(s) for v, s in zip(model.variables, record, strict=True) if s >= 0}
        assert ours == value(model.observe(seen).inconsistency(gamma, tol=1e-9))
