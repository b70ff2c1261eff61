"""This build against an earlier one, side by side, on the inputs of the other benchmarks."""

import filecmp
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import annotate
import in_process
import lines
import scaling
from inputs import RECIPES, WORKLOADS, recording
from measure import ROOT, UNSPOOL, WORK, Command, print_heading, print_row, run_once

import threads
import viewer

LAST_RELEASE = "215e852"
SECONDS_FOR_CASE = 1
FEWEST_PAIRS, MOST_PAIRS = 3, 51

Result = TypeVar("Result")


@dataclass
class Case:
    name: str
    arguments: Command
    stdin: Path | None = None
    through_pipe: bool = False
    is_repeatable: bool = True  # Whether two runs write the same output.


def build_commit(commit: str) -> Path:
    """Gives the folder of its release build, which is kept."""
    git = ["git", "-C", str(ROOT)]
    name = subprocess.check_output(
        [*git, "rev-parse", "--verify", f"{commit}^{{commit}}"], text=True
    )
    source = WORK / f"commit-{name[:12]}"
    build = source / "build/release"
    if not (build / "CMakeCache.txt").exists():
        source.mkdir(exist_ok=True)
        archive = subprocess.check_output([*git, "archive", name.strip()])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    configure = ["cmake", "--preset", "release", "-DUNSPOOL_BUILD_TESTS=OFF"]
    make = ["cmake", "--build", str(build), "--target", "unspool", "unspool_shared"]
    for command in (configure, make):
        subprocess.run(command, cwd=source, stdout=subprocess.DEVNULL, check=True)
    return build


def recording_cases() -> Iterator[Case]:
    for name, recipe in RECIPES.items():
        path = recording(name)
        options: Command = ["--no-inline", "-i", "-" if recipe.is_piped else path]
        yield Case(f"script: {name}", ["script", *options], path, recipe.is_piped)
        yield Case(f"export: {name}", ["export", "-o", "-", *options], path, recipe.is_piped)
    yield Case("inline: CPython", ["script", "-i", recording("CPython")])
    export: Command = ["export", "-o", "-", "-i"]
    yield Case("stitch: clang++", [*export, recording("clang++"), "--stitch"])
    for kind in ("pprof", "firefox", "data"):
        yield Case(f"{kind}: CPython", [*export, recording("CPython"), "--format", kind])
    yield Case("viewer", [*export, viewer.million_samples(), "--symfs", WORK, "--format=html"])


def scaling_cases() -> Iterator[Case]:
    for kind, (_, usual) in scaling.KINDS.items():
        options = scaling.reading_options(kind, 10 * usual)
        for output, words in scaling.OUTPUTS.items():
            yield Case(f"scaling, {output}: {kind}", [*words, *options])


def line_cases() -> Iterator[Case]:
    for name, binary in lines.binaries().items():
        for count in (100_000, 1):
            arguments: Command = ["addr2line", "-f", "-i", "-C", "-e", binary]
            yield Case(
                f"addr2line: {name}, {count:,}", arguments, lines.write_addresses(binary, count)
            )
    module, listing = annotate.whole_c_library(), WORK / "listing"
    listing.write_bytes(subprocess.check_output(["wasm-objdump", "-d", module]) * 2)
    yield Case("annotate: wasm-objdump", ["annotate", "-e", module, listing])


def process_cases() -> Iterator[Case]:
    for name, command in threads.subjects().items():
        with threads.parked(command) as (pid, core):
            targets: dict[str, Command] = {"live": ["-p", pid], "core": [core]}
            for kind, target in targets.items():
                yield Case(f"stack: {name}, {kind}", ["stack", *target])
                yield Case(f"stack --no-lines: {name}, {kind}", ["stack", "--no-lines", *target])
    # The recorder does not start this program, so the processor time is the recorder's own.
    with subprocess.Popen(["/usr/bin/perl", WORKLOADS / "mixed.pl", "60"]) as busy:
        try:
            record = ["record", "-N", "-F", "3999", "-p", str(busy.pid), "-o", "-", "--format=data"]
            yield Case("record: a second of perl", [*record, "sleep", "1"], is_repeatable=False)
        finally:
            busy.kill()


def take_turns(
    run: Callable[[Path], Result], builds: Sequence[Path]
) -> tuple[list[Result], list[Result]]:
    """Runs both builds in pairs. Which goes first changes from pair to pair."""
    results: tuple[list[Result], list[Result]] = [], []
    deadline = time.monotonic() + SECONDS_FOR_CASE
    for pair in range(MOST_PAIRS):
        if pair >= FEWEST_PAIRS and time.monotonic() > deadline:
            break
        for side in (1, 0) if pair % 2 else (0, 1):
            results[side].append(run(builds[side]))
    return results


def median_ratio(old: Sequence[float], new: Sequence[float]) -> float:
    """Taken pair by pair, since a change in the machine's load falls on both runs of a pair."""
    return statistics.median(after / before for before, after in zip(old, new, strict=True))


def compare_outputs(case: Case, builds: Sequence[Path]) -> str:
    """Also warms the page cache. Outputs that differ are kept."""
    if not case.is_repeatable:
        return ""
    (WORK / "differences").mkdir(exist_ok=True)
    outputs = [WORK / "differences" / f"{case.name}.{side}" for side in ("old", "new")]
    for build, output in zip(builds, outputs, strict=True):
        run_once([build / "unspool", *case.arguments], case.stdin, case.through_pipe, output)
    if not filecmp.cmp(outputs[0], outputs[1], shallow=False):
        return "DIFFERS"
    for output in outputs:
        output.unlink()
    return "same"


def compare_case(case: Case, builds: Sequence[Path]) -> list[float]:
    verdict = compare_outputs(case, builds)
    old, new = take_turns(
        lambda build: run_once([build / "unspool", *case.arguments], case.stdin, case.through_pipe),
        builds,
    )
    ratios = [
        median_ratio([getattr(run, field) for run in old], [getattr(run, field) for run in new])
        for field in ("seconds", "cpu_seconds", "megabytes")
    ]
    seconds = statistics.median(run.seconds for run in new)
    megabytes = statistics.median(run.megabytes for run in new)
    cells = [f"{ratio:.2f}" for ratio in ratios]
    print_row(case.name, f"{seconds:.3f} s, {megabytes:.0f} MB", *cells, verdict)
    return ratios


def compare_backtraces(builds: Sequence[Path]) -> None:
    """One program runs with each build's shared library, and times itself."""
    program = in_process.build(2000)
    cases = {  # The program's arguments, and which of its numbers counts.
        "2000 functions: a frame": (["warm"], 0),
        "The first, with set-up": (["first", "unspool"], 0),
        "100,000 ranges: adding one": (["ranges", "100000", "table"], 0),
        "100,000 ranges: a frame": (["ranges", "100000", "table"], 1),
        "A marked crossing": (["marks"], 0),
    }

    def timer(arguments: list[str], index: int) -> Callable[[Path], float]:
        return lambda build: in_process.numbers_from(program, *arguments, library=build / "src")[
            index
        ]

    print_heading("Backtraces", "This build", "Time")
    for name, (arguments, index) in cases.items():
        old, new = take_turns(timer(arguments, index), builds)
        print_row(name, f"{statistics.median(new):.1f} ns", f"{median_ratio(old, new):.2f}")


def compare_builds(commit: str = LAST_RELEASE) -> None:
    builds = [build_commit(commit), UNSPOOL.parent]
    print(f"Each ratio is this build's figure over that of {commit}: below 1 is better.")
    print(f"Outputs that differ are kept in {os.path.relpath(WORK / 'differences')}.")
    print_heading("Case", "This build", "Time", "Processor time", "Peak memory", "Output")
    ratios = [
        compare_case(case, builds)
        for cases in (recording_cases, scaling_cases, line_cases, process_cases)
        for case in cases()
    ]
    means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
    print_row("Geometric mean", "", *(f"{mean:.2f}" for mean in means), "")
    compare_backtraces(builds)
