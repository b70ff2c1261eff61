"""Stacks that come in pieces, as the sampler sends them. These files seed the fuzzer too."""

import pytest
from recordings import folded
from stack_copies import CopyRecording, single_step
from support import compile_program

WHOLE = "stepped;_start;__libc_start_main@@GLIBC_2.34;__libc_start_call_main;main"
RAN_OUT = "stepped;[cut: stack copy ran out];main"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its code, and its state in main."""
    code, states = single_step(compile_program(tmp_path_factory.mktemp("pieces"), "stepped.c"))
    return code, states[0]


def begin(program):
    code, state = program
    recording = CopyRecording()
    recording.name("stepped")
    for mapping in code:
        recording.map(*mapping)
    return recording, state, state.registers["sp"]


def stacks(recording, folder):
    return folded(recording.save(folder), "--no-inline")


@pytest.mark.parametrize("layout", ["one", "small", "reversed", "overlapping"])
def test_pieces_give_the_stack_of_one_copy(tmp_path, program, layout):
    recording, state, sp = begin(program)
    recording.copy(state)
    step, size = {"one": (1 << 15, 1 << 15), "overlapping": (64, 256)}.get(layout, (64, 64))
    starts = range(0, len(state.stack), step)
    for start in reversed(starts) if layout == "reversed" else starts:
        recording.piece(sp + start, state.stack[start : start + size])
    recording.copy(state._replace(stack=b""))
    assert stacks(recording, tmp_path) == {WHOLE: 2}


def test_the_pieces_of_a_lost_sample_are_not_used_for_the_next(tmp_path, program):
    recording, state, sp = begin(program)
    recording.piece(sp, state.stack)
    recording.tick()
    recording.copy(state._replace(stack=b""))
    assert stacks(recording, tmp_path) == {RAN_OUT: 1}
