"""A model and files of records for the tests of streaming and of clusters."""

import numpy as np
import pytest

import pdgfast as pf
from pdgfast.cli import main
from tests.query.record_cases import random_network, random_records

pa = pytest.importorskip("pyarrow")
csv = pytest.importorskip("pyarrow.csv")
parquet = pytest.importorskip("pyarrow.parquet")


def as_table(model, records):
    """Integer records as text states, with nulls for the missing cells."""
    columns = zip(model.variables.items(), records.T, strict=True)
    return pa.table({v: pa.array(s).take(pa.array(c, mask=c < 0)) for (v, s), c in columns})


class Files:
    """A network, and its records in a CSV file, a Parquet file and another CSV file."""

    def __init__(self, folder, n=900):
        network = random_network(0, 12, zeros=0.05, states=(2, 3))
        self.model_path, self.folder = folder / "model.json", folder
        network.save(self.model_path)
        self.model = pf.load(self.model_path)
        self.records = random_records(0, self.model, n)
        self.table = as_table(self.model, self.records).append_column("id", [np.arange(n) + 7])
        self.paths = [folder / name for name in ("a.csv", "b.parquet", "c.csv")]
        csv.write_csv(self.table[: n // 9], self.paths[0])
        parquet.write_table(self.table[n // 9 : -n // 9], self.paths[1], row_group_size=n // 3)
        csv.write_csv(self.table[-n // 9 :], self.paths[2])

    def command(self, output, *more):
        inputs = ["--records", *self.paths, "--output", self.folder / output]
        return list(map(str, ["score", self.model_path, *inputs, "--target", "X3", *more]))

    def score(self, output, *more):
        return main(self.command(output, *more))

    def parts(self, output):
        return {path.name: path.read_bytes() for path in (self.folder / output).glob("part-*")}

    def check(self, output):
        """The output is, to the bit, what the methods give for all the records at once."""
        path = self.folder / output
        table = csv.read_csv(path) if ".csv" in output else parquet.read_table(path)
        solution = self.model.solve()
        log_prob = solution.log_prob(self.records)
        assert table["row"].to_pylist() == list(range(len(self.records)))
        np.testing.assert_array_equal(table["log_prob"], log_prob)
        assert table["status"].to_pylist() == [
            "ok" if x > -np.inf else "impossible" for x in log_prob
        ]
        for state, column in enumerate(solution.predict_proba(self.records, "X3")["X3"].T):
            np.testing.assert_array_equal(table[f"X3={state}"], column)
        return table
