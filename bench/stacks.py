"""Recordings to stacks, against perf, samply and cat."""

import os
import statistics

from inputs import RECIPES, recording
from measure import UNSPOOL, Command, measure, print_heading, print_row, versus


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
    over_cat = []
    for name, recipe in RECIPES.items():
        path, is_piped = recording(name), recipe.is_piped
        options = ["--no-inline", "-i", "-" if is_piped else str(path)]
        commands: list[Command] = [
            ["cat"],
            [UNSPOOL, "script", *options],
            [UNSPOOL, "export", "-o", "-", *options],
            ["perf", "script", *options],
        ]
        is_plain = not is_piped and "-z" not in recipe.options
        if is_plain:
            commands.append(["samply", "import", "--save-only", "-o", os.devnull, path])
        cat, script, export, perf, *samply = measure(commands, path, is_piped)
        if is_plain:
            over_cat.append(export.seconds / cat.seconds)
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
    print(
        f"\nThe geometric mean over the plain files is {statistics.geometric_mean(over_cat):.2f}."
    )


def compare_inline_frames() -> None:
    print_heading("Recording", "`script`", "peak MB", "perf")
    path = recording("CPython")
    ours, perf = measure([[UNSPOOL, "script", "-i", path], ["perf", "script", "-i", path]])
    print_row("CPython", f"{ours.seconds:.3f} s", f"{ours.megabytes:.0f}", versus(perf, ours))
