"""Recordings of allocations."""

import shutil

from recordings import folded
from support import BUILD, compile_program, library, unavailable, unspool

EVENTS = ["alloc-bytes", "alloc-count", "live-bytes", "peak-bytes"]
PRELOADED = BUILD / "libunspool-alloc.so"
EXACTLY = ["--alloc", "--alloc-interval=1", "-N"]
START = "_start;__libc_start_main@@GLIBC_2.34;__libc_start_call_main"
# What programs/heap/family.c allocates: the sizes, and then each function's four weights.
FAMILY = {
    "by_malloc": 1001,
    "by_calloc": 1002,
    "by_realloc": 1003,
    "by_reallocarray": 1004,
    "by_memalign": 1005,
    "by_posix_memalign": 1006,
    "by_aligned_alloc": 1008,
    "by_valloc": 1009,
    "by_strdup": 11,
    "of_no_bytes": 0,
}
OF_FAMILY = {name: (3 * size, 3, size, size) for name, size in FAMILY.items()} | {
    "to_be_grown": (100, 1, 0, 0),
    "grown": (400000, 1, 400000, 400000),
    "to_be_kept": (200, 1, 200, 200),
    "refused": (0, 0, 0, 0),
    "at_the_peak": (5000000, 1, 0, 5000000),
    "after_the_peak": (300, 1, 300, 0),
}


def heap_program(folder, source, compiler="gcc -O2 -pthread", name=None):
    return compile_program(folder, f"heap/{source}", compiler, name)


def allocator(name):
    path = library(name)
    return path if path.exists() else unavailable(f"{name} is not installed")


def record_all(*command, options=(), **run_options):
    """Every allocation, into perf.data."""
    return unspool("record", *EXACTLY, *options, "--", *command, **run_options)


def stacks(event, path="perf.data"):
    return folded(path, "--event", event, "--no-inline")


def under(weights, function):
    return sum(weight for stack, weight in weights.items() if function in stack.split(";"))


def by_event(functions, path="perf.data"):
    """For each function, the four events' weights under it."""
    weights = [stacks(event, path) for event in EVENTS]
    return {name: tuple(under(each, name) for each in weights) for name in functions}


def copy_program_and_library(folder):
    shutil.copy(PRELOADED, folder)
    return shutil.copy(BUILD / "unspool", folder)
