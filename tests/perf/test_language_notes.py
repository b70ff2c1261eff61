"""A language's frames in a stored file, written from docs/stored-format.md alone."""

import gzip
import json

import pytest
from perf_data import words
from profiles import profiles
from recordings import folded, script
from stored_data import NAMES, DeepRecording, entry, note, uleb
from support import unspool

LANGUAGE_STEPS = 3
SHOWN, INTERNAL, REPLACED = 0, 1, 2
NATIVE = ["leaf", "even", "odd", "third", "main"]


def name(made, number, *levels):
    """Each level is a function, a file and a line."""
    data = b"".join(f"{a}\0{b}\0".encode() + uleb(line) for a, b, line in levels)
    made.records.append(note(NAMES, entry(6, words(number), "[toy]", len(data), data)))


def frame(number, may_be_stale=False):
    return uleb(may_be_stale << 2 | 3) + words(number)


def native(role, count=1):
    return uleb(count << 2 | role)


def add_sample(made, *steps, count=None, part_size=1000):
    time = made.time + 1000
    made.stack(NATIVE)
    data = uleb(len(steps) if count is None else count) + b"".join(steps)
    made.records[-1:-1] = [
        note(LANGUAGE_STEPS, uleb(offset) + data[offset : offset + part_size], time)
        for offset in range(0, len(data), part_size)
    ]


def first_stack(path, *options):
    return next(iter(folded(path, *options)))


@pytest.fixture
def made(tmp_path):
    made = DeepRecording(tmp_path)
    name(made, 11, ("inner", "a.toy", 3))
    name(made, 12, ("inlined", "b.toy", 300), ("outer", "a.toy", 9))
    return made


def test_steps_place_hide_and_replace_frames(made, tmp_path):
    steps = [native(SHOWN), frame(11), native(INTERNAL, 2), frame(12), native(REPLACED)]
    add_sample(made, *steps, part_size=5)
    made.stack(NATIVE)
    first = made.save(tmp_path)
    unspool("export", "-i", first, "-o", tmp_path / "again.data")
    plain = "deep;main;third;odd;even;leaf"
    for path in first, tmp_path / "again.data":
        assert [*folded(path)] == ["deep;main;outer;inlined;inner;leaf", plain]
        assert first_stack(path, "--no-inline") == "deep;main;outer;inner;leaf"
        everything = "deep;main;outer;inlined;odd;even;inner;leaf"
        assert first_stack(path, "--runtime-frames") == everything
        assert first_stack(path, "--max-stack", 2) == "deep;[cut: depth limit];inner;leaf"
        text = script(path, "-F", "ip,sym,dso,srcline").stdout
        assert " 0 inlined\n  b.toy:300 (inlined)\n" in text
        assert " 0 outer ([toy])\n  a.toy:9\n" in text


def test_every_format_has_the_language_and_the_source(made, tmp_path):
    add_sample(made, frame(11))
    path = made.save(tmp_path)
    for output in "out.pb.gz", "out.json":
        unspool("export", "-i", path, "-o", tmp_path / output)
    pprof = gzip.decompress((tmp_path / "out.pb.gz").read_bytes())
    assert all(string in pprof for string in (b"inner", b"a.toy", b"[toy]"))
    firefox = json.loads((tmp_path / "out.json").read_text())
    frames = firefox["threads"][0]["frameTable"]
    category = frames["category"][frames["line"].index(3)]
    assert firefox["meta"]["categories"][category]["name"] == "Language"


def test_each_run_of_stale_frames_is_labelled_and_counted(made, tmp_path):
    add_sample(made, frame(11, True), native(SHOWN), frame(11, True), frame(12), native(SHOWN))
    done = unspool("export", "-i", made.save(tmp_path), "-o", "-", "--no-inline")
    assert done.stdout.startswith("deep;main;third;odd;even;outer;[may be stale];inner;leaf;inner ")
    assert "100.0% (1) of those are under [may be stale]" in done.stderr


@pytest.mark.parametrize("damage", [{"count": 3}, {"count": 1 << 62}, {}])
def test_damaged_steps_leave_the_native_frames(made, tmp_path, damage):
    add_sample(made, native(INTERNAL), frame(11 if damage else 99), **damage)
    done = unspool("export", "-i", made.save(tmp_path), "-o", "-")
    assert done.stdout.startswith("deep;main;third;odd;even;leaf ")
    assert "the language's frames of 1 stacks are damaged or missing" in done.stderr


def test_names_survive_evictions(made, tmp_path):
    for number in range(100, 3100):
        name(made, number, (f"function_{number}", "x" * 200, 1))
    for number in [*range(100, 3100)] * 2:
        add_sample(made, frame(number))
    (profile,) = profiles(made.save(tmp_path), "-j2", "-b", 1 << 16)
    assert {f.name: f.self for f in profile.functions if f.self} == {
        f"function_{number}": 2 for number in range(100, 3100)
    }
