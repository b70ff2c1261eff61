"""Live recordings of a runtime whose log stays in a buffer until it exits."""

import fcntl
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from recordings import DWARF, folded, need_sampling, parse_folded, record_command
from support import EMULATOR, UNSPOOL, compile_program, unspool

pytestmark = pytest.mark.slow

CHAIN = ["main", "run", "generated", "spin"]


@pytest.fixture(scope="module")
def jit(tmp_path_factory):
    need_sampling()
    return compile_program(tmp_path_factory.mktemp("jit"), "buffering_jit.c", "gcc -O0")


@contextmanager
def lingering(folder, jit, way, stacks_by=DWARF):
    """Gives a finished recording in pipe form, and a function that lets the JIT write its log."""
    path = folder / "piped.data"
    command = [
        *record_command("-", f"-k mono --no-buffering {stacks_by}"),
        "--",
        jit,
        way,
        "linger",
    ]
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    with (
        path.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, **pipes) as recorder,
    ):
        pid = next(int(line[4:]) for line in recorder.stderr if line.startswith(b"pid "))
        assert recorder.wait() == 0

        def release():
            recorder.stdin.close()
            recorder.stderr.read()

        try:
            yield path, release
        finally:
            release()
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def export_live(path, release, output):
    """The log is written when all but the recording's last bytes have been taken from the pipe."""
    data = path.read_bytes()
    command = [*EMULATOR, UNSPOOL, "export", "-i", "-", "-o", output]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        fcntl.fcntl(reader.stdin, fcntl.F_SETPIPE_SZ, 4096)
        reader.stdin.write(data[:-8])
        reader.stdin.flush()
        release()
        messages = reader.communicate(data[-8:])[1].decode()
    assert reader.returncode == 0 and "too late" not in messages


def check_stacks(weights, stacks_by=DWARF):
    """Frame pointers skip the caller of a function that is at its first or last instruction."""
    chains = [stack.split(";")[-4:] for stack in weights if stack.endswith(";spin")]
    assert chains == [CHAIN] if stacks_by == DWARF else CHAIN in chains
    assert not any(".map]" in stack for stack in weights)


@pytest.mark.parametrize(
    ("way", "stacks_by"), [("dump", DWARF), ("map", DWARF), ("map", "-g -c 100000")]
)
def test_a_piped_export_is_as_good_as_a_later_one(tmp_path, jit, way, stacks_by):
    output = tmp_path / "live.folded"
    with lingering(tmp_path, jit, way, stacks_by) as (path, release):
        export_live(path, release, output)
        check_stacks(folded(path), stacks_by)
        assert parse_folded(output.read_text()) == folded(path)


def test_it_waits_for_a_missing_map_from_the_first_sample_in_generated_code(tmp_path, jit):
    output = tmp_path / "live.folded"
    with lingering(tmp_path, jit, "map-at-exit") as (path, release):
        export_live(path, release, output)
        live, later = (
            {stack: n for stack, n in weights.items() if stack.endswith((".map]", ";generated"))}
            for weights in (parse_folded(output.read_text()), folded(path))
        )
        assert live == later and any(stack.endswith(";run;generated") for stack in live)


def test_a_stored_recording_is_unwound_by_the_late_tables(tmp_path, jit):
    stored = tmp_path / "stored.data"
    with lingering(tmp_path, jit, "dump") as (path, release):
        export_live(path, release, stored)
        check_stacks(folded(stored))
        assert folded(stored) == folded(path)


@pytest.mark.parametrize("output", ["direct.folded", "stored.data"])
def test_record(tmp_path, jit, output):
    path, options = tmp_path / output, ["-N", "-e", "cpu-clock:u", "-F", "8000"]
    done = unspool("record", *options, "-o", path, jit, "dump", cwd=tmp_path)
    assert "too late" not in done.stderr
    check_stacks(folded(path) if path.suffix == ".data" else parse_folded(path.read_text()))


@pytest.mark.parametrize("command", [["script"], ["export", "-o", "-"]], ids=["script", "export"])
def test_a_log_that_never_came_is_warned_of(tmp_path, jit, command):
    with lingering(tmp_path, jit, "dump") as (path, _):
        done = unspool(*command, "-i", "-", input=path.read_bytes(), text=False)
        assert b"wrote its jitdump or perf map too late" in done.stderr
        assert b"read that once the process has exited" in done.stderr
        assert ".dump: it is empty" in unspool(*command, "-i", path).stderr


def test_a_binary_that_gets_a_hard_link_meanwhile_is_still_used(tmp_path, jit):
    own, output = Path(shutil.copy(jit, tmp_path)), tmp_path / "live.folded"
    with lingering(tmp_path, own, "dump") as (path, release):
        (tmp_path / "cached").hardlink_to(own)
        export_live(path, release, output)
        check_stacks(parse_folded(output.read_text()))
