"""`--approximate`, and large factor graphs, against the library's exact answers."""

import json

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.cli import main
from pdgfast.query import posterior
from tests.solve.test_relaxed import tangle
from tests.support import generate, wide

CAPPED = "--approximate", "--max-memory", "1.5MB", "--time-limit", "2", "--threads", "1"
EVIDENCE = "--evidence", "s3=1", "--evidence", "s4=0", "--evidence", "s70=1"
STATED = {"s3": 1, "s4": 0, "s70": 1}


@pytest.fixture
def run(tmp_path, capsys):
    def run(model, command, *options, status=0):
        model.save(tmp_path / "model.json")
        assert main([command, str(tmp_path / "model.json"), *map(str, options)]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in options else out + err

    return run


def log_weight(model, world):
    edges = model.edges.values()
    return sum(np.log(e.table[tuple(int(world[v]) for v in e.scope)]) + e.log_scale for e in edges)


def holds(bounds, value):
    return bounds["lower"] - 1e-5 <= value <= bounds["upper"] + 1e-5


def test_a_query_is_bracketed(run):
    model = wide.grid(0, 12)
    exact = model.solve()
    flags = "--map", "--log-partition", "--log-evidence", "--json"
    found = run(model, "query", *CAPPED, *EVIDENCE, *flags)
    for name, truth in exact.marginals(None, STATED).items():
        np.testing.assert_allclose(list(found["marginals"][name].values()), truth, atol=0.15)
    assert holds(found["log_partition"], model.log_partition(STATED))
    assert 0 < found["log_partition"]["upper"] - found["log_partition"]["lower"] < 10
    assert holds(found["log_evidence"], exact.log_evidence(STATED))
    best = log_weight(model, exact.map(STATED))
    assert holds(found["map_log_weight"], best)
    assert found["map_log_weight"]["lower"] == pytest.approx(log_weight(model, found["map"]))
    assert found["map_log_weight"]["lower"] == pytest.approx(best)
    assert all(found["map"][name] == str(state) for name, state in STATED.items())


def test_a_refused_query_names_the_option(run):
    assert "--approximate" in run(wide.grid(0, 14), "query", "--max-memory", "1MB", status=2)


def test_a_network_that_fits_gets_exact_bounds(run):
    model, evidence = generate.network(0, 8), {"X1": 0, "X5": 1}
    flags = "--evidence", "X1=0", "--evidence", "X5=1", "--map", "--log-evidence", "--log-partition"
    found, exact = run(model, "query", "--approximate", "--json", *flags), model.solve()
    assert found["map"] == exact.map(evidence)
    for key in "log_evidence", "log_partition":
        bounds = found[key]["lower"], found[key]["upper"]
        assert bounds == pytest.approx([exact.log_evidence(evidence)] * 2)
    assert found["map_log_weight"]["upper"] == pytest.approx(exact.log_evidence(found["map"]))


def test_the_summary_and_the_report_show_the_bracket(run, tmp_path):
    report, saved = tmp_path / "report.html", tmp_path / "saved.bif"
    text = run(wide.grid(0, 12), "solve", *CAPPED, "--report", report, "--output", saved)
    lower, to, upper = text.split()[1:4]
    assert to == "to"
    assert float(lower) < wide.grid(0, 12).inconsistency() < float(upper)
    assert "upper bound is sampled" in text
    assert "This solution is approximate" in report.read_text("utf-8")
    assert len(pf.load(saved).edges) == 144


def test_a_threshold_is_decided_only_by_the_bounds(run):
    model, capped = tangle(0), ("--approximate", "--max-memory", "0", "--fail-above")
    lower, upper = model.bounds(0, max_memory=0)
    assert "at least" in run(model, "solve", *capped, lower / 2, status=1)
    assert "undecided" in run(model, "solve", *capped, (lower + upper) / 2, status=3)
    run(model, "solve", *capped, 2 * upper)


def test_wide_records_are_scored(run, tmp_path, monkeypatch):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr("pdgfast.stream.job.MEMORY", 5e6)
    model, records = wide.grid(0, 32, 0.3), tmp_path / "records.csv"
    run(model, "sample", *CAPPED, "-n", 5, "--output", records)
    options = "--records", records, "--output", "-"
    assert "--approximate" in run(model, "score", *options, status=2)
    text = run(model, "score", *options, "--approximate")
    assert "5 ok" in text
    assert text == run(model, "score", *options, "--approximate")


@pytest.mark.parametrize("zeros", [False, True])
def test_a_large_factor_graph_is_asked_with_messages_alone(run, monkeypatch, zeros):
    model = wide.grid(1, 14)
    if zeros:
        model.add_edge(["s20", "s21"], [[0.5, 0], [0.5, 0]])
    exact = model.solve()
    truth, best = exact.marginals(None, STATED), exact.map(STATED)
    monkeypatch.setattr(posterior, "LARGE_TREE", 1e4)
    memory = "--max-memory", model.plan().bytes / 6
    found = run(model, "query", *EVIDENCE, *memory, "--log-evidence", "--json")
    for name, vector in truth.items():
        np.testing.assert_allclose(list(found["marginals"][name].values()), vector, atol=1e-9)
    assert found["log_evidence"] == pytest.approx(exact.log_evidence(STATED))
    assert run(model, "query", *EVIDENCE, "--map", "--json")["map"] == best
