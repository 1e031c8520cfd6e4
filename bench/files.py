"""Large files of alarm records, and the command that scores them."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from bench.test_records import with_gaps
from bench.workloads import bnlearn, bnlearn_path
from tests.stream.cases import as_table

DISTINCT = 500_000  # records, which a larger file repeats
SCORE = """
import sys
from pdgfast.cli import main
status = main(sys.argv[1:])
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
sys.exit(status)
"""


def write_records(path, network, n):
    """`n` records with 40% of their cells missing. Returns the distinct ones."""
    model = bnlearn(network)
    records = with_gaps(model.solve().sample(min(n, DISTINCT), seed=0)).astype(np.int8)
    table = as_table(model, records)
    if path.suffix == ".csv":
        options = csv.WriteOptions(quoting_style="none")
        writer = csv.CSVWriter(pa.OSFile(str(path), "wb"), table.schema, write_options=options)
    else:
        writer = parquet.ParquetWriter(path, table.schema)
    with writer:
        for start in range(0, n, len(table)):
            writer.write_table(table[: n - start])
    return records


def score(network, paths, output, *options):
    """Run the command with one thread to a process. Returns its peak memory in MB, on Linux."""
    arguments = ["score", bnlearn_path(network), "--records", *paths, "--output", output, *options]
    start = ["-c", SCORE] if sys.platform == "linux" else ["-m", "pdgfast"]
    done = subprocess.run(
        [sys.executable, *start, *map(str, arguments), "--threads", "1"],
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return float(done.stdout or "nan") * 1024 / 1e6
