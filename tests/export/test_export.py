"""Folded stacks, and the tools that read our text. test_formats.py has the other formats."""

import re
from collections import Counter

import pytest
from perf_data import USER_CONTEXT, Recording
from recordings import DWARF, folded, parse_folded, record, samples_of, script
from support import compile_program, run, unspool

pytestmark = pytest.mark.portable


def whole_and_busy(weights):
    return {stack: weight for stack, weight in weights.items() if stack.endswith(";leaf")}


def test_inferno_reads_our_text_and_agrees_with_our_folding(plain_recording):
    text = script(plain_recording).stdout
    theirs = parse_folded(run("inferno-collapse-perf", input=text).stdout)
    ours = folded(plain_recording)
    assert sum(ours.values()) == sum(theirs.values())
    assert whole_and_busy(ours) == whole_and_busy(theirs) != {}


@pytest.mark.parametrize("options", [DWARF, ""])
def test_inferno_survives_an_odd_thread_name_and_samples_with_no_stack(tmp_path, subject, options):
    path = record(tmp_path, subject, "threads", "a 12 b", "other", options=options)
    collapsed = run("inferno-collapse-perf", input=script(path).stdout)
    theirs, ours = parse_folded(collapsed.stdout), folded(path)
    assert collapsed.stderr == ""

    assert {stack.split(";")[0] for stack in whole_and_busy(ours)} >= {"a 12 b", "other"}
    # inferno takes the first number on a line for the thread's id, in perf's text too.
    shortened = {stack.replace("a 12 b", "a"): n for stack, n in whole_and_busy(ours).items()}
    assert whole_and_busy(theirs) == shortened


def test_a_file_that_the_shell_appends_to_is_kept(tmp_path, plain_recording):
    (tmp_path / "all").write_text("earlier 1\n")
    with (tmp_path / "all").open("a") as file:
        unspool("export", "-i", plain_recording, "--format=folded", "-o/dev/stdout", stdout=file)
    assert parse_folded((tmp_path / "all").read_text()) == {"earlier": 1, **folded(plain_recording)}


def test_the_stored_format_holds_any_chain_that_a_copy_can(tmp_path):
    made = Recording()
    made.map(0x10000, 0x1000, "//anon")
    made.sample(USER_CONTEXT, *[0x10010] * 4096)
    path = made.save(tmp_path)
    unspool("export", "-i", path, "-o", tmp_path / "stored.data")
    [stack] = folded(path)
    assert stack.count(";") == 4096
    assert list(folded(tmp_path / "stored.data")) == [stack]


def test_the_ending_picks_the_format(tmp_path, plain_recording):
    output = tmp_path / "My Profile.FOLDED"
    assert unspool("export", "-i", plain_recording, "-o", output).stdout == ""
    assert parse_folded(output.read_text()) == folded(plain_recording)


def test_weights_by_period_and_by_count(tmp_path, subject):
    path = record(
        tmp_path, "sh", "-c", "ls -lR /usr/include | sort", options=f"{DWARF} -e page-faults:u"
    )
    periods = [int(period) for period in script(path, "-F", "period").stdout.split()]
    assert len(set(periods)) > 1
    assert sum(folded(path).values()) == sum(periods)
    assert sum(folded(path, "--weight", "count").values()) == len(periods)


def test_a_cut_stack_hangs_under_a_root_that_says_so(tmp_path, subject):
    [stack] = whole_and_busy(folded(record(tmp_path, subject, "deep")))
    assert re.fullmatch(r"subject;\[cut: stack copy ran out\](;descend)+;outer;inner;leaf", stack)


def test_separators_in_a_name_stay_in_the_name(tmp_path, subject):
    stacks = whole_and_busy(folded(record(tmp_path, subject, "threads", "a;b\nc 1")))
    assert {stack.split(";")[0] for stack in stacks} == {"a:b?c 1"}


@pytest.mark.parametrize(
    ("source", "build", "busy"),
    [
        ("names.cpp", "g++ -O1", "shapes::Grid<int, 3>::fill"),
        ("names.rs", "rustc -O", "names::shapes::Grid<T>::fill"),
        ("names.rs", "rustc -O -C symbol-mangling-version=v0", "<names::shapes::Grid<u32>>::fill"),
    ],
)
def test_names_are_demangled_without_parameters_or_hashes(tmp_path, source, build, busy):
    samples = samples_of(record(tmp_path, compile_program(tmp_path, source, build)))
    assert Counter(sample.frames[0].name for sample in samples).most_common(1)[0][0] == busy


@pytest.mark.slow
def test_stubs_are_named_after_their_targets(tmp_path):
    for build in ("gcc -O2", "gcc -O2 -fuse-ld=lld", "gcc -O2 -fcf-protection -Wl,-z,ibtplt"):
        program = compile_program(tmp_path, "stubs.c", f"{build} -s -fno-builtin -Wl,-z,lazy")
        stacks = folded(record(tmp_path, program, options=f"{DWARF} -F 4000"), "--no-inline")
        in_stubs = [stack.split(";") for stack in stacks if stack.endswith("@plt")]
        ends = [";".join(stack[-3:]) for stack in in_stubs]
        assert any(re.fullmatch(r"__libc_start_call_main;stubs\+0x\w+;labs@plt", e) for e in ends)


def test_a_frame_pointer_stack_that_is_limited_is_marked(tmp_path):
    program = compile_program(tmp_path, "subject.c", "gcc -O0")
    path = record(tmp_path, program, "plain", options="-g")
    folded = unspool("export", "-i", path, "--max-stack", "1", "-o", "-").stdout
    assert ";[cut: depth limit];leaf " in folded
