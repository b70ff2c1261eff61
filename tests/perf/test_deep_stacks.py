"""Stacks that are too deep for one record: storing them, reading them, and every output."""

import gzip
import json
import random
import re

import pytest
from perf_data import words
from profiles import TOOLS, profiles
from recordings import DWARF, ROOT_FRAMES, folded, record, script
from stored_data import COPY_RAN_OUT, FRAME_SIZE, DeepRecording, continuation
from support import UNSPOOL, compile_program, run, unspool

DEPTH = 500_000
CHAIN = ["leaf", "even", "odd"]


def line(stack, marker=None):
    """A stack, given leaf first, as folded text has it."""
    return ";".join(["deep", *([marker] if marker else []), *reversed(stack)])


def export(path, name, *options):
    unspool("export", "-i", path, "-o", path.parent / name, *options)
    return path.parent / name


def perf_reads(path, sample_count):
    """Gives the number of frames that perf has for each sample."""
    done = run("perf", "script", "-i", path, "-F", "tid,ip", "--max-stack", "9999")
    report = run("perf", "report", "-i", path, "--stdio", "-g", "none", "-n", "--sort", "comm")
    assert done.stderr == report.stderr == ""
    assert re.findall(r"# Samples: (\d+) ", report.stdout) == [str(sample_count)]
    return [block.count("\n\t") for block in done.stdout.split("\n\n")[:-1]]


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """A file that we stored, of one very deep stack, and that stack."""
    folder = tmp_path_factory.mktemp("deep")
    made = DeepRecording(folder)
    stack = made.recursion(DEPTH)
    return export(made.save(folder), "stored.data"), stack


def test_a_recursion_takes_a_few_kilobytes(deep):
    path, stack = deep
    assert path.stat().st_size < 5000
    assert folded(path) == {line(stack): 1}
    assert perf_reads(path, 1) == [256]


def test_script_and_the_iterator(deep):
    path, stack = deep
    assert script(path, "-F", "ip,sym").stdout.split()[1::2] == stack
    listed = run(TOOLS / "list_samples", path).stdout
    assert re.findall(r"\nsource\t(\w+)", listed) == stack


def test_the_model(deep):
    [profile] = profiles(deep[0])
    assert {f.name: (f.self, f.total, dict(f.callers)) for f in profile.functions} == {
        "leaf": (1, 1, {"even": 1}),
        "even": (0, 1, {"odd": 1}),
        "odd": (0, 1, {"even": 1, "main": 1}),
        "main": (0, 1, {}),
    }


def test_firefox_and_pprof(deep):
    path, stack = deep
    [thread] = json.loads(export(path, "deep.json").read_text())["threads"]
    functions = [thread["stringArray"][name] for name in thread["funcTable"]["name"]]
    names = [functions[function] for function in thread["frameTable"]["func"]]
    assert [names[frame] for frame in reversed(thread["stackTable"]["frame"])] == stack
    assert thread["stackTable"]["prefix"] == [None, *range(DEPTH + 1)]
    # pprof's locations are numbered as they first appear, from the root on.
    locations = bytes({"main": 1, "odd": 2, "even": 3, "leaf": 4}[name] for name in stack)
    assert locations in gzip.decompress(export(path, "deep.pb.gz").read_bytes())


@pytest.mark.parametrize("most", [100, 256, 257, 9000])
def test_max_stack_cuts_anywhere(deep, most):
    path, stack = deep
    assert folded(path, "--max-stack", most) == {line(stack[:most], "[cut: depth limit]"): 1}


def test_stitching_finds_the_stored_stack_pointers(tmp_path):
    made = DeepRecording(tmp_path)
    stack = made.recursion(DEPTH)
    made.stack(CHAIN, end=COPY_RAN_OUT, first_sp=1001 * FRAME_SIZE)
    joined = [*CHAIN, "[joined]", *stack[1003:]]
    stored = export(made.save(tmp_path), "stored.data")
    assert folded(stored, "--stitch") == {line(stack): 1, line(joined): 1}


def pieces_of(data, size=60000):
    return [(offset, data[offset : offset + size]) for offset in range(0, len(data), size)]


def test_stacks_with_no_cycle_go_in_notes(tmp_path):
    made, stacks, choice = DeepRecording(tmp_path), [], random.Random(1)
    for depth in (120_000, 7000, 130_000, 6000):
        outer = [*choice.choices(["even", "odd", "third", "leaf"], k=depth), "main"]
        rest = continuation(outer, 21 * FRAME_SIZE)
        made.stack(["leaf"] * 20, rest=rest, in_notes=pieces_of(rest))
        stacks.append(["leaf"] * 20 + outer)
    stored = export(made.save(tmp_path), "stored.data")
    assert 2 * 65536 < stored.stat().st_size < 300_000
    assert list(folded(stored)) == [line(stack) for stack in stacks]
    assert perf_reads(stored, 4) == [256, 256, 256, 6021]


def test_every_event_of_an_allocation_gets_the_frames_in_its_notes(tmp_path):
    made = DeepRecording(tmp_path, events=("alloc-bytes", "live-bytes", "heap-changes"))
    rest = continuation(["odd", "main"], 4 * FRAME_SIZE)
    made.stack(CHAIN, rest=rest, in_notes=[(0, rest)], payload=words(0x5000, 1))
    stored = export(made.save(tmp_path), "stored.data")
    for event in ("alloc-bytes", "live-bytes"):
        assert folded(stored, "--event", event) == {line([*CHAIN, "odd", "main"]): 1}


GOOD = continuation(["even", "odd", (1000, 2), "odd"], 4 * FRAME_SIZE)
OTHER = continuation(["odd", "even", (1000, 2), "even"], 4 * FRAME_SIZE)
DAMAGE = {
    "no notes": (GOOD, []),
    "no first piece": (GOOD, pieces_of(GOOD, 8)[1:]),
    "no last piece": (GOOD, pieces_of(GOOD, 8)[:-1]),
    "a piece left out": (GOOD, pieces_of(GOOD, 4)[::2]),
    "another stack's": (GOOD, [(0, OTHER)]),
    "a changed byte": (GOOD, [(0, GOOD[:-1] + b"\1")]),
    "a step cut short": (GOOD[:-1], None),
    "a repeat of nothing": (continuation([(5, 1)], 0), None),
    "a repeat from too far": (continuation(["odd", (5, 2)], 0), None),
    "a repeat of itself": (continuation(["odd", (5, 0)], 0), None),
    "too many for its chain": (continuation(["odd", (3 * 8192, 1)], 0), None),
    "a count that wraps": (continuation(["odd", (2**64 - 1, 1)], 0), None),
}


@pytest.mark.portable
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_continuation_leaves_a_cut_stack(tmp_path, damage):
    made, sound = DeepRecording(tmp_path), continuation(["odd", "main"], 4 * FRAME_SIZE)
    made.stack(CHAIN, rest=GOOD, in_notes=[(0, GOOD)])  # The next must not take this one's.
    made.stack(CHAIN, rest=DAMAGE[damage][0], in_notes=DAMAGE[damage][1])
    made.stack(CHAIN, rest=sound, in_notes=pieces_of(sound, 5))
    done = unspool("export", "-i", made.save(tmp_path), "-o-")
    assert done.stdout.splitlines()[1:] == [
        line(CHAIN, "[cut: bad data]") + " 1",
        line([*CHAIN, "odd", "main"]) + " 1",
    ]
    assert "the outer frames of 1 deep stacks are damaged or missing" in done.stderr


@pytest.mark.unsanitized(reason="It limits the program's memory.")
def test_many_deep_samples_need_little_memory(tmp_path):
    made = DeepRecording(tmp_path)
    for i in range(40):
        made.recursion(DEPTH - 2 * i)
    path = made.save(tmp_path)
    done = run(
        "time", "-f%M", UNSPOOL, "export", "--quiet", "-i", path, "-o", tmp_path / "again.data"
    )
    assert int(done.stderr) < 200_000  # All at once, the frames would take 640 MB.


def test_a_real_stack_of_7500_frames(tmp_path):
    program = compile_program(tmp_path, "narrow_frames.c")
    path = record(tmp_path, program, "7500", options=f"{DWARF},65528 -F 199")
    stacks = folded(path)
    whole = ["narrow_frames", *reversed(ROOT_FRAMES), *["descend"] * 7500, "spin"]
    in_spin = [
        re.sub(r"(_impl|@@[^;]*);", ";", stack) for stack in stacks if stack.endswith(";spin")
    ]
    assert in_spin == [";".join(whole)]
    stored = export(path, "stored.data")
    assert folded(stored) == stacks
    assert script(stored).stdout == script(path).stdout
