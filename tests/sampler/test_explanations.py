"""What unspool record says of work that got no samples, and of events that the kernel refuses."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from live_targets import (
    PERF_EVENTS,
    as_user,
    comes_and_goes,
    counts_by,
    need_root,
    public_folder,
    record_to_its_end,
    two_cpus,
    waiting,
)
from recordings import need_kernel_samples, need_sampling, refusal
from support import UNSPOOL, compile_program, run, unspool
from waiting import wait_until

from threads import await_states

MISSED = re.compile(r"about (\d+) ms of (\d+) ms of processor time got no samples: (\d+) threads")


pytestmark = pytest.mark.usefixtures("in_own_folder")


@pytest.mark.parametrize("event", ["cpu-clock", "cpu-clock:u"])
def test_brief_threads_are_reported_with_the_time_that_they_took(tmp_path, event):
    two_cpus()
    if event == "cpu-clock":
        need_kernel_samples()
    command = [comes_and_goes(tmp_path), "brief"]
    messages = unspool("record", PERF_EVENTS, "-e", event, "-F", 250, *command, input="").stderr
    missed, total, threads = map(int, MISSED.search(messages).groups())
    assert threads == 600 and "CAP_BPF and CAP_PERFMON" in messages
    assert total >= 600 * 0.3 or event.endswith(":u")
    assert missed + 4 * counts_by("pid").total() == pytest.approx(total, abs=2)


def test_time_in_a_kernel_that_may_not_be_sampled_is_reported():
    program = (
        "import os\nrandom = os.open('/dev/urandom', 0)\n"
        "while (times := os.times()).system < 0.4 + times.user: os.read(random, 1 << 20)"
    )
    warning = "of the processor time was spent in the kernel"
    with public_folder() as folder:
        record = [*as_user(4321), folder / "unspool", "record", "-N", "-o", folder / "perf.data"]
        command = ["/usr/bin/python3", "-Sc", program]
        messages = run(*record, *command).stderr
        # Where any user may sample the kernel, there must be no warning.
        is_left_out = "cpu-clock:u" in unspool("report", "-i", folder / "perf.data").stdout
        assert (warning in messages) == is_left_out
        assert warning not in run(*record, "-e", "cpu-clock:u", *command).stderr


def test_time_in_system_calls_is_not_blamed_on_brief_threads(tmp_path):
    command = [comes_and_goes(tmp_path), "calls"]
    messages = unspool("record", PERF_EVENTS, "-e", "cpu-clock:u", *command, input="").stderr
    assert "got no samples" not in messages


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("-c 100000000000", r"the target ran for [\d.]+ ms, which is less than the period of"),
        ("-D 1000000", "the recording ended before the delay did"),
        ("-e emulation-faults:u", "emulation-faults:u never occurred"),
        ("-e cs:u", "cs:u never occurred in user code, and the kernel is not sampled"),
        ("-e faults -c 1000000", "faults(:u)? occurred too seldom to fill a period"),
    ],
)
def test_why_a_command_has_no_samples(options, reason):
    messages = unspool("record", PERF_EVENTS, *options.split(), "true").stderr
    assert re.search(f"no samples: {reason}", messages)


def test_a_command_that_cannot_be_run_needs_no_other_reason():
    assert "no samples" not in unspool("record", "no-such-command", status=127).stderr


def test_a_process_that_never_ran(source):
    with waiting("sh", "-c", "echo; read _") as shell:
        await_states(shell.pid, "S")
        messages = unspool("record", source, "-p", shell.pid, "true").stderr
    assert "no samples: the target never ran on a processor" in messages


def test_a_brief_command_is_not_said_never_to_have_run(source):
    """It may wait for a processor, and then it has a sample."""
    for _ in range(5):
        assert "never ran" not in unspool("record", source, "--wall", "-F", 1, "true").stderr


def test_a_process_that_ran_on_another_processor(source):
    own, other = two_cpus()
    with waiting("taskset", "-c", str(own), "sh", "-c", "echo; read _") as shell:
        messages = record_to_its_end(shell, source, "-C", other, "-p", shell.pid)
    assert "no samples: the target ran only on other processors than those of -C" in messages


def test_a_process_that_ran_only_in_the_kernel(tmp_path):
    """It is in one long system call from before the recording until after it."""
    (tmp_path / "copies.c").write_text(
        "#include <fcntl.h>\n#include <sys/sendfile.h>\n#include <unistd.h>\n"
        'int main(void) { int in = open("/dev/urandom", O_RDONLY), out = open("/dev/null", 1);\n'
        '    for (write(1, "\\n", 1);;) sendfile(out, in, 0, 1 << 30); }'
    )
    with waiting(compile_program(tmp_path, tmp_path / "copies.c", "gcc -w")) as process:
        try:
            stat = Path(f"/proc/{process.pid}/stat")
            wait_until(lambda: int(stat.read_text().split()[14]) > 1)
            ticks = f"cut -d' ' -f15 {stat}"
            works = f"end=$(($({ticks}) + 5)); while [ $({ticks}) -lt $end ]; do sleep 0.01; done"
            options = [PERF_EVENTS, "-e", "cpu-clock:u", "-p", process.pid]
            messages = unspool("record", *options, "sh", "-c", works).stderr
        finally:
            process.kill()
    assert re.search(r"no samples: .* ms, but in the kernel, where cpu-clock:u takes", messages)


@pytest.mark.parametrize("options", [[], ["--wall"]])
def test_a_zombie(options):
    with subprocess.Popen(["true"]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        messages = unspool("record", *options, "-p", process.pid, status=1).stderr
    assert f"process {process.pid} has exited: it is a zombie" in messages


def test_another_users_process_and_tracepoints_that_cannot_be_read():
    with public_folder() as folder, waiting("sh", "-c", "echo; read _") as shell:
        record = [*as_user(65534), folder / "unspool", "record"]
        messages = run(*record, "-p", shell.pid, cwd=folder, status=1).stderr
        assert f"process {shell.pid} belongs to another user" in messages
        assert "paranoid" not in messages
        for mount, reason in (("mode=700", "this user may not read"), ("mode=755", "not mounted")):
            hide = f"for d in tracing debug; do mount -t tmpfs -o {mount} none /sys/kernel/$d; done"
            command = ["sh", "-c", f'{hide}; exec "$@"', "sh", *record, "-e", "a:b", "true"]
            assert reason in run("unshare", "--mount", *command, cwd=folder, status=1).stderr


def test_a_seccomp_filter_is_named(tmp_path):
    wrapper = compile_program(tmp_path, "no_sampling.c")
    messages = run(wrapper, UNSPOOL, "record", "true", status=1).stderr
    assert "a seccomp filter forbids perf_event_open" in messages and "paranoid" not in messages


def test_root_gets_no_advice_on_permissions():
    need_root()
    need_sampling("-e", "sched:sched_process_exec")
    reasons = {"sched:nonsense": "there is no such tracepoint"}
    if Path("/sys/kernel/tracing/events/ftrace/function").exists():
        reasons["ftrace:function"] = "takes no user stacks|not even by root"
    if Path("/sys/kernel/tracing/events/irq_vectors/irq_work_exit").exists():
        reasons["irq_vectors:irq_work_exit"] = "can count this event but not sample it"
    if refusal("-e", "instructions:u"):
        reasons["instructions"] = r"no hardware counters \(PMU\)|but not sample it"
    for event, reason in reasons.items():
        messages = unspool("record", "-e", event, "true", status=1).stderr
        assert re.search(reason, messages) and not re.search("paranoid|CAP_|seccomp", messages)
