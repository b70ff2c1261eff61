"""`record --wall`, on a program that measures its own waits."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from live_targets import PERF_EVENTS, as_user, need_root, own_cgroup, public_folder, waiting
from recordings import buffers_of, folded, need_source, parse_folded, perf_script, script
from support import UNSPOOL, compile_program, run, unavailable, unspool
from waiting import HANG_SECONDS, await_sampling, wait_until
from waits import MAIN, THREAD, measured, plain, weight_under, weight_without_stack

pytestmark = pytest.mark.usefixtures("in_own_folder")
BPF = "--source=bpf"
CHAINS = {
    "long_sleep": ("long_sleep", f"{MAIN};long_sleep"),
    "short_sleeps": ("short_sleeps", f"{MAIN};short_sleeps"),
    "polls": ("polls", f"{MAIN};polls"),
    "mutex": ("take_lock", f"{MAIN};mutex;timed;take_lock"),
    "slow_pipe": ("read_pipe", f"{MAIN};slow_pipe;timed;read_pipe"),
    "syncs": ("syncs", f"{MAIN};syncs"),
    "ping_pong": ("exchange", f"{MAIN};ping_pong;timed;exchange"),
    "crowd": ("compete", f"{THREAD};competitor;timed;compete"),
}
# Room for the kinds that could overflow the default buffers. Through BPF, each thread may have a
# wait and its waker sampled every 20 µs. Through perf events, each running sample takes 64 KB.
MEGABYTES = {"ping_pong": 512, "crowd": 256, "syncs": 256, "short_sleeps": 256}


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("waits"), "waits.c", "gcc -O2 -pthread")


def record(*arguments, prefix=()):
    """Gives the program's own elapsed and processor times, and the summary.

    The buffers hold the whole recording, however long the recorder waits for a processor.
    """
    megabytes = sum(MEGABYTES.get(word, 0) for word in arguments)
    room = buffers_of(megabytes) if megabytes else []
    done = run(*prefix, UNSPOOL, "record", "-N", *room, *arguments)
    assert " lost" not in done.stderr
    return *measured(done.stdout), done.stderr


def weights_of(*options):
    return folded("perf.data", "--no-inline", *options)


def check_weight(chain, truth, source, path="perf.data"):
    weights = folded(path, "--no-inline")
    least = most = weight_under(weights, chain)
    if source != BPF:
        # Time may then lack a stack, and time spent preempted may go to a later one.
        preempted = folded(path, "--no-inline", "--state=runnable")
        least -= weight_under(preempted, chain)
        most = least + weight_without_stack(weights) + sum(preempted.values())
    assert least <= 1.05 * truth and most >= 0.95 * truth, (truth, weights)


def by_thread():
    totals = Counter()
    for line in script("perf.data", "-F", "tid,period,event").stdout.splitlines():
        tid, period, event = line.split()
        totals[int(tid)] += 0 if event == "wall:waker:" else int(period)
    return totals


@pytest.mark.slow
@pytest.mark.parametrize("kind", CHAINS)
def test_each_stack_weighs_its_elapsed_time(waits, source, kind):
    start = time.monotonic_ns()
    elapsed, _, summary = record(source, "--wall", "-F", "1999", waits, kind)
    longest = time.monotonic_ns() - start
    function, chain = CHAINS[kind]
    check_weight(chain, elapsed[function], source)
    assert max(by_thread().values()) <= longest
    assert ("lower precision" in summary) == (source == PERF_EVENTS)


@pytest.mark.slow
def test_the_three_states(waits, source):
    elapsed, used, _ = record(source, "--wall", "-F", "1999", waits, "crowd")
    by_state = {each: weights_of("--state", each) for each in ("running", "runnable", "blocked")}
    assert sum(map(Counter, by_state.values()), Counter()) == weights_of()
    assert weights_of("--state", "Running, runnable") == Counter(by_state["running"]) + Counter(
        by_state["runnable"]
    )
    compete = CHAINS["crowd"][1]
    running, runnable, blocked = (weight_under(each, compete) for each in by_state.values())
    # A hypervisor may take a processor away, which the thread's own clock leaves out.
    assert running + weight_without_stack(by_state["running"]) >= 0.95 * used["compete"]
    assert runnable > 2 * used["compete"] and blocked < 0.05 * elapsed["compete"]
    joining = weight_under(by_state["blocked"], f"{MAIN};crowd")
    assert joining + weight_without_stack(by_state["blocked"]) > 3 * used["compete"] / 4


@pytest.mark.slow
def test_a_thread_too_brief_for_a_second_sample_gets_a_whole_period(waits):
    need_source("bpf")
    record(BPF, "--wall", "-F", "500", waits, "long_sleep", "crowd")
    first = {}
    for line in script("perf.data", "--state=running", "-F", "pid,tid,period").stdout.splitlines():
        pid, tid, period = map(int, re.findall(r"\d+", line))
        if tid != pid:
            first.setdefault(tid, period)
    assert set(first.values()) == {2_000_000}


def test_a_long_wait_is_one_exact_sample(waits):
    need_source("bpf")
    elapsed, _, _ = record(BPF, "--wall", waits, "long_sleep")
    weights = plain(weights_of("--state=blocked"))
    [(stack, weight)] = [(each, n) for each, n in weights.items() if "nanosleep" in each]
    assert re.match(f"{MAIN};long_sleep;nap;.*nanosleep;.*hrtimer_nanosleep", stack)
    assert 0.25e9 < weight <= elapsed["long_sleep"]


@pytest.mark.slow
def test_very_many_switches_take_few_samples(waits):
    """The recorder sets the pace, so the program must not be able to run on without it."""
    need_source("bpf")
    first_in_line = ["taskset", "-c", min(os.sched_getaffinity(0)), "nice", "-n", "-20"]
    command = ["nice", "-n", "20", waits, "ping_pong"]
    *_, summary = record(BPF, "--wall", "-F", "100", "--", *command, prefix=first_in_line)
    seconds = max(by_thread().values()) / 1e9
    allowance = 100 * 3 * len(os.sched_getaffinity(0)) * (seconds + 5)
    first_burst = 5000
    assert int(re.search(r"(\d+) samples", summary)[1]) < 2 * allowance + first_burst


def test_only_the_waiting(waits, source):
    elapsed, _, _ = record(source, "--off-cpu", waits, "long_sleep")
    assert weights_of("--state=running") == {}
    check_weight(f"{MAIN};long_sleep", elapsed["long_sleep"], source)


def test_a_wait_for_a_lock_leads_to_its_holder(waits):
    need_source("bpf")
    record(BPF, "--wall", waits, "mutex")
    joined, weights = plain(weights_of("--wakers")), weights_of()
    assert sum(joined.values()) == sum(weights.values())
    assert not any("woken by" in stack for stack in weights)
    holder = THREAD.split(";", 1)[1]
    chain = rf"{CHAINS['mutex'][1]};.*;\[woken by holder\];{holder};holder;release_lock"
    on_lock = weight_under(weights_of("--state=blocked"), CHAINS["mutex"][1])
    assert weight_under(joined, chain) >= 0.95 * on_lock > 0
    assert weight_under(joined, rf"{THREAD};holder;nap;.*;\[woken by an interrupt\]") > 0.25e9
    # The filter is for the thread that waits.
    assert weight_under(weights_of("--wakers", "--comms=waits"), chain) >= 0.95 * on_lock


def test_a_waker_that_is_not_recorded_has_only_its_name(waits):
    need_source("bpf")
    with waiting(waits, "stuck") as target, attached(BPF, "-p", target.pid) as recorder:
        wait_until(lambda: is_asleep(target.pid))
        target.stdin.close()
        recorder.wait(HANG_SECONDS)
    name = Path("/proc/self/comm").read_text().strip()
    [stack] = [each for each in weights_of("--wakers") if f";[woken by {name}];" in each]
    assert ";stuck;" in stack and "pipe_release" in stack.split("[woken by")[1]


@pytest.mark.slow
def test_a_waker_accounts_for_a_wait_that_was_stored_while_open(waits):
    need_source("bpf")
    with waiting(waits, "stuck") as target:
        wait_until(lambda: is_asleep(target.pid))
        with attached(BPF, "-p", target.pid) as recorder:
            wait_until(lambda: stored_weight(f"{MAIN};stuck"))
            target.stdin.close()
            recorder.wait(HANG_SECONDS)
    joined = weights_of("--wakers", "--state=blocked")
    woken = weight_under(joined, rf"{MAIN};stuck;.*;\[woken by [^;]*\]")
    assert woken == weight_under(weights_of("--state=blocked"), f"{MAIN};stuck")


def stored_weight(chain):
    """In a recording that may be unfinished."""
    done = unspool("export", "-o-", "--no-inline", status=None)
    return weight_under(parse_folded(done.stdout), chain)


def is_asleep(pid):
    """Off its processors, and not just for a page or for one of the kernel's locks."""
    return all(
        (task / "syscall").read_text().split()[0] != "running"
        and re.search(r"\) [SZ] ", (task / "stat").read_text())
        for task in Path(f"/proc/{pid}/task").iterdir()
    )


def attached(*options):
    recorder = subprocess.Popen([UNSPOOL, "record", "-qN", "--wall", *map(str, options)])
    await_sampling(recorder)
    return recorder


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.3, 1.6])  # The longer is also reported in parts.
def test_waits_that_began_before_and_never_end(waits, source, seconds):
    with waiting(waits, "stuck") as target:
        wait_until(lambda: is_asleep(target.pid))
        switches = Path(f"/proc/{target.pid}/status").read_text().split("voluntary")[1:]
        start = time.monotonic_ns()
        record(source, "--wall", "-p", target.pid, "sleep", seconds)
        longest = time.monotonic_ns() - start
        assert Path(f"/proc/{target.pid}/status").read_text().split("voluntary")[1:] == switches
    weights = weights_of("--state=blocked")
    assert weights == weights_of()
    for chain in (f"{MAIN};stuck", f"{THREAD};read_for_ever"):
        assert 0.95e9 * seconds <= weight_under(weights, chain) <= longest
    assert len(plain(weights)) == 2


@pytest.mark.slow
def test_a_killed_recorder_has_stored_the_open_waits(waits, source):
    chain = f"{THREAD};read_for_ever"
    with waiting(waits, "stuck") as target, attached(source, "-p", target.pid) as recorder:
        wait_until(lambda: stored_weight(chain))
        recorder.send_signal(signal.SIGKILL)
    assert stored_weight(chain) > 0.4e9


@pytest.mark.slow
def test_a_delay(waits, source):
    start = time.monotonic_ns()
    record(source, "--wall", "-D", "200", waits, *["long_sleep"] * 3)
    assert 0 < sum(weights_of().values()) <= time.monotonic_ns() - start - 0.2e9


def test_many_threads_of_several_processes(waits, source):
    command = (waits, "idle_pool", "stuck")
    with waiting(*command) as first, waiting(*command) as second:
        wait_until(lambda: is_asleep(first.pid) and is_asleep(second.pid))
        record(source, "--wall", "-p", f"{first.pid},{second.pid}", "sleep", "0.1")
    weights, totals = weights_of(), by_thread()
    assert len(totals) == 2 * 52
    pool = sum(n for tid, n in totals.items() if tid not in (first.pid, second.pid))
    assert weight_under(weights, f"{THREAD};read_for_ever") == pool


@pytest.mark.slow
def test_a_recording_holds_the_last_descendant_and_nothing_of_neighbours(waits, source):
    os.mkfifo("gate")
    leaves_a_child = f"echo; read _; (exec <gate; read _; exec {waits} stuck) &"
    with (
        waiting("sh", "-c", leaves_a_child) as shell,
        attached(source, "-p", shell.pid) as recorder,
    ):
        shell.stdin.close()
        shell.wait()
        run(shutil.copy("/bin/true", "./neighbour"))
        with open("gate", "w") as gate:
            print(file=gate, flush=True)
            wait_until(lambda: stored_weight(f"{MAIN};stuck") or recorder.poll() is not None)
        assert recorder.wait(HANG_SECONDS) == 0
    assert weight_under(weights_of(), f"{MAIN};stuck")
    assert b"neighbour" not in Path("perf.data").read_bytes().replace(os.getcwdb(), b"")


def test_a_program_that_gains_privileges_has_its_own_names(waits):
    need_root()
    need_source("bpf")
    os.chown(shutil.copy(waits, "waits"), 65534, 65534)
    os.chmod("waits", 0o4755)
    elapsed, _, summary = record(BPF, "--wall", "sh", "-c", "./waits long_sleep; true")
    check_weight(f"{MAIN};long_sleep", elapsed["long_sleep"], BPF)
    assert "privileged" not in summary


def test_a_first_thread_that_has_exited_does_not_wait(waits, source):
    with waiting(waits, "leave") as target:
        try:
            wait_until(lambda: ") Z " in Path(f"/proc/{target.pid}/stat").read_text())
            wait_until(lambda: is_asleep(target.pid))
            record(source, "--wall", "-p", target.pid, "sleep", "0.1")
        finally:
            target.kill()
    assert len(by_thread()) == 1 and target.pid not in by_thread()


@pytest.mark.slow
def test_a_wait_that_began_while_switches_were_lost(waits):
    with (
        waiting(waits, "stuck", "ping_pong", "say_so_and_pause") as target,
        attached(PERF_EVENTS, "-m", "32", "-p", target.pid) as recorder,
    ):
        try:
            recorder.send_signal(signal.SIGSTOP)
            target.stdin.close()
            assert "pausing\n" in iter(target.stdout.readline, "")
            wait_until(lambda: is_asleep(target.pid))
            recorder.send_signal(signal.SIGCONT)
            wait_until(lambda: stored_weight(f"{MAIN};say_so_and_pause"))
        finally:
            target.kill()
            recorder.kill()


def test_one_thread(waits, source):
    with waiting(waits, "stuck") as target:
        wait_until(lambda: is_asleep(target.pid))
        record(source, "--wall", "-t", target.pid, "sleep", "0.1")
    assert set(by_thread()) == {target.pid}


def test_a_cgroup(waits):
    need_source("bpf")
    with own_cgroup() as (name, folder), waiting(waits, "stuck") as target:
        (folder / "cgroup.procs").write_text(str(target.pid))
        record(BPF, "--wall", "-G", name, "sleep", "0.1")
        assert set(by_thread()) == set(map(int, os.listdir(f"/proc/{target.pid}/task")))
        refusal = unspool("record", PERF_EVENTS, "--wall", "-G", name, "true", status=1).stderr
    assert "only through BPF" in refusal


@pytest.mark.slow
def test_a_thread_that_is_moved_into_the_cgroup_while_it_waits(waits):
    need_source("bpf")
    with own_cgroup() as (name, folder), attached(BPF, "-G", name) as recorder:
        try:
            start = time.monotonic_ns()
            with waiting(waits, "long_sleep", "stuck") as target:
                wait_until(lambda: is_asleep(target.pid))
                (folder / "cgroup.procs").write_text(str(target.pid))
            longest = time.monotonic_ns() - start - 0.3e9
        finally:
            recorder.terminate()
    estimate = 1e8  # The most that a short wait may weigh.
    assert weight_under(weights_of("--state=blocked"), f"{MAIN};stuck") <= longest + estimate


def test_beside_another_event(waits, source):
    elapsed, *_ = record(source, "--wall", "-e", "cpu-clock:u", waits, "long_sleep")
    check_weight(f"{MAIN};long_sleep", elapsed["long_sleep"], source)
    assert "only wall, cpu-clock:u" in unspool("export", "-o-", "--event=x", status=2).stderr


def test_as_an_ordinary_user(waits):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        unavailable("kernel.perf_event_paranoid is above 2")
    with public_folder() as folder:
        program = shutil.copy(waits, folder)
        options = ["-N", "--wall", program, "long_sleep", "mutex"]
        done = run(*as_user(65534), "./unspool", "record", *options, cwd=folder)
        assert "lower precision" in done.stderr
        for function, chain in (CHAINS["long_sleep"], CHAINS["mutex"]):
            truth = measured(done.stdout)[0][function]
            check_weight(chain, truth, PERF_EVENTS, folder / "perf.data")
        assert weight_under(folded(folder / "perf.data", "--no-inline"), MAIN) > 0


@pytest.mark.parametrize("options", ["-O0", "-O2 -fno-omit-frame-pointer"])
def test_frames_that_need_the_frame_pointer_which_proc_does_not_show(tmp_path, options):
    program = compile_program(tmp_path, "waits.c", f"gcc -pthread {options}")
    with waiting(program, "stuck") as target:
        wait_until(lambda: is_asleep(target.pid))
        record(PERF_EVENTS, "--wall", "-p", target.pid, "sleep", "0.1")
    weights = weights_of()
    assert weight_under(weights, f"{MAIN};stuck") and weight_under(
        weights, f"{THREAD};read_for_ever"
    )

    # No frame's size follows from the instructions of a function that calls alloca.
    record(PERF_EVENTS, "--wall", program, "roomy_sleep")
    for stack in plain(weights_of()):
        if "sleep_in_room" in stack:
            assert re.match(rf"({MAIN};roomy_sleep|waits;\[cut: no rule\]);sleep_in_room", stack)


def test_perf_reads_the_file(waits, source):
    record(source, "--wall", waits, "mutex")
    fields = ["-F", "tid,time,period,event"]
    assert perf_script("perf.data", *fields).split() == script("perf.data", *fields).stdout.split()


@pytest.mark.parametrize(
    "option", ["-C0", "--call-graph=fp", "--all-user", "--clockid=realtime", "--state=idle"]
)
def test_what_cannot_go_with_it(option):
    done = unspool("record", "--wall", option, "touch", "ran", status=2)
    assert re.search("waits cannot be recorded with|not a list of the states", done.stderr)
    assert not os.path.exists("ran")
