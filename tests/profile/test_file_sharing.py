"""One build id under two paths: its tables are read once, and each path keeps its own names."""

import os
import shutil

import pytest
from machine import Machine
from recordings import names, samples_of
from support import UNSPOOL, run

WHOLE = ["work_0000", "_start"]


@pytest.fixture
def paths(tmp_path):
    """The recording runs the first file, the second, and the first again. Only the first exists."""
    machine, other = Machine(tmp_path, 1), tmp_path / "other"
    other.mkdir()
    for pid, machine.folder in enumerate([tmp_path, other, tmp_path], 11):
        machine.start_process(pid, 0)
        machine.take_sample(pid)
    return machine.save(tmp_path), tmp_path / "0", other / "0"


def split_off_debug_file(binary, debug_file):
    run("objcopy", "--only-keep-debug", binary, debug_file)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", binary)


def files_opened(recording):
    trace = recording.with_name("trace")
    traceable = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # The leak checker uses ptrace too.
    strace = ["strace", "-fz", "-e", "trace=openat", "-o", trace]
    run(*strace, UNSPOOL, "script", "--jobs=1", "-i", recording, env=traceable)
    return trace.read_text()


@pytest.mark.parametrize("make_second", [shutil.copy, os.link, lambda *_: None])
def test_the_second_path_shares_the_tables_of_the_first(paths, make_second):
    recording, first, second = paths
    split_off_debug_file(first, first.with_name("0.debug"))
    make_second(first, second)
    shutil.copy(first.with_name("0.debug"), second.parent)
    samples = samples_of(recording, "--jobs=1")
    assert [names(sample) for sample in samples] == [WHOLE] * 3
    modules = [{frame.module for frame in sample.frames} for sample in samples]
    assert modules == [{str(first)}, {str(second)}, {str(first)}]
    opened = files_opened(recording)
    assert opened.count('/0.debug"') == 1
    assert (f'"{second}"' in opened) == (make_second is shutil.copy)  # To compare the two.


def test_the_same_code_under_other_names(paths):
    """A build id leaves out the symbol table."""
    recording, first, second = paths
    run("strip", "--strip-debug", first)
    second.write_bytes(first.read_bytes().replace(b"work_0000", b"play_0000"))
    assert [names(s)[0] for s in samples_of(recording)] == ["work_0000", "play_0000", "work_0000"]


@pytest.mark.parametrize("make_second", [shutil.copy, os.link])
def test_a_debug_file_beside_only_the_second(paths, make_second):
    recording, first, second = paths
    split_off_debug_file(first, second.with_name("0.debug"))
    make_second(first, second)
    assert names(samples_of(recording)[1]) == WHOLE


def test_an_unstripped_second(paths):
    recording, first, second = paths
    shutil.copy(first, second)
    run("strip", first)
    assert names(samples_of(recording)[1]) == WHOLE
