"""`pdgfast score` on one thread, start-up included, beside the least that it has to do."""

import pytest
from pyarrow import csv, parquet

from bench.files import DISTINCT, score, write_records
from bench.workloads import bnlearn

RECORDS = 5_000_000
GROUP = f"pdgfast score on {RECORDS:,} alarm records with 40% of cells missing"
CASES = {  # input, output
    "CSV to CSV": ("in.csv", "out.csv"),
    "CSV to Parquet": ("in.csv", "out.parquet"),
    "Parquet to Parquet": ("in.parquet", "out.parquet"),
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stream")
    for name in ("in.csv", "in.parquet"):
        records = write_records(folder / name, "alarm", RECORDS)
    yield folder, records
    for path in folder.iterdir():
        path.unlink()


@pytest.mark.parametrize("case", CASES)
def test_score(benchmark, inputs, case):
    source, output = (inputs[0] / name for name in CASES[case])
    benchmark.group = GROUP
    memory = benchmark.pedantic(score, ("alarm", [source], output), rounds=1)
    benchmark.extra_info.update(case=case, who="pdgfast", note=f"{memory:.0f} MB")


@pytest.mark.parametrize("case", CASES)
def test_read_and_kernel(benchmark, inputs, case):
    """pyarrow reads batch by batch, which is faster than keeping the table. Nothing is written."""
    source, records, solution = inputs[0] / CASES[case][0], inputs[1], bnlearn("alarm").solve()

    def read_and_kernel():
        if source.suffix == ".csv":
            batches = csv.open_csv(source, csv.ReadOptions(use_threads=False))
        else:
            batches = parquet.ParquetFile(source).iter_batches(use_threads=False)
        assert sum(map(len, batches)) == RECORDS
        for _ in range(RECORDS // DISTINCT):
            solution.log_prob(records, encoded=True, n_threads=1)

    benchmark.group = GROUP
    benchmark.extra_info.update(case=case, who="pyarrow read and kernel")
    benchmark.pedantic(read_and_kernel, rounds=1)


@pytest.mark.parametrize("n", [RECORDS, RECORDS * 10])
def test_memory(benchmark, inputs, n):
    source = inputs[0] / "sized.parquet"
    write_records(source, "alarm", n)
    benchmark.group = "pdgfast score on one Parquet file, by its size"
    memory = benchmark.pedantic(score, ("alarm", [source], inputs[0] / "out.parquet"), rounds=1)
    benchmark.extra_info.update(case=f"{n:,} records", who="pdgfast", note=f"{memory:.0f} MB")
