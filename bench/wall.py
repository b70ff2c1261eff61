"""What `record --wall` costs PostgreSQL under pgbench, and what it shows, beside offcputime."""

import os
import re
import shutil
import signal
import statistics
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import AS_NOBODY, UNSPOOL, WORK, Command, parse_folded, print_heading, print_row

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())
SECONDS, ROUNDS = 10, int(os.environ.get("ROUNDS", "5"))
OUTPUT = WORK / "wall.data"
# A stack counts if it has these functions, in this order.
WAITS = {
    "the WAL": r"CommitTransaction.*;XLogFlush",
    "row locks": r"PortalRun.*;heap_update;.*(XactLockTableWait|LockTuple|LockAcquire)",
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, cwd="/").stdout


@contextmanager
def database() -> Iterator[tuple[Command, str]]:
    """Gives the start of a pgbench command, and the server's pid. It listens only on a socket."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.chown(folder, 65534, 65534)
        control: Command = [*AS_NOBODY, PROGRAMS / "pg_ctl", "-D", folder, "-l", f"{folder}/log"]
        output_of(*AS_NOBODY, PROGRAMS / "initdb", "--no-sync", folder)
        output_of(*control, "start", "-o", f"-k {folder} -c listen_addresses=")
        try:
            pgbench: Command = [*AS_NOBODY, PROGRAMS / "pgbench", "-h", folder, "postgres"]
            output_of(*pgbench, "-i", "-s", "4")
            yield pgbench, Path(folder, "postmaster.pid").read_text().split()[0]
        finally:
            output_of(*control, "stop", "-m", "immediate")


def throughput(pgbench: Command, recorder: Command) -> float:
    load: Command = [*pgbench, "-n", "-c", "8", "-j", "2", "-T", str(SECONDS)]
    return float(re.findall(r"tps = ([\d.]+)", output_of(*recorder, *load))[0])


def show_stacks() -> list[str]:
    export: Command = [UNSPOOL, "export", "-i", OUTPUT, "-o", "-", "--state=blocked"]
    weights: Counter[str] = Counter()
    for stack, weight in parse_folded(output_of(*export)):
        weights["all"] += weight
        weights["whole"] += weight * (";_start;" in stack)
        for name, pattern in WAITS.items():
            weights[name] += weight * bool(re.search(pattern, stack))
    return [f"{weights[name] / weights['all']:.1%}" for name in ["whole", *WAITS]]


def under_offcputime(pgbench: Command, program: str) -> tuple[float, float] | None:
    """Gives the throughput, and the share of the server's waiting that has a whole stack."""
    with (WORK / "offcputime.txt").open("w+") as log:
        tracer = subprocess.Popen([program, "-u", "600"], stdout=log, stderr=subprocess.DEVNULL)
        rate = throughput(pgbench, [])
        has_run = tracer.poll() is None
        tracer.send_signal(signal.SIGINT)
        tracer.wait()
        log.seek(0)
        waits = re.findall(r"(?s)(.*?)- +(\S+) \(\d+\)\n +(\d+)\n", log.read())
    ours = [(frames, int(weight)) for frames, name, weight in waits if name == "postgres"]
    if not has_run or not ours:
        return None
    whole = sum(weight for frames, weight in ours if "PostmasterMain" in frames)
    return rate, whole / sum(weight for _, weight in ours)


def measure_wall() -> None:
    if os.geteuid():
        print("The benchmark of --wall needs root.")
        return
    offcputime = shutil.which("offcputime", path="/usr/sbin")
    with database() as (pgbench, pid):
        ours: Command = [UNSPOOL, "record", "-qN", "--wall", "--children", "-p", pid, "-o", OUTPUT]
        recorders = {
            "unspool, BPF": [*ours, "--source=bpf"],
            "unspool, perf events": [*ours, "--source=perf"],
        }
        ratios: dict[str, list[float]] = {name: [] for name in recorders}
        shown = {}
        throughput(pgbench, [])
        alone = [throughput(pgbench, [])]
        for _ in range(ROUNDS):
            rates = {}
            for name, recorder in recorders.items():
                rates[name] = throughput(pgbench, recorder)
                shown[name] = show_stacks()
            alone.append(throughput(pgbench, []))
            for name, rate in rates.items():
                ratios[name].append(rate / statistics.mean(alone[-2:]))
        theirs = under_offcputime(pgbench, offcputime) if offcputime else None
    print(f"\nAlone: {min(alone):.0f} to {max(alone):.0f} transactions a second.")
    print_heading("Recorder", "Throughput", "Its range", "Waits with whole stacks", *WAITS)
    for name, each in ratios.items():
        spread = f"{min(each) - 1:+.0%} to {max(each) - 1:+.0%}"
        print_row(name, f"{statistics.median(each) - 1:+.1%}", spread, *shown[name])
    if theirs:
        print_row("offcputime", f"{theirs[0] / alone[-1] - 1:+.1%}", "", f"{theirs[1]:.1%}", "", "")
    else:
        print("offcputime does not run here.")
