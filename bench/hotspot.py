"""What sampling at 999 Hz costs javac, and how many stacks are whole, beside async-profiler."""

import os
import signal
import statistics
import subprocess
import time
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE

from measure import (
    ROOT,
    UNSPOOL,
    WORK,
    Command,
    cpu_seconds_of_children,
    parse_folded,
    print_heading,
    print_row,
)

JDK = ROOT / "build/tools/jdk-21/lib/jvm"
ASYNC_PROFILER = ROOT / "build/tools/async-profiler/async-profiler-4.1.jar"
FOLDER = WORK / "java"
STACKS = FOLDER / "stacks.folded"
ROUNDS = int(os.environ.get("ROUNDS", "5"))
WARMING_RUNS, RUNS_IN_ROUND = 25, 4


@dataclass
class Round:
    seconds: float
    whole: float
    own_cpu_seconds: float | None


def javac_server() -> Command:
    """It compiles the JDK's own java.util.concurrent."""
    with zipfile.ZipFile(JDK / "lib/src.zip") as sources:
        names = [n for n in sources.namelist() if n.startswith("java.base/java/util/concurrent/")]
        sources.extractall(FOLDER, names)
    program = ROOT / "bench/workloads/CompileOften.java"
    subprocess.run([JDK / "bin/javac", "-d", FOLDER, program], check=True)
    java: Command = [JDK / "bin/java", "-cp", f"{FOLDER}:{ASYNC_PROFILER}", "CompileOften"]
    options: Command = ["-nowarn", "--patch-module", f"java.base={FOLDER}/java.base", "-d", FOLDER]
    return [*java, *options, *(FOLDER / name for name in names if name.endswith(".java"))]


def ask(server: "subprocess.Popen[str]", line: str = "", times: int = 1) -> float:
    assert server.stdin and server.stdout
    print(f"{line}\n" * times, end="", file=server.stdin, flush=True)
    return sum(float(server.stdout.readline()) for _ in range(times))


def whole_share() -> float:
    """Of the compiling thread's samples, those that reach its first method."""
    rows = parse_folded(STACKS.read_text())
    own = [(stack, weight) for stack, weight in rows if "workload" in stack.split(";")[0]]
    return sum(n for stack, n in own if "Thread.run;" in stack) / sum(n for _, n in own)


def is_polling(pid: int) -> bool:
    return any("poll" in path.read_text() for path in Path(f"/proc/{pid}").glob("task/*/wchan"))


def under_unspool(source: str, server: "subprocess.Popen[str]") -> Round:
    before = cpu_seconds_of_children()
    options: Command = [f"--source={source}", "-p", str(server.pid), "-o", STACKS]
    with subprocess.Popen([UNSPOOL, "record", "--quiet", *options]) as recorder:
        while recorder.poll() is None and not is_polling(recorder.pid):
            time.sleep(0.01)
        seconds = ask(server, times=RUNS_IN_ROUND)
        recorder.send_signal(signal.SIGINT)
    return Round(seconds, whole_share(), cpu_seconds_of_children() - before)


def under_async_profiler(server: "subprocess.Popen[str]") -> Round:
    ask(server, "start,event=cpu,interval=1001001,threads")
    seconds = ask(server, times=RUNS_IN_ROUND)
    ask(server, f"stop,threads,collapsed,file={STACKS}")
    return Round(seconds, whole_share(), None)


def measure_java() -> None:
    if not JDK.exists():
        print("The benchmark of Java needs JDK 21, which scripts/setup installs.")
        return
    profilers = {
        "unspool, BPF": partial(under_unspool, "bpf"),
        "unspool, perf events": partial(under_unspool, "perf"),
    }
    if ASYNC_PROFILER.exists():
        profilers["async-profiler 4.1"] = partial(under_async_profiler)
    rounds: dict[str, list[tuple[Round, float]]] = defaultdict(list)
    command = javac_server()
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True) as server:
        ask(server, times=WARMING_RUNS)
        alone = ask(server, times=RUNS_IN_ROUND)
        for _ in range(ROUNDS):
            for name, profile in profilers.items():
                before, result, alone = alone, profile(server), ask(server, times=RUNS_IN_ROUND)
                rounds[name].append((result, 2 * result.seconds / (before + alone) - 1))
    print_heading("javac under", "Whole stacks", "Slowdown", "Its range", "Own CPU, of a core")
    for name, each in rounds.items():
        slowdowns = [slowdown for _, slowdown in each]
        own = [r.own_cpu_seconds / r.seconds for r, _ in each if r.own_cpu_seconds]
        print_row(
            name,
            f"{statistics.mean(result.whole for result, _ in each):.2%}",
            f"{statistics.median(slowdowns):+.1%}",
            f"{min(slowdowns):+.0%} to {max(slowdowns):+.0%}",
            f"{statistics.median(own):.1%}" if own else "inside the JVM",
        )
