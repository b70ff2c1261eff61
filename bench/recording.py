"""`unspool record` against perf, and how right stitching is, both on clang++."""

import re
import statistics
import struct
import subprocess
import time
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, Command, print_heading, print_row

SOURCE = ROOT / "bench/workloads/templates.cpp"
CLANG: Command = ["clang++", "-std=c++17", "-O2", "-DKINDS=6", "-c", SOURCE, "-o", "/dev/null"]
PERF: Command = ["perf", "record", "-q", "-F", "1000", "-e", "cpu-clock", "--call-graph"]
RUNS = 3
SAMPLE = 9


def summary_of(path: Path) -> str:
    command: Command = [UNSPOOL, "export", "-i", path, "-o", "/dev/null", "--format", "folded"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def run_under(recorder: Command) -> tuple[float, float]:
    """The program's own time, and how long the recorder went on after it."""
    stamps = WORK / "stamps"
    timed: Command = ["sh", "-c", f'date +%s.%N >{stamps}; "$@"; date +%s.%N >>{stamps}', "sh"]
    subprocess.run([*recorder, *timed, *CLANG], check=True)
    over = time.time()
    start, end = map(float, stamps.read_text().split())
    return end - start, over - end


def compare_recorders() -> None:
    ours: Command = [UNSPOOL, "record", "--quiet", "-F", "1000", "-o"]
    files = [WORK / name for name in ("ours.data", "ours.html", "large.data", "default.data")]
    recorders: dict[str, Command] = {
        "unspool": [*ours, files[0]],
        "unspool, to a page": [*ours, files[1]],
        "perf, `dwarf,65528`": [*PERF, "dwarf,65528", "-o", files[2]],
        "perf, `dwarf`": [*PERF, "dwarf", "-o", files[3]],
        "none": [],
    }
    rounds = [[run_under(recorder) for recorder in recorders.values()] for _ in range(RUNS)]
    print_heading("Recorder", "clang++ takes", "Then", "MB", "Whole stacks", "Lost")
    for i, name in enumerate(recorders):
        seconds, after = (statistics.median(runs[i][part] for runs in rounds) for part in (0, 1))
        cells = ["", "", ""]
        if i < len(files):
            cells[0] = f"{files[i].stat().st_size / 1e6:.1f}"
        if i < len(files) and files[i].suffix == ".data":
            summary = summary_of(files[i])
            cells[1] = re.findall(r"([\d.]+%) of \d+ unwound", summary)[0]
            cells[2] = next(iter(re.findall(r"(\d+) lost", summary)), "0")
        print_row(name, f"{seconds:.2f} s", f"{after:.2f} s", *cells)


def cut_copies(piped: bytes, size: int) -> bytearray:
    """A sample ends with how much of its copy is used, and then the source of its data."""
    data, offset = bytearray(piped), 16
    while offset < len(data):
        kind, _, record_size = struct.unpack_from("<IHH", data, offset)
        offset += record_size
        if kind == SAMPLE and record_size > size:
            struct.pack_into(
                "<Q", data, offset - 16, min(size, *struct.unpack_from("<Q", data, offset - 16))
            )
    return data


def stacks_of(path: Path, *options: str) -> list[list[str]]:
    stored = WORK / "stitched.data"
    subprocess.run([UNSPOOL, "export", "--quiet", "-i", path, "-o", stored, *options], check=True)
    text = subprocess.check_output(
        [UNSPOOL, "script", "--quiet", "--no-inline", "-F", "ip,sym", "-i", stored], text=True
    )
    return [block.strip().split("\n") for block in text.split("\n\n")[:-1]]


def measure_stitching() -> None:
    whole, cut = WORK / "whole.data", WORK / "cut.data"
    whole.write_bytes(
        subprocess.check_output([*PERF, "dwarf,65528", "-m", "4096", "-o", "-", *CLANG])
    )
    truth = stacks_of(whole)
    print_heading("Copy", "Whole", "With `--stitch`", "Wrong, of all")
    for size in (16384, 8192):
        cut.write_bytes(cut_copies(whole.read_bytes(), size))
        plain, stitched = stacks_of(cut), stacks_of(cut, "--stitch")
        # Where the large copy ran out too, it is the truth as far as it goes.
        wrong = sum(
            new[: len(old)] != old[: len(new)] for old, new in zip(truth, stitched, strict=True)
        )
        counts = [
            sum(stack[-1].endswith(" _start") for stack in stacks) for stacks in (plain, stitched)
        ]
        print_row(
            f"{size // 1024} KB",
            *(f"{100 * count / len(truth):.2f}%" for count in (*counts, wrong)),
        )
