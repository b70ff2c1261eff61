"""What the benchmarks read: workloads, perf recordings of them, and debug files."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from measure import ROOT, WORK, Command

WORKLOADS = ROOT / "bench/workloads"
TEMPLATES = WORKLOADS / "templates.cpp"


@cache
def build_id_of(binary: str | Path) -> bytes:
    """Empty if it has none."""
    notes = subprocess.run(["readelf", "-n", binary], capture_output=True, text=True).stdout
    return bytes.fromhex("".join(re.findall(r"Build ID: (\w+)", notes)))


def debug_file_of(binary: str | Path) -> Path:
    name = build_id_of(binary).hex()
    return Path(f"/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug")


@dataclass
class Recipe:
    command: Command
    options: str  # Of perf record.

    @property
    def is_piped(self) -> bool:
        return self.options.endswith("-o -")


def compile_sources_forever() -> Command:
    sources = [*ROOT.glob("src/base/*.c"), *ROOT.glob("src/unwind/*.c")]
    flags = ["-O1", "-w", "-D_GNU_SOURCE", '-DUNSPOOL_VERSION=""', "-c", "-o", os.devnull]
    gcc = shlex.join(["gcc", *flags, f"-I{ROOT}/src", f"-I{ROOT}/include"])
    return ["sh", "-c", f'while :; do for file; do {gcc} "$file"; done; done', "sh", *sources]


def compile_templates(compiler: str, kinds: int, seconds: int) -> Command:
    """The compiler is killed when it has used that much processor time."""
    flags = ["-std=c++17", "-O2", f"-DKINDS={kinds}", "-S", "-o", os.devnull]
    return ["prlimit", f"--cpu={seconds}", compiler, *flags, TEMPLATES]


# No workload ends by the clock, so that a busy machine makes recordings of the same size.
PYTHON: Command = ["/usr/bin/python3", WORKLOADS / "mixed.py", "15"]
LONG = "-F 3999 -m 1024"  # With 8 KB copies, 15 seconds are about 500 MB.
RECIPES = {
    "CPython": Recipe(PYTHON, LONG),
    "clang++": Recipe(compile_templates("clang++", 30, 15), LONG),
    "many processes": Recipe(compile_sources_forever(), f"{LONG} --max-size 480M"),
    "CPython, piped": Recipe(PYTHON, f"{LONG} -o -"),
    "CPython, -z": Recipe(PYTHON, f"{LONG} -z"),
    # Short recordings of Debian's stripped programs, where fixed costs and first lookups count.
    "perl": Recipe(["/usr/bin/perl", WORKLOADS / "mixed.pl", "4"], "-F 7999 -m 2048"),
    "perl, briefly": Recipe(["/usr/bin/perl", WORKLOADS / "mixed.pl", "1"], "-F 999"),
    "shell pipeline": Recipe([WORKLOADS / "pipeline.sh"], "-F 7999 -m 2048"),
    "cc1plus": Recipe(compile_templates("g++", 15, 8), "-F 3999 -m 2048"),
}


def recording(name: str) -> Path:
    """Made on first use, and kept."""
    path, recipe = WORK / f"{name}.data", RECIPES[name]
    if not path.exists():
        unfinished = path.with_suffix(".part")
        unfinished.unlink(missing_ok=True)
        perf: Command = ["perf", "record", "-q", "-e", "cpu-clock", "--call-graph", "dwarf"]
        command = [*perf, "-o", unfinished, *recipe.options.split(), "--", *recipe.command]
        with open(unfinished if recipe.is_piped else os.devnull, "wb") as output:
            # perf passes on the status of a workload that was killed on purpose.
            result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
        if not unfinished.exists() or unfinished.stat().st_size < 1e6:
            raise SystemExit(f"cannot record {name}:\n{result.stderr}")
        unfinished.rename(path)
        os.sync()
    return path
