"""Recordings that come through a pipe: what is in hand goes out, and little waits anywhere."""

import fcntl
import os
import select
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from perf_data import Recording
from recordings import script
from support import EMULATOR, UNSPOOL, unspool
from waiting import HANG_SECONDS, wait_until


def with_samples(count):
    made = Recording()
    for _ in range(count):
        made.sample(0x1234)
    made.end_round()
    made.end_round()
    return made


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_sample_does_not_wait_behind_empty_rounds(jobs):
    """A recorder sends those while its program is idle. These are more than one read takes."""
    made = with_samples(1)
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 20)
    os.write(writer, made.start + b"".join(made.records) + made.records[-1] * 120_000)
    command = [*EMULATOR, UNSPOOL, "script", "--jobs", jobs]
    with (
        subprocess.Popen(command, stdin=reader, stdout=PIPE, bufsize=0) as process,
        open(writer, "wb"),
    ):
        os.close(reader)
        assert select.select([process.stdout], [], [], HANG_SECONDS)[0]
        assert b"1234 [unknown]" in process.stdout.read(4096)


def test_a_stalled_output_stops_the_reading():
    """If the input were still taken in, it would pile up in memory."""
    command, sent = [*EMULATOR, UNSPOOL, "script", "--jobs", "2"], 0
    made = with_samples(0)

    def is_stalled():
        nonlocal sent
        threads = Path(f"/proc/{process.pid}/task").glob("*/stat")
        is_asleep = all(path.read_text().rsplit(") ")[1][0] == "S" for path in threads)
        was_full = True
        while select.select([], [process.stdin], [], 0)[1]:
            made.records.clear()
            for _ in range(50):
                made.sample(0x1234)
            made.end_round()
            sent += process.stdin.write(b"".join(made.records))
            assert sent < 8 << 20
            was_full = False
        return is_asleep and was_full and select.select([process.stdout], [], [], 0)[0]

    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0) as process:
        try:
            process.stdin.write(made.start)
            wait_until(is_stalled)
        finally:
            process.kill()


def test_temporary_files_go_to_tmpdir_and_only_where_needed(tmp_path):
    path, output = with_samples(3).save_as_file(tmp_path, 128), tmp_path / "out.data"
    nowhere = {"env": os.environ | {"TMPDIR": "/nowhere"}, "text": False}
    message = b"a temporary file in /nowhere: No such file or directory; set TMPDIR"
    to_stream = ["export", "-i", path, "-o", "-", "--format=data"]
    assert message in script("-", input=path.read_bytes(), status=1, **nowhere).stderr
    assert message in unspool(*to_stream, status=1, **nowhere).stderr
    unspool("export", "-i", path, "-o", output, **nowhere)
    assert output.read_bytes() == unspool(*to_stream, text=False).stdout
    assert script(output).stdout == script(path).stdout != ""
