"""`unspool stack CORE`: cores that the kernel and qemu write. gdb's are in test_stack_live.py."""

import gzip
import os
import shutil
import subprocess

import pytest
from support import need, run, unspool

from threads import (
    CRASHED,
    as_gdb_frames,
    build_threads,
    check_crash,
    check_damage,
    check_whole,
    core_of,
    functions,
    gdb_frames,
    own_functions,
    places,
    threads_in,
    threads_of,
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_threads(tmp_path_factory.mktemp("threads"), "gcc -O2 -fno-omit-frame-pointer")


@pytest.fixture(scope="module")
def core(program):
    return core_of(program.parent, program, "write")


def test_the_crashed_thread_is_first(core):
    threads = threads_of(core)
    check_crash(threads)
    ids = [thread["id"] for thread in threads]
    assert ids[1:] == sorted(ids[1:])
    assert [thread["name"] for thread in threads if thread["name"]] == ["threads"]
    done = unspool("stack", core)
    assert done.stdout.startswith(f"Thread {ids[0]} crashed: SIGSEGV\n")
    assert done.stderr == ""


@pytest.mark.slow
def test_the_frames_are_gdbs(program, core):
    assert as_gdb_frames(threads_of(core)) == gdb_frames(program, core)


def test_other_ways_to_crash(tmp_path_factory, program):
    def crash(way):
        core = core_of(tmp_path_factory.mktemp(way), program, way)
        thread = threads_of(core)[0]
        assert thread["end"] == "root"
        return thread, unspool("stack", core).stdout.split()[3]

    thread, signal = crash("abort")
    assert (own_functions(thread), signal) == (["crash", "crasher"], "SIGABRT")
    thread, _ = crash("call")
    assert functions(thread)[:3] == [None, "crash", "crasher"]
    assert [thread["frames"][0][key] for key in ("address", "module", "offset")] == [
        "0x0",
        None,
        None,
    ]
    *descent, first, second = own_functions(crash("overflow")[0])
    assert (set(descent), first, second) == ({"descend"}, "crash", "crasher")
    assert len(descent) > 200


@pytest.mark.slow
@pytest.mark.parametrize("linking", ["-static", "-pie"])
@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "arm-linux-gnueabihf", "i686-linux-gnu"])
def test_other_architectures(tmp_path, target, linking):
    signing = "-mbranch-protection=standard" if target.startswith("aarch64") else ""
    program = build_threads(tmp_path, f"{target}-gcc -O2 {linking} {signing}")
    emulator = (
        []
        if target.startswith("i686")
        else [f"qemu-{target.split('-')[0]}", "-L", f"/usr/{target}"]
    )
    core = core_of(tmp_path, *emulator, program, "write")
    threads = threads_of(core, "--symfs", f"/usr/{target}")
    check_crash(threads)
    # gdb cannot strip signatures, as qemu's cores do not give their mask.
    if linking == "-static" and not signing:
        theirs = gdb_frames(program, core, gdb="gdb-multiarch")
        for thread in threads:
            # On Arm, gdb goes astray above a signal's trampoline.
            end = (
                functions(thread).index("on_signal") + 2
                if emulator and "on_signal" in functions(thread)
                else None
            )
            ours = [frame["address"] for frame in thread["frames"]]
            assert ours[:end] == [frame[0] for frame in theirs[thread["id"]]][:end]


# ---- Binaries that are elsewhere, or gone ----


@pytest.fixture(scope="module")
def orphan(tmp_path_factory, program):
    """The core of a program that has since been deleted, and the path that it had."""
    path = tmp_path_factory.mktemp("orphan") / "gone"
    shutil.copy(program, path)
    core = core_of(path.parent, path, "write")
    whole = threads_of(core)
    path.unlink()
    return core, path, whole


def test_a_missing_binary_leaves_modules_offsets_and_frame_pointers(orphan):
    core, path, whole = orphan
    done = unspool("stack", "--json", core)
    (warning,) = done.stderr.splitlines()
    assert warning.startswith(f"unspool: warning: {path} (build id ")
    assert f"no usable file was found; tried {path}, " in warning
    assert unspool("stack", "--quiet", core).stderr == ""

    threads = threads_in(done)
    ours = [frame for thread in threads for frame in thread["frames"] if frame["module"] == "gone"]
    assert {frame["function"] for frame in ours} == {None}
    for thread, truth in zip(threads, whole, strict=True):
        physical = [frame for frame in truth["frames"] if not frame["inlined"]]
        found = [frame for frame in thread["frames"] if not frame["inlined"]]
        assert [(f["module"], f["offset"]) for f in found] == [
            (f["module"], f["offset"]) for f in physical
        ]
        for callee, caller in zip(found, found[1:], strict=False):
            assert (caller["method"] == "frame pointer") == (callee["module"] == "gone")


def test_another_build_is_not_used(orphan):
    core, path, _ = orphan
    shutil.copy(need("true"), path)
    done = unspool("stack", "--json", core)
    path.unlink()
    assert (
        f"only another build was found; tried {path} (its build id does not match)" in done.stderr
    )
    assert places(threads_in(done)) == places(threads_of(core))


@pytest.mark.parametrize("place", ["beside", "--symfs", "--symfs whole", "--debug-dir"])
def test_where_a_binary_is_looked_for(tmp_path, program, orphan, place):
    core, path, whole = orphan
    copy = tmp_path / (path.relative_to("/") if "whole" in place else path.name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, copy)
    words = (
        [shutil.copy(core, tmp_path)] if place == "beside" else [core, place.split()[0], tmp_path]
    )
    assert threads_of(*words) == whole


def test_a_debug_file_alone_gives_names(tmp_path, program, orphan):
    build_id = run("readelf", "-n", program).stdout.split("Build ID: ")[1].split()[0]
    debug_file = tmp_path / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug_file.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    assert own_functions(threads_of(orphan[0], "--debug-dir", tmp_path)[0]) == CRASHED


# ---- Bad files ----


def test_standard_input(core):
    assert threads_of("-", input=core.read_bytes(), text=False) == threads_of(core)
    with core.open() as file:
        assert threads_of("-", stdin=file) == threads_of(core)


def test_a_core_that_was_cut_short(tmp_path, core):
    """The main thread's stack is last."""
    path = tmp_path / "core"
    path.write_bytes(core.read_bytes()[: -(64 << 10)])
    done = unspool("stack", "--json", path)
    assert f"warning: {path}: it is cut short" in done.stderr
    threads = threads_in(done)
    main = threads.pop([thread["name"] for thread in threads].index("threads"))
    assert main["frames"] and main["end"] == "stack copy ran out"
    check_whole(threads, CRASHED)
    os.truncate(path, 100)
    assert "cut short or damaged" in unspool("stack", path, status=1).stderr


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file or directory"),
        (b"", "the file is empty"),
        (b"\x7fELF\2\1\1" + bytes(9) + b"\2\0" + bytes(99), "neither an ELF core nor a minidump"),
        (
            b"\x7fELF\2\1\1" + bytes(9) + b"\4\0\xf3\0" + bytes(99),
            "its architecture is not supported",
        ),
        (gzip.compress(b"core", mtime=0), "it is compressed; unpack it first"),
        (b"MDMP", "it is cut short or damaged: its system information is gone"),
    ],
)
def test_a_file_that_is_no_dump(tmp_path, contents, cause):
    path = tmp_path / "my core"
    if contents is not None:
        path.write_bytes(contents)
    done = unspool("stack", path, status=1)
    assert (done.stdout, done.stderr) == ("", f"unspool: {path}: {cause}\n")


def test_damage_ends_in_good_order(tmp_path, core):
    check_damage(tmp_path, core.read_bytes(), [2000, 8000, 80_000])


def test_a_pipe_that_holds_no_dump_is_refused_by_its_first_bytes():
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        done = unspool("stack", "-", stdin=endless.stdout, status=1)
    assert "neither an ELF core nor a minidump" in done.stderr
