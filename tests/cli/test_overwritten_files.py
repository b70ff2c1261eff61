"""`cp new old` while a command has `old` mapped."""

import os
import select
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from perf_data import Recording
from support import EMULATOR, UNSPOOL, run, symbol_address, unspool

COUNT = 300


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Two of the same size and layout, with other names."""
    folder = tmp_path_factory.mktemp("builds")
    for name in ("old", "new"):
        source = "".join(f"int {name}_{n}(void) {{ return {n}; }}\n" for n in range(COUNT))
        flags = f"-g -static -nostdlib -e{name}_0 -Wl,--build-id -xc - -o {name}"
        run("gcc", *flags.split(), input=source, cwd=folder)
    assert (folder / "old").stat().st_size == (folder / "new").stat().st_size
    return folder


@pytest.fixture
def program(tmp_path, builds):
    program = shutil.copy(builds / "old", tmp_path / "program")
    os.utime(program, (0, 0))
    return program


@contextmanager
def started(*words):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*EMULATOR, UNSPOOL, *words], **pipes) as process:
        yield process


def ask(process, address):
    process.stdin.write(f"{address:x}\n".encode())
    process.stdin.flush()
    function, _ = process.stdout.readline(), process.stdout.readline()
    return function.decode().strip()


@pytest.mark.parametrize("keeps_time", [False, True])
def test_addr2line_gives_no_answers_from_another_build(builds, program, keeps_time):
    first, second = (symbol_address(program, name) for name in ("old_1", "old_200"))
    with started("addr2line", "-fe", program) as process:
        assert ask(process, first) == "old_1"
        shutil.copyfile(builds / "new", program)
        if keeps_time:
            os.utime(program, (0, 0))
        assert [ask(process, first), ask(process, second)] == ["??", "??"]
        shutil.copyfile(builds / "old", program)
        assert [ask(process, first), ask(process, second)] == ["old_1", "old_200"]
        messages = process.communicate()[1].decode()
    assert messages.count("\n") == 1 and f"{program}: the file was overwritten" in messages


def test_a_rename_a_link_or_a_new_mode_is_no_harm(tmp_path, builds, program):
    first, second = (symbol_address(program, name) for name in ("old_1", "old_200"))
    with started("addr2line", "-fe", program) as process:
        assert ask(process, first) == "old_1"
        os.link(program, tmp_path / "link")
        program.chmod(0o700)
        assert ask(process, first) == "old_1"
        os.rename(shutil.copy(builds / "new", tmp_path / "next"), program)
        assert ask(process, second) == "old_200"
        assert process.communicate() == (b"", b"")


def test_an_overwritten_debug_file(tmp_path, builds, program):
    address, debug = symbol_address(program, "old_1"), tmp_path / "program.debug"
    shutil.copy(program, debug)
    os.utime(debug, (0, 0))
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    with started("addr2line", "-fe", program) as process:
        assert ask(process, address) == "old_1"
        shutil.copyfile(builds / "new", debug)
        assert ask(process, address) == "??"
        assert f"{debug}: the file was overwritten" in process.communicate()[1].decode()


def test_answers_that_wait_for_a_slow_reader(builds, program):
    addresses = [f"{symbol_address(program, 'old_7'):x}"] * 20000
    with started("addr2line", "-fe", program, *addresses) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        shutil.copyfile(builds / "new", program)
        names = process.communicate()[0].split()[::2]
    assert len(names) == len(addresses) and set(names) == {b"old_7", b"??"}


def test_annotate_stops(builds, program):
    listing = run("objdump", "--disassemble=old_1", program).stdout.encode()
    with started("annotate", "-e", program) as process:
        process.stdin.write(b"start\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"start\n"
        shutil.copyfile(builds / "new", program)
        output, messages = process.communicate(listing)
    assert process.returncode == 1 and b"new_" not in output
    assert f"{program}: the file was overwritten" in messages.decode()


def test_script_warns(tmp_path, builds, program):
    """Its output is more than the pipe holds, so it is still at work."""
    recording, address = Recording(), symbol_address(program, "old_1")
    recording.map(0x400000, 0x4000, program)
    for _ in range(300):
        recording.sample(*[address + 4] * 100)
    path = recording.save(tmp_path)
    assert "overwritten" not in unspool("script", "-i", path).stderr
    with started("script", "-i", path) as process:
        assert select.select([process.stdout], [], [], 60)[0]
        shutil.copyfile(builds / "new", program)
        assert f"{program}: the file was overwritten" in process.communicate()[1].decode()
