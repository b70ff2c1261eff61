"""Recordings to stacks: against perf, samply and cat, and the bare walker against framehop."""

import os
import shlex
import subprocess
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, Command, measure, print_heading, print_row, versus

WORKLOADS = ROOT / "bench/workloads"
SECONDS = "15"  # At 3999 samples a second with 8 KB copies, about 500 MB.
SOURCES = [*ROOT.glob("src/base/*.c"), *ROOT.glob("src/unwind/*.c")]
COMPILE = [
    "gcc",
    "-O1",
    "-w",
    "-D_GNU_SOURCE",
    '-DUNSPOOL_VERSION=""',
    f"-I{ROOT}/src",
    f"-I{ROOT}/include",
    "-c",
]


def repeated(command: list[str]) -> list[str]:
    return [
        "timeout",
        "--foreground",
        SECONDS,
        "sh",
        "-c",
        f"while :; do {shlex.join(command)}; done",
    ]


PYTHON = ["/usr/bin/python3", str(WORKLOADS / "mixed.py"), SECONDS]
CLANG = [
    "timeout",
    SECONDS,
    "clang++",
    "-std=c++17",
    "-O2",
    "-DKINDS=15",
    "-c",
    str(WORKLOADS / "templates.cpp"),
]
RECORDINGS = {
    "CPython": (PYTHON, []),
    "clang++": (CLANG, []),
    "many processes": (repeated([*COMPILE, *map(str, SOURCES)]), []),
    "CPython, piped": (PYTHON, ["-o", "-"]),
    "CPython, -z": (PYTHON, ["-z"]),
}


def recording(name: str) -> Path:
    """Made on first use, and kept."""
    path = WORK / f"{name}.data"
    if not path.exists():
        command, options = RECORDINGS[name]
        record = [
            "perf",
            "record",
            "-q",
            "-e",
            "cpu-clock",
            "-F",
            "3999",
            "-m",
            "1024",
            "--call-graph",
            "dwarf",
        ]
        unfinished = path.with_suffix(".part")
        with (WORK / "piped" if "-" in options else Path(os.devnull)).open("wb") as output:
            subprocess.run(
                [*record, "-o", unfinished, *options, *command],
                stdout=output,
                cwd=WORK,
                check=False,
            )
        (WORK / "piped" if "-" in options else unfinished).rename(path)
        os.sync()
    return path


def compare_programs() -> None:
    print_heading(
        "Recording",
        "MB",
        "`script --no-inline`",
        "peak MB",
        "perf",
        "`export --no-inline`",
        "samply",
        "`export` over `cat`",
    )
    for name in RECORDINGS:
        path, is_piped = recording(name), "piped" in name
        options = ["--no-inline", "-i", "-" if is_piped else str(path)]
        commands: list[Command] = [
            ["cat"],
            [UNSPOOL, "script", *options],
            [UNSPOOL, "export", "-o", "-", *options],
            ["perf", "script", *options],
        ]
        if not RECORDINGS[name][1]:
            commands.append(["samply", "import", "--save-only", "-o", os.devnull, path])
        cat, script, export, perf, *samply = measure(commands, path, is_piped)
        print_row(
            name,
            f"{path.stat().st_size / 1e6:.0f}",
            f"{script.seconds:.3f} s",
            f"{max(script.megabytes, export.megabytes):.0f}",
            versus(perf, script),
            f"{export.seconds:.3f} s",
            versus(samply[0], export) if samply else "",
            f"{export.seconds / cat.seconds:.1f}",
        )


def compare_inline_frames() -> None:
    print_heading("Recording", "`script`", "peak MB", "perf")
    path = recording("CPython")
    ours, perf = measure([[UNSPOOL, "script", "-i", path], ["perf", "script", "-i", path]])
    print_row("CPython", f"{ours.seconds:.3f} s", f"{ours.megabytes:.0f}", versus(perf, ours))


def compare_walkers() -> None:
    library = UNSPOOL.parent / "src"
    environment = {**os.environ, "RUSTFLAGS": f"-L {library}", "LD_LIBRARY_PATH": str(library)}
    cargo = ["cargo", "run", "--quiet", "--release", f"--target-dir={WORK}/target", "--"]
    print_heading("Recording", "Frames: ours, framehop's", "Cold, ns a frame", "Warm, ns a frame")
    stored = WORK / "arm"
    stored.mkdir(exist_ok=True)
    subprocess.check_call(["tar", "-xf", ROOT / "tests/stored/arm.tar.xz", "-C", stored])
    inputs = {name: [recording(name)] for name in ("CPython", "clang++")}
    inputs["aarch64, glibc"] = [stored / "eh_frame-library.data", stored / "symfs"]
    for name, arguments in inputs.items():
        output = subprocess.check_output(
            [*cargo, *arguments], cwd=ROOT / "bench/replay", env=environment, text=True
        )
        ours, theirs = ([float(word) for word in line.split()[1:]] for line in output.splitlines())
        times = [
            f"{ours[i]:.1f} against {theirs[i]:.1f} ({theirs[i] / ours[i]:.1f}x)" for i in (1, 2)
        ]
        print_row(name, f"{ours[0]:.0f}, {theirs[0]:.0f}", *times)
