"""Backtraces inside a process, against libunwind and glibc."""

import os
import random
import statistics
import subprocess
from pathlib import Path

from measure import ROOT, WORK, print_heading, print_row

LIBRARY = ROOT / "build/release/src"
FIRST_RUNS = 101


def write_functions(count: int) -> Path:
    """They differ in the size of their frames and of their code, as a real program's do."""
    chosen = random.Random(count)
    lines = ["#include <stddef.h>", "struct hop { int (*call)(const struct hop *); };"]
    for i in range(count):
        stores = "".join(f"pad[0] = {i + n};" for n in range(chosen.randrange(1, 24)))
        body = f"volatile int pad[{chosen.randrange(1, 40)}]; {stores}"
        body += " return next->call(next + 1) + pad[0];"
        lines.append(f"static int f{i}(const struct hop *next) {{ {body} }}")
    names = ", ".join(f"f{i}" for i in range(count))
    lines.append(f"int (*const functions[])(const struct hop *) = {{{names}}};")
    lines.append(f"const size_t function_count = {count};")
    path = WORK / f"functions-{count}.c"
    path.write_text("\n".join(lines))
    return path


def build(count: int, *flags: str) -> Path:
    program = WORK / f"backtraces-{count}{''.join(flags)}"
    sources = [ROOT / "bench/workloads/backtraces.c", write_functions(count)]
    linking = [
        f"-L{LIBRARY}",
        f"-Wl,-rpath,{LIBRARY},--enable-new-dtags,--no-as-needed",
        "-lunspool",
        *flags,
    ]
    subprocess.run(
        ["gcc", "-O2", f"-I{ROOT}/include", *sources, *linking, "-o", program], check=True
    )
    return program


def numbers_from(program: Path, *arguments: str, library: Path = LIBRARY) -> list[float]:
    environment = {**os.environ, "LD_LIBRARY_PATH": str(library)}
    output = subprocess.check_output([program, *arguments], env=environment)
    return [float(word) for word in output.split()]


def compare_warm_walks() -> None:
    print_heading("Functions", "Frames: ours, libunwind's", "unspool, ns a frame", "libunwind")
    for count, flags in ((200, []), (2000, []), (2000, ["-fno-omit-frame-pointer"]), (10000, [])):
        ours, our_frames, theirs, their_frames = numbers_from(
            build(count, "-lunwind", *flags), "warm"
        )
        print_row(
            f"{count}{', frame pointers' if flags else ''}",
            f"{our_frames:.0f}, {their_frames:.0f}",
            f"{ours:.1f}",
            f"{theirs:.1f} ({theirs / ours:.1f}x)",
        )


def compare_first_walks(program: Path) -> None:
    runs = [
        [numbers_from(program, "first", who)[0] / 1000 for who in ("unspool", "glibc")]
        for _ in range(FIRST_RUNS)
    ]
    ours, theirs = (statistics.median(times) for times in zip(*runs, strict=True))
    print_heading("First backtrace, with set-up", "glibc")
    print_row(f"{ours:.0f} µs", f"{theirs:.0f} µs ({theirs / ours:.1f}x)")


def compare_registries(program: Path) -> None:
    print_heading("Registered ranges", "10: ns a frame", "100,000", "Adding one of 100,000")
    for kind in ("table", "frame-pointer"):
        few, many = (numbers_from(program, "ranges", count, kind) for count in ("10", "100000"))
        ratio = many[1] / few[1]
        print_row(kind, f"{few[1]:.1f}", f"{many[1]:.1f} ({ratio:.1f}x)", f"{many[0]:.0f} ns")


def compare_backtraces() -> None:
    compare_warm_walks()
    program = build(2000)
    compare_first_walks(program)
    compare_registries(program)
    print(f"\nA marked crossing: {numbers_from(program, 'marks')[0]:.1f} ns")
