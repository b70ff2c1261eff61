"""Whether `diff --fail-over 5` passes an unchanged program, and names a function made slower."""

import subprocess
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, print_heading, print_row

PAIRS = 20
ROUNDS = 1200  # About two seconds.
JOBS = ["parse", "plan", "execute", "reply"]
REGRESSED = 3


def record(program: Path, name: str, *slower: str) -> Path:
    path = WORK / f"diff-{name}.data"
    command: list[str | Path] = [UNSPOOL, "record", "--quiet", "-N", "-o", path]
    subprocess.run([*command, program, str(ROUNDS), *slower], check=True)
    return path


def gate(old: Path, new: Path) -> tuple[str | None, float]:
    """The function that is blamed first, if any, and the whole profile's change in percent."""
    command: list[str | Path] = [UNSPOOL, "diff", "--quiet", "--fail-over", "5", old, new]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, REGRESSED):
        raise RuntimeError(done.stderr)
    heading, _, first_row, *_ = done.stdout.splitlines()
    change = float(heading.split()[-1].strip("(%)"))
    return first_row.split()[-1] if done.returncode else None, change


def measure_gate() -> None:
    program = WORK / "four_jobs"
    subprocess.run(["gcc", "-O2", ROOT / "tests/programs/four_jobs.c", "-o", program], check=True)
    unchanged: list[tuple[str | None, float, str | None]] = []
    slower: list[tuple[str | None, float, str | None]] = []
    for pair in range(PAIRS):
        job = JOBS[pair % len(JOBS)]
        old = record(program, f"{pair}-old")
        unchanged.append((*gate(old, record(program, f"{pair}-same")), None))
        slower.append((*gate(old, record(program, f"{pair}-slower", job)), job))
    print_heading("The new run", "Its total", "Failed", "Blamed the slower function first")
    for name, results in (("Unchanged", unchanged), ("One function 10% of the run slower", slower)):
        changes = [change for _, change, _ in results]
        failed = sum(blamed is not None for blamed, _, _ in results)
        right = sum(blamed == job for blamed, _, job in results if job)
        span = f"{min(changes):+.1f}% to {max(changes):+.1f}%"
        print_row(name, span, f"{failed} of {PAIRS}", f"{right} of {failed}")
