"""Samples in the kernel, of threads whose memory an exec or an exit has freed."""

import re

import pytest
from perf_data import EXIT, IN_USER, KERNEL_CONTEXT, USER_CONTEXT, Recording
from recordings import DWARF, folded, names, need_kernel_samples, record, samples_of, script
from stack_copies import KERNEL_PC, CopyRecording, changed, single_step
from support import compile_program, unspool

IS_EXEC = IN_USER | 1 << 13
IN_SYSTEM_CALL = 2**64 - 38
KERNEL = "[kernel.kallsyms]"
NO_USER_FRAMES = f"new;[no user stack];{KERNEL}"
WHOLE = f"new;_start;__libc_start_main@@GLIBC_2.34;__libc_start_call_main;main;{KERNEL}"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its code, and its state in a system call from main."""
    code, states = single_step(compile_program(tmp_path_factory.mktemp("exec"), "stepped.c"))
    files = [mapping for mapping in code if mapping.path != "[vdso]"]
    return files, changed(states[0], ax=IN_SYSTEM_CALL)


def after_exec(recording, code=(), has_vdso=False):
    recording.name("new", misc=IS_EXEC)
    for mapping in code:
        recording.map(*mapping)
    if has_vdso:
        recording.map(0x7FFF_FFFF_0000, 0x2000, "[vdso]")
    return recording


def stacks(recording, folder):
    """They must be the same once they are stored."""
    path, stored = recording.save(folder), folder / "stored.data"
    unspool("export", "-i", path, "-o", stored)
    assert folded(stored) == folded(path)
    return list(folded(path, "--no-inline"))


@pytest.mark.parametrize("stack", [b"", b"ARGUMENT" * 64], ids=["absent", "arguments"])
@pytest.mark.parametrize("stage", ["nothing mapped", "program mapped", "all mapped"])
def test_old_registers_give_no_frame_in_the_new_program(tmp_path, program, stage, stack):
    code, state = program
    recording = after_exec(
        CopyRecording(), () if stage == "nothing mapped" else code, stage == "all mapped"
    )
    recording.copy(state._replace(stack=stack), in_kernel=True)
    assert stacks(recording, tmp_path) == [NO_USER_FRAMES]


def test_nor_does_the_chain_of_frame_pointers(tmp_path, program):
    code, state = program
    recording = after_exec(Recording(), code)
    recording.sample(KERNEL_CONTEXT, KERNEL_PC, USER_CONTEXT, state.registers["ip"])
    assert stacks(recording, tmp_path) == [NO_USER_FRAMES]


def test_the_new_program_keeps_its_frames(tmp_path, program):
    code, state = program
    recording = after_exec(CopyRecording(), code, has_vdso=True)
    recording.copy(state, in_kernel=True)
    recording.copy(changed(state, ax=0)._replace(stack=b""), in_kernel=True)  # A page fault.
    recording.copy(state)
    recording.copy(changed(state, ip=0x1000, bp=0), in_kernel=True)
    assert stacks(recording, tmp_path) == [
        WHOLE,
        f"new;[cut: stack copy ran out];main;{KERNEL}",
        WHOLE.removesuffix(f";{KERNEL}"),
        f"new;[cut: no rule];[unknown];{KERNEL}",
    ]


def test_a_thread_that_is_exiting(tmp_path, program):
    code, state = program
    recording = after_exec(CopyRecording(), code, has_vdso=True)
    recording.copy(state)
    recording.copy(state._replace(stack=b""), in_kernel=True)
    recording.task(EXIT, 7, 1)
    recording.copy(changed(state, ax=0)._replace(stack=b""), in_kernel=True)
    recording.copy(None, in_kernel=True)
    recording.name("kworker", pid=2)
    recording.copy(None, in_kernel=True, pid=2)
    assert stacks(recording, tmp_path)[1:] == [
        f"new;[no user stack];main;{KERNEL}",
        NO_USER_FRAMES,
        f"kworker;{KERNEL}",
    ]
    for name in ("made.data", "stored.data"):
        assert script(tmp_path / name).stderr.endswith(
            "5 samples; 100.0% of 1 unwound stacks are whole\n"
            "   60.0% (3) of all samples have no user stack: execve or exit had freed it\n"
        )
    done = unspool("export", "-i", tmp_path / "made.data", "--format", "firefox", "-o", "-")
    assert "[no user stack]" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("stacks_by", [DWARF, "-g"])
def test_a_real_shell(tmp_path, stacks_by):
    need_kernel_samples()
    loop = "for i in $(seq 60); do /bin/true; done"
    path = record(tmp_path, "sh", "-c", loop, options=f"-e cpu-clock -c 100000 -m 2048 {stacks_by}")
    loading = re.compile("setup_arg_pages|load_elf_interp|elf_load|elf_map|create_elf_tables")
    inside = [s for s in samples_of(path) if any(loading.match(f.name) for f in s.frames)]
    assert inside and all(names(sample) == [] for sample in inside)
    assert {stack.split(";")[1] for stack in folded(path) if loading.search(stack)} == {
        "[no user stack]"
    }
