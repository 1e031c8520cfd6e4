"""Output files, and folders of parts."""

import decimal
import os
import shutil
import subprocess
import sys
import uuid

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.io import atomic_path
from pdgfast.solve.sweep import sweep
from tests.stream.cases import Files, csv, pa, parquet

folder = pytest.importorskip("pdgfast.stream.folder")
PARTS = "--part-rows", 100


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize("output", ["out.csv", "out.csv.gz", "out.parquet", "parts"])
def test_every_output_equals_the_methods(files, output, monkeypatch):
    monkeypatch.setattr("pdgfast.stream.job.BATCH_BYTES", 3000)
    monkeypatch.setattr("pdgfast.stream.parquet.MAX_BLOCK_ROWS", 70)
    assert files.score(output, "--keep", "id", "--progress", *PARTS) == 0
    assert list(map(int, files.check(output)["id"].to_pylist())) == files.table["id"].to_pylist()


def test_inconsistency_at_gamma_one_is_surprise(files):
    files.paths = files.paths[:1]
    assert files.score("out.parquet", "--inconsistency", "--gamma", 1) == 0
    table = parquet.read_table(files.folder / "out.parquet")
    np.testing.assert_allclose(table["inconsistency"], -np.array(table["log_prob"]), atol=1e-5)


@pytest.mark.parametrize("gamma", [0, 0.3, 1])
def test_inconsistency_does_not_depend_on_the_parts(tmp_path, gamma):
    files, options = Files(tmp_path, 27), ["--inconsistency", "--gamma", gamma]
    assert (
        files.score("out.parquet", *options)
        == files.score("parts", *options, "--part-rows", 1)
        == 0
    )
    whole, parts = (parquet.read_table(tmp_path / name) for name in ("out.parquet", "parts"))
    np.testing.assert_array_equal(whole["inconsistency"], parts["inconsistency"])


def test_an_output_never_replaces_an_input(files, capsys):
    before = files.paths[2].read_bytes(), files.model_path.read_bytes()
    os.link(files.paths[2], files.folder / "link.csv")
    for output in ("c.csv", "link.csv", "model.json"):
        assert files.score(output) == 2
        assert "would replace an input" in capsys.readouterr().err
    assert files.score(".") == 2
    assert (files.paths[2].read_bytes(), files.model_path.read_bytes()) == before


def test_a_failure_leaves_the_old_output(files):
    (files.folder / "out.csv").write_text("old")
    files.paths[2].write_text("X0\nwrong\n")
    before = set(files.folder.iterdir())
    assert files.score("out.csv") == 2
    assert (files.folder / "out.csv").read_text() == "old"
    assert set(files.folder.iterdir()) == before


def test_shards_write_the_same_parts(files):
    assert files.score("whole", *PARTS) == 0
    for shard in (2, 0, 1):
        assert files.score("shards", "--shard", f"{shard}/3", "--threads", shard + 1, *PARTS) == 0
    assert len(files.parts("whole")) == 9
    assert files.parts("shards") == files.parts("whole")
    assert files.score("shards", "--shard", "3/3", *PARTS) == 2
    assert files.score("out.csv", "--shard", "0/3") == 2


def test_a_rerun_writes_only_what_is_not_finished(files, capsys):
    files.score("parts", *PARTS)
    paths, whole = sorted((files.folder / "parts").glob("part-*")), files.parts("parts")
    paths[0].unlink()
    paths[3].write_bytes(paths[3].read_bytes()[:-20])
    shutil.copy(paths[4], paths[5])
    assert files.score("parts", *PARTS) == 0
    assert "already finished: 6" in capsys.readouterr().err
    assert files.parts("parts") == whole


@pytest.mark.parametrize("change", ["model", "options", "input files", "earlier state"])
def test_a_folder_made_from_anything_else_is_refused(files, change, capsys):
    files.score("parts")
    whole = files.parts("parts")
    if change == "model":
        files.model.reweight(beta=2).save(files.model_path)
    elif change == "input files":
        files.paths.reverse()
    elif change == "earlier state":
        shutil.copy(files.paths[0], files.paths[2])
    assert files.score("parts", *["--gamma", 0.5] * (change == "options")) == 2
    assert change in capsys.readouterr().err
    assert files.parts("parts") == whole


def test_a_bad_input_leaves_the_finished_parts_and_may_be_repaired(files, capsys):
    good = files.paths[2].read_bytes()
    files.paths[2].write_bytes(good[:-9])
    assert files.score("parts", *PARTS) == 2
    assert "c.csv" in capsys.readouterr().err and len(files.parts("parts")) == 8
    files.paths[2].write_bytes(good)
    assert files.score("parts", *PARTS) == 0
    assert "already finished: 8" in capsys.readouterr().err
    files.check("parts")


def test_a_rerun_reports_what_one_run_did(files, capsys, monkeypatch):
    def short(*arguments, **options):
        result = sweep(*arguments, **options)
        result.upper[0] = np.nan
        return result

    monkeypatch.setattr("pdgfast.stream.job.sweep", short)
    files.paths[0].write_text("A title\nX0\n0\n")
    reports = []
    for lost in (None, "part-0000001-*", "none"):
        for path in (files.folder / "parts").glob(lost) if lost else ():
            path.unlink()
        assert files.score("parts", "--inconsistency") == 3
        reports.append(
            [line for line in capsys.readouterr().err.splitlines() if "already" not in line]
        )
    assert reports[0] == reports[1] == reports[2] and len(reports[0]) >= 4


@pytest.mark.parametrize("output", ["out.csv", "parts/part-0000000-0000000.parquet"])
def test_a_rerun_removes_what_a_killed_run_left(files, output):
    target, name = files.folder / output, output.split("/")[0]
    options = ["--shard", "0/2"] * (name == "parts")
    files.score(name, *options)
    with atomic_path(target.with_name("other")) as other, atomic_path(target) as running:
        left = shutil.copy(running, running[:-8] + "0000.tmp")
        assert files.score(name, *options) == 0
        assert [os.path.exists(path) for path in (left, running, other)] == [False, True, True]


@pytest.mark.parametrize("output", ["out.parquet", "data/scores"])
def test_a_partitioned_folder(files, output):
    files.records = files.records[order := np.argsort(files.records[:, 0] % 4, kind="stable")]
    table = files.table.take(order)
    for i in range(90):
        rows = table[10 * i : 10 * i + 10]
        for state in dict.fromkeys(rows["X0"].to_pylist()):
            some = pa.Table.from_pylist([r for r in rows.to_pylist() if r["X0"] == state])
            folder = (
                files.folder
                / "data"
                / f"day={i}%2F1"
                / f"X0={state or '__HIVE_DEFAULT_PARTITION__'}"
            )
            folder.mkdir(parents=True)
            write, suffix = (csv.write_csv, "csv") if i % 2 else (parquet.write_table, "parquet")
            write(some.drop_columns("X0"), folder / f"part.{suffix}")
    for name, data in {
        "_SUCCESS": "x",
        ".part.crc": "x",
        "none.csv": "",
        "blank.csv": "\n",
    }.items():
        (files.folder / "data" / name).write_text(data)
    parquet.write_table(pa.table({}), files.folder / "data" / "empty.parquet")
    files.paths = [files.folder / "data"]
    assert files.score(output, "--keep", "day") == files.score(output, "--keep", "day") == 0
    assert files.check(output)["day"].to_pylist() == [f"{i // 10}/1" for i in range(900)]


def kept(files, columns, output, *options):
    """The column that comes out of Parquet files which each hold one of `columns`."""
    files.paths = [files.folder / f"{i}.parquet" for i in range(len(columns))]
    for path, column in zip(files.paths, columns, strict=True):
        parquet.write_table(pa.table({"X0": ["0"] * len(column), "id": column}), path)
    if files.score(output, "--keep", "id", *options):
        return None
    as_text = csv.ConvertOptions(column_types={"id": pa.string()})
    path = files.folder / output
    table = (
        csv.read_csv(path, convert_options=as_text)
        if ".csv" in output
        else parquet.read_table(path)
    )
    return table["id"].to_pylist()


def test_kept_numbers_are_unchanged(files):
    big, mixed = 2**53 + 1, [1234567890123456.0, 0.1]
    assert kept(files, [[big], mixed], "o.parquet") == [str(big), "1234567890123456", "0.1"]
    assert kept(files, [mixed], "o.csv") == ["1234567890123456", "0.1"]
    assert kept(files, [pa.array([-1], pa.int8()), [None], [big]], "o.parquet") == [-1, None, big]
    assert kept(files, [[big], [decimal.Decimal("1.50")]], "o.parquet") == [str(big), "1.50"]
    assert kept(files, [[-1], pa.array([2**64 - 1], pa.uint64())], "o.csv") == [
        "-1",
        str(2**64 - 1),
    ]


def test_kept_bytes_are_unchanged(files, capsys):
    ids = ["Анна".encode("cp1251"), "Инна".encode("cp1251")]
    assert kept(files, [ids], "o.parquet") == ids
    assert kept(files, [ids], "o.csv") is None and "--encoding" in capsys.readouterr().err
    assert kept(files, [ids], "o.csv", "--encoding", "cp1251") == ["Анна", "Инна"]


@pytest.mark.skipif(not hasattr(pa, "uuid"), reason="an old Arrow")
def test_kept_uuids_are_unchanged(files):
    ids = [uuid.UUID(int=0), uuid.UUID(int=2**127 + 5)]
    column = pa.array([i.bytes for i in ids], pa.uuid())
    assert kept(files, [column, column], "o.parquet") == ids * 2
    assert kept(files, [column], "o.csv") == list(map(str, ids))


def test_an_index_past_a_parquet_dictionary_is_refused(tmp_path):
    model, path = pf.PDG({"x": ["a", "b", "c"]}), tmp_path / "in.parquet"
    parquet.write_table(pa.table({"x": [*"abcabca", None, "b"]}), path, compression="none")
    packed = bytes([0b00100100, 0b01001001])  # the eight indices, of two bits each
    assert path.read_bytes().count(packed) == 1
    path.write_bytes(path.read_bytes().replace(packed, bytes([0b11100100, 0b01001001])))
    with pytest.raises(pf.FormatError, match="damaged"):
        pf.stream.score_files(model, path, tmp_path / "out.csv")


def test_scoring_files_does_not_import_pandas(tmp_path):
    script = """if True:
        import sys, pdgfast as pf
        for name in "in.csv", "in.parquet":
            pf.stream.score_files(pf.PDG({"x": 2}), name, "out" + name)
        assert "pandas" not in sys.modules"""
    (tmp_path / "in.csv").write_text("x\n0\n1\n")
    parquet.write_table(pa.table({"x": ["0", None]}), tmp_path / "in.parquet")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_damaged_parquet_is_named(files, capsys):
    data = files.paths[1].read_bytes()
    for damaged in (data[:-30], data[:4] + bytes(600) + data[604:]):
        files.paths[1].write_bytes(damaged)
        assert files.score("out.csv") == 2
        assert "b.parquet" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("groups", "n_parts"), [([], 1), ([10], 1), ([10**6], 8), ([5000] * 20, 5), ([10**6] * 50, 50)]
)
def test_spans_cover_each_row_once(groups, n_parts):
    starts, stops = zip(*folder.spans(np.cumsum([0, *groups]).tolist(), None), strict=True)
    assert (0, *stops) == (*starts, sum(groups))
    assert len(starts) == n_parts


def test_a_parquet_column_of_intervals_is_scored_and_filled(tmp_path):
    pandas, stream = pytest.importorskip("pandas"), pytest.importorskip("pdgfast.stream")
    model = pf.PDG({"x": ["(0.0, 0.5]", "(0.5, 1.0]"]})
    model.add_edge("x", [0.2, 0.8])
    column = pandas.arrays.IntervalArray.from_tuples([(0, 0.5), None])
    pandas.DataFrame({"x": column}).to_parquet(tmp_path / "in.parquet")
    options = stream.Options(impute=True)
    stream.score_files(model, [tmp_path / "in.parquet"], tmp_path / "out.parquet", options)
    scores = pandas.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(scores["log_prob"], np.log([0.2, 1]), atol=1e-15)
    assert tuple(scores["x"]) == model.variables["x"]
