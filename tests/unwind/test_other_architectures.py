"""x86 under ptrace, and aarch64, Arm and Thumb under qemu: the whole chain at every instruction."""

import re

import pytest
from android import keep_only_mini_debug_info, make_apk
from recordings import (
    BUSY_FRAMES,
    DWARF,
    ROOT_FRAMES,
    record,
    samples_of,
    script,
    stacks_ending_in,
    whole_share,
)
from stepping import PARSER_FLAGS, PARSER_SOURCES, stacks_from, step_through, step_under_qemu
from store import built_once
from support import BUILD, PROGRAMS, compile_program, run, unspool

STEPPERS = BUILD / "tests/tools/single_step"
AARCH64, ARM, X86 = "aarch64-linux-gnu", "arm-linux-gnueabihf", "i686-linux-gnu"

TOO_LONG = pytest.mark.unsanitized(reason="each takes ten seconds or more")
PARSERS = [*PARSER_SOURCES, *PARSER_FLAGS]
# The subject links these but never runs them, so one quick build serves all those of its target.
NEVER_RUN = """
    ada analysis archive batch call_check callees dead_ends decompress errand escape exidx
    expression frame_edge go guarded_access guess jump_tables kallsyms new_threads objc path_walk
    prologues relocatable repairs sframe stack_switch temporary thunks tracked_rows unknown_fp
    wasm_offsets x86
"""
THE_REST = [source for source in PARSER_SOURCES if source.stem in NEVER_RUN.split()]


def clang(target):
    return f"clang --target={target} -fuse-ld=lld"


@pytest.fixture(scope="module")
def small_input(tmp_path_factory):
    build = "gcc -O2 -g -shared -fPIC -nostartfiles -DNAME=work"
    return compile_program(tmp_path_factory.mktemp("input"), "plugin.c", build)


def build_the_rest(folder, target):
    run(f"{target}-gcc", "-funwind-tables", "-r", *THE_REST, *PARSER_FLAGS, "-o", folder / "rest.o")


def build_static(folder, target, build):
    program, rest = folder / "awkward", built_once(build_the_rest, target) / "rest.o"
    sources = [source for source in PARSER_SOURCES if source not in THE_REST]
    flags = ["-static", "-DEMULATED", *PARSER_FLAGS]
    run(*build.split(), *flags, PROGRAMS / "awkward.c", *sources, rest, "-o", program)
    return program


def check(report, wrong_tables):
    """Only the listed functions, whose tables are wrong, may give any other chain."""
    assert report.addresses > 20000
    assert {fault.symbol for fault in report.faults} <= wrong_tables
    assert report.exact_steps > 0.99 * report.steps


def is_late(program, fault):
    """clang's x86 tables may note a change of sp only after some further instructions."""
    start = unspool("rules", program, f"0x{fault.address}").stdout.split("-")[0]
    span = [f"--start-address={start}", f"--stop-address={int(fault.address, 16) + 1}"]
    code = run("llvm-objdump", "-d", "--no-show-raw-insn", *span, program).stdout
    return fault.verdict == "short" and re.search(r"\tpushl|\tcalll", code)


def check_arm(report):
    """Its tables hold only at calls, and the code that glibc wrote by hand has none."""
    assert report.addresses > 20000
    # This symbol says that it is Thumb, but switches to Arm after one instruction.
    wrong = {fault.symbol for fault in report.faults if fault.verdict == "wrong"}
    assert wrong <= {"__memset_from_thumb"}
    assert len(report.faults) < 0.01 * report.addresses
    assert report.exact_steps > 0.99 * report.steps


@pytest.mark.slow
@pytest.mark.parametrize("build", [f"{X86}-gcc -O2", f"{clang(X86)} -O2"])
@TOO_LONG
def test_x86(tmp_path, small_input, build):
    program = build_static(tmp_path, X86, build)
    report = step_through(STEPPERS / "single_step", "--loader", program, small_input)
    faults = [
        fault for fault in report.faults if not ("clang" in build and is_late(program, fault))
    ]
    # glibc's table for _start covers a helper that it calls. The others miss a push or a pop.
    wrong_tables = {"_start", "memcpy", "__memchr_sse2_bsf", "__strnlen_sse2"}
    check(report._replace(faults=faults), wrong_tables)


@pytest.mark.slow
@pytest.mark.parametrize("signing", ["standard", "none"])
@pytest.mark.parametrize("compiler", [f"{AARCH64}-gcc", clang(AARCH64)])
@TOO_LONG
def test_aarch64(tmp_path, small_input, compiler, signing):
    program = build_static(
        tmp_path, AARCH64, f"{compiler} -O2 -march=armv8-a+sve -mbranch-protection={signing}"
    )
    # glibc's table for _start also covers the jump to main, and not its own first instruction.
    check(step_under_qemu(AARCH64, program, small_input), {"_start"})


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
@pytest.mark.parametrize("compiler", [f"{ARM}-gcc", clang(ARM)])
@TOO_LONG
def test_arm_with_exidx(tmp_path, small_input, compiler, mode):
    program = build_static(tmp_path, ARM, f"{compiler} -O2 -funwind-tables {mode}")
    check_arm(step_under_qemu(ARM, program, small_input))


@pytest.mark.slow
@pytest.mark.parametrize(
    "target, android", [(AARCH64, "aarch64-linux-android29"), (ARM, "thumbv7a-linux-androideabi29")]
)
@TOO_LONG
def test_a_library_in_an_apk_with_only_mini_debug_info(tmp_path, small_input, target, android):
    """Android's C library is not to be had, so the library is built against glibc and run by it."""
    library, program = tmp_path / "libsubject.so", tmp_path / "awkward"
    flags = "-O2 -g -fPIC -shared -nostdlib -fno-unwind-tables -fno-asynchronous-unwind-tables"
    headers = [f"-isystem/usr/{target}/include", "-D__ARM_PCS_VFP", "-U__ANDROID__"]
    support_code = run(f"{target}-gcc", "-print-libgcc-file-name").stdout.strip()
    run(
        *clang(android).split(),
        *flags.split(),
        *headers,
        *PARSERS,
        support_code,
        "-Wl,-Bsymbolic",
        "-o",
        library,
    )
    flags = (
        "-O2 -funwind-tables -DEMULATED -no-pie -Wl,-z,now,--no-as-needed,--allow-shlib-undefined"
    )
    run(f"{target}-gcc", *flags.split(), PROGRAMS / "awkward.c", library, "-o", program)
    apk, offset = make_apk(keep_only_mini_debug_info(library))
    report = step_under_qemu(target, program, small_input, library, apk, offset)
    assert report.addresses > 20000
    assert [fault for fault in report.faults if fault.path == str(apk)] == []
    assert {fault.symbol for fault in report.faults if fault.verdict == "wrong"} <= {"_start"}
    assert report.exact_steps > 0.99 * report.steps


def test_a_32_bit_process_in_a_64_bit_recording(tmp_path):
    path = record(
        tmp_path,
        compile_program(tmp_path, "subject.c", "i686-linux-gnu-gcc -O2 -static -DSTATIC"),
        "plain",
    )
    assert stacks_ending_in(samples_of(path)) == [[*BUSY_FRAMES, "plain", *ROOT_FRAMES]]


def test_musl_inside_a_signal_handler(tmp_path):
    program = compile_program(tmp_path, "subject.c", "musl-gcc -O2 -static -DSTATIC")
    path = record(tmp_path, program, "in_handler", options=f"{DWARF},32768")
    [stack] = stacks_ending_in(samples_of(path))
    assert stack[:4] == [*BUSY_FRAMES, "handler"]
    assert stack[5:] == ["fault_at_once", "in_handler", "main", "libc_start_main_stage2", "_start"]
    assert whole_share(script(path).stderr) >= 99


def test_musl_on_an_alternate_stack(tmp_path):
    program = compile_program(tmp_path, "subject.c", "musl-gcc -O2 -static -DSTATIC")
    stacks = stacks_from(["leaf"], program, "in_handler", "alternate")
    assert {stack for stack in stacks if stack.startswith("leaf;")} == {
        "leaf;inner;outer;handler;?;fault_at_once;in_handler;main;libc_start_main_stage2;_start;root"
    }
