"""`unspool stack` on CPython, live and from cores, against Python's own faulthandler."""

import os
import re
import shutil
import signal

import pytest
from elftools.elf.elffile import ELFFile
from pythons import DEBIAN, PARKED, VERSIONS, in_container, python, relay_library
from support import PROGRAMS, run, unspool

from threads import allow_cores, await_states, functions, need_cores, running, threads_of


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return relay_library(tmp_path_factory.mktemp("relay"))


def python_frames(thread):
    return [frame for frame in thread["frames"] if frame["module"] == "[python]"]


def as_faulthandler_has_it(threads):
    """faulthandler gives no qualified names, and escapes all but ASCII."""

    def escaped(text):
        return text.encode("ascii", "backslashreplace").decode()

    return sorted(
        [(escaped(f["file"]), f["line"], escaped(f["function"].split(".")[-1])) for f in frames]
        for frames in map(python_frames, threads)
    )


def ask_faulthandler(process, errors):
    process.stdin.write(b"?")
    assert process.stdout.readline() == b"ready\n"
    await_states(process.pid, "S")
    frame = re.compile(r'File "(.*)", line (\d+) in (.*)')
    return sorted(
        [(file, int(line), name) for file, line, name in frame.findall(thread)]
        for thread in errors.read_text().split("\n\n")
    )


def check_live(folder, *command, pid_of=lambda process: process.pid, after=None, **options):
    """Gives the threads, and what `after` makes of the process."""
    errors = folder / "errors"
    with errors.open("w") as file, running(*command, stderr=file, **options) as process:
        pid = pid_of(process)
        await_states(pid, "S")
        expected = ask_faulthandler(process, errors)
        await_states(pid, "S")
        threads = threads_of("-p", pid)
        assert len(expected) == 7
        assert as_faulthandler_has_it(threads) == expected
        assert {thread["end"] for thread in threads} == {"root"}
        assert {f["method"] for t in threads for f in python_frames(t)} == {"runtime"}
        return threads, after and after(process)


def thread_in(threads, function):
    (thread,) = (thread for thread in threads if function in functions(thread))
    return thread


@pytest.mark.parametrize("version", VERSIONS)
def test_a_process_and_its_core_agree_with_faulthandler(tmp_path, relay, version):
    need_cores()

    def dump_core(process):
        process.send_signal(signal.SIGQUIT)
        process.wait()
        (core,) = tmp_path.glob("core*")
        threads = threads_of(core)
        core.unlink()
        return threads

    command = [python(version), "-S", PARKED, relay]
    live, dead = check_live(
        tmp_path, *command, after=dump_core, cwd=tmp_path, preexec_fn=allow_cores
    )
    assert {t["id"]: python_frames(t) for t in dead} == {t["id"]: python_frames(t) for t in live}

    if version != "3.10":  # Its code objects have no qualified names.
        names = functions(thread_in(live, "Outer.Inner.__init__"))
        assert names[names.index("park") + 1] == "Outer.Inner.method.<locals>.local"
    names = functions(thread_in(live, "through_c"))
    assert names.index("called_back") < names.index("relay") < names.index("through_c")
    interpreter = python(version).resolve().name
    assert interpreter not in {frame["module"] for thread in live for frame in thread["frames"]}
    assert not any("remark" in thread for thread in live)


@pytest.mark.parametrize("version", [DEBIAN, "3.15"])
def test_each_frame_stands_at_the_call_that_runs_it(relay, version):
    with running(python(version), "-S", PARKED, relay) as process:
        hidden = threads_of("-p", process.pid, "--no-lines")
        shown = threads_of("-p", process.pid, "--no-lines", "--runtime-frames")
    for thread, short in zip(shown, hidden, strict=True):
        frames = thread["frames"]
        assert [f for f in frames if not f["module"].startswith("python3")] == short["frames"]
        for frame, caller in zip(frames, frames[1:], strict=False):
            if frame["module"] == "[python]":
                assert (frame["address"], frame["offset"]) == (caller["address"], None)
                assert caller["module"] == "[python]" or caller["function"].startswith(
                    "_PyEval_EvalFrameDefault"
                )


@pytest.mark.parametrize("version", VERSIONS)
def test_it_says_who_holds_the_gil(relay, version):
    """A PyDLL keeps the GIL during its calls."""
    program = f"""if True:
        import ctypes, threading
        def holder(): ctypes.PyDLL({str(relay)!r}).await_byte()
        threading.Thread(target=holder).start()"""
    with running(python(version), "-S", "-c", program) as process:
        threads = threads_of("-p", process.pid, "--no-lines")
        text = unspool("stack", "-p", process.pid, "--no-lines").stdout
    holders = [thread for thread in threads if thread.get("remark") == "holds the GIL"]
    assert len(threads) == 2
    assert holders == ([] if version.endswith("t") else [thread_in(threads, "holder")])
    assert text.count(" holds the GIL\n") == len(holders)
    assert " holder ([python], runtime)\n" in text


def test_a_shared_library_in_a_program_of_another_name(tmp_path, relay):
    program = tmp_path / "host"
    run("gcc", "-O2", PROGRAMS / "python/embeds.c", "-l:libpython3.11.so.1", "-o", program)
    check_live(tmp_path, program, "-S", PARKED, relay)


@pytest.mark.slow
def test_a_program_that_links_python_statically_keeps_its_own_frames(tmp_path, relay):
    program = tmp_path / "host"
    libraries = ["-l:libpython3.11.a", "-lexpat", "-lz", "-lm"]
    run("gcc", "-no-pie", "-rdynamic", PROGRAMS / "python/embeds.c", *libraries, "-o", program)
    threads, _ = check_live(tmp_path, program, "-S", PARKED, relay)
    own = [frame["function"] for frame in threads[0]["frames"] if frame["module"] == "host"]
    assert own[-2:] == ["main", "_start"]
    assert "_PyEval_EvalFrameDefault" not in own


def test_a_second_interpreter_that_is_loaded_but_unused(tmp_path, relay):
    check_live(tmp_path, "env", "LD_PRELOAD=libpython3.11.so.1", python(), "-S", PARKED, relay)


def test_a_virtual_environment(tmp_path, relay):
    run(python(), "-m", "venv", "--copies", "--without-pip", tmp_path / "an env")
    check_live(tmp_path, tmp_path / "an env/bin/python", PARKED, relay)


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_a_container(tmp_path, relay, version):
    """It has other thread ids, and its interpreter is at a path that we cannot see."""
    unshare = in_container()
    inside = tmp_path / "inside"
    inside.mkdir()
    enter = 'mount --bind "$0" "$1" && exec "$1/bin/python3" -S "$2" "$3"'

    def child_of(process):
        with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
            return int(children.read())

    prefix = python(version).parents[1]
    check_live(
        tmp_path, *unshare, "sh", "-c", enter, prefix, inside, PARKED, relay, pid_of=child_of
    )


def test_a_version_that_is_not_known_keeps_its_native_frames(tmp_path):
    known = int(run(python(), "-c", "import sys; print(sys.hexversion)").stdout)
    future = patched_version(tmp_path, known + (50 << 16))
    with running(future, "-S", "-c", "print(flush=True); input()") as process:
        done = unspool("stack", "-p", process.pid)
    assert "Python 3.61 is not known, only 3.10 to 3.15, so only its native frames" in done.stderr
    assert " _PyEval_EvalFrameDefault " in done.stdout
    assert "[python]" not in done.stdout


def patched_version(folder, version):
    """A copy of Debian's Python that gives another version."""
    copy = shutil.copy(python(), folder / "python-next")
    with open(copy, "r+b") as file:
        elf = ELFFile(file)
        (symbol,) = elf.get_section_by_name(".dynsym").get_symbol_by_name("Py_Version")
        file.seek(next(elf.address_offsets(symbol["st_value"])))
        file.write(version.to_bytes(4, "little"))
    return copy


@pytest.mark.slow
def test_a_deep_recursion_is_whole():
    program = """if True:
        import sys
        sys.setrecursionlimit(200_000)
        def descend(depth): return descend(depth - 1) if depth else print(flush=True) or input()
        descend(100_000)"""
    with running(python(), "-S", "-c", program) as process:
        (thread,) = threads_of("-p", process.pid, "--no-lines")
        (cut,) = threads_of("-p", process.pid, "--no-lines", "--max-stack", 100)
    assert [f["function"] for f in python_frames(thread)] == ["descend"] * 100_001 + ["<module>"]
    assert (cut["frames"], cut["end"]) == (thread["frames"][:100], "depth limit")


def test_a_walk_that_is_cut_still_has_the_python_frames(tmp_path):
    """As under code that a JIT has made, of which nothing is known."""
    if os.uname().machine != "x86_64":
        pytest.skip("its code is for x86-64")
    program = """if True:
        import ctypes, mmap
        code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, prot=7)
        # xor ebp, ebp; push rbp; push 34 (pause); pop rax; syscall; jmp back to that push
        code.write(bytes.fromhex("31ed556a22580f05ebf9"))
        address = ctypes.addressof(ctypes.c_char.from_buffer(code))
        def lost(): ctypes.CFUNCTYPE(None)(address)()
        print(flush=True) or lost()"""
    with running(python(), "-S", "-c", program) as process:
        (thread,) = threads_of("-p", process.pid)
    assert thread["end"] != "root"
    assert functions(thread) == [None, "lost", "<module>"]
