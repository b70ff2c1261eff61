"""`unspool stack`: folded recursion, groups, several processes, and PROGRAM CORE."""

import re
import shutil

import pytest
from support import compile_program, need, run, unspool

from threads import core_of, functions, places, running, threads_in, threads_of

FOLD = re.compile(r"  \.\.\. #(\d+)(?: repeats| to #(\d+) repeat) (\d+) more times")
NO_PROCESS = 2**31 - 1


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("recursions"), "recursions.c", "gcc -O0 -g")


def unfolded(text):
    """Does what the folds say, and checks the number of each line that is shown."""
    lines, levels = [], []
    for line in text.splitlines():
        if fold := FOLD.fullmatch(line):
            assert int(fold[2] or fold[1]) == len(levels) - 1
            cycle = levels[int(fold[1]) :] * int(fold[3])
            lines += [f"  #{n:<3} {level}" for n, level in enumerate(cycle, len(levels))]
            levels += cycle
            continue
        lines.append(line)
        if level := re.fullmatch(r"  #(\d+) +(.*)", line):
            assert int(level[1]) == len(levels)
            levels.append(level[2])
        else:
            levels = []
    return lines


@pytest.mark.parametrize("period", [1, 2, 3, 7, 40])
def test_a_cycle_is_printed_once_and_nothing_is_lost(tmp_path, program, period):
    core = core_of(tmp_path, program, period, 8400, 0)
    text = unspool("stack", core).stdout
    assert len(FOLD.findall(text)) in (1, 2)
    assert text.count("\n") < 20 + 2 * period
    assert unfolded(text) == unspool("stack", "--no-fold", core).stdout.splitlines()
    assert sum(name in ("step", "turn") for name in functions(threads_of(core)[0])) == 8401


@pytest.mark.parametrize(("depth", "folds"), [(24, []), (25, ["24"])])
def test_a_short_recursion_is_shown_whole(tmp_path, program, depth, folds):
    text = unspool("stack", core_of(tmp_path, program, 1, depth, 0)).stdout
    assert [times for *_, times in FOLD.findall(text)] == folds


def ids_in(heading):
    ranges = re.findall(r'(\d+)(?:-(\d+))? "recursions"', heading)
    return [id for first, last in ranges for id in range(int(first), int(last or first) + 1)]


def test_threads_with_one_stack_are_grouped(program):
    with running(program, "3", "9", "12") as process:
        apart = unspool("stack", "-p", process.pid).stdout.split("\n\n")
        grouped = unspool("stack", "--group", "-p", process.pid).stdout.split("\n\n")

    def stacks(blocks):
        parts = [block.strip().split("\n", 1) for block in blocks]
        return sorted((id, frames) for heading, frames in parts for id in ids_in(heading))

    assert stacks(grouped) == stacks(apart)
    assert len(stacks(apart)) == 13
    assert sorted(block.split()[0] for block in grouped) == ["12", "Thread"]


def test_several_processes(program):
    with running(program, "1", "2", "1") as one, running(program, "1", "3", "2") as two:
        pids = one.pid, two.pid
        alone = [unspool("stack", "-p", pid).stdout for pid in pids]
        expected = f"Process {one.pid}\n\n{alone[0]}\nProcess {two.pid}\n\n{alone[1]}"
        for spelling in ["{0},{1}", "{0}|-p|{1}", "{0}|{1}", "{0} {1}", "{0}\n{1}\n{0}"]:
            assert unspool("stack", "-p", *spelling.format(*pids).split("|")).stdout == expected

        done = unspool("stack", "--json", "-p", one.pid, NO_PROCESS, two.pid, status=1)
        assert re.fullmatch(f"unspool: .*process {NO_PROCESS}.*\n", done.stderr)
        assert threads_in(done) == [
            thread | {"pid": pid} for pid in pids for thread in threads_of("-p", pid)
        ]
        assert "pid" not in threads_of("-p", one.pid)[0]


@pytest.mark.parametrize("arguments", ["-p ,", "-p 1,x", "-p 1 core", "--group --json core"])
def test_wrong_usage(arguments):
    done = unspool("stack", *arguments.split(), status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_pid_without_its_option_gets_a_hint(program):
    done = unspool("stack", program, NO_PROCESS, status=1)
    assert done.stderr.endswith(f"; for a running process, give -p {NO_PROCESS}\n")


@pytest.mark.parametrize("linking", ["", "-Wl,--build-id=none"])
def test_the_program_is_named_before_its_core(tmp_path, linking):
    built = compile_program(tmp_path, "recursions.c", f"gcc -O0 -g {linking}", "with symbols")
    ran = shutil.copy(built, tmp_path / "ran")
    core = core_of(tmp_path, ran, 2, 4, 0)
    whole = places(threads_of(core))

    done = unspool("stack", "--json", need("true"), core)
    assert f"{need('true')} is not used: it is not the build of {ran} that ran" in done.stderr
    assert places(threads_in(done)) == whole
    assert "absent: No such file" in unspool("stack", "absent", core, status=1).stderr
    assert "neither an ELF core nor a minidump" in unspool("stack", core, built, status=1).stderr

    ran.unlink()
    done = unspool("stack", "--json", built, core)
    assert places(threads_in(done)) == whole
    doubt = f"unspool: warning: {built}: the dump has no build id to check it by\n"
    assert done.stderr == (doubt if linking else "")


def test_a_named_program_gives_names_to_the_stripped_one_that_ran(tmp_path, program):
    run("strip", program, "-o", tmp_path / "stripped")
    core = core_of(tmp_path, tmp_path / "stripped", 1, 2, 0)
    assert "step" not in functions(threads_of(core)[0])
    assert functions(threads_of(program, core)[0]).count("step") == 3
