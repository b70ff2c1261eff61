"""Every command with a standard stream that another process has made non-blocking."""

import fcntl
import os
import subprocess
import time
from pathlib import Path

import pytest
from perf_data import Recording
from recordings import need_sampling
from support import EMULATOR, ROOT, UNSPOOL, run, symbol_address, unspool

PAGE = 4096


def await_blocking(process):
    """Until all its threads sleep or it has ended, as it would on EAGAIN."""
    calm = 0
    while calm < 5 and process.poll() is None:
        states = set()
        for task in Path(f"/proc/{process.pid}/task").glob("*/stat"):
            try:
                states.add(task.read_text().rpartition(") ")[2][0])
            except OSError:
                states.add("ended")
        calm = calm + 1 if states == {"S"} else 0
        time.sleep(0.005)


def through_full_pipe(folder, words, stream):
    """The command's output, when its first write cannot succeed."""
    reader, writer = os.pipe()
    size = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 20)
    os.set_blocking(writer, False)
    assert os.write(writer, bytes(size)) == size
    with subprocess.Popen([*EMULATOR, UNSPOOL, *words], cwd=folder, **{stream: writer}) as process:
        await_blocking(process)
        assert not os.get_blocking(writer)  # The flag is shared, so it must be left alone.
        os.close(writer)
        with open(reader, "rb") as output:
            return output.read()[size:], process.wait()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, subject):
    folder = tmp_path_factory.mktemp("streams")
    run("tar", "-xf", ROOT / "tests/stored/breakpad.tar.xz", "-C", folder)
    (folder / "program").symlink_to(subject)
    (folder / "listing").write_text(run("objdump", "-d", subject).stdout)
    (folder / "addresses").write_text(f"{symbol_address(subject, 'main'):x}\n" * 1000)
    recording = Recording()
    for address in range(500):
        recording.sample(0x1000 + address)
    recording.save(folder)
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "addr2line -fe program 1000 1100",
        "annotate -e program listing",
        "rules program",
        "stack --quiet crash.dmp",
        "script --quiet -i made.data",
        "export --quiet -i made.data -o -",
    ],
)
def test_output(folder, command):
    expected = unspool(*command.split(), cwd=folder, text=False).stdout
    assert expected and through_full_pipe(folder, command.split(), "stdout") == (expected, 0)


def test_the_output_of_record(folder):
    need_sampling()
    words = "record --quiet -N -e page-faults:u -c 1 --no-inline -o - --format folded true"
    output, status = through_full_pipe(folder, words.split(), "stdout")
    assert status == 0 and b"true;" in output


def test_messages(folder):
    message = b"unspool: missing: No such file or directory\n"
    assert through_full_pipe(folder, ["rules", "missing"], "stderr") == (message, 1)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("addr2line -fe program", "addresses"),
        ("annotate -e program", "listing"),
        ("stack --quiet -", "crash.dmp"),
        ("script --quiet -i -", "made.data"),
        ("export --quiet -i - -o -", "made.data"),
    ],
)
def test_input(folder, tmp_path, command, name):
    contents = (folder / name).read_bytes()
    expected = unspool(*command.split(), cwd=folder, input=contents, text=False).stdout
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    words = [*EMULATOR, UNSPOOL, *command.split()]
    with (
        (tmp_path / "output").open("wb") as output,
        subprocess.Popen(words, cwd=folder, stdin=reader, stdout=output) as process,
        open(writer, "wb") as pipe,
    ):
        os.close(reader)
        for part in (contents[:PAGE], contents[PAGE:]):
            await_blocking(process)
            pipe.write(part)
            pipe.flush()
    assert process.returncode == 0 and (tmp_path / "output").read_bytes() == expected != b""
