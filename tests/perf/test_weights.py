"""Weights and shares where the kernel did not take the samples that it was asked for."""

import struct

import perf_data as data
import pytest
from perf_data import Recording, pack, words
from recordings import folded, script
from support import unspool

THROTTLE, FREQUENCY = 5, 1 << 10


def test_the_share_of_lost_samples_is_of_all_that_were_recorded(tmp_path):
    made = Recording(events=("cycles", "instructions"))
    for pid, event in [(7, 1), (7, 2), *[(8, 1)] * 7]:
        made.sample(0x1000, pid=pid, event=event)
    made.add(data.LOST, words(1, 1))
    path = made.save(tmp_path)
    assert "9 samples, 1 lost (10.0%)" in script(path).stderr
    assert "2 samples, 1 lost (10.0%)" in script(path, "--pid", "7").stderr
    assert "1 sample, 1 lost (10.0%)" in unspool("export", "-i", path, "-o-", "--pid=7").stderr


def test_throttling_is_reported_and_stored(tmp_path):
    made = Recording()
    made.sample(0x1000)
    assert "throttled" not in script(made.save(tmp_path)).stderr
    for kind in (THROTTLE, THROTTLE + 1) * 2:
        made.add(kind, words(made.time, 1, 1))
    stored = tmp_path / "stored.data"
    warning = "the kernel throttled sampling 2 times"
    assert warning in unspool("export", "-i", made.save(tmp_path), "-o", stored).stderr
    assert warning in script(stored).stderr


@pytest.mark.parametrize(
    ("config", "flags", "asked", "reported", "weight"),
    [
        (0, 0, 500, 500, 10_000),
        (1, 0, 9_999, 9_999, 10_000),
        (0, 0, 10_001, 10_001, 10_001),
        (0, FREQUENCY, 200_000, 5_000, 10_000),
        (2, 0, 500, 500, 500),  # Page faults have no timer.
    ],
)
def test_the_timers_shortest_period(tmp_path, config, flags, asked, reported, weight):
    made, attribute = Recording(events=()), bytearray(data.attribute())
    struct.pack_into("<QQ", attribute, 8, config, asked)
    struct.pack_into("<Q", attribute, 40, data.SAMPLE_ID_ALL | flags)
    made.start += pack(data.ATTR, attribute + words(1))
    made.sample(0x1000, period=reported)
    assert [*folded(made.save(tmp_path)).values()] == [weight]
