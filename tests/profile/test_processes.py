"""Address spaces over time, and finding the binaries that they mapped."""

import os
import shutil
import subprocess

import pytest
from recordings import (
    BUSY_FRAMES,
    DWARF,
    ROOT_FRAMES,
    names,
    need_kernel_samples,
    parse,
    record,
    record_command,
    samples_of,
    script,
    stacks_ending_in,
)
from support import compile_program, run
from waiting import until_it_has_worked

PLAIN = [*BUSY_FRAMES, "plain", *ROOT_FRAMES]


def test_a_child_inherits_mappings(tmp_path, subject):
    samples = samples_of(record(tmp_path, subject, "forks"))
    assert stacks_ending_in(samples) == [[*BUSY_FRAMES, "forks", *ROOT_FRAMES]]


def test_exec_replaces_mappings_at_the_same_addresses(tmp_path):
    first = compile_program(tmp_path, "subject.c", "gcc -O2 -no-pie", "first")
    second = compile_program(tmp_path, "subject.c", "gcc -O0 -no-pie", "second")
    samples = samples_of(record(tmp_path, first, "executes", second, "plain"))
    for program, scene in ((first, "executes"), (second, "plain")):
        own = [sample for sample in samples if sample.heading.split()[0] == program.name]
        assert stacks_ending_in(own) == [[*BUSY_FRAMES, scene, *ROOT_FRAMES]]
        assert {s.frames[0].module for s in own if s.frames[0].name == "leaf"} == {str(program)}


def test_threads_outlive_their_leader_and_keep_odd_names(tmp_path, subject):
    samples = samples_of(record(tmp_path, subject, "threads", "a 12 b", "x\ny\033[2J"))
    for name in ("a 12 b", "x?y?[2J"):
        [stack] = stacks_ending_in([s for s in samples if s.heading.startswith(f"{name} ")])
        assert stack[:5] == [*BUSY_FRAMES, "worker", "start_thread"]


def test_a_library_loaded_where_another_was(tmp_path, subject):
    libraries = [
        compile_program(tmp_path, "plugin.c", f"gcc -O2 -shared -fPIC -DNAME={name}", f"{name}.so")
        for name in ("alpha", "omega")
    ]
    path = tmp_path / "perf.data"
    done = run(*record_command(path, DWARF), subject, "plugins", *libraries)
    assert len(set(done.stderr.split())) == 1
    leaves = [s.frames[0] for s in samples_of(path) if s.frames[0].name in ("alpha", "omega")]
    assert [leaf.name for leaf in leaves] == sorted(leaf.name for leaf in leaves)
    assert {(leaf.name, leaf.module) for leaf in leaves} == {(p.stem, str(p)) for p in libraries}


def test_all_processors_with_a_process_older_than_the_recording(tmp_path, subject):
    need_kernel_samples()
    with subprocess.Popen([subject, "plain", "20"]) as process:
        path = record(
            tmp_path, *until_it_has_worked(process.pid), options=f"{DWARF} -a -e cpu-clock"
        )
        process.kill()
    own = [s for s in samples_of(path) if s.heading.split()[:2] == ["subject", str(process.pid)]]
    assert stacks_ending_in(own) == [PLAIN]


@pytest.fixture
def own_copy(tmp_path, subject, monkeypatch):
    """A binary that the test may spoil, in a folder with a space in its name."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my programs").mkdir()
    return shutil.copy(subject, tmp_path / "my programs" / "subject")


def rebuild(program):
    compile_program(program.parent, "subject.c", "gcc -O0")


@pytest.mark.parametrize("spoil", [os.remove, rebuild])
def test_perfs_cache_outlives_a_binary(tmp_path, own_copy, spoil):
    path = record(tmp_path, own_copy, "plain")
    spoil(own_copy)
    assert stacks_ending_in(samples_of(path)) == [PLAIN]


@pytest.mark.parametrize("options", ["-N", "--buildid-mmap"])
def test_a_rebuilt_binary_is_refused(tmp_path, own_copy, options):
    path = record(tmp_path, own_copy, "plain", options=f"{DWARF} {options}")
    rebuild(own_copy)
    done = script(path)
    in_binary = [s for s in parse(done.stdout) if s.frames[0].module == str(own_copy)]
    assert stacks_ending_in(in_binary, "[unknown]") == [["[unknown]"]]
    assert (
        f"{own_copy}: only another build was found; tried {own_copy} (its build id" in done.stderr
    )
    assert "a binary is missing: supply it with --symfs" in done.stderr


def test_a_pipe_whose_build_ids_come_late(tmp_path, own_copy):
    piped = record(tmp_path, own_copy, "plain", piped=True)
    with piped.open("rb") as source, (tmp_path / "injected").open("wb") as output:
        run("perf", "inject", "-b", stdin=source, stdout=output)
    run("perf", "buildid-cache", "--add", own_copy)
    rebuild(own_copy)
    assert stacks_ending_in(samples_of(tmp_path / "injected")) == [PLAIN]


def test_a_binary_that_cannot_be_checked_and_is_newer_is_pointed_out(tmp_path, own_copy):
    path = record(tmp_path, own_copy, "plain", piped=True)
    later = path.stat().st_mtime + 60
    os.utime(own_copy, (later, later))
    assert f"{own_copy}: it is newer than the recording" in script(path).stderr


def test_an_older_binary_moved_into_place_is_pointed_out(tmp_path, own_copy):
    path = record(tmp_path, own_copy, "plain", piped=True)
    earlier = path.stat().st_mtime - 60
    os.utime(path, (earlier, earlier))
    os.utime(own_copy, (0, 0))
    assert str(own_copy) not in script(path).stderr
    other = compile_program(tmp_path, "subject.c", "gcc -O0", "other")
    os.utime(other, (0, 0))
    other.rename(own_copy)
    assert f"{own_copy}: it is newer than the recording" in script(path).stderr


def test_a_part_of_a_folder_is_refused(tmp_path, own_copy):
    path = record(tmp_path, own_copy, "plain", options=f"{DWARF} --threads")
    assert "name its folder" in script(path / "data", status=1).stderr


def test_symfs(tmp_path, own_copy):
    path = record(tmp_path, own_copy, "plain", options=f"{DWARF} -N --buildid-all")
    moved = tmp_path / "other root" / own_copy.relative_to("/")
    moved.parent.mkdir(parents=True)
    own_copy.rename(moved)
    assert "no usable file was found" in script(path).stderr
    assert stacks_ending_in(samples_of(path, "--symfs", tmp_path / "other root")) == [PLAIN]


def test_a_deleted_binary_is_read_from_its_process(tmp_path, own_copy):
    need_kernel_samples()  # /proc/PID/map_files asks for the same privilege.
    with subprocess.Popen(
        ["sh", "-c", 'read -r go; exec "$0" plain 20', own_copy], stdin=subprocess.PIPE
    ) as process:
        path = tmp_path / "perf.data"
        command = record_command(path, f"{DWARF} --buildid-mmap -p {process.pid}")
        run(
            *command,
            "sh",
            "-c",
            f'echo > /proc/{process.pid}/fd/0; "$@"',
            "sh",
            *until_it_has_worked(process.pid),
        )
        own_copy.unlink()
        samples = samples_of(path)
        process.kill()
    assert stacks_ending_in(samples) == [PLAIN]


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: path.symlink_to("/dev/zero")])
def test_a_path_that_is_no_longer_a_file(tmp_path, own_copy, make):
    path = record(tmp_path, own_copy, "plain", options=f"{DWARF} -N")
    own_copy.unlink()
    make(own_copy)
    done = script(path, timeout=20)
    assert f"warning: {own_copy}: no usable file" in done.stderr
    assert not any("leaf" in names(sample) for sample in parse(done.stdout))
