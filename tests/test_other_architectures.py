"""x86 under ptrace, and aarch64, Arm and Thumb under qemu: the whole chain at every instruction."""

import tempfile

import pytest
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
from stepping import step_through
from support import BUILD, compile_program, need

STEPPERS = BUILD / "tests/tools/single_step"


def step_under_qemu(folder, qemu, build):
    program = compile_program(folder, "awkward.c", f"{build} -static -DONLY_CALLS")
    with tempfile.TemporaryDirectory() as short:  # A socket's path has little room.
        report = step_through(STEPPERS / "qemu_step", need(qemu), program, f"{short}/gdb")
    print(report)
    return report


def test_x86(tmp_path):
    program = compile_program(tmp_path, "awkward.c", "i686-linux-gnu-gcc -O2 -static -DONLY_CALLS")
    report = step_through(STEPPERS / "single_step", "--loader", program)
    # glibc's table for _start covers a helper that it calls, and memcpy's omits its pushes.
    assert {(fault.symbol, fault.method) for fault in report.faults} <= {
        ("_start", "eh_frame"),
        ("memcpy", "eh_frame"),
    }
    assert report.addresses > 15000
    assert report.exact_steps > 0.99 * report.steps


@pytest.mark.slow
def test_aarch64_with_pointer_authentication(tmp_path):
    report = step_under_qemu(
        tmp_path, "qemu-aarch64", "aarch64-linux-gnu-gcc -O2 -mbranch-protection=standard"
    )
    assert report.addresses > 10000
    # glibc's table for _start also covers the jump to main, and not its own first instruction.
    assert {(fault.symbol, fault.method) for fault in report.faults} <= {("_start", "eh_frame")}
    assert len(report.faults) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_arm_with_exidx(tmp_path, mode):
    report = step_under_qemu(
        tmp_path, "qemu-arm", f"arm-linux-gnueabihf-gcc -O2 -funwind-tables {mode}"
    )
    assert report.addresses > 10000
    # This symbol says that it is Thumb, but switches to Arm after one instruction.
    assert {fault.symbol for fault in report.faults if fault.verdict == "wrong"} <= {
        "__memset_from_thumb"
    }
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
