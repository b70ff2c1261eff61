"""The BPF source, on stacks that no copy of perf's can hold."""

import os
import re

import pytest
from go_runtime import OLD_GO
from large_stacks import FIBER, MAIN, SIGNAL, THREAD, THROUGH_C, shortened
from recordings import buffers_of, folded, need_source, parse_folded, whole_share
from support import PROGRAMS, compile_program, run, unspool

pytestmark = pytest.mark.slow

GCC = "gcc -O2 -pthread"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    need_source("bpf")
    monkeypatch.chdir(tmp_path)


def cuts_at_absent_pages(summary):
    """A page of a stack is absent for a moment while the kernel moves it, to compact memory."""
    found = re.search(r"\((\d+)\) stack copy ran out: the kernel met a page", summary)
    return int(found[1]) if found else 0


def stacks_in(function):
    """Leaves out a sample or two that say that they were cut at an absent page."""
    done = unspool("export", "-o", "-", "--no-inline", "--weight=count")
    counts = shortened(parse_folded(done.stdout), function)
    excused = min(cuts_at_absent_pages(done.stderr), 2)
    return {
        stack: weight
        for stack, weight in shortened(folded("perf.data", "--no-inline"), function).items()
        if not stack.startswith("[cut: stack copy ran out]") or counts[stack] > excused
    }


def record_path(folder, path, *options, compiler=GCC):
    program = compile_program(folder, "large_stacks.c", compiler)
    roomy = ["prlimit", f"--stack={32 << 20}", program]
    # The buffer holds the whole recording, however long the recorder waits for a processor.
    return unspool("record", "--source=bpf", "-m", "64M", *options, *roomy, *path.split())


@pytest.mark.parametrize(
    ("path", "truth"),
    [
        ("recurse=10000", rf"{MAIN};recurse\*10000;go_on"),
        ("thread recurse=10000", rf"{THREAD};recurse\*10000;go_on"),
        ("recurse=37000", rf"{MAIN};recurse\*37000;go_on"),
        ("buffer=1024", f"{MAIN};buffer;go_on"),
        ("thread buffer=1024 buffer=3000", f"{THREAD};buffer;go_on;buffer;go_on"),
        ("recurse=1000 signal=1", rf"{MAIN};recurse\*1000;go_on;signal_on_heap;{SIGNAL}"),
        ("thread signal signal=1", f"{THREAD};signal_on_heap;{SIGNAL};signal_on_heap;{SIGNAL}"),
        ("array recurse=1000", rf"{MAIN};signal_on_array;{SIGNAL};recurse\*1000;go_on"),
        ("fiber=64", FIBER),
        ("fiber=4000 recurse=5000", rf"{FIBER};recurse\*5000;go_on"),
    ],
)
def test_chains_are_those_of_the_program(tmp_path, path, truth):
    record_path(tmp_path, path)
    [stack] = stacks_in("leaf")
    assert re.fullmatch(f"{truth};leaf", stack)


@pytest.mark.parametrize("compiler", ["i686-linux-gnu-gcc -O2 -static", "musl-gcc -O2 -static"])
@pytest.mark.parametrize("has_details", [0, 1])
def test_other_kinds_of_process(tmp_path, compiler, has_details):
    done = record_path(tmp_path, f"thread recurse=2000 signal={has_details}", compiler=compiler)
    [stack] = stacks_in("leaf")
    truth = rf"\w*clone3?;start\w*;in_thread;go_on;recurse\*2000;go_on;signal_on_heap;{SIGNAL};leaf"
    assert re.fullmatch(truth, stack), done.stderr


@pytest.mark.parametrize("compiler", ["i686-linux-gnu-gcc -O2 -static", "gcc -O2 -static"])
def test_a_thread_near_the_first_stack_is_not_taken_for_it(tmp_path, monkeypatch, compiler):
    """Unrandomised, mappings begin 128 MB below the top, and the environment narrows that gap."""
    monkeypatch.setenv("PADDING", "x" * 120_000)
    program = compile_program(tmp_path, "large_stacks.c", compiler)
    unrandomised = ["prlimit", f"--stack={8 << 20}", "setarch", "--addr-no-randomize", program]
    unspool("record", "--source=bpf", "-e", "cpu-clock:u", "-F", "1000", *unrandomised, "thread")
    periods = unspool("script", "-F", "period,ip,sym", "--max-stack", "1").stdout
    assert set(re.findall(r"(\d+)\s+\w+ leaf\n", periods)) == {"1000000"}


def test_samples_of_large_stacks_are_fewer_and_weigh_more(tmp_path, monkeypatch):
    monkeypatch.setenv("SECONDS_IN_LEAF", "0.5")
    # 0.8 MB, with a budget of 0.5. A round rate would keep step with a busy machine's scheduler.
    done = record_path(tmp_path, "recurse=3600", "-F", "997")
    assert "large stacks were sampled less often" in done.stderr
    periods = unspool("script", "-F", "period,ip,sym", "--max-stack", "1").stdout
    period = 2 * (10**9 // 997)
    assert set(re.findall(r"(\d+)\s+\w+ leaf\n", periods)) == {str(period)}
    # The samples come to 200 MB, which is more than waits for a recorder that falls behind.
    lost = sum(map(int, re.findall(r"(\d+) lost", done.stderr)))
    weight = sum(stacks_in("leaf").values()) + lost * period
    assert weight == pytest.approx(float(done.stdout) * 1e9, rel=0.25)


def test_a_recorder_that_was_stopped_keeps_all_that_its_buffer_held(tmp_path, monkeypatch):
    """The samples come to 100 MB. Without -m, only 64 MB may wait for the reader."""
    monkeypatch.setenv("SECONDS_IN_LEAF", "0.25")
    program = compile_program(tmp_path, "large_stacks.c", GCC)
    command = f"kill -STOP $PPID; {program} recurse=1800; kill -CONT $PPID"
    done = unspool("record", "--source=bpf", *buffers_of(256), "sh", "-c", command)
    assert " lost" not in done.stderr and whole_share(done.stderr) > 95
    [stack] = stacks_in("leaf")
    assert re.fullmatch(rf"{MAIN};recurse\*1800;go_on;leaf", stack)


@pytest.mark.parametrize(
    ("options", "depth", "advice"),
    [
        ([], 50000, "BPF copies at most 8 MB"),
        (["--call-graph", "dwarf,100000"], 1000, "as in --call-graph dwarf,400000"),
        (["--call-graph", "dwarf,65528"], 1000, "as in --call-graph dwarf,262112"),
    ],
)
def test_a_stack_past_the_limit_says_that_it_is_cut(tmp_path, options, depth, advice):
    done = record_path(tmp_path, f"recurse={depth}", *options)
    [stack] = stacks_in("leaf")
    assert re.fullmatch(r"\[cut: stack copy ran out\];recurse\*\d+;go_on;leaf", stack)
    assert advice in done.stderr


@pytest.mark.parametrize("compiler", ["clang++", "g++"])
def test_compilers_at_work_on_templates(tmp_path, compiler):
    """Nested templates take a compiler far past 64 KB."""
    source = tmp_path / "nested.cpp"
    source.write_text(
        "template <int K, int N> struct Nest { enum { value = Nest<K, N - 1>::value + 1 }; };\n"
        "template <int K> struct Nest<K, 0> { enum { value = 0 }; };\n"
        + "".join(f"int depth{k} = Nest<{k}, 400>::value;\n" for k in range(60))
    )
    options = ["-e", "cpu-clock:u", "-m", "64M"]
    done = unspool("record", "--source=bpf", *options, compiler, "-fsyntax-only", source)
    cuts = sum(map(int, re.findall(r"\((\d+)\) stack copy ran out", done.stderr)))
    assert cuts == cuts_at_absent_pages(done.stderr) and whole_share(done.stderr) > 99, done.stderr
    assert max(stack.count(";") for stack in folded("perf.data", "--no-inline")) > 1000


@pytest.mark.parametrize("go", ["go", OLD_GO])
def test_go_is_followed_through_c_and_back(tmp_path, go):
    source = PROGRAMS / "go/switches.go"
    run(go, "build", "-o", "switches", source, env={**os.environ, "GOROOT": ""})
    unspool("record", "--source=bpf", "-e", "cpu-clock:u", "./switches", "throughC")
    [stack] = stacks_in("burn")
    assert re.fullmatch(THROUGH_C, stack)


def test_a_stripped_signal_trampoline_is_not_named_after_the_symbol_before_it(tmp_path):
    """In musl's shared library, that is setjmp, which has no size."""
    record_path(tmp_path, "signal=0", compiler="musl-gcc -O2")
    [stack] = stacks_in("leaf")
    assert ";raise;[libc.so]*2;handler;" in stack
