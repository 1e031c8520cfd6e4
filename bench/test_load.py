"""Reading BIF files, beside pyAgrum, and how the time grows with the file."""

import gzip
import re

import numpy as np
import pytest

import pdgfast as pf
from bench.workloads import bnlearn, bnlearn_path


def text_of(name):
    return gzip.decompress(bnlearn_path(name).read_bytes()).decode()


@pytest.mark.parametrize("who", ["pdgfast", "pyAgrum"])
@pytest.mark.parametrize("name", ["munin", "diabetes"])
def test_load(benchmark, tmp_path, name, who):
    read = pf.load if who == "pdgfast" else pytest.importorskip("pyagrum").loadBN
    path = tmp_path / f"{name}.bif"  # pyAgrum reads no gzip
    path.write_text(text_of(name))
    benchmark.group = "Loading a BIF file"
    benchmark.extra_info.update(case=f"{name} ({path.stat().st_size / 1e6:.1f} MB)", who=who)
    loaded = benchmark.pedantic(read, (str(path),), rounds=5, warmup_rounds=1)
    model = loaded if who == "pdgfast" else pf.from_pyagrum(loaded)
    for child, edge in bnlearn(name).edges.items():
        assert model.edges[child].given == edge.given
        np.testing.assert_allclose(model.edges[child].table, edge.table, atol=1e-6)


@pytest.mark.parametrize("copies", [1, 4, 16])
def test_load_per_megabyte(benchmark, tmp_path, copies):
    text, names = text_of("munin"), bnlearn("munin").variables
    pieces = re.split(r"(\w+)", text[text.index("variable") :])
    path = tmp_path / "copies.bif"
    path.write_text("".join(f"{p}_{i}" if p in names else p for i in range(copies) for p in pieces))
    megabytes = path.stat().st_size / 1e6
    benchmark.group = "Loading a BIF file, per megabyte"
    model = benchmark.pedantic(pf.load, (path,), rounds=3)
    assert len(model.edges) == copies * len(names)
    benchmark.extra_info.update(case=f"{copies} × munin ({megabytes:.1f} MB)", who="pdgfast")
    if benchmark.stats:
        benchmark.extra_info["seconds"] = benchmark.stats["min"] / megabytes
