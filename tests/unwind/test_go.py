"""Go programs, with their debug info and stripped."""

import os
import re

import pytest
from go_runtime import OLD_GO, unexplained_ends
from recordings import parse, record, script, stacks_ending_in
from stepping import stacks_from
from support import PROGRAMS, run, symbol_address

from symbols import chains, comparable, random_addresses

pytestmark = pytest.mark.slow


def build(folder, source, *flags, arch="amd64", go="go"):
    output = folder / f"{source}{len(flags)}"
    run(
        go,
        "build",
        *flags,
        "-o",
        output,
        PROGRAMS / f"go/{source}.go",
        env={**os.environ, "GOARCH": arch, "GOROOT": ""},
    )
    return output


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"]])
def test_stacks_are_whole_or_end_at_a_switch(tmp_path, flags):
    done = script(record(tmp_path, build(tmp_path, "allocate", *flags)))
    samples = parse(done.stdout.replace(".abi0+", "+"))
    truth = [
        "main.fill",
        "main.allocate",
        "main.churn",
        "main.main",
        "runtime.main",
        "runtime.goexit",
    ]
    assert stacks_ending_in(samples, "main.fill") == [truth]
    unexplained = unexplained_ends(samples)
    assert len(unexplained) <= len(samples) // 100, unexplained
    assert "other stack" in done.stderr


@pytest.mark.parametrize("arch", ["amd64", "arm64", "386"])
def test_a_stripped_program_has_the_lines_and_inline_chains_of_its_dwarf(tmp_path, arch):
    binary = build(tmp_path, "allocate", arch=arch)
    # llvm-objcopy garbles the names of sections in Go 1.19's programs for 386.
    strip = "aarch64-linux-gnu-strip" if arch == "arm64" else "strip"
    run(strip, binary, "-o", tmp_path / "stripped")
    addresses = [*random_addresses(binary, 5000), symbol_address(binary, "main.allocate")]
    with_dwarf, stripped = chains(binary, addresses), chains(tmp_path / "stripped", addresses)
    assert stripped[-1][0].function == "main.allocate"
    # Padding between functions has no line in Go's own table.
    pairs = [
        (comparable(a), comparable(b))
        for a, b in zip(with_dwarf, stripped, strict=True)
        if b and b[0].line
    ]
    assert sum(len(ours) > 1 for _, ours in pairs) > 500
    differing = [
        pair
        for pair in pairs
        if [level[1:] for level in pair[0]] != [level[1:] for level in pair[1]]
    ]
    assert len(differing) < len(pairs) / 100, differing[:2]


MAIN = "main.main;runtime.main;runtime.goexit;root"
INTO_C = "runtime.asmcgocall;runtime.cgocall"


def live_stacks(program, scene, function, wanted):
    """What is seen with all the memory at hand, from where the scene reaches the function."""
    # Go would signal a thread that we hold, and take that signal before the scene's own.
    settings = os.environ | {"GODEBUG": "asyncpreemptoff=1"}
    lines = stacks_from([f"main.{scene}", function], program, scene, env=settings)
    stacks = {re.sub(r"\.abi0|_cgoexp_\w+?_", "", line) for line in lines}
    assert any(re.search(f"{wanted}$", stack) for stack in stacks), stacks
    return stacks


def stacks_through(stacks, function):
    """The parts from a function upward, where it is a caller."""
    parts = (stack.partition(f";{function};") for stack in stacks)
    return {f"{function};{callers}" for _, found, callers in parts if found}


@pytest.fixture(scope="module", params=["go", OLD_GO])
def switches(request, tmp_path_factory):
    return build(tmp_path_factory.mktemp("switches"), "switches", go=request.param)


def test_cgo_is_crossed_in_both_directions(switches):
    truth = (
        rf"burn;(\w+;)?{INTO_C};main._Cfunc_burn;(main.callBack;)?callBack;runtime.cgocallbackg1;"
        rf"(runtime.cgocallbackg;)+runtime.cgocallback;crosscall2;callBack;relay;(\w+;)?{INTO_C};"
        rf"main._Cfunc_relay;main.throughC;{MAIN}"
    )
    stacks = {s for s in live_stacks(switches, "throughC", "burn", truth) if s.startswith("burn;")}
    assert stacks and [stack for stack in stacks if not re.fullmatch(truth, stack)] == []


def test_a_call_into_c_on_the_same_stack_is_crossed(switches):
    lines = stacks_from(["x_cgo_sigaction"], switches, "allocate")
    stacks = stacks_through(
        {line.replace(".abi0", "") for line in lines}, "runtime.callCgoSigaction"
    )
    truth = r"runtime.callCgoSigaction;runtime.sigaction;.*runtime.initsig;.*;root"
    assert stacks and [stack for stack in stacks if not re.fullmatch(truth, stack)] == []


def test_systemstack_is_crossed(switches):
    truth = rf"alloc.func1;runtime.systemstack;runtime.\(\*mheap\).alloc;.*;main.allocate;{MAIN}"
    function = "runtime.(*mheap).alloc.func1"
    stacks = stacks_through(live_stacks(switches, "allocate", function, truth), function)
    # The runtime allocates on its own stack too, where it starts and where it schedules.
    assert all(stack.endswith(";root") for stack in stacks if "runtime.systemstack" in stack)


def test_morestack_is_crossed(switches):
    truth = f"runtime.copystack;runtime.newstack;runtime.morestack;(main.descend;)+main.grow;{MAIN}"
    function = "runtime.copystack"
    stacks = stacks_through(live_stacks(switches, "grow", function, truth), function)
    assert all(stack.endswith(";root") for stack in stacks if "main.descend" in stack)


def test_a_signal_frame_is_crossed(switches):
    truth = f"runtime.sigtramp;.*syscall.Tgkill;main.signal;{MAIN}"
    stacks = live_stacks(switches, "signal", "runtime.sigtrampgo", truth)
    assert all(stack.endswith(MAIN) for stack in stacks if "syscall.Tgkill;" in stack)


def test_a_fault_shows_the_function_that_made_it(switches):
    truth = f"runtime.sigpanic;main.load;main.fault;{MAIN}"
    stacks = live_stacks(switches, "fault", "runtime.sigpanic", truth)
    assert stacks_through(stacks, "runtime.sigpanic") == {truth}


def test_a_recording_of_cgo_ends_at_the_switch(tmp_path, switches):
    done = script(record(tmp_path, switches, "throughC"), "--no-inline")
    [stack] = stacks_ending_in(parse(done.stdout.replace(".abi0+", "+")), "burn")
    assert stack[-1] == "runtime.asmcgocall"
    assert "other stack" in done.stderr
