"""The choice between BPF and perf events, and what each does with brief work and a slow reader."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from live_targets import as_user, public_folder
from recordings import folded, need_source
from support import ROOT, UNSPOOL, compile_program, run, unspool

AS_NOBODY = as_user(65534)
WITH_CAPABILITIES = ["--inh-caps=+bpf,+perfmon", "--ambient-caps=+bpf,+perfmon"]
WHAT_BPF_ADDS = "with root, or CAP_BPF and CAP_PERFMON, BPF copies stacks of up to 8 MB"


@pytest.fixture(autouse=True)
def in_open_folder(monkeypatch):
    """Another user can work here too."""
    need_source("bpf")
    with public_folder() as folder:
        monkeypatch.chdir(folder)
        yield


def built(source):
    return compile_program(Path.cwd(), source, "gcc -O2 -pthread")


def weight_in(function, weights):
    return sum(weight for stack, weight in weights.items() if function in stack.split(";"))


def test_bpf_is_used_where_it_is_allowed_and_the_summary_says_what_it_would_add():
    command = [
        shutil.copy(UNSPOOL, Path.cwd()),
        "record",
        "-N",
        built("large_stacks.c"),
        "buffer=100",
    ]
    summary = run(*AS_NOBODY, *command).stderr
    assert "through perf events, not BPF: it needs root, or CAP_BPF and CAP_PERFMON" in summary
    assert WHAT_BPF_ADDS in summary
    assert all("[cut: " in stack for stack in folded("perf.data") if stack.endswith(";leaf"))

    summary = run(*AS_NOBODY, *WITH_CAPABILITIES, *command).stderr
    assert "sampled through BPF" in summary and WHAT_BPF_ADDS not in summary
    [stack] = [stack for stack in folded("perf.data") if stack.endswith(";leaf")]
    assert ";_start;" in stack

    refusal = run(*AS_NOBODY, *command[:2], "--source=bpf", "touch", "ran", status=1).stderr
    assert "BPF cannot be used: it needs root" in refusal and not Path("ran").exists()


@pytest.mark.parametrize(
    ("wrapper", "options", "reason"),
    [
        ([], ["--source", "perf"], "perf events were asked for"),
        ([], ["-e", "sched:sched_switch"], "it cannot sample sched:sched_switch, a tracepoint"),
        ([], ["-e", "cpu-clock,faults"], "it samples faults only by a period (-c)"),
        (
            ["unshare", "--time", "--fork", "--monotonic=9"],
            ["-k", "boottime"],
            "in a time namespace",
        ),
        (["setarch", "--uname-2.6"], [], "it needs Linux 5.17, and this is 2.6."),
    ],
)
def test_the_summary_says_why_bpf_was_not_used(wrapper, options, reason):
    if "--time" in wrapper and not Path("/proc/self/ns/time").exists():
        pytest.skip("this kernel has no time namespaces, so none can shift its clocks")
    summary = run(*wrapper, UNSPOOL, "record", *options, "true").stderr
    assert f"sampled through perf events, not BPF: {reason}" in summary
    assert WHAT_BPF_ADDS not in summary or "% (" in summary


def test_libbpf_is_given_every_kernel_type_that_the_program_declares():
    """One that is left out may matter only on another kernel or architecture."""
    header = (ROOT / "src/sampler/bpf/program/kernel.h").read_text()
    relocated = header[: header.index("#pragma clang attribute pop")]
    declared = set(re.findall(r"(?:struct|enum) (\w+?)(?:___\w+)? {", relocated))
    source = (ROOT / "src/sampler/bpf/kernel_types.c").read_text()
    [listed] = re.findall(r"wanted_names\[\] = {(.*?)}", source, re.S)
    assert set(re.findall(r'"(\w+)"', listed)) == declared


def test_perf_events_take_over_if_the_program_cannot_be_attached(subject):
    wrapper = compile_program(Path.cwd(), "no_sampling.c", "gcc -DONLY_BPF_LINKS")
    summary = run(wrapper, UNSPOOL, "record", subject, "plain").stderr
    assert "sampled through perf events, not BPF: the kernel refuses it" in summary
    assert weight_in("leaf", folded("perf.data"))


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--pid", "--fork", "--mount-proc"]])
def test_only_the_command_is_sampled_and_its_pids_are_those_that_we_see(subject, wrapper):
    """The program sees every task on the machine. The command starts a namespace of its own."""
    script = f"echo $$; exec unshare --pid --fork {subject} plain"
    with subprocess.Popen([built("large_stacks.c")], env={"SECONDS_IN_LEAF": "300"}) as other:
        try:
            done = run(*wrapper, UNSPOOL, "record", "--source=bpf", "sh", "-c", script)
        finally:
            other.kill()
    lines = unspool("script", "-G", "-F", "comm,pid").stdout.splitlines()
    samples = {(name, int(pid)) for name, pid in map(str.split, lines)}
    assert {name for name, _ in samples} <= {"sh", "unshare", "subject"}
    assert {pid for name, pid in samples if name == "sh"} <= {int(done.stdout)}
    [pid] = {pid for name, pid in samples if name == "subject"}
    assert pid > 1 and (not wrapper or pid < 50)  # Our own threads take some.
    assert weight_in("leaf", folded("perf.data"))


def test_chains_are_taken_where_the_kernels_settings_are_hidden(source):
    program = compile_program(Path.cwd(), "large_stacks.c", "gcc -O2 -fno-omit-frame-pointer")
    hiding = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /proc/sys && exec "$@"', "sh"]
    run(*hiding, UNSPOOL, "record", "-N", source, "--call-graph", "fp", program, "recurse=5")
    in_leaf = [stack for stack in folded("perf.data") if stack.endswith(";leaf")]
    assert any(";recurse" * 4 in stack for stack in in_leaf), in_leaf


@pytest.mark.parametrize("means", ["setuid", "capability"])
def test_a_program_that_gains_privileges_is_left_alone(subject, means):
    """The kernel tells nothing of its mappings, so its frames would get the old program's names."""
    ours, _, gainer = (
        shutil.copy(path, name)
        for path, name in [(UNSPOOL, "unspool"), (subject, "subject"), (subject, "gainer")]
    )
    if means == "setuid":
        os.chmod(gainer, 0o4755)
    else:
        os.setxattr(gainer, "security.capability", struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0))
    command = ["-e", "cpu-clock:u", "sh", "-c", "./gainer plain; ./subject plain"]
    run(*AS_NOBODY, *WITH_CAPABILITIES, f"./{ours}", "record", "-N", "--source=bpf", *command)
    assert set(unspool("script", "-G", "-F", "comm").stdout.split()) <= {"sh", "subject"}
    assert weight_in("[unknown]", folded("perf.data", "--weight", "count")) < 10


def test_a_program_that_gains_privileges_is_reported(source):
    """The kernel's sign of it is missed if the exec is preempted just then, so it runs often."""
    os.chown(shutil.copy("/bin/true", "setuid"), 65534, 65534)
    os.chmod("setuid", 0o4755)
    for program, is_privileged in [("./setuid", True), ("/bin/true", False)]:
        done = unspool("record", "-N", source, "sh", "-c", f"{program};" * 8)
        assert ("not sampled after running a privileged" in done.stderr) == is_privileged


def test_work_in_step_with_the_timer_is_weighed_rightly_or_reported():
    done = unspool("record", "--source=bpf", "-F", "1000", built("periodic_work.c"))
    ratio = sum(folded("perf.data").values()) / int(done.stdout)
    assert 0.3 < ratio < 3 or "in step with the timer" in done.stderr, done.stderr


def test_a_copy_that_the_buffer_limits_is_blamed_on_it():
    command = [built("large_stacks.c"), "recurse=20000"]
    summary = unspool("record", "--source=bpf", "-m", "1", "-F", "199", *command).stderr
    assert "raise -m" in summary and "--call-graph" not in summary


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_brief_work_gets_its_true_share(kind):
    """Each is shorter than a period. Chance moves 1,800 samples by under 2%."""
    done = unspool("record", "--source=bpf", "-F", "1999", built("brief_work.c"), kind, "3000")
    weights = folded("perf.data")
    assert weight_in("work", weights) == pytest.approx(3000 * 300_000, rel=0.15)
    assert sum(weights.values()) == pytest.approx(int(done.stdout), rel=0.1)


@pytest.mark.slow
@pytest.mark.unsanitized(reason="it measures memory")
def test_the_backlog_is_bounded_and_what_is_dropped_is_counted(source):
    """The sampler's reader never reads, as 400 MB of stacks are taken."""
    program = built("large_stacks.c")
    done = run(
        UNSPOOL.parent / "tests/tools/stall/stall",
        source.split("=")[1],
        program,
        "recurse=280",
        env={"SECONDS_IN_LEAF": "1.2"},
    )
    grown, samples, lost = map(int, re.findall(r"\d+", done.stdout.splitlines()[-1]))
    limit = max(min(8 * os.cpu_count(), 256), 64)
    assert grown < limit + 24 and lost > 0 and samples > 0
