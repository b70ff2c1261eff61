"""New threads that are still inside clone, and fibers, have no callers."""

import re
from itertools import pairwise

import pytest
from rule_comparison import instructions_of
from stepping import stacks_from
from stopped_threads import StoppedThreads
from support import compile_program, library, run, symbol_address, unspool

AARCH64, ARM, X86 = "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc", "i686-linux-gnu-gcc"
CALL = re.compile(r"(call|blr?\s|blx\s)")
SYSTEM_CALL = re.compile(r"(syscall|svc|int\s)")
BRANCH = re.compile(r"(j(?!mp)\w+|b\.?(eq|ne)|cbn?z)\s")


def stripped_copy(folder, program, compiler):
    copy = folder / "stripped"
    run(
        "strip" if compiler == "musl-gcc" else compiler.replace("gcc", "strip"), program, "-o", copy
    )
    return copy


def after_system_call(code, function):
    """The instructions after a function's first system call, through the first branch."""
    own = [x for x in code if x.function == function]
    start = next(i for i, x in enumerate(own) if SYSTEM_CALL.match(x.text)) + 1
    end = next(i for i, x in enumerate(own) if i >= start and BRANCH.match(x.text)) + 1
    return own[start:end]


@pytest.mark.parametrize(
    "compiler, processor",
    [("gcc", "x86_64"), ("musl-gcc", "x86_64"), (X86, "x86"), (AARCH64, "arm64"), (ARM, "arm")],
)
def test_only_the_result_of_clone_tells_a_new_thread_from_its_parent(tmp_path, compiler, processor):
    build = f"{compiler} -O2 -static -Wl,--build-id"
    program = compile_program(tmp_path, "unusual/new_thread.c", build)
    code = instructions_of(program, "clone,__clone,clone3,__clone3,main")
    caller = next(
        b.address for a, b in pairwise(code) if a.function == "main" and CALL.match(a.text)
    )
    link = caller + (processor == "arm")
    clones = {x.function for x in code if SYSTEM_CALL.match(x.text)}
    shared = [x.address for function in clones for x in after_system_call(code, function)]
    assert len(shared) >= 2

    for binary in (program, stripped_copy(tmp_path, program, compiler)):
        threads = StoppedThreads(processor)
        threads.load(binary)
        for result in (0, 1234):
            for pc in shared:
                threads.add(pc, [link] * 8, result, link)
        walks = threads.walk(tmp_path)
        children, parents = walks[: len(shared)], walks[len(shared) :]
        assert children == [([(pc, "registers")], "root") for pc in shared]
        assert [frames[1][0] for frames, _ in parents] == [caller] * len(shared)


@pytest.mark.parametrize("compiler, processor", [("gcc", "x86_64"), (AARCH64, "arm64")])
def test_the_child_of_a_fork_keeps_its_callers(tmp_path, compiler, processor):
    """glibc's fork calls clone too, with no new stack."""
    build = f"{compiler} -O2 -static -Wl,--build-id"
    program = compile_program(tmp_path, "unusual/new_thread.c", build)
    threads = StoppedThreads(processor)
    threads.load(stripped_copy(tmp_path, program, compiler))
    for instruction in after_system_call(instructions_of(program, "_Fork"), "_Fork"):
        threads.add(instruction.address, [0] * 8)
    assert "root" not in {end for _, end in threads.walk(tmp_path)}


@pytest.mark.parametrize(
    "compiler, mode, processor",
    [("gcc", "", "x86_64"), (X86, "", "x86"), (AARCH64, "", "arm64"), (ARM, "-marm", "arm")],
)
def test_a_planted_return_to_exit_is_a_root(tmp_path, compiler, mode, processor):
    build = f"{compiler} {mode} -static -nostdlib -Wl,--build-id,--entry=0"
    program = compile_program(tmp_path, "unusual/planted.S", build)
    fiber, planted, ordinary = (
        symbol_address(program, s) for s in ("fiber", "planted", "ordinary")
    )
    threads = StoppedThreads(processor)
    threads.load(stripped_copy(tmp_path, program, compiler))
    for address in (planted, ordinary):
        threads.add(fiber, [address, 0, 0, 0], link=address)
    (frames, end), (_, other_end) = threads.walk(tmp_path)
    assert ([address for address, _ in frames], end) == ([fiber, planted], "root")
    assert other_end != "root"


def test_a_fiber_of_boost_context(tmp_path):
    boost = library("libboost_context.so.1.74.0")
    build = f"gcc -O2 -no-pie -Wl,--no-as-needed {boost}"
    program = compile_program(tmp_path, "unusual/boost_fiber.c", build)
    assert set(stacks_from(["work"], program)) == {
        "work;in_fiber;make_fcontext;root",
        "in_fiber;make_fcontext;root",
    }


@pytest.mark.parametrize(
    "first, gap, end",
    [
        ("endless", 0, "root"),
        ("endless", 16, "bad data"),
        ("returning", 0, "bad data"),
        ("jumping", 0, "bad data"),
        ("smashed", 0, "bad data"),
        ("fiber_entryPoint", 0, "root"),
    ],
)
def test_a_zero_is_a_root_only_at_the_top_of_a_fiber(tmp_path, first, gap, end):
    build = f"gcc -O2 -no-pie -DFIRST={first} -DGAP={gap}"
    program = compile_program(tmp_path, "unusual/zero_fiber.c", build)
    assert set(stacks_from(["work"], program)) == {f"work;{first};{end}", f"{first};{end}"}

    # Allocations are walked inside the process, which reads no symbols.
    end = "bad data" if first == "fiber_entryPoint" else end
    program = compile_program(tmp_path, "unusual/zero_fiber.c", f"{build} -DALLOCATES")
    stacks = unspool("record", "-N", "--alloc", "-o", "-", "--format", "folded", program).stdout
    start = "" if end == "root" else f"[cut: {end}];"
    assert f"zero_fiber;{start}{first};work" in stacks
