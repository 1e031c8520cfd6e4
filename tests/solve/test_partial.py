"""Partial tables, against a model that says the same with whole tables and one more variable.

Its variable copies the target in the rows that are stated, and is constant in the others. The
copy is a function of the world, so it adds no entropy, and its table costs nothing in those others.
"""

import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.cli import main
from pdgfast.plan.settings import checked_settings
from pdgfast.solve.value import find_value
from tests.support import generate, oracle, reference

NAN = math.nan


def with_partial(seed, hard=False, zeros=0.0):
    rng = np.random.default_rng(seed)
    model = generate.model(rng, 3, int(rng.integers(1, 4)))
    for name in "p", "q":
        names = rng.permutation(list(model.variables)).tolist()
        cut, end = [(1, 2), (1, 3), (2, 3)][rng.integers(3)]
        twin = [e for e in model.edges.values() if e.given and rng.random() < 0.3]
        given, target = (twin[0].given, twin[0].target) if twin else (names[:cut], names[cut:end])
        table = rng.random(generate.shape(model, [*given, *target])) + 0.05
        rows = table.reshape(math.prod(table.shape[: len(given)]), -1)
        rows[:, 1:] *= rng.random(rows[:, 1:].shape) >= zeros
        rows[rng.permutation(len(rows))[: rng.integers(1, len(rows))]] = NAN
        beta = math.inf if hard and name == "p" else rng.uniform(0.3, 3)
        model.add_edge(target, table, given, beta=beta, name=name, partial=True, normalize=True)
    return model


def spelled_out(model):
    whole = model.with_edges(edge for edge in model.edges.values() if not edge.partial)
    for edge in (edge for edge in model.edges.values() if edge.partial):
        sources, name = edge.table.shape[: len(edge.given)], f"copy {edge.name}"
        rows = edge.table.reshape(math.prod(sources), -1)
        unit, silent = np.eye(rows.shape[1]), np.isnan(rows[:, :1])
        whole.add_variable(name, len(unit))
        copy = np.where(silent[..., None], unit[0], unit).reshape(*edge.table.shape, -1)
        whole.add_edge(name, copy, edge.scope, alpha=0)
        table = np.where(silent, unit[0], rows).reshape(*sources, -1)
        whole.add_edge(name, table, edge.given, alpha=0, beta=edge.beta, name=edge.name)
    return whole


def lifted(model, joint):
    """The joint of the spelled-out model."""
    mask = reference.possible(spelled_out(model).reweight(beta={"*": 0, "copy*": 1}))
    return joint.reshape(*joint.shape, 1, 1) * mask


@pytest.mark.parametrize("gamma", [0, 0.2])
@pytest.mark.parametrize("seed", range(12))
def test_the_answers_are_those_of_the_reference(seed, gamma):
    model = with_partial(seed, zeros=0.3 * (seed % 2))
    whole = spelled_out(model)
    value, joint = reference.minimise(whole, gamma)
    solution, blame = model.solve(gamma, tol=1e-9), reference.blame(whole, joint)
    assert solution.inconsistency == pytest.approx(value, abs=1e-6)
    precise = checked_settings(gamma)._replace(method="precise")
    assert find_value(model, precise) == pytest.approx(value, abs=1e-5)
    assert model.inconsistency(gamma) == pytest.approx(value, abs=1e-5)
    assert solution.joint() == pytest.approx(joint.sum((-2, -1)), abs=1e-4)
    assert solution.blame == pytest.approx({n: blame[n] for n in model.edges}, abs=1e-4)
    assert solution.idef == pytest.approx(reference.idef(whole, joint), abs=1e-3)


@pytest.mark.parametrize("gamma", [0, 0.2])
@pytest.mark.parametrize("seed", range(4))
def test_hard_rows_are_those_of_the_oracle(seed, gamma):
    model = with_partial(seed, hard=True, zeros=0.3 * (seed % 2))
    value, joint = oracle.solve(spelled_out(model), gamma)
    solution = model.solve(gamma)
    assert solution.inconsistency == pytest.approx(value, abs=1e-5)
    assert solution.joint() == pytest.approx(joint.sum((-2, -1)), abs=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_joint_is_scored_by_the_definition(seed):
    model = with_partial(seed)
    joint, step = generate.joint(seed, model), 1e-7
    value, slopes = model.score_and_grad(joint, 0.3)
    assert value == pytest.approx(reference.score(spelled_out(model), lifted(model, joint), 0.3))
    moved = joint + step * np.eye(joint.size).reshape(-1, *joint.shape)
    assert slopes.ravel() == pytest.approx((model.score(moved, 0.3) - value) / step, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_gradients_batches_and_removal_agree_with_the_whole_model(seed):
    model = with_partial(seed)
    whole, table = spelled_out(model), model.edges["p"].table
    wanted = whole.gradient("p", 0.2, 1e-10)
    slopes = np.where(np.isnan(table), 0, wanted.tables["p"].reshape(table.shape))
    one, many = (
        model.gradient("p", 0.2, 1e-10),
        model.gradient_batch("p", 0.2, tables={"p": [table]}),
    )
    for found in one, many:
        assert np.squeeze(found.tables["p"]) == pytest.approx(slopes, abs=1e-3)
        assert found.beta["p"] == pytest.approx(wanted.beta["p"], abs=1e-4)
    records = [{v: states[i]} for v, states in model.variables.items() for i in (0, 1)]
    options = {"beta": {"p": [0, 1, 2, 3, 4, 5]}, "observations": records, "gamma": 0.2}
    ours, theirs = (m.solve_batch(**options).inconsistency for m in (model, whole))
    assert ours == pytest.approx(theirs, abs=1e-5)
    assert model.leave_one_out(0.2)["p"] == pytest.approx(whole.leave_one_out(0.2)["p"], abs=1e-5)
    assert model.expand().inconsistency(0.2) == pytest.approx(wanted.inconsistency, abs=1e-5)


AGES = {"age": ["young", "mid", "old"], "smoker": ["yes", "no"]}
ROWS = np.array([[0.1, 0.9], [0.4, 0.6], [0.25, 0.75]])
STATED = np.array([[0.3, 0.7], [NAN, NAN], [NAN, NAN]])


def survey():
    model = pf.PDG(AGES)
    model.add_edge("age", [120, 340, 90], normalize=True)
    model.add_edge("smoker", ROWS, "age")
    return model


def expert(table=STATED, **options):
    model = pf.PDG(AGES)
    model.add_edge("smoker", table, "age", partial=True, name="claim", **options)
    return model


def test_the_other_rows_are_left_alone():
    pooled = np.sqrt(ROWS[0] * STATED[0])
    wanted = np.array([pooled / pooled.sum(), *ROWS[1:]])
    for model in survey() | expert(), pf.merge([survey(), expert()]):
        assert model.solve().conditional("smoker", "age") == pytest.approx(wanted, abs=1e-5)
    exact = (survey() | expert(beta=math.inf)).solve().conditional("smoker", "age")
    assert exact == pytest.approx(np.array([STATED[0], *ROWS[1:]]), abs=1e-5)
    assert pf.merge([expert()]).solve().conditional("smoker", "age")[0] == pytest.approx(STATED[0])


def test_a_merge_keeps_it_silent_on_states_that_its_source_lacks():
    other = pf.PDG({"age": ["mid", "young"], "smoker": ["no", "yes"]})
    other.add_edge("smoker", {"young": [0.7, 0.3]}, "age", partial=True)
    merged = pf.merge({"a": survey(), "b": other})
    assert merged.edges["b/smoker"].table == pytest.approx(STATED, nan_ok=True)
    assert merged.reweight(beta={"a/*": 0.01}).edges["b/smoker"].alpha == 0


def test_rows_can_be_left_out_in_any_form():
    forms = [{"young": [0.3, 0.7]}, {"young": {"no": 0.7, "yes": 0.3}}, [[0.3, 0.7], None, None]]
    forms.append({("young", "yes"): 0.3, ("young", "no"): 0.7})
    forms.append({"age": ["young", "young"], "smoker": ["no", "yes"], "p": [0.7, 0.3]})
    for table in forms:
        assert expert(table).edges["claim"].table == pytest.approx(STATED, nan_ok=True)
    assert not expert(ROWS).edges["claim"].partial
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"no": [0.7], "yes": [0.3]}, ["young"])
    assert expert(frame).edges["claim"].table == pytest.approx(STATED, nan_ok=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: expert({"young": {"yes": 1}}), "whole or not at all"),
        (lambda: expert({}), "at least one row"),
        (lambda: expert({"young": [1, 0], "YOUNG": [0, 1]}), "given twice"),
        (lambda: expert(alpha=1), "'claim' is partial"),
        (lambda: expert().reweight(alpha={"claim": 1}), "'claim' is partial"),
        (lambda: expert().solve_batch(alpha={"claim": [0, 1]}), "'claim' is partial"),
        (lambda: expert().to_factors(), "'claim' is a partial"),
        (lambda: expert().log_partition(), "'claim' is a partial"),
        (lambda: expert().gibbs_free_energy(np.ones((3, 2))), "'claim' is a partial"),
        (lambda: expert().do({"age": "old"}), "'claim' is a partial"),
        (lambda: expert().save("never.bif"), "'claim' is a partial"),
        (lambda: expert().save("never.uai"), "'claim' is a partial"),
        (lambda: expert().fit([[0, 0]], "claim"), "'claim' is a partial"),
        (lambda: expert().recode("age", {"young": "mid"}), "'claim' is a partial"),
    ],
)
def test_what_cannot_take_one_names_it(call, message):
    with pytest.raises(pf.InputError, match=message):
        call()


def test_other_models_keep_its_silent_rows():
    model = survey() | expert()
    repaired = model.repair("claim").edges["claim"].table
    assert repaired == pytest.approx(np.array([ROWS[0], *STATED[1:]]), nan_ok=True)
    joined = model.rename({"age": "a"}).recode("a", {"mid": "old"}).edges["claim"].table
    assert joined == pytest.approx(STATED[:2], nan_ok=True)
    fitted = model.fit([[0, 0], [1, 1], [2, 0]] * 5)
    for other in fitted, model.reweight(alpha=0.5), pickle.loads(pickle.dumps(model)):
        assert other.edges["claim"].table == pytest.approx(STATED, nan_ok=True)
        assert other.edges["claim"].partial


def test_json_is_version_2_only_with_one(tmp_path):
    path, model = tmp_path / "m.json", with_partial(1, hard=True)
    model.save(path)
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert document["version"] == 2
    for old, new in zip(model.edges.values(), pf.load(path).edges.values(), strict=True):
        assert np.array_equal(old.table, new.table, equal_nan=True)
        assert repr(replace(old, table=new.table)) == repr(new)
    path.write_text(json.dumps(document | {"version": 1}))
    with pytest.raises(pf.FormatError, match='needs "version": 2'):
        pf.load(path)
    survey().save(path)
    assert json.loads(path.read_text())["version"] == 1


def test_the_summary_and_the_report_show_no_nan(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    model = survey() | expert({"young": [1, 0]}) | expert(beta=3)
    model.save(path := tmp_path / "m.json")
    assert main(["solve", str(path)]) == main(["info", str(path)]) == 0
    text = capsys.readouterr().out + model.solve()._repr_html_()
    assert "claim" in text and "nan" not in text.lower()
    assert len(pf.plot.tables(model.solve(), "claim").axes) == 2
