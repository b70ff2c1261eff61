"""What recording costs the target and the recorder: both of our sources, perf and samply."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from inputs import TEMPLATES, WORKLOADS
from measure import AS_NOBODY, UNSPOOL, WORK, Command, print_heading, print_row

# Each does a fixed amount of work. The first has deep stacks, and the second shallow ones.
TARGETS: dict[str, tuple[Command, list[int]]] = {
    "clang++": (
        ["clang++", "-std=c++17", "-O2", "-DKINDS=2", "-c", TEMPLATES, "-o", os.devnull],
        [99, 999, 9999],
    ),
    "perl": (["perl", "-e", "$sum += sqrt for 1 .. 4e7"], [999, 9999]),
}
ROUNDS = 5
OUTPUT = WORK / "recorder.data"


@dataclass
class Run:
    target_seconds: float
    cpu_seconds: float  # The recorder's own, as is the memory.
    megabytes: float
    file_megabytes: float = 0
    whole_percent: float = 0
    lost: int = 0


def recorders(rate: int) -> dict[str, Command]:
    ours: Command = [UNSPOOL, "record", "-q", "-N", "-F", str(rate), "-o", OUTPUT, "--source"]
    perf = f"perf record -q -N --no-bpf-event -e cpu-clock --call-graph dwarf,65528 -F {rate}"
    return {
        "unspool, BPF": [*ours, "bpf"],
        "unspool, perf events": [*ours, "perf"],
        "perf": [*perf.split(), "-o", OUTPUT],
        "samply": ["samply", "record", "--save-only", "-r", str(rate), "-o", WORK / "samply.json"],
    }


def cpu_seconds_of(pid: int) -> float:
    """A process's own, once it has exited. rusage would add its children's."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.


def watch(pid: int) -> tuple[float, float]:
    """A process's CPU seconds and peak MB, once it has exited."""
    megabytes = 0.0
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            megabytes = int(peak[1]) / 1024
        time.sleep(0.02)
    return cpu_seconds_of(pid), megabytes


def run_under(recorder: Command, target: Command) -> Run:
    stamps = WORK / "stamps"
    script = 'date +%s.%N >"$0"; "$@"; date +%s.%N >>"$0"'
    OUTPUT.unlink(missing_ok=True)
    command: Command = [*recorder, "sh", "-c", script, stamps, *target]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        cost = watch(process.pid)
    assert process.returncode == 0, command
    start, end = map(float, stamps.read_text().split())
    run = Run(end - start, *cost)
    if OUTPUT.exists():
        export: Command = [UNSPOOL, "export", "-i", OUTPUT, "-o", os.devnull, "--format", "folded"]
        summary = subprocess.run(export, capture_output=True, text=True, check=True).stderr
        run.file_megabytes = OUTPUT.stat().st_size / 1e6
        run.whole_percent = float(re.findall(r"([\d.]+)% of \d+ unwound", summary)[0])
        run.lost = int(next(iter(re.findall(r"(\d+) lost", summary)), 0))
        OUTPUT.unlink()  # Or the next run would share the machine with its writing.
    return run


def print_runs(heading: list[str], runs: list[Run], alone: float) -> None:
    middle = statistics.median
    stored = [
        f"{middle(run.file_megabytes for run in runs):.1f}",
        f"{min(run.whole_percent for run in runs):.1f}%",
        str(max(run.lost for run in runs)),
    ]
    print_row(
        *heading,
        f"{middle(run.target_seconds for run in runs) / alone - 1:+.1%}",
        f"{middle(run.cpu_seconds for run in runs):.2f} s",
        f"{middle(run.megabytes for run in runs):.0f}",
        *(stored if runs[0].file_megabytes else ["", "", ""]),
    )


def own_seconds(command: Command, folder: str) -> float:
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        seconds = cpu_seconds_of(process.pid)
    assert process.returncode == 0, command
    return seconds


def print_own_costs() -> None:
    """At the default rate, on a shallow program. The shortest run shows the fixed cost."""
    runs_by_seconds = {0.01: 5, 3: 3, 10: 1}
    _, *lengths = runs_by_seconds
    print_heading("Source", "Start and end", "Each second", *(f"{each} s" for each in lengths))
    sources = [("BPF, as root", [], "bpf"), ("perf events, as nobody", AS_NOBODY, "perf")]
    for name, wrapper, source in sources:
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o777)
            shutil.copy(UNSPOOL, folder)
            shutil.copy(WORKLOADS / "mixed.pl", folder)
            command = [
                *wrapper,
                "./unspool",
                "record",
                "-N",
                "--source",
                source,
                "perl",
                "mixed.pl",
            ]
            fixed, *costs = (
                statistics.median(own_seconds([*command, str(length)], folder) for _ in range(runs))
                for length, runs in runs_by_seconds.items()
            )
        shares = (f"{cost / length:.2%}" for cost, length in zip(costs, lengths, strict=True))
        each_second = (costs[-1] - fixed) / lengths[-1]
        print_row(name, f"{fixed * 1000:.0f} ms", f"{each_second * 1000:.1f} ms", *shares)


def compare_recorders() -> None:
    print_own_costs()
    runs_samply = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 1
    if not runs_samply:
        print("samply is left out: even as root, it needs kernel.perf_event_paranoid at 1 or less.")
    columns = ["Slowdown", "Its CPU", "Its MB", "File MB", "Whole", "Lost"]
    print_heading("Target", "Hz", "Recorder", *columns)
    for name, (target, rates) in TARGETS.items():
        for rate in rates:
            commands = {"none": [], **recorders(rate)}
            if not runs_samply:
                del commands["samply"]
            rounds = [
                [run_under(each, target) for each in commands.values()] for _ in range(ROUNDS)
            ]
            alone = statistics.median(runs[0].target_seconds for runs in rounds)
            for i, recorder in list(enumerate(commands))[1:]:
                heading = [f"{name}, {alone:.1f} s", str(rate)] if i == 1 else ["", ""]
                print_runs([*heading, recorder], [runs[i] for runs in rounds], alone)
