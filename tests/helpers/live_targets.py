"""Processes that wait to be attached to, and recordings of them."""

import os
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

from recordings import script
from support import UNSPOOL, compile_program, unavailable
from waiting import HANG_SECONDS, await_sampling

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


@contextmanager
def public_folder():
    """A folder that any user may write to, with a copy of unspool."""
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(UNSPOOL, folder)
        yield Path(folder)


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
