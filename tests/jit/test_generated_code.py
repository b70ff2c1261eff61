"""Recordings of code made at run time: real runtimes, a toy JIT, and logs that are written here."""

import random
import re
import struct
import subprocess
from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest
from frame_pointers import by_frame_pointers
from perf_data import FORK, Recording
from recordings import (
    AS_IT_COMES,
    DWARF,
    ROOT_FRAMES,
    names,
    parse,
    record,
    record_command,
    samples_of,
    script,
)
from support import BUILD, PROGRAMS, need, run, symbol_address, unavailable

JIT = BUILD / "tests/tools/in_process/tiny_jit"
RUNTIMES = PROGRAMS / "runtimes"
LARGE_COPIES = f"{DWARF},65528"
JAVA = ["java", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions"]
JAVA += ["-XX:+DumpPerfMapAtExit", "-XX:-UsePerfData", "-cp", ".", "Busy", "1500"]


def is_generated(frame):
    return bool(re.search(r"/(perf-\d+\.map|jit-\d+\.dump|jitted-[\d-]+\.so)$", frame.module))


def generated_calls(frames):
    """The generated frames past the leaf."""
    return [frame for frame in frames[1:] if is_generated(frame)]


def keeps_frame_pointers(sample):
    """Up to its oldest generated frame. The system's libraries use rbp for other things."""
    oldest = max(i for i, frame in enumerate(sample.frames) if is_generated(frame))
    return all(
        is_generated(frame) or re.search(r"/(node|libnode.so.*|libjvm.so)$", frame.module)
        for frame in sample.frames[:oldest]
    )


def check_runtime(path, function, roots):
    samples, chains = samples_of(path), samples_of(by_frame_pointers(path))
    for module in {frame.module for sample in samples for frame in sample.frames}:
        if module.startswith("/tmp/perf-"):
            Path(module).unlink(missing_ok=True)

    pairs = [p for p in zip(samples, chains, strict=True) if any(map(is_generated, p[0].frames))]
    assert len(pairs) > 200
    whole = [pair for pair in pairs if names(pair[0])[-1] in roots]
    assert len(whole) >= 0.99 * len(pairs)
    nameless = [
        s for s, _ in pairs if any(is_generated(f) and f.name == "[unknown]" for f in s.frames)
    ]
    assert len(nameless) <= 0.01 * len(pairs)

    comparable = [pair for pair in whole if keeps_frame_pointers(pair[0])]
    assert sum(function in str(generated_calls(s.frames)) for s, _ in comparable) > len(pairs) / 3
    for ours, theirs in comparable:
        # As in perf's text, an unwound caller has the address before its return address.
        calls = [frame._replace(address=frame.address - 1) for frame in theirs.frames]
        # Frame pointers skip the caller of a function that has made no frame, as may its caller.
        assert generated_calls(calls) in [generated_calls(ours.frames[n:]) for n in range(3)]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, flag):
    command = [need("node"), flag, RUNTIMES / "busy.js", "1500"]
    options = f"-k mono -F 499 {LARGE_COPIES}"
    path = record(tmp_path, *command, options=options, piped=True, cwd=tmp_path)
    check_runtime(path, "outer", ["_start"])
    if flag == "--perf-prof":
        text = script(path, "--no-inline", "-F", "+srcline").stdout
        lines = re.findall(r"[*^]fibonacci .*\n  busy.js:(\d+)", text)
        assert len(lines) > 20 and set(map(int, lines)) <= {*range(4, 13)}


@pytest.mark.slow
def test_java(tmp_path):
    run("javac", "-d", tmp_path, RUNTIMES / "Busy.java")
    path = record(tmp_path, *JAVA, options=f"-F 499 {LARGE_COPIES}", piped=True, cwd=tmp_path)
    check_runtime(path, "Busy.", ["clone3", "__clone3", "clone", "__clone"])


# ---- A toy JIT, with no frame pointers ----


def stacks_in_time_order(samples):
    inner = [names(s) for s in samples if s.frames[0].name in ("first", "second")]
    assert len(inner) > 20
    return [[name for name in stack if name != "run_logged"] for stack, _ in groupby(inner)]


TOY_STACKS = [[name, "native", "outer", "run", *ROOT_FRAMES] for name in ("first", "second")]


def record_toy(folder, way, options=f"-k mono {DWARF}"):
    return record(folder, JIT, "log", way, options=options, cwd=folder)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["reuse", "move", "mprotect", "memfd"])
def test_a_jitdump_gives_names_lines_and_tables_in_time(tmp_path, way):
    path = record_toy(tmp_path, way)
    done = script(path, "--no-inline")
    assert stacks_in_time_order(parse(done.stdout)) == TOY_STACKS
    assert "jit-" not in done.stderr and "guess" not in done.stderr
    lines = Counter(
        re.findall(r" (\w+)\+\S+ \S+\n  toy.src:(\d)", script(path, "-F+srcline").stdout)
    )
    assert {line for line, n in lines.items() if n > 5} == {
        ("first", "2"),
        ("second", "2"),
        ("outer", "3"),
    }


@pytest.mark.slow
def test_the_files_of_perf_inject(tmp_path):
    path, injected = record_toy(tmp_path, "reuse"), tmp_path / "injected.data"
    run("perf", "inject", "--jit", "-i", path, "-o", injected, cwd=tmp_path)
    next(tmp_path.glob("jit-*.dump")).unlink()
    samples = samples_of(injected)
    assert stacks_in_time_order(samples) == TOY_STACKS
    assert all("jitted-" in s.frames[0].module for s in samples if s.frames[0].name == "first")


@pytest.mark.slow
def test_a_jitdump_with_another_clock_is_used_without_time(tmp_path):
    done = script(record_toy(tmp_path, "reuse", DWARF), "--no-inline")
    assert "record with -k mono" in done.stderr
    assert {s.frames[0].name for s in parse(done.stdout)} & {"first", "second"} == {"second"}


@pytest.mark.slow
def test_jitdumps_as_writers_and_users_leave_them(tmp_path):
    path = record_toy(tmp_path, "reuse")
    dump = next(tmp_path.glob("jit-*.dump"))
    data = dump.read_bytes()
    records, at = [], 40
    while at < len(data):
        records.append(data[at : at + struct.unpack_from("<I", data, at + 4)[0]])
        at += len(records[-1])
    for changed in (
        data[:8] + struct.pack("<I", 64) + data[12:],
        data[:8] + struct.pack("<I", 48) + data[12:40] + bytes(8) + data[40:],
        data[:32] + struct.pack("<Q", 1) + data[40:],
        data[:40] + b"".join(records[:3] + records[6:] + records[3:6]),
        data + struct.pack("<IIQ", 99, 16, 0),
    ):
        dump.write_bytes(changed)
        assert stacks_in_time_order(samples_of(path)) == TOY_STACKS

    dump.write_bytes(data[:-10])
    done = script(path, "--no-inline")
    assert f"{dump}: it is cut short" in done.stderr
    assert stacks_in_time_order(parse(done.stdout))[0] == TOY_STACKS[0]
    dump.write_bytes(b"x" * 100)
    assert f"{dump}: not a little-endian jitdump" in script(path).stderr

    dump.unlink()
    moved = tmp_path / "else where"
    moved.mkdir()
    path = path.rename(moved / path.name)
    assert f"{dump}: this jitdump was not found" in script(path).stderr
    (moved / dump.name).write_bytes(data)
    assert stacks_in_time_order(samples_of(path)) == TOY_STACKS


@pytest.mark.slow
def test_a_live_pipe_follows_a_growing_jitdump(tmp_path):
    recording = [*record_command("-", f"-k mono {AS_IT_COMES} {DWARF}"), "--", JIT, "log", "reuse"]
    with subprocess.Popen(recording, cwd=tmp_path, stdout=subprocess.PIPE) as recorder:
        assert stacks_in_time_order(samples_of("-", stdin=recorder.stdout)) == TOY_STACKS


@pytest.mark.slow
def test_a_program_that_moves_its_code_to_anonymous_memory(tmp_path):
    stacks = Counter(tuple(names(s)) for s in samples_of(record(tmp_path, JIT, "overlay")))
    assert stacks.most_common(1)[0][0] == ("spin", "run_from_copy", *ROOT_FRAMES)


@pytest.mark.slow
def test_a_perf_map_in_a_container(tmp_path):
    contained = ["unshare", "--pid", "--fork", "--mount", "sh", "-c"]
    if reason := run(*contained, "true", status=None).stderr:
        unavailable(f"no container can be made here: {reason}")
    # The build itself may lie in /tmp.
    opened = f"exec 3<{JIT} 4<{BUILD}/src; export LD_LIBRARY_PATH=/dev/fd/4"
    inside = [*contained, f"{opened}; mount -t tmpfs none /tmp; exec /dev/fd/3 map"]
    path = tmp_path / "perf.data"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*record_command(path, "-g"), *inside], **pipes) as recorder:
        assert recorder.stdout.readline() == "/tmp/perf-1.map\n"
        # The recorder finishes its file, while the program lives on.
        children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
        run("kill", "-KILL", *children.split())
        recorder.wait()
        assert Counter(s.frames[0].name for s in samples_of(path))["mapped"] > 10


# ---- Perf maps ----


def named_by_map(folder, text, *addresses):
    recording = Recording()
    recording.map(0x10000, 0x10000, "//anon")
    recording.task(FORK, 8, 7)
    for address in addresses:
        recording.sample(address)
    recording.sample(addresses[0], pid=8)
    (folder / "perf-7.map").write_bytes(text)
    done = script(recording.save(folder), "--symfs", folder)
    *own, inherited = (sample.frames[0].name for sample in parse(done.stdout))
    assert inherited == own[0]
    return own, done.stderr


def test_the_later_entry_of_a_perf_map_wins(tmp_path):
    chance, owners, text = random.Random(1), {}, ""
    for number in range(300):
        start, size = chance.randrange(0x10000, 0x14000, 16), chance.randrange(16, 160, 16)
        owners |= dict.fromkeys(range(start, start + size), f"entry {number}")
        text += f"{start:x} {size:x} entry {number}\n"
    addresses = range(0x10000, 0x14000, 16)
    found, _ = named_by_map(tmp_path, text.encode(), *addresses)
    assert found == [owners.get(address, "[unknown]") for address in addresses]


def test_a_perf_map_as_people_save_it(tmp_path):
    text = b"\xef\xbb\xbf0X100A0  0x1F\tcaf\xc3\xa9 [x]\r\n\r\nnonsense\r\n10200 10 a\x1b[2Jb"
    found, warnings = named_by_map(tmp_path, text, 0x100B0, 0x10200)
    assert found == ["caf\xe9 [x]", "a?[2Jb"]
    assert "perf-7.map: lines that are not START SIZE NAME" in warnings


def test_a_byte_is_a_control_only_outside_a_character(tmp_path):
    text = b"10000 10 a\x9b2J\xc2\x9b\xc4\x9b\xe2\x9b\n"
    assert named_by_map(tmp_path, text, 0x10000)[0] == ["a?2J??\u011b\udce2?"]


def test_code_with_no_log_is_warned_of(tmp_path):
    assert "generated code has no names" in named_by_map(tmp_path, b"", 0x10000)[1]


def test_an_entry_that_runs_into_a_binary_is_left_out(tmp_path, subject):
    recording = Recording()
    recording.map(0x10000, 0x1000, "//anon")
    recording.map(0x400000, 0x10000, subject)
    recording.sample(0x400000 + symbol_address(subject, "leaf"))
    (tmp_path / "perf-7.map").write_text("1000 7f3a12345000 torn\n")
    (tmp_path / subject.name).symlink_to(subject)
    assert names(samples_of(recording.save(tmp_path), "--symfs", tmp_path)[0]) == ["leaf"]
