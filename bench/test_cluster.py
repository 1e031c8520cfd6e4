"""One job of about a minute on one worker and on two, start-up included."""

import shutil

import pytest

from bench.files import score, write_records

RECORDS = 8_000_000
NETWORK = "insurance"
TARGETS = "--target", "Age", "--target", "PropCost"
WAYS = {"pdgfast": 2, "one worker": 1}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "in.parquet"
    write_records(path, NETWORK, RECORDS)
    yield path
    shutil.rmtree(path.parent)


@pytest.mark.parametrize("who", WAYS)
def test_workers(benchmark, source, who):
    benchmark.group = f"pdgfast score --workers 2, on one file of {RECORDS:,} {NETWORK} records"
    benchmark.extra_info.update(case="log_prob and two targets", who=who)
    arguments = NETWORK, [source], source.parent / who, *TARGETS, "--workers", WAYS[who]
    benchmark.pedantic(score, arguments, rounds=1)
