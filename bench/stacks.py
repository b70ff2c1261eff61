"""Recordings to stacks: against perf, samply and cat, and the bare walker against framehop."""

import os
import subprocess

from inputs import RECIPES, recording
from measure import ROOT, UNSPOOL, WORK, Command, measure, print_heading, print_row, versus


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
    for name, recipe in RECIPES.items():
        path, is_piped = recording(name), recipe.is_piped
        options = ["--no-inline", "-i", "-" if is_piped else str(path)]
        commands: list[Command] = [
            ["cat"],
            [UNSPOOL, "script", *options],
            [UNSPOOL, "export", "-o", "-", *options],
            ["perf", "script", *options],
        ]
        if not is_piped and "-z" not in recipe.options:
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
