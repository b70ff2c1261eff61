"""Code with no table or a wrong one: the whole chain equals a shadow stack at every instruction."""

import pytest
from stepping import STEPPER, step_through, step_under_qemu
from stopped_threads import StoppedThreads
from support import compile_program, run, symbol_address, unspool

AARCH64, ARM = "aarch64-linux-gnu", "arm-linux-gnueabihf"
BARE = "-static -nostdlib -fno-stack-protector -fno-pie"
NO_TABLES = "-fno-asynchronous-unwind-tables -fno-unwind-tables"


def check(report, least_addresses):
    assert [fault[:4] for fault in report.faults] == []
    assert report.addresses >= least_addresses
    assert report.exact_steps == report.steps


@pytest.mark.parametrize("strip", ["", "-s"])
@pytest.mark.parametrize("compiler", ["gcc", "i686-linux-gnu-gcc"])
def test_assembly_that_keeps_the_old_sp_in_a_realigned_frame(tmp_path, compiler, strip):
    program = compile_program(tmp_path, "unusual/realigned.S", f"{compiler} {BARE} {strip}")
    check(step_through(STEPPER, "--loader", program), 80)


@pytest.mark.parametrize("strip", ["", "-s"])
def test_entries_that_cover_helpers_or_miss_pushes(tmp_path, strip):
    program = compile_program(tmp_path, "unusual/wrong_entries.c", f"gcc -O2 {BARE} {strip}")
    check(step_through(STEPPER, "--loader", program), 30)


@pytest.mark.parametrize(
    "build, part",
    [
        ("gcc -O2", "last.cold"),
        ("i686-linux-gnu-gcc -O2", "last.cold"),
        ("clang -O2 -fbasic-block-sections=all", "last.__part.1"),
    ],
)
def test_parts_of_functions_with_no_tables(tmp_path, build, part):
    program = compile_program(tmp_path, "unusual/split.c", f"{build} {BARE} {NO_TABLES}")
    assert part in run("nm", program).stdout
    check(step_through(STEPPER, "--loader", program), 200)


@pytest.mark.parametrize(
    "target, flags",
    [
        (AARCH64, "-funwind-tables"),
        (AARCH64, "-funwind-tables -s"),
        (AARCH64, NO_TABLES),
        (ARM, "-mthumb -funwind-tables"),
        (ARM, "-mthumb -funwind-tables -s"),
    ],
)
def test_outlined_runs(tmp_path, target, flags):
    build = f"clang --target={target} -fuse-ld=lld -Oz -moutline {BARE} {flags}"
    build += " -Wl,--defsym=__aeabi_unwind_cpp_pr0=0,--defsym=__aeabi_unwind_cpp_pr1=0"
    program = compile_program(tmp_path, "unusual/split.c", build)
    assert flags.endswith("-s") or "OUTLINED_FUNCTION_" in run("llvm-nm", program).stdout
    check(step_under_qemu(target, program, "unused"), 100)


def test_a_larger_copy_is_not_asked_for_where_it_cannot_help(tmp_path):
    build = f"gcc {BARE} -Wl,--build-id,--entry=0"
    program = compile_program(tmp_path, "unusual/unsaved_callers.S", build)
    threads = StoppedThreads("x86_64")
    threads.load(program)
    threads.add(symbol_address(program, "in_red_zone"), [0] * 8)
    threads.add(symbol_address(program, "after_switch"), [0] * 8, result=1 << 40)
    ends = [(len(frames), end) for frames, end in threads.walk(tmp_path)]
    assert ends == [(1, "no rule"), (1, "other stack")]


@pytest.mark.parametrize("code", ["xchg %rax, %rsp; mov %rax, %rsp", "movq %xmm7, %rsp"])
def test_rare_writes_on_the_way_to_a_return_are_seen(tmp_path, code):
    source, program = tmp_path / "rare.s", tmp_path / "rare"
    source.write_text(f"{code}; ret\n")
    run("gcc", *BARE.split(), "-s", "-Wl,-Ttext=0x10000,--entry=0", source, "-o", program)
    assert "no rule" in unspool("rules", program, "0x10000", status=None).stdout


def test_a_return_address_is_followed_past_popped_arguments(tmp_path):
    """V8 calls into C++ through such code, which has no symbol in Debian's node."""
    source, program = tmp_path / "pops.s", tmp_path / "pops"
    source.write_text("mov 8(%rbp), %rcx; mov (%rbp), %rbp; lea 8(%r15), %rsp; push %rcx; ret\n")
    run("gcc", *BARE.split(), "-s", "-Wl,-Ttext=0x10000,--entry=0", source, "-o", program)
    rules = unspool("rules", program, "0x10000").stdout.split()[2:]
    assert rules == ["cfa=r15+8", "rbp=[rbp]", "ra=[rbp+8]"]
