"""Timing commands, reading what they give, and printing the results as tables."""

import os
import re
import resource
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = (ROOT / "build/bench").resolve()
UNSPOOL = ROOT / "build/release/unspool"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    megabytes: float
    cpu_seconds: float


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(
    command: Command, stdin: Path | None, through_pipe: bool, stdout: Path | None = None
) -> Cost:
    # A child's peak starts at its parent's size, so a small parent must stand between.
    wrapped: Command = ["/usr/bin/time", "-f", "%M", "-o", WORK / "peak", *command]
    if through_pipe:
        wrapped = ["sh", "-c", 'cat | "$@"', "sh", *wrapped]
    with open(stdin or os.devnull, "rb") as source, open(stdout or os.devnull, "wb") as output:
        start, cpu_start = time.perf_counter(), cpu_seconds_of_children()
        subprocess.run(wrapped, stdin=source, stdout=output, stderr=subprocess.DEVNULL, check=True)
        seconds, cpu_seconds = time.perf_counter() - start, cpu_seconds_of_children() - cpu_start
    return Cost(seconds, int((WORK / "peak").read_text()) / 1024, cpu_seconds)


def measure(
    commands: Sequence[Command], stdin: Path | None = None, through_pipe: bool = False
) -> list[Cost]:
    """Each command's median of up to 11 runs, or 5 seconds' worth, with output to /dev/null.

    The commands take turns, so that a change in the machine's load falls on all of them alike.
    """
    all_runs: list[list[Cost]] = [[] for _ in commands]
    for _ in range(11):
        for command, runs in zip(commands, all_runs, strict=True):
            if sum(run.seconds for run in runs) < 5:
                runs.append(run_once(command, stdin, through_pipe))
    return [sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2] for runs in all_runs]


def megabytes_of(pid: int, field: str) -> float:
    """A field of a running process's status, such as VmRSS."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def parse_folded(text: str) -> list[tuple[str, int]]:
    """Each stack with its weight."""
    rows = (line.rsplit(" ", 1) for line in text.splitlines())
    return [(stack, int(weight)) for stack, weight in rows]


def versus(theirs: Cost, ours: Cost) -> str:
    return f"{theirs.seconds:.3g} s ({theirs.seconds / ours.seconds:.1f}x)"


def print_heading(*columns: str) -> None:
    print()
    print_row(*columns)
    print("|" + "---|" * len(columns))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)
