"""The library's events, samples and profiles, against what the program prints and known weights."""

import re
from collections import Counter
from itertools import pairwise

import pytest
from perf_data import Recording
from profiles import TOOLS, events_and_samples, profiles
from recordings import folded, script
from support import BUILD, PROGRAMS, ROOT, compile_program, run, symbol_address

pytestmark = [pytest.mark.threads, pytest.mark.portable]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    run("tar", "-xf", ROOT / "tests/stored/arm.tar.xz", "-C", folder)
    run("tar", "-xf", ROOT / "examples/demo/recording.tar.xz", "-C", folder)
    (folder / "primes").rename(folder / "symfs/primes")
    return folder


RECORDINGS = ["perf.data", "go-allocate.data", "thumb-in_handler.data"]


def as_script(sample):
    """The text of `script -F comm,pid,tid,time,period,sym,srcline --ns`, without its spaces."""
    seconds, nanoseconds = divmod(sample.time, 10**9)
    text = f"{sample.thread}{sample.pid}/{sample.tid}{seconds}.{nanoseconds:09}:{sample.weights[0]}"
    for frame in sample.frames:
        for level, source in enumerate(frame.sources or [None], 1 - len(frame.sources)):
            text += (source and source.function) or "[unknown]"
            text += f"{source.file.split('/')[-1]}:{source.line}" if source and source.file else ""
            text += "(inlined)" if level < 0 else ""
    return text.replace(" ", "")


@pytest.mark.parametrize("name", RECORDINGS)
def test_samples_hold_what_script_prints(stored, name):
    fields = ["-F", "comm,pid,tid,time,period,ip,sym,srcline", "--ns"]
    text = script(stored / name, "--symfs", stored / "symfs", *fields).stdout
    without_addresses = re.sub(r"\t *[0-9a-f]+ |\n  \S+\[[0-9a-f]+\]", "", text)
    expected = ["".join(block.split()) for block in without_addresses.split("\n\n")[:-1]]
    _, samples = events_and_samples(stored / name, stored / "symfs")
    assert len(samples) > 20
    assert [as_script(sample) for sample in samples] == expected


def totals_of(stacks):
    """Self, total and calls, by name, from folded stacks."""
    own, total, calls = Counter(), Counter(), Counter()
    for stack, weight in stacks.items():
        frames = stack.split(";")[1:]
        own[frames[-1]] += weight
        total.update(dict.fromkeys(frames, weight))
        calls.update(dict.fromkeys(pairwise(frames), weight))
    return own, total, calls


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_profile_adds_up_the_folded_stacks(stored, name):
    stacks = folded(stored / name, "--symfs", stored / "symfs")
    own, total, calls = totals_of(stacks)
    [profile] = profiles(stored / name, "-s", stored / "symfs")
    functions = profile.functions
    assert profile.total == sum(stacks.values())
    assert {f.name: (f.self, f.total) for f in functions} == {f: (own[f], total[f]) for f in total}
    assert {(caller, f.name): weight for f in functions for caller, weight in f.callers} == calls
    assert {(f.name, callee): weight for f in functions for callee, weight in f.callees} == calls
    assert functions == sorted(functions, key=lambda f: (-f.self, -f.total, f.name))
    for listed in [f.callers for f in functions] + [f.callees for f in functions]:
        assert listed == sorted(listed, key=lambda call: (-call[1], call[0]))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("fixed"), "subject.c", "gcc -O0 -g -no-pie")


@pytest.fixture
def made(tmp_path, program):
    """leaf under inner, under outer and inner again, weighs 5. inner under outer weighs 2."""
    leaf, inner, outer = (symbol_address(program, name) + 8 for name in ("leaf", "inner", "outer"))
    recording = Recording(events=("cpu-clock", "offcpu-time"))
    recording.name("subject")
    recording.map(0x401000, 0x2000, program, offset=0x1000)
    recording.sample(leaf, inner, outer, inner, outer, period=5)
    recording.sample(0x10, event=2, period=100, pid=8)
    recording.sample(inner, outer, period=2)
    return recording.save(tmp_path)


def test_events_states_and_what_is_unknown(made, program):
    with made.open("rb") as stream:
        events, [first, blocked, _] = events_and_samples("-", stdin=stream)
    assert events == [
        ["cpu-clock", "cpu-clock/nanoseconds", "samples/count"],
        ["offcpu-time", "offcpu-time/nanoseconds", "samples/count"],
    ]
    assert first[2:9] == ("subject", 7, 7, -1, 0, "none", [5, 1])
    assert [frame[1:4] for frame in first.frames[:2]] == [
        (False, "registers", str(program)),
        (True, "frame pointer", str(program)),
    ]
    assert first.frames[0].sources[0][:2] == ("leaf", str(PROGRAMS / "subject.c"))
    assert blocked[2:] == ("", 8, 8, -1, 2, "none", [100, 1], [(0x10, False, "registers", "", [])])


def test_recursion_counts_once(made, program):
    [profile] = profiles(made)
    assert profile[:4] == ("cpu-clock", "nanoseconds", 7, 2)
    assert profile.functions == [
        ("leaf", str(program), 5, 5, [("inner", 5)], []),
        ("inner", str(program), 2, 7, [("outer", 7)], [("leaf", 5), ("outer", 5)]),
        ("outer", str(program), 0, 7, [("inner", 5)], [("inner", 7)]),
    ]


def test_choosing_the_event_and_the_weight(made):
    [profile] = profiles(made, "-e", "offcpu-time", "-c")
    assert profile[:4] == ("offcpu-time", "count", 1, 1)
    assert profile.functions == [("[unknown]", "", 1, 1, [], [])]
    tool = TOOLS / "print_profiles"
    assert "it leaves out 1 samples of offcpu-time" in run(tool, made).stderr
    refusal = run(tool, "-e", "x", made, status=1).stderr
    assert "it has no event 'x', only cpu-clock, offcpu-time" in refusal


def test_feeding_in_steps_and_resetting(stored):
    path, options = stored / "go-allocate.data", ["-s", stored / "symfs", "-j3"]
    [whole] = profiles(path, *options)
    growing = profiles(path, *options, "-n100")
    assert [step.sample_count for step in growing[:-1]] == [
        *range(100, whole.sample_count + 1, 100)
    ]
    assert len(growing) > 3 and growing[-1].functions == whole.functions

    parts = profiles(path, *options, "-n100", "-r")
    assert parts[0].functions == growing[0].functions
    added = Counter()
    for function in (function for part in parts for function in part.functions):
        added.update({(function.name, "self"): function.self, function.name: function.total})
    assert added == Counter(
        {(f.name, "self"): f.self for f in whole.functions}
        | {f.name: f.total for f in whole.functions}
    )


def test_the_example(made, tmp_path):
    example = BUILD / "examples/samples"
    assert len((ROOT / "examples/samples.c").read_text().splitlines()) < 60
    assert run(example, made).stdout.splitlines()[1:] == [
        " 71.43%  71.43%  leaf  <- inner",
        " 28.57% 100.00%  inner  <- outer",
        "  0.00% 100.00%  outer  <- inner",
    ]
    assert "absent" in run(example, tmp_path / "absent", status=1).stderr
