"""unspool record, started with signals blocked or ignored, or with standard streams closed."""

import os
import signal
import subprocess

import pytest
from recordings import script
from support import IS_SANITIZED, UNSPOOL, run, unspool
from waiting import HANG_SECONDS, await_sampling

SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("CHLD", "INT", "TERM", "HUP", "QUIT", "PIPE", "BUS", "XFSZ")
]
RECORD = ["record", "--source", "perf"]  # It starts sooner.


pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.fixture
def target():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield str(process.pid)


def block():
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def ignore():
    # A sanitizer takes SIGBUS over before unspool can see how it was.
    for number in set(SIGNALS) - ({signal.SIGBUS} if IS_SANITIZED else set()):
        signal.signal(number, signal.SIG_IGN)


@pytest.mark.parametrize("prepare", [block, ignore])
def test_it_ends_with_its_command_and_gives_its_status(target, prepare):
    unspool(*RECORD, "-p", target, "--", "sh", "-c", "exit 3", status=3, preexec_fn=prepare)


def test_it_ends_though_another_childs_signal_is_pending(target):
    """A process keeps its children across exec. This SIGCHLD absorbs the command's."""

    def leave_a_dead_child():
        block()
        if not (child := os.fork()):
            os._exit(0)
        os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)

    unspool(*RECORD, "-p", target, "--", "true", preexec_fn=leave_a_dead_child)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_was_blocked_ends_the_recording(target, number):
    with subprocess.Popen([UNSPOOL, *RECORD, "-p", target], preexec_fn=block) as recorder:
        await_sampling(recorder)
        recorder.send_signal(number)
        assert recorder.wait(HANG_SECONDS) == 0
    assert "did not finish" not in script("perf.data").stderr


@pytest.mark.parametrize("prepare", [None, block, ignore])
def test_the_command_gets_the_signals_that_we_got(prepare):
    command = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    expected = run(*command, preexec_fn=prepare).stdout
    assert unspool(*RECORD, *command, preexec_fn=prepare).stdout == expected


@pytest.mark.parametrize("closed", [[2], [1, 2], [0, 1, 2]], ids=str)
def test_closed_streams_stay_closed_and_nothing_is_printed_into_the_output(closed):
    def close():
        for descriptor in closed:
            os.close(descriptor)

    checks = " && ".join(f"test ! -e /proc/$$/fd/{descriptor}" for descriptor in closed)
    unspool(*RECORD, "-e", "page-faults:u", "-c", "1", "sh", "-c", checks, preexec_fn=close)
    unspool("export", "-o", "again.data", preexec_fn=close)
    assert script("perf.data").stdout == script("again.data").stdout != ""
    for name in os.listdir():
        with open(name, "rb") as file:
            assert b"unspool: " not in file.read()
