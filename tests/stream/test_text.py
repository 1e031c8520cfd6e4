"""CSV as people save it, through `pdgfast score`."""

import csv
import gzip
import io
import math
import random
from pathlib import Path

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.cli import main

text = pytest.importorskip("pdgfast.stream.text", exc_type=ImportError)

STATES = {"Dégât": ["None", "NA", "léger"], "Flag": ["TRUE", "FALSE"], "Code": ["01", "1", "a,b"]}
TABLES = {"Dégât": [0.5, 0.3, 0.2], "Flag": [0.9, 0.1], "Code": [0.7, 0.3, 0]}
CLEAN = 'Dégât,Flag,Code\nNone,TRUE,01\nNA,,1\n,,\nléger,FALSE,\n,TRUE,"a,b"\n'
EXPECTED = [*map(math.log, (0.5 * 0.9 * 0.7, 0.3 * 0.3, 1, 0.2 * 0.1)), -math.inf]


@pytest.fixture
def score(tmp_path, capsys):
    model = pf.PDG(STATES)
    for name, table in TABLES.items():
        model.add_edge(name, table)
    model.save(tmp_path / "m.json")

    def score(data, *options, name="in.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        records, out = "-" if name == "-" else tmp_path / name, tmp_path / "out.csv"
        arguments = ["score", tmp_path / "m.json", "--records", records, "--output", out, *options]
        status, message = main(list(map(str, arguments))), capsys.readouterr().err
        if status:
            assert status == 2 and not out.exists()
            return None, message
        with open(out, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file)), message

    return score


def log_probs(rows):
    return pytest.approx([float(row["log_prob"]) for row in rows], nan_ok=True)


def separated(separator):
    return CLEAN.replace(",", separator).replace(f'"a{separator}b"', "a,b")


VARIANTS = {
    "clean": CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": separated("\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last break": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "title": "Flag,survey\n,,\n" + CLEAN,
    "extra column": CLEAN.replace("\n", ',"two\nlines"\n'),
    "stray quote": CLEAN.replace("\n", ',5" disk\n'),
    "case and spaces": CLEAN.replace("Flag", " FLAG ")
    .replace("TRUE", "true ")
    .replace(",1", ",1.0"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("block", [1 << 22, 43])
def test_variants_give_the_clean_result(score, variant, block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    rows, message = score(VARIANTS[variant])
    assert log_probs(rows) == EXPECTED
    assert [row["row"] for row in rows] == list("01234")
    assert "4 ok, 1 impossible" in message


@pytest.mark.parametrize("seed", range(10))
def test_rows_survive_any_cut_into_blocks(score, seed, monkeypatch):
    rng, file = random.Random(seed), io.StringIO()
    notes = ["".join(rng.choices('x",\n ', k=rng.randrange(6))) for _ in range(60)] + ["end"]
    writer = csv.writer(file, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
    writer.writerows([["note", "Flag"], *([note, ""] for note in notes)])
    monkeypatch.setattr(text, "BLOCK_BYTES", rng.randrange(16, 40))
    rows, _ = score(file.getvalue(), "--keep", "note", "--threads", "2")
    assert [row["note"].lstrip("'").strip(" ") for row in rows] == [n.strip(" ") for n in notes]


@pytest.mark.parametrize("seed", range(40))
def test_cells_are_those_of_the_csv_module(seed):
    """Texts around the lengths that are compared as words, which differ in one byte or in none."""
    rng, separator = random.Random(seed), ",;\t|"[seed % 4]
    stems = ["x" * n for n in (0, 0, 0, 6, 7, 8, 14, 15, 16, 17, 23, 24, 40)]
    marks = ["", "a", "b", "\0", "é", '"', " ", "\ufeff", separator, "\n", "\r\n", "\r"]
    ends, plain = ["\n", "\r\n", "\r"], seed % 3 == 0
    if plain:
        marks, ends = marks[:5], ends[:1]

    def cell():
        own = rng.choice(stems) + rng.choice(marks) + rng.choice(stems[:5])
        if own.startswith('"') or {*own} & {separator, "\n", "\r"} or rng.random() < 0.3 - plain:
            return '"' + own.replace('"', '""') + '"' + rng.choice(["", "", "", ' 5"'])
        return own

    width = rng.randrange(2, 5)
    rows = [separator.join(cell() for _ in range(width)) for _ in range(rng.randrange(1, 400))]
    data = "".join(row + rng.choice(ends) for row in rows[1:]) + rows[0] + rng.choice(["", *ends])
    cells = text.Cells(np.frombuffer(data.encode(), np.uint8), ord(separator), width)
    expected = zip(*csv.reader(io.StringIO(data, newline=""), delimiter=separator), strict=True)
    for own, found in zip(expected, cells.columns([*range(width)]), strict=True):
        column = text._dictionary(*found)
        column.validate(full=True)
        assert column.to_pylist() == list(own) and len(column.dictionary) == len(set(own))


def test_columns_of_few_and_many_texts_keep_their_codes_as_they_grow():
    rng = np.random.default_rng(0)
    numbers = rng.integers([2, 300, 5000], size=(3000, 3))
    data = "".join(f"{a},{b},the number {c}\n" for a, b, c in numbers).encode()
    cells = text.Cells(np.frombuffer(data, np.uint8), ord(","), 3)
    for own, found in zip(numbers.T[::-1], cells.columns([2, 1, 0]), strict=True):
        column = text._dictionary(*found)
        assert [int(cell.split()[-1]) for cell in column.to_pylist()] == own.tolist()
        assert len(column.dictionary) == len(set(own))


def test_standard_input(score, monkeypatch):
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(VARIANTS["gzip"])))
    )
    assert log_probs(score("", name="-")[0]) == EXPECTED


def test_what_is_passed_over_is_reported(score):
    rows, message = score("Survey\nFlag,other\nTRUE,x\n,\n", "--no-keep-empty-rows")
    assert len(rows) == 1
    assert "no column for 'Dégât', 'Code'" in message
    assert "above the header: 1" in message and "at the end: 1" in message
    assert score("Flag\n")[0] == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Flag,Code\n\nTRUE,1\nmaybe,1\n", "row 1 (line 4), column 'Flag': unknown state 'maybe'"),
        ("Flag,Code\nTRUE,1\n\nTRUE\n", "line 4 has 1 cells, and the header has 2"),
        ("Flag,Code\nTRUE,1,\nTRUE\n", "line 2 has 3 cells, and the header has 2"),
        ('Flag,Code\nTRUE,"1\n"\nTRUE,1,', "line 4 has 3 cells, and the header has 2"),
        (
            b"Flag,Code\n,\n\xe9,1\n",
            "line 3: this is not UTF-8 text; name its encoding with --encoding",
        ),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN.encode("utf-16")[:-1], "not utf-16-le text"),
        ("Flags,Code\nTRUE,1\n", "'Flag' has no column, and the column 'Flags'"),
        ('Flag\nTRUE\n"FALSE\nTRUE\n', "line 3: a quote is never closed"),
        ("a,b\n1,2\n", "no column matches"),
        ("Flag,Flag\nTRUE,TRUE\n", "more than one column"),
        ("", "empty"),
        (VARIANTS["gzip"][:-9], "damaged"),
        (b"PK\x03\x04", "workbook"),
        (bytes(range(256)), "not UTF-8"),
    ],
)
def test_bad_files(score, data, message):
    rows, error = score(data)
    assert rows is None and message in error and "in.csv" in error


@pytest.mark.parametrize("block", [1 << 22, 7])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("empty", ["", '""'])
def test_a_missing_cell_of_one_column_is_a_record(score, block, end, empty, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    rows, _ = score(end.join(["Flag", empty, "TRUE", empty, "FALSE", empty, ""]))
    assert log_probs(rows) == [0, math.log(0.9), 0, math.log(0.1), 0]


def test_a_last_row_of_missing_cells_is_a_record(score):
    rows, message = score(CLEAN + ',,\n"","",""\n')
    assert log_probs(rows) == [*EXPECTED, 0, 0] and "every cell missing: 3" in message


def test_another_encoding(score):
    data = "Flag,имя\nTRUE,Анна\nFALSE,Инна\n".encode("cp1251")
    assert "--encoding" in score(data, "--keep", "имя")[1]
    assert "unknown encoding" in score(data, "--encoding", "cyrillic1251")[1]
    rows, _ = score(data, "--keep", "имя", "--encoding", "cp1251")
    assert [row["имя"] for row in rows] == ["Анна", "Инна"]
    for encoding in ("cp1252", "utf-8-sig", "utf-32"):  # a mark goes before the option
        assert log_probs(score(CLEAN.encode(encoding), "--encoding", "cp1252")[0]) == EXPECTED


@pytest.mark.parametrize(("suffix", "codec"), text.COMPRESSIONS.items())
def test_compressed_files(score, suffix, codec):
    sink = text.pa.BufferOutputStream()
    with text.pa.CompressedOutputStream(sink, codec) as stream:
        stream.write(CLEAN.encode())
    data = sink.getvalue().to_pybytes()
    assert "damaged" in score(data[:-9], name=f"in.csv{suffix}")[1]
    assert log_probs(score(data, name=f"in.csv{suffix.upper()}")[0]) == EXPECTED


@pytest.mark.parametrize(
    ("lines", "header"),
    [
        ("2,id 0,1 1,0", 0),
        ("2,id,n 7,1,0", 0),
        ("X0,X1 0,1 1,0", 0),
        ("2\tnote 0\t0,1,2", 0),
        ("Run,2, 0,1,2 1,0,2", 1),
        ("Survey 2;0 0;1", 1),
        ("A,from,to x,A,B y,B,A", 0),
        ("Exported,today A,B x,y", 1),
        ("A,survey A,B x,y", 1),
    ],
)
def test_a_record_is_not_taken_for_the_header(lines, header):
    variables = dict.fromkeys("012", ("0", "1", "2")) | dict.fromkeys("AB", ("x", "y"))
    assert text.find_header(lines.split(" "), variables).first_line == header


@pytest.mark.parametrize(
    ("model", "records"), [("flags.bif", "flags01.csv"), ("dose.bif", "dose_comma.csv")]
)
def test_cells_in_another_spelling(model, records, capfd):
    inputs = Path(__file__).parents[1] / "inputs"
    assert (
        main(["score", f"{inputs / model}", "--records", f"{inputs / records}", "--output", "-"])
        == 0
    )
    rows = csv.DictReader(capfd.readouterr().out.splitlines())
    assert log_probs(rows) == [math.log(0.2 * 0.9), math.log(0.8 * 0.3)]


def test_unknown_states_on_request(score):
    data = "Flag,Dégât\nNA,NA\nTRUE,\n"
    rows, message = score(data, "--allow-invalid", "--target", "Code")
    assert [row["status"] for row in rows] == ["invalid", "ok"] and "1 invalid" in message
    assert "every cell" not in message
    assert log_probs(rows) == [math.nan, math.log(0.9)] and rows[0]["Code=01"] == "nan"
    assert log_probs(score(data, "--missing", "NA")[0]) == [math.log(0.3), math.log(0.9)]


def test_no_text_runs_as_a_formula(score):
    notes = ["=1+1", " @SUM(A1)", "-2+3", "+x", "\tx", "-2.5", "plain", "é"]
    data = "Flag,=note,status\n" + "".join(f"TRUE,{note},mine\n" for note in notes)
    rows, _ = score(data, "--keep", "=note", "--keep", "status")
    assert [row["'=note"] for row in rows] == ["'" + note for note in notes[:5]] + notes[5:]
    assert (rows[0]["status"], rows[0]["status#2"]) == ("ok", "mine")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_two_stray_quotes_swallow_no_record(score, end):
    lines = "Flag,size", 'TRUE,"two', 'lines"', 'TRUE,"big', 'FALSE,"small', "TRUE,other", ""
    rows, message = score(end.join(lines))
    assert rows is None and "line 4: a quote is never closed" in message
    rows, _ = score('Flag,size\nTRUE,"big\n""one"""\r\nFALSE,5" pipe\n')
    assert log_probs(rows) == [math.log(0.9), math.log(0.1)]


def test_feather_is_refused_by_name(score):
    assert "Feather" in score(b"ARROW1\0\0\xff\xff\xff\xff")[1]
