"""`record` on Debian's own kernel and settings, for amd64 and arm64."""

import re

import pytest
from go_runtime import SWITCHES
from large_stacks import GO_MAIN, MAIN, SIGNAL, THROUGH_C, shortened
from recordings import parse_folded

# On 32-bit Arm, the new thread's part of clone lies outside any symbol.
THREAD = r"(clone3?|thread_start|\[narrow_stacks\]);start_thread;in_thread;go_on"
# Only on i686 does makecontext's return address lie inside a function.
FIBER = r"(__makecontext|\[\w+_stacks\]);in_fiber;go_on"
EXPORT = "unspool export --no-inline -o -"
# An emulated processor needs milliseconds to copy a large stack.
SLOWLY = "-F 25 -m 64M"
LONG_LEAF = "export SECONDS_IN_LEAF=1;"
AS_NOBODY = "/usr/bin/setpriv --reuid=65534 --regid=65534 --clear-groups"
WITH_CAPABILITIES = f"{AS_NOBODY} --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon"
THROUGH_BPF = "unspool: sampled through BPF\n"


def record(guest, arguments, recorder="unspool"):
    """Gives the weights of the stacks, and the summary."""
    done = guest.run(f"{LONG_LEAF} {recorder} record -N {arguments} >printed && {EXPORT} 2>log")
    return parse_folded(done.stdout), done.stderr


def check_chain(guest, arguments, truth, recorder="unspool"):
    weights, summary = record(guest, f"{SLOWLY} {arguments}", recorder)
    assert THROUGH_BPF in summary and "sampled less often" not in summary
    stacks = shortened(weights, "leaf")
    assert len(stacks) == 1 and re.fullmatch(f"{truth};leaf", *stacks), (list(stacks), summary)


def with_paranoia(level, command):
    setting = "/proc/sys/kernel/perf_event_paranoid"
    return f"trap 'echo 3 >{setting}' EXIT; echo {level} >{setting}; {command}"


@pytest.mark.parametrize(
    ("path", "truth"),
    [
        ("recurse=10000", rf"{MAIN};recurse\*10000;go_on"),
        ("thread recurse=10000", rf"{THREAD};recurse\*10000;go_on"),
        ("buffer=1024", f"{MAIN};buffer;go_on"),
        ("thread buffer=1024", f"{THREAD};buffer;go_on"),
        ("recurse=1000 signal=1", rf"{MAIN};recurse\*1000;go_on;signal_on_heap;{SIGNAL}"),
        ("thread signal signal=1", f"{THREAD};signal_on_heap;{SIGNAL};signal_on_heap;{SIGNAL}"),
        ("array recurse=1000", rf"{MAIN};signal_on_array;{SIGNAL};recurse\*1000;go_on"),
        ("fiber=4000 recurse=1000", rf"{FIBER};recurse\*1000;go_on"),
    ],
    ids=lambda value: value if ";" not in value else "",
)
@pytest.mark.parametrize("program", ["large_stacks", "narrow_stacks"])
def test_chains_are_those_of_the_program(guest, program, path, truth):
    check_chain(guest, f"{program} {path}", truth)


@pytest.mark.guests("amd64", "arm64", "arm64-pauth")
@pytest.mark.parametrize("recorder", ["unspool", "unspool-clang-19"])
def test_the_program_of_either_clang_follows_all_stacks(guest, recorder):
    truth = rf"{THREAD};recurse\*1000;go_on;signal_on_heap;{SIGNAL};buffer;go_on"
    check_chain(guest, "large_stacks thread recurse=1000 signal buffer=100", truth, recorder)


def test_shared_libraries_are_crossed(guest):
    truth = r"_start;__libc_start_main;\[libc.so.6\];main;go_on;recurse\*1000;go_on"
    check_chain(guest, "dynamic_stacks recurse=1000", truth)


@pytest.mark.guests("arm64", "arm64-pauth")
def test_frame_pointers_are_followed(guest):
    """The compiler keeps them unasked."""
    weights, summary = record(guest, f"{SLOWLY} --call-graph fp large_stacks recurse=20")
    assert THROUGH_BPF in summary
    [stack] = shortened(weights, "leaf")
    assert re.fullmatch(rf"{MAIN};recurse\*20;go_on;leaf", stack)


def test_attaching_to_a_process(guest):
    start = "SECONDS_IN_LEAF=600 large_stacks thread recurse=1000 & target=$!"
    attach = f"unspool record -N {SLOWLY} -p $target -- large_stacks >printed"
    done = guest.run(f"{LONG_LEAF} {start}; {attach}; kill $target; {EXPORT} 2>log")
    assert THROUGH_BPF in done.stderr
    [stack] = shortened(parse_folded(done.stdout), "leaf")
    assert re.fullmatch(rf"{THREAD};recurse\*1000;go_on;leaf", stack)


def test_the_whole_machine_on_both_processors(guest):
    both = "taskset 1 large_stacks buffer=100 & taskset 2 narrow_stacks recurse=1000; wait"
    weights, summary = record(guest, f"{SLOWLY} -a -- sh -c '{both}'")
    assert THROUGH_BPF in summary
    first, second = sorted(shortened(weights, "leaf"))
    assert re.fullmatch(f"{MAIN};buffer;go_on;leaf", first)
    assert re.fullmatch(rf"{MAIN};recurse\*1000;go_on;leaf", second)


def test_pids_are_those_of_our_namespace(guest):
    script = "echo $$ >pid; exec large_stacks buffer=100"
    inside = f"/usr/bin/unshare --pid --fork --mount-proc unspool record -N {SLOWLY}"
    done = guest.run(
        f"{LONG_LEAF} {inside} sh -c '{script}' >printed && cat pid && unspool script -G -F pid,tid"
    )
    pid, *samples = done.stdout.split()
    assert THROUGH_BPF in done.stderr
    assert int(pid) < 10 and set(samples) == {f"{pid}/{pid}"}


@pytest.mark.guests("arm64")
def test_a_hardware_event(steady_guest):
    """qemu emulates no counters of x86."""
    weights, summary = record(steady_guest, "-e cycles -c 20000000 large_stacks recurse=1000")
    assert THROUGH_BPF in summary
    [(stack, cycles)] = shortened(weights, "leaf").items()
    assert re.fullmatch(rf"{MAIN};recurse\*1000;go_on;leaf", stack)
    assert cycles == pytest.approx(1e9, rel=0.1)  # Its counter runs at 1 GHz.


@pytest.mark.parametrize("source", ["bpf", "bpf -a", "perf -a"])
@pytest.mark.parametrize("program", ["brief_work", "narrow_work"])
def test_kernel_frames_have_names_and_their_callers(steady_guest, source, program):
    """Without -a, perf events would miss these brief turns, and BPF does not read kallsyms."""
    weights, _ = record(steady_guest, f"--source={source} -F 1999 {program} threads 300")
    stacks = [stack for stack in weights if re.match(f"{program};.*;kernel_clone;", stack)]
    truth = rf"{program};_start;\w+;\w+;main;\w*pthread_create\w*;[\w.;]+;kernel_clone;[\w.;]+"
    assert stacks and [stack for stack in stacks if not re.fullmatch(truth, stack)] == []


@pytest.mark.parametrize("program", ["brief_work", "narrow_work"])
def test_the_vdso_is_crossed(steady_guest, program):
    """Only the kernel has it. Each read of the thread's clock passes through it."""
    weights, summary = record(steady_guest, f"-F 4999 {program} threads 300")
    stacks = [stack for stack in weights if "sys_clock_gettime" in stack]
    truth = rf"{program};[^;]+;start_thread;work;[\w.;+\[\]]+"
    assert stacks and [stack for stack in stacks if not re.fullmatch(truth, stack)] == []
    assert "vdso" not in summary


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_brief_work_gets_its_true_share(steady_guest, kind):
    done = steady_guest.run(f"unspool record -N -F 1499 brief_work {kind} 600 && {EXPORT}")
    counted, folded = done.stdout.split("\n", 1)
    weights = parse_folded(folded)
    assert sum(weights.values()) == pytest.approx(int(counted), rel=0.1)
    in_work = sum(weight for stack, weight in weights.items() if "work" in stack.split(";"))
    assert in_work > 0.7 * 600 * 300_000


def test_go_is_followed_through_c_and_back(steady_guest):
    weights, _ = record(steady_guest, "-F 99 switches throughC")
    [stack] = shortened(weights, "burn")
    assert re.fullmatch(THROUGH_C, stack)


@pytest.mark.parametrize("program", ["switches", "allocate"])
def test_go_is_followed_from_the_system_stack(steady_guest, program):
    """Without cgo, as in `allocate`, that stack lies in Go's heap."""
    weights, summary = record(steady_guest, f"-e cpu-clock:u -F 1999 {program} allocate")
    stacks = [stack.replace(".abi0", "") for stack in weights]
    truth = rf"{program};{GO_MAIN};(main.churn;)?main.allocate;.*;runtime.systemstack;.+"
    assert any(re.fullmatch(truth, stack) for stack in stacks), stacks
    # mcall leaves its goroutine for good, so any share of the stacks may end there. A switch that
    # is itself interrupted ends a walk too.
    cut = [stack.split(";")[2:] for stack in stacks if ";[cut: " in stack]
    assert all(SWITCHES.fullmatch(frames[0]) for frames in cut), (cut, summary)
    assert not [f for f in cut if f[0] == "runtime.systemstack" and ".func" in "".join(f[1:2])]


def test_perf_events_when_asked_for(guest):
    weights, summary = record(guest, "--source=perf -F 25 large_stacks recurse=100")
    assert "not BPF: perf events were asked for" in summary
    [stack] = shortened(weights, "leaf")
    assert re.fullmatch(rf"{MAIN};recurse\*100;go_on;leaf", stack)


@pytest.mark.parametrize("user", [AS_NOBODY, WITH_CAPABILITIES], ids=["plain", "capable"])
def test_debians_setting_refuses_all_but_root_and_is_named(guest, user):
    """Debian's level 3 makes no exception for CAP_PERFMON."""
    refusal = guest.run(f"{user} unspool record large_stacks", status=1).stderr
    assert "perf_event_paranoid is 3; run 'sudo sysctl kernel.perf_event_paranoid=2'" in refusal


def test_capabilities_suffice_at_the_advised_level(guest):
    recorder = with_paranoia(2, f"{WITH_CAPABILITIES} unspool")
    check_chain(guest, "large_stacks buffer=1024", f"{MAIN};buffer;go_on", recorder)


def test_an_ordinary_user_gets_perf_events_at_the_advised_level(guest):
    recorder = with_paranoia(2, f"{AS_NOBODY} unspool")
    weights, summary = record(guest, "-F 25 large_stacks recurse=100", recorder)
    assert "not BPF: it needs root, or CAP_BPF and CAP_PERFMON" in summary
    [stack] = shortened(weights, "leaf")
    assert re.fullmatch(rf"{MAIN};recurse\*100;go_on;leaf", stack)
