import numpy as np
import pytest

import pdgfast as pf
from pdgfast.model.names import Matcher
from pdgfast.model.records import encode

VARIABLES = {"Damage": ("None", "NA", "Mild"), "Flag": ("TRUE", "FALSE"), "Code": ("01", "1", "x")}
COLUMNS = {
    " code ": ["01", "1.0", "", "X"],
    "note": ["a", "b", "c", "d"],
    "Damage": ["None", "NA", None, " mild"],
    "Flag": [True, False, True, None],
}
POSITIONS = [[0, 0, 0], [1, 1, 1], [-1, 0, -1], [2, -1, 2]]


def forms(columns):
    pd, pa = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    table = pa.table(columns)
    coded = pa.table({name: pa.array(c).dictionary_encode() for name, c in columns.items()})
    yield from (columns, table.to_pylist(), table, table.to_batches()[0], coded)
    yield pa.concat_tables([coded.slice(0, 1), coded.slice(1)])
    yield from (pd.DataFrame(columns), pd.DataFrame(columns).astype("category"))
    yield table.to_pandas(types_mapper=pd.ArrowDtype)


def test_every_form_of_table_gives_the_same_positions():
    for records in forms(COLUMNS):
        assert encode(VARIABLES, records).tolist() == POSITIONS


def test_numbers_in_a_table_are_states_unless_encoded():
    variables = {"Rooms": ("1", "2", "10")}
    for records in forms({"Rooms": [1.0, None, 2.0]}):
        assert encode(variables, records).ravel().tolist() == [0, -1, 1]
        assert encode(variables, records, encoded=True).ravel().tolist() == [1, -1, 2]


def test_an_unknown_state_names_the_first_row_its_column_and_the_states():
    for records in forms({"Damage": ["NA", "NA", "bad"], "Flag": ["TRUE", "maybe", "TRUE"]}):
        with pytest.raises(pf.InputError, match=r"row 1, column 'Flag'.*'maybe'.*'TRUE', 'FALSE'"):
            encode(VARIABLES, records)


def test_empty_columns_and_slices_of_arrow():
    pa = pytest.importorskip("pyarrow")
    flags = pa.array(["TRUE", None, "FALSE"] * 9).dictionary_encode()
    table = pa.table({"Flag": flags, "Code": pa.nulls(27), "Damage": pa.nulls(27, pa.string())})
    assert encode(VARIABLES, table.slice(10, 3)).tolist() == [[-1, i, -1] for i in (-1, 1, 0)]
    assert encode(VARIABLES, pa.Table.from_batches([], table.schema)).shape == (0, 3)


def test_an_exact_column_goes_before_a_near_one():
    assert encode(VARIABLES, {"flag": ["?"], "Flag": ["FALSE"]}).tolist() == [[-1, 1, -1]]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u8"])
def test_an_integer_array_is_not_copied(dtype):
    array = np.ones((6, 3), dtype)[::2]
    assert np.shares_memory(encode(VARIABLES, array), array)


def test_masked_cells_are_missing():
    array = np.ma.array([[1, 9, 2]], mask=[[0, 1, 0]], dtype=">u2")
    assert encode(VARIABLES, array).tolist() == [[1, -1, 2]]


def test_integer_states_make_an_array_ambiguous():
    with pytest.raises(pf.InputError, match="encoded=True"):
        encode({"Rooms": ("1", "2")}, [[1]])
    assert encode({"Rooms": ("1", "2")}, [[1]], encoded=True).tolist() == [[1]]
    assert encode({"Rooms": ("0", "1")}, [[1]]).tolist() == [[1]]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([[0, 0, 0], [0, 2, 0]], "row 1, column 'Flag': 2 is not"),
        ([[0, 0, -2]], "row 0, column 'Code'"),
        (np.full((1, 3), 255, np.uint8), "255 is not"),
        (np.zeros((2, 3)), "float64"),
        (np.zeros((2, 3), bool), "bool"),
        ([0, 0, 0], r"\(B, 3\)"),
        ([[0], [0, 1]], "integer array"),
        ("records.csv", "not str"),
        ({"other": [1]}, "no column matches"),
        ({"flag": ["TRUE"], "FLAG": ["TRUE"]}, "more than one column"),
        ({"Flag": "TRUE"}, "in a list"),
        ({"Flag": ["TRUE"], "Code": []}, "differ in length"),
    ],
)
def test_bad_records(records, message):
    with pytest.raises(pf.InputError, match=message):
        encode(VARIABLES, records)


@pytest.mark.parametrize(
    ("state", "same", "different"),
    [
        ("1", ["1E+00", "1.00e0", "10E-1", "0.1e1"], ["01", "01E+00", "1.5E+00", "1E+999", "1E"]),
        ("01", ["01.0"], ["1", "1E+00"]),
        ("-150", [" -1.5E+02"], ["1.5E+02", "-1.5E+01"]),
        ("0", ["0.00E+00", "0e5"], ["1E-999"]),
        ("9007199254740993", ["9.007199254740993E+15"], ["9.007199254740992E+15"]),
        ("caf\u00e9", ["cafe\u0301", "CAFE\u0301"], ["cafe", "cafe\u0300"]),
        ("x\u00b2", ["X\u00b2"], ["x2"]),
    ],
)
def test_loose_matches(state, same, different):
    assert all(Matcher([state]).find(text) == Matcher([text]).find(state) == 0 for text in same)
    assert all(Matcher([state]).find(text) is None for text in different)
