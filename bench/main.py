"""Runs the benchmarks that are named, or all of them."""

import sys

import annotate
import in_process
import lines
import recording
import scaling
import stacks
import threads
from measure import WORK

import viewer

BENCHMARKS = {
    "script": stacks.compare_programs,
    "walker": stacks.compare_walkers,
    "inline": stacks.compare_inline_frames,
    "addr2line": lines.compare_programs,
    "annotate": annotate.compare_with_llvm,
    "backtrace": in_process.compare_backtraces,
    "stack": threads.compare_with_elfutils,
    "record": recording.compare_recorders,
    "stitch": recording.measure_stitching,
    "scaling": scaling.measure_scaling,
    "viewer": viewer.measure_viewer,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= BENCHMARKS.keys():
        sys.exit(f"usage: bench/run [{' | '.join(BENCHMARKS)}]...")
    WORK.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
