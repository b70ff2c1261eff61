"""Recordings of programs whose true stacks are known, most of which other unwinders cut."""

import os

import pytest
from recordings import (
    BUSY_FRAMES,
    DWARF,
    ROOT_FRAMES,
    names,
    parse,
    record,
    samples_of,
    script,
    stacks_ending_in,
    whole_share,
)
from support import compile_program, run, symbol_address, unspool

NO_EH_FRAME = "-fno-asynchronous-unwind-tables"


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O2 -static -DSTATIC",
        f"gcc -O2 -g {NO_EH_FRAME}",
        f"clang -O2 -g -gz {NO_EH_FRAME} -fuse-ld=lld",
        "gcc -O2 -Wl,--no-eh-frame-hdr",
    ],
)
def test_tables_that_perf_cannot_use(tmp_path, build):
    path = record(tmp_path, compile_program(tmp_path, "subject.c", build), "plain")
    assert stacks_ending_in(samples_of(path)) == [[*BUSY_FRAMES, "plain", *ROOT_FRAMES]]
    assert whole_share(script(path).stderr) >= 99


def test_debug_frame_in_a_separate_file(tmp_path):
    program = compile_program(tmp_path, "subject.c", f"gcc -O2 -g {NO_EH_FRAME}")
    run("objcopy", "--only-keep-debug", program, tmp_path / "subject.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/subject.debug", program)
    path = record(tmp_path, program, "realigned")
    truth = [*BUSY_FRAMES, "realign", "realigned", *ROOT_FRAMES]
    assert stacks_ending_in(samples_of(path)) == [truth]


def test_a_file_with_no_section_headers(tmp_path, subject):
    run("llvm-objcopy", "--strip-sections", subject, tmp_path / "bare")
    done = script(record(tmp_path, tmp_path / "bare", "plain"))
    assert whole_share(done.stderr) >= 99
    assert "guess" not in done.stderr


@pytest.mark.slow
def test_openssl_assembly(tmp_path):
    # It runs by the clock, so a busy machine needs longer to give enough samples.
    for seconds in (1, 4, 16, 64):
        command = ["openssl", "speed", "-seconds", seconds, "rsa2048"]
        done = script(record(tmp_path, *command, options=f"{DWARF},16384 -F 4000"), "--no-inline")
        if len(samples := parse(done.stdout)) > 1000:
            break
    assert whole_share(done.stderr) >= 99
    in_main = [sample for sample in samples if "__libc_start_call_main" in names(sample)]
    assert len(in_main) >= 0.99 * len(samples) > 500


def test_the_lazy_binding_resolver(tmp_path):
    program = compile_program(tmp_path, "subject.c", "gcc -O2 -Wl,-z,lazy")
    path = record(
        tmp_path,
        program,
        "binding",
        options=f"{DWARF} -F 4000",
        env={**os.environ, "LD_BIND_NOT": "1"},
    )
    stacks = [stack for stack in map(names, samples_of(path)) if "_dl_fixup" in stack]
    assert len(stacks) > 50
    called_by = {stack[stack.index("_dl_fixup") + 2] for stack in stacks}
    assert "binding" in called_by
    assert all(stack[-4:] == ROOT_FRAMES for stack in stacks if "binding" in stack)


def test_a_realigned_frame(tmp_path, subject):
    samples = samples_of(record(tmp_path, subject, "realigned"))
    assert stacks_ending_in(samples) == [[*BUSY_FRAMES, "realign", "realigned", *ROOT_FRAMES]]


@pytest.mark.parametrize("options", [DWARF, "-g"])
def test_a_call_that_ends_its_function(tmp_path, options):
    build = "gcc -O1 -falign-functions=1 -fno-omit-frame-pointer"
    path = record(
        tmp_path, compile_program(tmp_path, "subject.c", build), "no_return", options=options
    )
    [stack] = stacks_ending_in(samples_of(path))
    assert stack[stack.index("outer") :][:4] == ["outer", "finish", "no_return", "main"]


def test_a_signal_on_a_first_instruction(tmp_path):
    program = compile_program(tmp_path, "subject.c", "gcc -O2 -falign-functions=1")
    path = record(tmp_path, program, "in_handler", options=f"{DWARF},32768")
    [stack] = stacks_ending_in(samples_of(path))
    assert stack[:4] == [*BUSY_FRAMES, "handler"]
    assert stack[5:] == ["fault_at_once", "in_handler", *ROOT_FRAMES]


def test_a_handler_on_another_stack_ends_with_that_reason(tmp_path, subject):
    done = script(record(tmp_path, subject, "in_handler", "alternate"), "--no-inline")
    assert stacks_ending_in(parse(done.stdout))[0][-1] == "fault_at_once"
    assert "other stack" in done.stderr


@pytest.mark.parametrize("options", [DWARF, f"{DWARF} -N"])
def test_the_vdso(tmp_path, subject, options):
    samples = samples_of(record(tmp_path, subject, "clocks", options=options))
    in_vdso = [names(sample) for sample in samples if sample.frames[0].module == "[vdso]"]
    assert len(in_vdso) > 30
    assert all(stack[-5:] == ["clocks", *ROOT_FRAMES] for stack in in_vdso)


def test_deep_recursion_is_not_cut_at_127(tmp_path, subject):
    path = record(tmp_path, subject, "recursion")
    truth = [*BUSY_FRAMES, *["recurse"] * 301, "recursion", *ROOT_FRAMES]
    assert stacks_ending_in(samples_of(path)) == [truth]
    limited = script(path, "--no-inline", "--max-stack", "10")
    assert stacks_ending_in(parse(limited.stdout)) == [truth[:10]]
    assert "depth limit: raise --max-stack" in limited.stderr


def test_a_short_copy_is_reported_and_its_advice_works(tmp_path, subject):
    done = script(record(tmp_path, subject, "deep"), "--no-inline")
    [stack] = stacks_ending_in(parse(done.stdout))
    assert stack == [*BUSY_FRAMES, *["descend"] * (len(stack) - 3)]
    assert whole_share(done.stderr) < 5
    assert (
        "stack copy ran out: record with a larger copy, as in --call-graph dwarf,32768"
        in done.stderr
    )

    [stack] = stacks_ending_in(
        samples_of(record(tmp_path, subject, "deep", options=f"{DWARF},32768"))
    )
    assert stack == [*BUSY_FRAMES, *["descend"] * 21, "deep"]


def test_a_wrong_table_is_no_root(tmp_path):
    program = compile_program(tmp_path, "wrong_table.c")
    done = script(record(tmp_path, program, "500000000"))
    assert stacks_ending_in(parse(done.stdout), "two_epilogues") == [["two_epilogues"]]
    assert whole_share(done.stderr) < 5
    assert "bad data" in done.stderr


def test_a_fiber_on_a_dirty_stack_ends_at_its_entry(tmp_path, subject):
    done = script(record(tmp_path, subject, "on_fiber"), "--no-inline")
    [stack] = stacks_ending_in(parse(done.stdout))
    assert stack[:4] == [*BUSY_FRAMES, "fiber"]
    assert len(stack) == 5
    assert whole_share(done.stderr) >= 99


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_tiny_functions_and_stubs_with_no_table_keep_their_callers(tmp_path, linker):
    build = f"gcc -O1 -fno-builtin -fno-omit-frame-pointer {NO_EH_FRAME} -fuse-ld={linker}"
    path = record(tmp_path, compile_program(tmp_path, "tiny.c", build), options=f"{DWARF} -F 8000")
    stacks = {tuple(names(sample)) for sample in samples_of(path)}
    callers = {stack[1:] for stack in stacks if stack[0] in ("labs", "labs@plt")}
    assert callers == {("tiny", "caller", *ROOT_FRAMES)}
    assert {stack[1:] for stack in stacks if stack[0] == "tiny"} == {("caller", *ROOT_FRAMES)}


@pytest.mark.slow
def test_rust_with_only_debug_frame(tmp_path):
    build = "rustc -O -g -C panic=abort -C force-unwind-tables=no"
    program = compile_program(tmp_path, "busy.rs", build)
    assert "debug_frame" in unspool("rules", program, hex(symbol_address(program, "leaf"))).stdout
    path = record(tmp_path, program)
    [stack] = stacks_ending_in(samples_of(path))
    assert stack[:3] == ["leaf", "inner", "busy::main"]
    assert stack[-4:] == ROOT_FRAMES
    assert whole_share(script(path).stderr) >= 99
