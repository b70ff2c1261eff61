"""What each thread of `unspool agent` may still do once it has started."""

import re
import signal
from pathlib import Path

import pytest
from agents import running_agent
from live_targets import need_root, waiting
from recordings import need_source

DAC_READ_SEARCH, IPC_LOCK, SYS_PTRACE, SYSLOG, PERFMON, BPF, CHECKPOINT = 2, 14, 19, 34, 38, 39, 40
NEEDED = sum(
    1 << n for n in (DAC_READ_SEARCH, IPC_LOCK, SYS_PTRACE, SYSLOG, PERFMON, BPF, CHECKPOINT)
)


def field(task, name):
    return int(re.search(rf"(?m)^{name}:\t(\w+)", (task / "status").read_text())[1], 16)


@pytest.mark.parametrize("kind", ["perf", "bpf"])
def test_every_thread_keeps_only_what_it_needs(tmp_path, kind):
    need_root()
    need_source(kind)
    kept = NEEDED & field(Path("/proc/self"), "CapPrm")
    wanted = {"CapPrm": kept, "CapEff": kept, "CapBnd": kept, "CapInh": 0, "NoNewPrivs": 1}

    def is_confined(thread):
        """A blocked SIGBUS would kill the agent as soon as a mapped file is cut short."""
        try:
            blocks_bus_errors = field(thread, "SigBlk") >> (signal.SIGBUS - 1) & 1
            return not blocks_bus_errors and all(field(thread, n) == wanted[n] for n in wanted)
        except (FileNotFoundError, ProcessLookupError):  # It has ended.
            return True

    with (
        waiting("sh", "-c", "echo; read _") as target,
        running_agent(tmp_path / "folder", target.pid, f"--source={kind}") as agent,
    ):
        agent.end_interval()
        threads = list(Path(f"/proc/{agent.process.pid}/task").iterdir())
        assert len(threads) >= 3
        agent.until(lambda: all(map(is_confined, threads)))
        agent.stop()
