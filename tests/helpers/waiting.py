"""Waiting for something to happen. No test waits for a time, as a busy machine may need longer."""

import os
import time
from contextlib import suppress
from pathlib import Path

HANG_SECONDS = 300  # Only ends a test that has failed already.
# For a limit of the program's own that must run out once, and yet suffice for some real work.
LONGER_AND_LONGER = (1, 8, 64)


def wait_until(condition):
    """Returns the first true result of `condition()`."""
    deadline, pause = time.monotonic() + HANG_SECONDS, 0.0001
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition.__qualname__} never held"
        time.sleep(pause)
        pause = min(2 * pause, 0.1)
    return result


def until_it_has_worked(pid, seconds=0.3):
    """A command that ends once the process has used so much more CPU time, in its own code."""
    ticks = round(seconds * os.sysconf("SC_CLK_TCK"))
    script = f"""
        used() {{ read -r stat </proc/{pid}/stat || exit; set -- ${{stat##*) }}; now=${{12}}; }}
        used; end=$((now + {ticks}))
        while [ $now -lt $end ]; do sleep 0.05; used; done"""
    return ["sh", "-c", script]


def await_sampling(recorder):
    """Until `unspool record` has enabled its events, after which it waits for them in poll()."""

    def is_polling():
        assert recorder.poll() is None
        with suppress(OSError):  # A thread may end meanwhile.
            threads = Path(f"/proc/{recorder.pid}").glob("task/*/wchan")
            return any("poll" in thread.read_text() for thread in threads)

    wait_until(is_polling)
