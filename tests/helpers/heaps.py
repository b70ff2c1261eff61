"""Recordings of allocations."""

import shutil

from recordings import folded
from support import BUILD, compile_program, library, unavailable, unspool

EVENTS = ["alloc-bytes", "alloc-count", "live-bytes", "peak-bytes"]
PRELOADED = BUILD / "libunspool-alloc.so"
EXACTLY = ["--alloc", "--alloc-interval=1", "-N"]
START = "_start;__libc_start_main@@GLIBC_2.34;__libc_start_call_main"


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
