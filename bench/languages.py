"""Profiling Python at 999 Hz, beside `py-spy --native`: whole stacks, slowdown and own CPU."""

import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, Command, parse_folded, print_heading, print_row

TOOLS = ROOT / "build/tools/bench-python/bin"
OUTPUT = WORK / "python.folded"
ROUNDS = int(os.environ.get("ROUNDS", "9"))
JOBS = {"arrays": "numpy and lxml", "server": "Flask"}
OURS: Command = [UNSPOOL, "record", "-qN", "-F", "999", "--weight", "count", "-o", OUTPUT]
THEIRS: Command = [TOOLS / "py-spy", "record", "--native", "-r", "999", "-f", "raw", "-o", OUTPUT]
# Without the right to a real-time thread, which an ordinary user lacks.
UNPRIVILEGED: Command = ["setpriv", "--bounding-set=-sys_nice"]
OURS_BY_SOURCE: dict[str, Command] = {
    "unspool, BPF": [*OURS, "--source=bpf"],
    "unspool, perf events": [*UNPRIVILEGED, *OURS, "--source=perf"],
}
RECORDERS = OURS_BY_SOURCE | {"py-spy --native": THEIRS}
# A thread has no Python frames as it starts and ends, so only stacks with some are judged.
IN_PYTHON = re.compile(r"_PyEval_EvalFrame|<module>|_bootstrap|\[may be stale\]|\.py:\d")
FROM_ROOT = re.compile(r"<module>( \(.*python_jobs.py:\d+\))?;main\b|\b_bootstrap\b")
IN_DOUBT = re.compile(r"\[cut: |\[may be stale\]")


def do_job(target: "subprocess.Popen[str]") -> float:
    assert target.stdin and target.stdout
    print(file=target.stdin, flush=True)
    return float(target.stdout.readline())


def whole_share(path: Path) -> float:
    rows = parse_folded(path.read_text(errors="replace"))
    judged = [(stack, count) for stack, count in rows if IN_PYTHON.search(stack)]
    whole = [n for stack, n in judged if FROM_ROOT.search(stack) and not IN_DOUBT.search(stack)]
    return sum(whole) / max(sum(count for _, count in judged), 1)


def under(recorder: Command, target: "subprocess.Popen[str]") -> tuple[float, float, float]:
    """Gives the job's seconds, all of the recorder's CPU seconds, and the whole share."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*recorder, "-p", str(target.pid)], stdout=quiet, stderr=quiet)
    time.sleep(0.5)
    seconds = do_job(target)
    process.send_signal(signal.SIGINT)
    usage = os.wait4(process.pid, 0)[2]
    return seconds, usage.ru_utime + usage.ru_stime, whole_share(OUTPUT)


def compare_on(job: str) -> None:
    command: Command = [TOOLS / "python", ROOT / "bench/workloads/python_jobs.py", job]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as target:
        do_job(target)
        rows: dict[str, list[tuple[float, float, float]]] = {name: [] for name in RECORDERS}
        before = do_job(target)
        # py-spy takes many times as long as the rest, which one round is enough to show.
        for name in [*OURS_BY_SOURCE] * ROUNDS + ["py-spy --native"]:
            seconds, cpu_seconds, whole = under(RECORDERS[name], target)
            after = do_job(target)
            rows[name].append((whole, 2 * seconds / (before + after) - 1, cpu_seconds))
            before = after
    for name, rounds in rows.items():
        whole, slowdown, cpu_seconds = map(statistics.median, zip(*rounds, strict=True))
        slowdowns = [each for _, each, _ in rounds]
        spread = f"{min(slowdowns):+.0%} to {max(slowdowns):+.0%}" if len(rounds) > 1 else ""
        print_row(
            JOBS[job], name, f"{whole:.1%}", f"{slowdown:+.1%}", spread, f"{cpu_seconds:.2f} s"
        )


def compare_with_py_spy() -> None:
    if os.geteuid():
        print("The benchmark of Python needs root, for BPF and to attach.")
        return
    print_heading("Job", "Recorder", "Whole stacks", "Slowdown", "Its range", "Recorder's CPU")
    for job in JOBS:
        compare_on(job)
