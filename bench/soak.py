"""What the agent costs over a long run, and whether its memory and descriptors stay flat.

SOAK_SECONDS sets the length (1800), and SOAK_LOAD the share of a processor that Python and Java
each use (0.5). Only this process and what it starts are sampled.
"""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from threading import Thread

from hotspot import ask
from inputs import WORKLOADS
from measure import (
    ROOT,
    UNSPOOL,
    WORK,
    Command,
    cpu_seconds_of_children,
    megabytes_of,
    parse_folded,
    print_heading,
    print_row,
)
from wall import database

SECONDS = int(os.environ.get("SOAK_SECONDS", "1800"))
LOAD = float(os.environ.get("SOAK_LOAD", "0.5"))
FOLDER = WORK / "soak"
INTERVALS = FOLDER / "intervals"
PROCESSES_A_SECOND = 100_000 / 1800
PARTS = 6
SHORT_COMMANDS = [["true"], ["date"], ["ls", "/usr"], ["cat", "/etc/passwd"], ["sh", "-c", ":"]]
BRIEF_COMMAND = [str(FOLDER / "brief"), "0.05"]
PYTHON_LOOP = f"""
import time, mixed
while True:
    start = time.process_time()
    mixed.one_round(1)
    time.sleep((time.process_time() - start) * {1 / LOAD - 1})"""


@dataclass
class Reading:
    time: float
    cpu_seconds: float
    megabytes: float
    descriptors: int


def read_usage(pid: int) -> Reading:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    nanoseconds = sum(int(thread.read_text().split()[0]) for thread in threads)
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    return Reading(time.monotonic(), nanoseconds / 1e9, megabytes_of(pid, "VmRSS"), descriptors)


@contextmanager
def running(command: Command) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=WORKLOADS) as process:
        try:
            yield process
        finally:
            process.terminate()


def keep_compiling(server: "subprocess.Popen[str]", end: float) -> None:
    while time.monotonic() < end:
        time.sleep(ask(server) * (1 / LOAD - 1))


def start_processes(seconds: float) -> int:
    """At a steady rate. One in a hundred works for 50 ms, and the others are far briefer."""
    start, count = time.monotonic(), 0
    while count < seconds * PROCESSES_A_SECOND:
        time.sleep(max(start + count / PROCESSES_A_SECOND - time.monotonic(), 0))
        command = SHORT_COMMANDS[count % len(SHORT_COMMANDS)] if count % 100 else BRIEF_COMMAND
        subprocess.run(command, stdout=DEVNULL, check=True)
        count += 1
    return count


def soak(agent_pid: int) -> tuple[list[Reading], int]:
    with ExitStack() as stack:
        pgbench, _ = stack.enter_context(database())
        stack.enter_context(running([*pgbench, "-n", "-c", "4", "-R", "50", "-T", "1000000"]))
        stack.enter_context(running(["/usr/bin/python3", "-B", "-c", PYTHON_LOOP]))
        source = WORKLOADS / "CompileOften.java"
        java = stack.enter_context(running(["java", source, "-d", FOLDER, source]))
        compiler = Thread(target=keep_compiling, args=(java, time.monotonic() + SECONDS))
        compiler.start()
        readings, count = [read_usage(agent_pid)], 0
        for _ in range(PARTS):
            count += start_processes(SECONDS / PARTS)
            readings.append(read_usage(agent_pid))
        compiler.join()
    return readings, count


def stacks_of(*options: str) -> list[tuple[list[str], int]]:
    export: Command = [UNSPOOL, "export", "--quiet", "-i", INTERVALS, "--weight=count", "-o", "-"]
    rows = parse_folded(subprocess.check_output([*export, *options], text=True))
    return [(stack.split(";"), count) for stack, count in rows]


def print_stacks() -> None:
    print_heading("Program", "Samples", "Whole", "Named in every frame")
    for program in ["brief", Path("/usr/bin/python3").resolve().name, "java", "postgres"]:
        stacks = stacks_of("--program", program)
        total = sum(count for _, count in stacks)
        whole = sum(count for frames, count in stacks if not frames[1].startswith("[cut"))
        unnamed = re.compile(r"\[(?!no user stack)[^:]*\]|.*\+0x[0-9a-f]+")
        named = sum(count for frames, count in stacks if not any(map(unnamed.fullmatch, frames)))
        print_row(program, str(total), *(f"{n / max(total, 1):.1%}" for n in (whole, named)))


def soak_agent() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    subprocess.run(
        ["gcc", "-O2", ROOT / "tests/programs/brief.c", "-o", FOLDER / "brief"], check=True
    )
    command: Command = [UNSPOOL, "agent", "-p", str(os.getpid()), "-F", "20", "--dir", INTERVALS]
    with subprocess.Popen(command, stderr=PIPE, text=True) as agent:
        assert agent.stderr
        print(agent.stderr.readline(), end="")
        try:
            readings, process_count = soak(agent.pid)
            peak = megabytes_of(agent.pid, "VmHWM")
            before = cpu_seconds_of_children()
        finally:
            agent.terminate()
        print(agent.stderr.read(), end="")
    cpu_seconds = cpu_seconds_of_children() - before

    print_heading("After", "CPU, of one core", "Resident", "Descriptors")
    for last, now in zip(readings, readings[1:], strict=False):
        share = (now.cpu_seconds - last.cpu_seconds) / (now.time - last.time)
        elapsed = f"{now.time - readings[0].time:.0f} s"
        print_row(elapsed, f"{share:.2%}", f"{now.megabytes:.0f} MB", str(now.descriptors))

    seconds = readings[-1].time - readings[0].time
    samples = sum(count for _, count in stacks_of())
    size = sum(path.stat().st_size for path in INTERVALS.iterdir())
    print_heading("Processes", "Samples a second", "CPU, with the start", "Peak", "Bytes a sample")
    costs = [f"{cpu_seconds / seconds:.2%}", f"{peak:.0f} MB", f"{size / samples:.0f}"]
    print_row(str(process_count), f"{samples / seconds:.1f}", *costs)
    print_stacks()
