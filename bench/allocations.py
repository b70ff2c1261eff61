"""What sampling allocations costs, beside heaptrack and jemalloc's own profiler."""

import os
import statistics
import subprocess
import time

from inputs import TEMPLATES, WORKLOADS
from measure import UNSPOOL, WORK, Command, print_heading, print_row

LOOP = WORK / "malloc_loop"
FOLDER = WORK / "allocations"
ROUNDS = 5
SCALE = float(os.environ.get("BENCH_SCALE", "1"))
CALLS = int(1e8 * SCALE)
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]
OURS: Command = [UNSPOOL, "record", "--alloc", "-q", "-N", "-o", "heap.data", "--"]
# Each is compared with the same allocator, unprofiled.
PROFILERS: dict[str, tuple[Command, Command]] = {
    "unspool": (OURS, []),
    "unspool, on jemalloc": ([*OURS, *JEMALLOC], JEMALLOC),
    "jemalloc's, at its 512 KiB": ([*JEMALLOC, "MALLOC_CONF=prof:true,prof_accum:true"], JEMALLOC),
}


def run_under(profiler: Command, target: Command) -> tuple[float, float]:
    """The seconds of the target itself, and those until the profile is written."""
    timed = ["bash", "-c", 'TIMEFORMAT=%3R; { time "$@"; } 2>seconds', "bash"]
    start = time.perf_counter()
    subprocess.run([*profiler, *timed, *target], cwd=FOLDER, check=True)
    whole = time.perf_counter() - start
    own = float((FOLDER / "seconds").read_text().split()[-1])
    for path in FOLDER.iterdir():
        path.unlink()
    return own, whole


def print_ratios(name: str, target: Command) -> None:
    for profiler, (command, plain) in PROFILERS.items():
        pairs = [(run_under(plain, target), run_under(command, target)) for _ in range(ROUNDS)]
        alone = statistics.median(pair[0][0] for pair in pairs)
        own, whole = (statistics.median(pair[1][i] for pair in pairs) for i in range(2))
        print_row(name, profiler, f"{alone:.2f} s", f"{own / alone:.3f}x", f"{whole / alone:.2f}x")


def print_heaptrack(name: str, target: Command) -> None:
    """It follows no child, so it is timed as a whole."""
    alone = min(run_under([], target)[0] for _ in range(2))
    quiet = ["sh", "-c", 'heaptrack -o heap "$@" >/dev/null 2>&1', "sh"]
    whole = run_under([], [*quiet, *target])[0]
    print_row(name, "heaptrack", f"{alone:.2f} s", "", f"{whole / alone:.1f}x")


def compare_heap_profilers() -> None:
    FOLDER.mkdir(exist_ok=True)
    subprocess.run(["gcc", "-O2", WORKLOADS / "malloc_loop.c", "-o", LOOP], check=True)
    print_heading("Target", "Profiler", "Alone", "The target takes", "Until the profile is written")
    for largest in ("128", "1024"):
        name = f"malloc and free, 16 to {largest} bytes"
        print_ratios(name, [LOOP, str(CALLS), largest])
        print_heaptrack(name, [LOOP, str(CALLS // 20), largest])
    compiler: Command = [
        "clang++",
        "-std=c++17",
        "-O2",
        "-DKINDS=1",
        "-c",
        TEMPLATES,
        "-o",
        "out.o",
    ]
    if SCALE >= 1:
        print_ratios("clang++", compiler)
        print_heaptrack("clang++", compiler)
