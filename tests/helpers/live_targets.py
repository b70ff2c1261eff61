"""Processes that wait to be attached to, and recordings of them."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from recordings import need_kernel_samples, script
from support import UNSPOOL, compile_program, unavailable
from waiting import HANG_SECONDS, await_sampling, wait_until

PERF_EVENTS = "--source=perf"
IN_USER_CODE = ["-e", "cpu-clock:u"]  # This spares the time to read the kernel's symbols.


def comes_and_goes(folder):
    return compile_program(folder, "comes_and_goes.c", "gcc -O2 -pthread")


def need_root():
    if os.geteuid():
        unavailable("it needs root")


def two_cpus():
    first, *others = sorted(os.sched_getaffinity(0))
    return (first, others[-1]) if others else unavailable("it needs two processors")


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def in_time_namespace(seconds):
    """The start of a command whose monotonic clock is so far ahead of the kernel's."""
    need_root()
    if not Path("/proc/self/ns/time").exists():
        pytest.skip("this kernel has no time namespaces")
    return ["unshare", "--time", "--fork", f"--monotonic={seconds}"]


@contextmanager
def public_folder():
    """A folder that any user may write to, with a copy of unspool."""
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(UNSPOOL, folder)
        yield Path(folder)


@contextmanager
def own_cgroup():
    """A new cgroup below ours, as its name and its folder."""
    need_root()
    need_kernel_samples()
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    old = [mount[1] for mount in mounts if mount[2] == "cgroup" and "perf_event" in mount[3]]
    roots = old or [mount[1] for mount in mounts if mount[2] == "cgroup2"]
    controller = r"[^:]*perf_event[^:]*" if old else ""
    ours = re.search(f"(?m)^\\d+:{controller}:/(.*)", Path("/proc/self/cgroup").read_text())
    if not roots or not ours or not os.access(Path(roots[0], ours[1]), os.W_OK):
        unavailable("no cgroup can be made here")
    name = Path(ours[1], f"unspool-test-{os.getpid()}")
    folder = roots[0] / name
    folder.mkdir()
    try:
        yield name, folder
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


@contextmanager
def waiting(*command):
    """A process that has printed `first_line`, and goes on when its input is closed."""
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:
        process.first_line = process.stdout.readline()
        assert process.first_line
        yield process


def record_to_its_end(process, *options, after=None):
    """Attaches, lets `after` finish and then the process, and returns the recorder's messages."""
    command = [UNSPOOL, "record", *map(str, options)]
    with subprocess.Popen(command, stderr=PIPE, text=True) as recorder:
        await_sampling(recorder)
        if after:
            after.communicate(timeout=HANG_SECONDS)
        process.stdin.close()
        messages = recorder.communicate(timeout=HANG_SECONDS)[1]
    assert recorder.returncode == 0, messages
    return messages


def counts_by(field, path="perf.data"):
    """How many samples each pid, tid or cpu has."""
    return Counter(int(word.strip("[]")) for word in script(path, "-F", field).stdout.split())
