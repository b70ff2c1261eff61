"""unspool record."""

import ctypes
import fcntl
import itertools
import os
import re
import select
import shutil
import signal
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from frame_pointers import with_a_frame_record
from recordings import (
    BUSY_FRAMES,
    ROOT_FRAMES,
    folded,
    need_kernel_samples,
    need_sampling,
    parse,
    parse_folded,
    perf_script,
    samples_of,
    script,
    stacks_ending_in,
    whole_share,
)
from support import UNSPOOL, compile_program, run, unavailable, unspool
from waiting import HANG_SECONDS, await_sampling, until_it_has_worked

from threads import await_states

PLAIN = [*BUSY_FRAMES, "plain", *ROOT_FRAMES]


pytestmark = pytest.mark.usefixtures("in_own_folder")


def recorded(*arguments, **options):
    unspool("record", *arguments, **options)
    return samples_of("perf.data")


@pytest.mark.threads
def test_a_command_with_its_threads_and_children(subject, source):
    done = unspool("record", source, "sh", "-c", f"{subject} plain; {subject} threads one two")
    assert whole_share(done.stderr) > 95 and done.stderr.endswith("wrote perf.data\n")
    samples = samples_of("perf.data")
    assert stacks_ending_in([s for s in samples if s.heading.startswith("subject")]) == [PLAIN]
    for name in ("one", "two"):
        [stack] = stacks_ending_in([s for s in samples if s.heading.startswith(name)])
        assert stack[:5] == [*BUSY_FRAMES, "worker", "start_thread"]
    assert Path("perf.data").stat().st_size < 20000 + 500 * len(samples)


@pytest.mark.parametrize("packing", [[], ["-z=3"]])
def test_as_cargo_flamegraph_calls_it_and_as_perf_reads_it(subject, packing):
    options = ["-F", "997", "--call-graph", "dwarf,64000", "-g", *packing, "-o", "perf.data"]
    unspool("record", *options, subject, "plain")
    ours = parse(unspool("script", "--force", "--no-inline", "-i", "perf.data").stdout)
    theirs = parse(perf_script("perf.data"))
    assert len(theirs) == len(ours)
    assert stacks_ending_in(theirs) == stacks_ending_in(ours) == [PLAIN]


def test_straight_to_another_format_with_the_programs_output_kept_apart(subject):
    done = unspool("record", "-o", "-", "--format=folded", "sh", "-c", f"echo hi; {subject} plain")
    assert any(stack.endswith("plain;outer;inner;leaf") for stack in parse_folded(done.stdout))
    assert done.stderr.startswith("hi\n") and os.listdir() == []


def test_events_and_kinds_of_stack(tmp_path, source):
    program = compile_program(tmp_path, "subject.c", "gcc -O0")
    unspool(
        "record", source, "-e", "task-clock:u", "-e", "faults:u", "-c", "250000", program, "plain"
    )
    assert set(script("perf.data", "-F", "period,event").stdout.split()) == {
        "250000",
        "task-clock:u:",
    }
    by_pointers = with_a_frame_record(
        recorded(source, "--call-graph", "fp", program, "plain"), program
    )
    assert [stack[:5] for stack in stacks_ending_in(by_pointers)] == [PLAIN[:5]]
    unspool("record", source, "--call-graph", "none", program, "plain")
    assert "\t" not in script("perf.data").stdout


def test_the_kernels_chain_continues_a_short_copy(tmp_path, source):
    program = compile_program(tmp_path, "subject.c", "gcc -O0")
    [whole] = stacks_ending_in(recorded(source, program, "deep"))
    [spliced] = stacks_ending_in(recorded(source, "--call-graph", "dwarf,2048", program, "deep"))
    assert spliced[: whole.index("main") + 1] == whole[: whole.index("main") + 1]
    assert "hold a guess" in script("perf.data").stderr


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -SEGV $$", 139)])
def test_the_exit_status_is_passed_on_with_a_whole_profile(subject, ending, status):
    samples = recorded("sh", "-c", f"ulimit -c 0; {subject} plain; {ending}", status=status)
    assert stacks_ending_in(samples) == [PLAIN]


def test_an_interruption_leaves_a_whole_profile(subject):
    loop = f"while :; do {subject} plain; echo; done"
    with subprocess.Popen([UNSPOOL, "record", "sh", "-c", loop], stdout=PIPE) as recorder:
        recorder.stdout.readline()
        recorder.terminate()
        assert recorder.wait(HANG_SECONDS) == -signal.SIGTERM
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


def test_a_request_that_comes_twice_at_once_is_one():
    tidy = 'trap "echo asked; read _; exit 5" TERM; echo ready; while :; do sleep 0.01; done'
    command = [UNSPOOL, "record", "sh", "-c", tidy]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as recorder:
        assert recorder.stdout.readline() == b"ready\n"
        # A signal for the process and one for its thread wait apart, and are taken together.
        recorder.send_signal(signal.SIGSTOP)
        await_states(recorder.pid, "T")
        recorder.terminate()
        ctypes.CDLL(None).tgkill(recorder.pid, recorder.pid, signal.SIGTERM)
        recorder.send_signal(signal.SIGCONT)
        assert recorder.stdout.readline() == b"asked\n"
        await_sampling(recorder)
    assert recorder.returncode == 5


@contextmanager
def steady_process(*command):
    """It works until its input is closed, and then for long enough to be sampled."""
    with subprocess.Popen([*command, "wait"], stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        yield process


def record_until_it_exits(process, *command, **options):
    with subprocess.Popen(command, stdout=PIPE, text=True, **options) as recorder:
        await_sampling(recorder)
        process.stdin.close()
        output = recorder.communicate(timeout=HANG_SECONDS)[0]
    assert recorder.returncode == 0
    return output


def test_a_thread_or_an_event_that_is_named_again_is_sampled_once(tmp_path, source):
    with steady_process(compile_program(tmp_path, "steady.c", "gcc -O2 -pthread")) as process:
        threads = sorted(os.listdir(f"/proc/{process.pid}/task"), key=int, reverse=True)
        options = [source, "-p", ",".join(threads), "-e", "cpu-clock,cpu-clock"]
        record_until_it_exits(process, UNSPOOL, "record", *options)
    samples = samples_of("perf.data")
    assert stacks_ending_in(samples, "spin")[0][:3] == ["spin", "run_thread", "start_thread"]
    times = [float(t[:-1]) for t in script("perf.data", "-F", "time").stdout.split()]
    # Two timers with a period of a millisecond would make half of the gaps at most half of that.
    assert statistics.quantiles(b - a for a, b in itertools.pairwise(times))[0] > 0.0006


def test_a_running_process_until_it_is_interrupted(subject, source):
    loop = ["sh", "-c", f"while read _; do {subject} plain; echo; done"]
    with (
        subprocess.Popen(loop, stdin=PIPE, stdout=PIPE, bufsize=0) as shell,
        subprocess.Popen([UNSPOOL, "record", source, "-p", str(shell.pid)]) as recorder,
    ):
        try:
            await_sampling(recorder)
            shell.stdin.write(b"\n")
            shell.stdout.readline()
        finally:
            recorder.send_signal(signal.SIGINT)
        assert recorder.wait(HANG_SECONDS) == 0
    assert stacks_ending_in(samples_of("perf.data")) == [PLAIN]


def test_a_running_process_whose_binary_is_deleted_until_it_exits(tmp_path):
    program = compile_program(tmp_path, "steady.c", "gcc -O2 -pthread")
    with steady_process(program) as process:
        program.unlink()
        record_until_it_exits(process, UNSPOOL, "record", "-p", str(process.pid))
    samples = samples_of("perf.data")
    assert stacks_ending_in(samples, "spin")[0][:3] == ["spin", "run_thread", "start_thread"]


@pytest.mark.slow
def test_the_whole_machine(subject, source):
    need_kernel_samples()
    with subprocess.Popen([subject, "plain", "20"]) as process:
        try:
            samples = recorded(source, "-a", *until_it_has_worked(process.pid))
        finally:
            process.kill()
    assert PLAIN in stacks_ending_in(samples)
    kernel = [f for s in samples for f in s.frames if f.module == "[kernel.kallsyms]"]
    assert kernel and sum(frame.name == "[unknown]" for frame in kernel) < len(kernel) / 10


@pytest.mark.parametrize("place", ["deleted", "in a container"])
def test_a_binary_that_is_gone_afterwards(tmp_path, place):
    program = compile_program(
        tmp_path, "steady.c", f"gcc -O2 -pthread -Wl,--build-id=0x{place.encode().hex()}"
    )
    command = ["sh", "-c", f"{program}; rm {program}"]
    if place != "deleted":
        need_kernel_samples()
        (tmp_path / "root").mkdir()
        inside = f"mount -t tmpfs none root; mv {program} root; root/steady"
        command = ["unshare", "--mount", "sh", "-c", inside]
    assert stacks_ending_in(recorded(*command), "spin")[0][:2] == ["spin", "run_thread"]


@pytest.mark.parametrize("build_id", ["none", "sha1"])
def test_a_binary_that_is_gone_with_no_cache_to_keep_it(tmp_path, monkeypatch, build_id):
    monkeypatch.setenv("PERF_BUILDID_DIR", "/dev/null")
    compile_program(tmp_path, "steady.c", f"gcc -O2 -pthread -Wl,--build-id={build_id}")
    unspool("record", "-o", "out.folded", "sh", "-c", "./steady | (read _; rm steady; cat)")
    assert ";start_thread;run_thread;spin " in Path("out.folded").read_text()


def test_a_binary_that_is_rewritten_in_place_afterwards(tmp_path):
    program = compile_program(tmp_path, "steady.c", "gcc -O2 -pthread -Wl,--build-id=0x1234")
    unspool("record", program)
    program.write_bytes(Path("/bin/true").read_bytes())
    assert stacks_ending_in(samples_of("perf.data"), "spin")[0][:2] == ["spin", "run_thread"]


def test_a_chain_that_the_kernel_cut_says_so(tmp_path, source):
    text = tmp_path / "tall.c"
    text.write_text(
        "void down(int n) { if (n) down(n - 1); else for (volatile int i = 0; i < 1e8;) i++; }\n"
        "int main(void) { down(20); down(20000); }"
    )
    unspool("record", source, "--call-graph", "fp", compile_program(tmp_path, text, "gcc -O0"))
    stacks = [stack.split(";") for stack in folded("perf.data") if stack.endswith(";down")]
    # Those of other depths were taken on the way down or up.
    stacks = [s for s in stacks if s.count("down") == 21 or s.count("down") == len(s) - 2 > 21]
    assert {("main" in s, s[1] == "[cut: depth limit]") for s in stacks} == {(1, 0), (0, 1)}


def test_one_event_of_two_reads_back(subject, source):
    unspool("record", source, "-c", "250000", "-e", "faults:u,cpu-clock:u", subject, "plain")
    unspool("export", "-i", "perf.data", "--event", "cpu-clock", "-o", "one.data")
    assert folded("one.data") == folded("perf.data", "--event", "cpu-clock") != {}
    assert stacks_ending_in(parse(perf_script("one.data"))) == [PLAIN]


@pytest.mark.slow
@pytest.mark.parametrize("is_used_again", [True, False])
def test_lost_samples_are_reported(subject, is_used_again, monkeypatch, source):
    """The kernel mentions a loss only when it next writes to that processor's buffer."""
    # A copy ends with the address space. This keeps copies large where stacks are not randomised.
    monkeypatch.setenv("PADDING", "x" * 65536)
    first, *_, last = sorted(os.sched_getaffinity(0)) * 2
    losing = f"taskset -c {last} sh -c '{subject} plain; {subject} plain'"
    later = f"taskset -c {last if is_used_again else first} {subject} plain"
    command = f"kill -STOP $PPID; {losing}; kill -CONT $PPID; {later}"
    options = ["-F", "4000", *(["-m", "1"] if "bpf" in source else [])]  # BPF copies far less.
    done = unspool("record", source, *options, "taskset", "-c", first, "sh", "-c", command)
    lost = re.search(r"\d+ lost", done.stderr)[0]
    assert lost in script("perf.data").stderr
    assert "PERF_RECORD_LOST lost " in script("perf.data", "--show-lost-events").stdout


def test_the_top_of_a_stack_moves_at_an_exec(subject):
    """The environment is cut from copies. Here the next program has frames where that was."""
    spin = "1 until (times)[0] > 0.1; delete $ENV{ROOM}; exec @ARGV"
    first = ["setarch", "-R", "env", "ROOM=" + "x" * 200, "perl", "-e", spin]
    assert stacks_ending_in(recorded("--source=perf", *first, subject, "plain")) == [PLAIN]


def test_a_tracepoint_keeps_its_payload():
    need_sampling("-e", "sched:sched_process_exec")
    unspool("record", "-e", "sched:sched_process_exec", "sh", "-c", "/bin/true")
    for text in (script("perf.data").stdout, perf_script("perf.data")):
        assert "sched:sched_process_exec: filename=/bin/true pid=" in text


def test_as_an_ordinary_user_with_little_locked_memory(subject):
    if os.geteuid() or Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        unavailable("it needs root, to become another user, and perf_event_paranoid 2")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        ours, program = (shutil.copy(path, folder) for path in (UNSPOOL, subject))
        as_nobody = [
            "prlimit",
            "--memlock=0",
            "setpriv",
            "--reuid=65534",
            "--clear-groups",
            ours,
            "record",
        ]
        run(*as_nobody, program, "plain", cwd=folder)
        weights = folded(f"{folder}/perf.data", "--event", "cpu-clock:u", "--no-inline")
        assert any(re.search(r";_start;.*;plain;outer;inner;leaf$", stack) for stack in weights)
        steady = compile_program(Path(folder), "steady.c", "gcc -O2 -pthread")
        with steady_process(*as_nobody[2:-2], steady) as process:
            steady.unlink()
            options = ["-p", str(process.pid), "-o", "-", "--format=folded"]
            output = record_until_it_exits(process, *as_nobody, *options, cwd=folder)
        assert ";start_thread;run_thread;spin " in output
        for options, level in ((["-a"], 0), (["-e", "cpu-clock:k"], 1)):
            refusal = run(*as_nobody, *options, "true", cwd=folder, status=1).stderr
            assert f"sysctl kernel.perf_event_paranoid={level}" in refusal


def test_events_that_spaces_separate_are_refused():
    refusal = unspool("record", "-e", "cpu-clock faults", "true", status=2).stderr
    assert "'cpu-clock faults': events are separated by commas" in refusal


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("no-such-command", 127, "no-such-command: No such file"),
        ("-e nonsense touch ran", 2, "the event 'nonsense' is not supported"),
        ("-e cpu-clock:G touch ran", 2, "only the modifiers"),
        ("--call-graph lbr touch ran", 2, "'lbr' is not supported"),
        ("--no-buildid touch ran", 2, "'--no-buildid' is not supported"),
        ("--switch-output touch ran", 2, "'--switch-output' is not supported"),
        ("-p 2147483000", 1, "there is no process 2147483000"),
        ("-o missing/out.data touch ran", 1, "missing/out.data: No such file"),
        ("", 2, "name a command"),
    ],
)
def test_a_failed_run_leaves_the_old_output(arguments, status, message):
    Path("perf.data").write_text("old")
    assert message in unspool("record", *arguments.split(), status=status).stderr
    assert os.listdir() == ["perf.data"] and Path("perf.data").read_text() == "old"


def test_a_refusal_in_a_container_says_what_is_needed(tmp_path):
    wrapper = compile_program(tmp_path, "no_sampling.c")
    assert "CAP_PERFMON" in run(wrapper, UNSPOOL, "record", "true", status=1).stderr


def test_a_typing_mistake_is_found_before_the_command_runs():
    for mistake, status in (("--kallsyms=nowhere", 1), ("-zfast", 2), ("-z -o a.html", 2)):
        unspool("record", *mistake.split(), "touch", "ran", status=status)
        assert os.listdir() == []


def test_an_older_recording_is_kept():
    Path("perf.data").write_text("older")
    unspool("record", "true")
    assert Path("perf.data.old").read_text() == "older"
    assert Path("perf.data").read_bytes().startswith(b"PERFILE2")


def test_a_third_interruption_gives_up(monkeypatch):
    """Nothing reads the output, so the writing never ends."""
    monkeypatch.setenv("TMPDIR", ".")  # The recording is kept there.
    os.mkfifo("a.html")
    reader = os.open("a.html", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    command = [UNSPOOL, "record", "-o", "a.html", "true"]
    with subprocess.Popen(command) as recorder, open(reader):
        select.select([reader], [], [])
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            recorder.send_signal(number)
        assert recorder.wait(HANG_SECONDS) < 0


@pytest.mark.parametrize(
    ("options", "is_cached", "mode"),
    [("-o a.data", True, 0o600), ("-N -o a.data", False, 0o600), ("-o a.html", False, 0o644)],
)
def test_what_is_left_on_disk(subject, monkeypatch, options, is_cached, mode):
    monkeypatch.setenv("PERF_BUILDID_DIR", "cache")
    done = unspool("record", *options.split(), "sh", "-c", f"umask; {subject} plain", umask=0o022)
    assert done.stdout == "0022\n"
    assert Path("cache").exists() == is_cached
    assert Path(options.split()[-1]).stat().st_mode & 0o777 == mode
