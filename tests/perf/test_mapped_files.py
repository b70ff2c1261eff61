"""The program maps a recording a few megabytes at a time, where the library's default copies it."""

import os
import random
import subprocess

import pytest
from perf_data import Recording
from recordings import script
from support import UNSPOOL


def numbered_samples(folder, sizes, round_length):
    """Each sample's tid is its number, from 1."""
    made = Recording()
    for number, size in enumerate(sizes, 1):
        made.sample(0x1000, tid=number, more=bytes(size))
        if number % round_length == 0:
            made.end_round()
    return made.save(folder)


def numbers(text):
    return list(map(int, text.split()))


@pytest.mark.portable
@pytest.mark.parametrize("round_length", [50, 10**6])  # With no rounds, records are read twice.
def test_records_of_any_size_straddle_the_mappings(tmp_path, round_length):
    sizes = random.Random(1).choices([0, 8, 8192, 65000, 65456], k=2600)
    path = numbered_samples(tmp_path, sizes, round_length)
    assert path.stat().st_size > 64 << 20
    assert numbers(script(path, "-F", "tid").stdout) == list(range(1, 2601))

    os.truncate(path, path.stat().st_size - 16)
    done = script(path, "-F", "tid")
    assert numbers(done.stdout) == list(range(1, 2600)) and "cut short at byte" in done.stderr


def test_a_file_that_shrinks_meanwhile_fails_the_reading(tmp_path):
    path = numbered_samples(tmp_path, [200] * 60_000, 100)
    command = [UNSPOOL, "script", "--jobs=2", "-F", "tid,time,period,event", "-i", path]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True) as reader:
        reader.stdout.read(200_000)  # The rest is more than the pipe holds, so the reader waits.
        os.truncate(path, 0)
        reader.stdout.read()
        assert f"{path}: it changed while it was being read" in reader.stderr.read()
    assert reader.returncode == 1
