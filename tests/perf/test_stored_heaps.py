"""Recordings of allocations, as stored/remake-heap made them."""

import re
import struct
from pathlib import Path

import pytest
from heaps import EVENTS, OF_FAMILY, stacks, under
from recordings import folded
from support import ROOT, run, unspool

pytestmark = pytest.mark.portable


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("tar", "-xf", ROOT / "tests/stored/heap.tar.xz")


def totals(path):
    return re.search("alloc-bytes .*", unspool("export", "-i", path, "-o-").stderr)[0]


@pytest.mark.parametrize("path", ["heap.data", "log.data"])
def test_all_four_events_survive_being_stored_again(path):
    unspool("export", "-i", path, "-o", "again.data")
    for column, event in enumerate(EVENTS):
        for each in (path, "again.data"):
            weights = folded(each, "--event", event, "--symfs", ".")
            assert {site: under(weights, site) for site in OF_FAMILY} == {
                site: row[column] for site, row in OF_FAMILY.items()
            }
    assert totals(path) == totals("again.data") == totals("heap.data")


def test_the_heap_over_time_is_kept():
    sums = [sum(stacks(event, "heap.data").values()) for event in EVENTS]
    feature = Path("heap.data").read_bytes().split(struct.pack("<4Q", *sums))[1]
    times, sizes = zip(*struct.iter_unpack("<2Q", feature), strict=True)
    assert list(times) == sorted(times) and (max(sizes), sizes[-1]) == (sums[3], 0)
    paths = ["heap.data", "log.data"]
    pages = [unspool("export", "-i", path, "--format=html", "-o-").stdout for path in paths]
    stored, worked_out = (re.search(r'"heapBytes":"([^"]*)', page)[1] for page in pages)
    assert stored == worked_out and len(stored) > 10


def test_perf_reads_the_same_weights():
    lines = run("perf", "script", "-f", "-i", "heap.data", "-G", "-F", "period,event").stdout
    rows = [line.split() for line in lines.splitlines()]
    for event in EVENTS:
        theirs = sum(int(period) for period, name in rows if name == f"{event}:")
        assert theirs == sum(stacks(event, "heap.data").values())
    run("perf", "report", "-f", "--stdio", "-i", "log.data")
