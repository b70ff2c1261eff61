"""Every thread's stack, live and from a core: against eu-stack and gdb."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, Command, measure, print_heading, print_row, versus

PYTHON_THREADS = """
import sys, threading
def descend(depth):
    return list(map(descend, [depth - 1])) if depth else (parked.release(), never.wait())
parked, never = threading.Semaphore(0), threading.Event()
for _ in range(32):
    threading.Thread(target=descend, args=[8], daemon=True).start()
    parked.acquire()
print(flush=True)
sys.stdin.read()
"""


def threads_program() -> Path:
    path = WORK / "threads"
    subprocess.check_call(["gcc", "-O2", "-g", ROOT / "tests/programs/threads.c", "-o", path])
    return path


def count_frames(command: Command) -> int:
    lines = subprocess.check_output(command, text=True).splitlines()
    return sum(line.lstrip().startswith("#") for line in lines)


def compare(name: str, ours: Command, elfutils: Command, gdb: Command) -> None:
    ours, elfutils = [UNSPOOL, "stack", *ours], ["eu-stack", "-n", "0", *elfutils]
    gdb = ["gdb", "-nx", "-batch", "-iex", "set auto-load off", *gdb, "-ex", "thread apply all bt"]
    names: list[Command] = [[*ours, "--no-lines"], elfutils]
    frames, their_frames = map(count_frames, names)
    if frames != their_frames:
        sys.exit(f"{name}: {frames} frames, but eu-stack has {their_frames}")
    costs = measure([*names, ours, [*elfutils, "--inlines", "--source"], gdb])
    bare, their_bare, full, their_full, debugger = costs
    print_row(
        name,
        f"{frames:,}",
        f"{bare.seconds:.3f} s",
        versus(their_bare, bare),
        f"{full.seconds:.3f} s",
        versus(their_full, full),
        versus(debugger, full),
    )


def subjects() -> dict[str, Command]:
    program = threads_program()
    return {
        "6 threads of C": [program, "wait"],
        "500 threads of C": [program, "wait", "494"],
        "33 threads of CPython": ["/usr/bin/python3", "-c", PYTHON_THREADS],
    }


@contextmanager
def parked(command: Command) -> Iterator[tuple[str, Path]]:
    """Starts the program, and gives its pid and a core of it once all its threads wait."""
    core = WORK / "threads.core"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        dump = [
            "gdb",
            "-nx",
            "-batch",
            "-readnever",
            "-p",
            str(process.pid),
            "-ex",
            f"gcore {core}",
        ]
        subprocess.run(dump, capture_output=True, check=True)
        try:
            yield str(process.pid), core
        finally:
            core.unlink()


def compare_with_elfutils() -> None:
    print_heading(
        "Process",
        "Frames",
        "Names: unspool",
        "eu-stack",
        "With lines and inlines: unspool",
        "eu-stack",
        "gdb",
    )
    for name, command in subjects().items():
        with parked(command) as (pid, core):
            live = ["-p", pid]
            compare(f"{name}, live", live, live, live)
            compare(f"{name}, core", [core], ["--core", core, "-e", command[0]], [command[0], core])
