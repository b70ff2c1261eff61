"""Runs the benchmarks that are named, or all but soak. With --list first, only names them."""

import sys

import allocations
import annotate
import dumps
import fleet
import hotspot
import in_process
import languages
import lines
import recorders
import regressions
import release
import reports
import scaling
import soak
import stacks
import stitching
import symbol_stores
import walkers
import wall
from measure import WORK

import threads
import viewer

BENCHMARKS = {
    "script": stacks.compare_programs,
    "walker": walkers.compare_with_framehop,
    "inline": stacks.compare_inline_frames,
    "addr2line": lines.compare_programs,
    "annotate": annotate.compare_with_llvm,
    "backtrace": in_process.compare_backtraces,
    "stack": threads.compare_with_elfutils,
    "scan": dumps.measure_scan,
    "dumps": dumps.measure_many_dumps,
    "breakpad": symbol_stores.compare_with_stackwalk,
    "record": recorders.compare_recorders,
    "fleet": fleet.compare_agents,
    "wall": wall.measure_wall,
    "java": hotspot.measure_java,
    "report": reports.compare_with_export,
    "top": reports.measure_top,
    "alloc": allocations.compare_heap_profilers,
    "languages": languages.compare_with_py_spy,
    "stitch": stitching.measure_stitching,
    "scaling": scaling.measure_scaling,
    "diff": regressions.measure_gate,
    "viewer": viewer.measure_viewer,
    "soak": soak.soak_agent,
}

USAGE = f"""usage: bench/run [{" | ".join(BENCHMARKS)}]...
       bench/run release [COMMIT]"""


def main(words: list[str]) -> None:
    only_lists = words[:1] == ["--list"]
    words = words[only_lists:]
    is_release = words[:1] == ["release"] and len(words) <= 2
    if not is_release and not set(words) <= BENCHMARKS.keys():
        sys.exit(USAGE)
    names = ["release"] if is_release else words or [name for name in BENCHMARKS if name != "soak"]
    WORK.mkdir(parents=True, exist_ok=True)
    if only_lists:
        print(*names)
    elif is_release:
        release.compare_builds(*words[1:])
    else:
        for name in names:
            BENCHMARKS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
