"""How right stitching is, on clang++."""

import struct
import subprocess
from pathlib import Path

from inputs import TEMPLATES
from measure import UNSPOOL, WORK, Command, print_heading, print_row

CLANG: Command = ["clang++", "-std=c++17", "-O2", "-DKINDS=6", "-c", TEMPLATES, "-o", "/dev/null"]
PERF: Command = ["perf", "record", "-q", "-F", "1000", "-e", "cpu-clock", "--call-graph"]
SAMPLE = 9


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
