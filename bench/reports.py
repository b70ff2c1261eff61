"""What `report` costs beside `export`, and what `top` costs as it runs."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time
from pathlib import Path

from inputs import WORKLOADS, recording
from measure import UNSPOOL, WORK, measure, megabytes_of, print_heading, print_row

RECORDINGS = ["CPython", "clang++", "many processes", "perl", "perl, briefly", "cc1plus"]
TOP_SECONDS = float(os.environ.get("TOP_SECONDS", 150))
READINGS = 10


def compare_with_export() -> None:
    print_heading("Recording", "`export` to folded", "`report`", "Ratio", "Ratio of CPU time")
    for name in RECORDINGS:
        path = recording(name)
        export, report = measure(
            [[UNSPOOL, "export", "-i", path, "-o", "-"], [UNSPOOL, "report", "-i", path]]
        )
        print_row(
            name,
            f"{export.seconds:.3g} s",
            f"{report.seconds:.3g} s",
            f"{report.seconds / export.seconds:.2f}",
            f"{report.cpu_seconds / export.cpu_seconds:.2f}",
        )


def cpu_seconds_of(pid: int) -> float:
    """With the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def drain(terminal: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            os.read(terminal, 1 << 16)


def watch(top: int, target: int, terminal: int) -> None:
    print_heading("Seconds", "Target, cores", "`top`, % of a core", "`top`, MB")
    step = TOP_SECONDS / READINGS
    for reading in range(1, READINGS + 1):
        ours, theirs = cpu_seconds_of(top), cpu_seconds_of(target)
        drain(terminal, step)
        print_row(
            f"{reading * step:.0f}",
            f"{(cpu_seconds_of(target) - theirs) / step:.2f}",
            f"{100 * (cpu_seconds_of(top) - ours) / step:.2f}",
            f"{megabytes_of(top, 'VmRSS'):.1f}",
        )


def measure_top() -> None:
    """On a terminal, for $TOP_SECONDS. The first row includes reading the debug info."""
    crowd = WORK / "crowd"
    flags = ["-O2", "-g", "-D_GNU_SOURCE", "-pthread"]
    subprocess.run(["gcc", *flags, WORKLOADS / "crowd.c", "-o", crowd], check=True)
    terminal, side = pty.openpty()
    fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", 50, 150, 0, 0))
    with (
        subprocess.Popen(["nice", "-n", "19", crowd]) as target,
        subprocess.Popen(
            [UNSPOOL, "top", "--quiet", "-p", str(target.pid)],
            stdin=side,
            stdout=side,
            env=os.environ | {"TERM": "xterm"},
        ) as top,
    ):
        try:
            watch(top.pid, target.pid, terminal)
        finally:
            target.kill()
            while top.poll() is None:
                drain(terminal, 0.1)
