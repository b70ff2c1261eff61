"""Time and memory for made-up recordings, each of the usual size and of ten times that."""

import random
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from measure import UNSPOOL, WORK, Command, measure, print_heading, print_row
from perf_data import EXIT, FORK, Recording

BASE, STRIDE, DEPTH = 0x10000000, 0x1000000, 16
LIBRARIES = 0x7F00_0000_0000


def add_samples(made: Recording, count: int, addresses: list[int], pid: int = 7) -> None:
    for number in range(count):
        first = number * DEPTH % len(addresses)
        made.sample(*addresses[first : first + DEPTH], pid=pid)
        if len(made.records) % 1000 == 0:
            made.end_round()


def code_of_unspool(count: int) -> list[int]:
    return random.Random(1).sample(range(BASE + 0x10000, BASE + 0x50000), count)


def many_samples(made: Recording, count: int, folder: Path) -> None:
    made.map(BASE, STRIDE, shutil.copy(UNSPOOL, folder))
    add_samples(made, count, code_of_unspool(20_000))


def many_processes(made: Recording, count: int, folder: Path) -> None:
    program, addresses = shutil.copy(UNSPOOL, folder), code_of_unspool(5 * DEPTH)
    for pid in range(8, 8 + count):
        made.task(FORK, pid, 7)
        made.name("child", pid)
        for library in range(8):
            made.map(BASE + library * STRIDE, STRIDE, program, pid=pid)
        add_samples(made, 5, addresses, pid)
        made.task(EXIT, pid, 7)
        made.end_round()


def many_modules(made: Recording, count: int, folder: Path) -> None:
    source = "".join(f"int f{n}(int x) {{ return x * {n}; }}" for n in range(200))
    compiler: Command = ["gcc", "-g", "-shared", "-xc", "-", "-o", folder / "library"]
    subprocess.run(compiler, input=source, text=True, check=True)
    for number in range(count):
        (folder / f"lib{number}.so").hardlink_to(folder / "library")
        made.map(LIBRARIES + number * STRIDE, STRIDE, folder / f"lib{number}.so")
    listing = subprocess.check_output(["nm", folder / "library"], text=True)
    starts = [int(line.split()[0], 16) for line in listing.splitlines() if " T f" in line][:DEPTH]
    addresses = [LIBRARIES + n * STRIDE + start + 8 for n in range(count) for start in starts]
    add_samples(made, count, addresses)


def many_jit_entries(made: Recording, count: int, folder: Path) -> None:
    starts = random.Random(1).sample(range(BASE, BASE + count * 256, 256), count)
    (folder / "perf-7.map").write_text("".join(f"{at:x} 100 function_{at}\n" for at in starts))
    made.map(BASE, count * 256, "//anon")
    add_samples(made, count // 100, [start + 8 for start in starts])


KINDS: dict[str, tuple[Callable[[Recording, int, Path], None], int]] = {
    "Samples": (many_samples, 60_000),
    "Processes": (many_processes, 3_000),
    "Modules": (many_modules, 500),
    "JIT entries": (many_jit_entries, 100_000),
}


def reading_options(kind: str, count: int) -> Command:
    folder = WORK / "scaling" / f"{kind} {count}"
    if not (folder / "made.data").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        made = Recording()
        KINDS[kind][0](made, count, folder)
        made.save(folder)
    return ["-i", folder / "made.data", "--symfs", folder, "--inline"]


OUTPUTS = {
    "script": ["script"],
    "folded": ["export", "-o", "-"],
    "html": ["export", "-o", "-", "--format=html"],
}


def measure_scaling() -> None:
    print_heading("What grows", "From", *(f"{name}: seconds, peak MB" for name in OUTPUTS))
    for kind, (_, usual) in KINDS.items():
        sizes, cells = [reading_options(kind, count) for count in (usual, 10 * usual)], []
        for words in OUTPUTS.values():
            small, large = measure([[UNSPOOL, *words, *options] for options in sizes])
            times = f"{small.seconds:.3f} to {large.seconds:.3f}"
            cells.append(f"{times}, {small.megabytes:.0f} to {large.megabytes:.0f}")
        print_row(kind, f"{usual:,}", *cells)
