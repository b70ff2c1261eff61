"""unspool record loses no recording: not to a kill, a full disk or a folder that goes away."""

import fcntl
import os
import re
import resource
import select
import shutil
import signal
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from recordings import need_sampling, need_source, parse, parse_folded, perf_script, script
from support import UNSPOOL, compile_program, run, unavailable, unspool
from waiting import HANG_SECONDS, wait_until

pytestmark = pytest.mark.slow

# Every page fault is sampled, so the program decides how many samples there are.
RECORD = [UNSPOOL, "record", "-N", "-e", "page-faults:u", "-c", "1", "--call-graph", "dwarf,2048"]
RECORD += ["--source", "perf"]  # It starts sooner. A later option overrides it.
CHAIN = "main;obey;touch_pages"
OLDER = {"out.data": "older", "out.data.old": "oldest"}
UNFINISHED = "the recorder did not finish it, so it is partial"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    need_sampling()
    for name in ("here", "spare"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "spare"))


@pytest.fixture
def spare(tmp_path):
    return tmp_path / "spare"


@pytest.fixture(scope="module")
def faulter(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("faulter"), "page_faulter.c", "gcc -O0")


def in_own_mounts(*steps):
    """What goes before a command, to run it after these steps in a mount namespace of its own."""
    if run("unshare", "--mount", "true", status=None).returncode:
        unavailable("it needs root, to mount")
    return ["unshare", "--mount", "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"]


class Session:
    """A recorder and its program, which takes orders through a pipe and answers through another."""

    def __init__(self, recorder, answers):
        self.recorder, self.answers = recorder, answers

    def order(self, text):
        self.recorder.stdin.write(f"{text}\n".encode())
        assert self.answers.readline() == b"done\n"

    def touch(self, pages):
        self.order(pages)

    def seen(self, path):
        """A path as the recorder sees it, in its own mount namespace."""
        return Path(f"/proc/{self.recorder.pid}/cwd") / path

    def await_samples(self, path, count):
        def has_them():
            assert self.recorder.poll() is None
            done = unspool("export", "-i", path, "-o", "-", status=None)
            return not done.returncode and count_in(done.stdout) == count

        wait_until(has_them)

    def await_message(self, text):
        assert any(text.encode() in line for line in self.recorder.stderr), text

    def finish(self, status=0):
        messages = self.recorder.communicate(timeout=HANG_SECONDS)[1].decode()
        assert self.recorder.returncode == status, messages
        assert self.answers.read() == b"end\n", "the program did not run to its end"
        return messages

    def kill(self):
        self.recorder.kill()
        self.recorder.wait()


@contextmanager
def recording(program, options, before=(), **more):
    if "--source bpf" in options:
        need_source("bpf")
    ours, theirs = os.pipe()
    command = [*before, *RECORD, *options.split(), program, str(theirs)]
    pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "pass_fds": [theirs]} | more
    with subprocess.Popen(command, bufsize=0, **pipes) as recorder, open(ours, "rb") as answers:
        os.close(theirs)
        try:
            session = Session(recorder, answers)
            session.touch(0)
            yield session
        finally:
            recorder.kill()


def count_in(text):
    whole = re.compile(f"[^;]+;_start;.*;{CHAIN}")
    return sum(n for stack, n in parse_folded(text).items() if whole.fullmatch(stack))


def count_of(path):
    path = Path(path)
    if path.suffix == ".folded":
        return count_in(path.read_text())
    return count_in(unspool("export", "-i", path, "-o", "-").stdout)


def count_by_perf(path):
    return sum(sample.frames[0].name == "touch_pages" for sample in parse(perf_script(path)))


def end_of_section(data, offset):
    return sum(struct.unpack_from("<QQ", data, offset))


def write_older(folder=Path()):
    for name, text in OLDER.items():
        (folder / name).write_text(text)


def is_older_intact(folder=Path()):
    return {name: (folder / name).read_text() for name in OLDER} == OLDER


def run_advice(messages):
    """Runs the command that the last line gives."""
    command = messages.splitlines()[-1].strip()
    assert command.startswith("unspool export ")
    run("sh", "-c", f'"{UNSPOOL}"{command.removeprefix("unspool")}')


# ---- A recorder that is killed ----


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ("", "perf.data"),
        ("--source bpf", "perf.data"),
        ("-z --jobs 1 -o new.data", "new.data"),
        ("-o out.data", "out.data.unfinished.data"),
        ("--stitch -o new.data", "new.data.unfinished.data"),
        ("-o a.html", "a.html.unfinished.data"),
        ("-o a.pb.gz", "a.pb.gz.unfinished.data"),
        ("-o -", "../spare/unspool.unfinished.data"),
    ],
)
def test_a_kill_leaves_every_sample_of_a_program_that_has_gone_idle(faulter, options, path):
    write_older()
    with recording(faulter, options, umask=0) as session:
        session.touch(100)
        session.await_samples(path, 100)
        session.kill()
    assert is_older_intact() and Path(path).stat().st_mode & 0o777 == 0o600
    assert len(os.listdir() + os.listdir("../spare")) == len(OLDER) + 1
    done = script(path, "--header")
    assert UNFINISHED in done.stderr and "page-faults:u:" in done.stdout
    assert f"# arch : {os.uname().machine}\n" in done.stdout
    assert count_of(path) == count_by_perf(path) == 100


@pytest.mark.parametrize("output", ["out.data", "out.folded", "out.data --stitch", "-"])
def test_a_success_leaves_only_the_output(faulter, spare, output):
    with open("../piped.data", "w") as piped, recording(faulter, f"-o {output}", stdout=piped) as s:
        s.touch(100)
        assert "warning" not in s.finish()
    name = output.split()[0]
    assert os.listdir() == [name] * (name != "-") and os.listdir(spare) == []
    assert count_of("../piped.data" if name == "-" else name) == 100
    assert not name.endswith(".data") or UNFINISHED not in script(name).stderr


@pytest.mark.threads
@pytest.mark.parametrize("options", ["--source bpf", "-z --jobs 1"])
def test_a_kill_while_a_jitdump_is_awaited(faulter, options):
    with recording(faulter, options) as session:
        session.touch(20)
        session.await_samples("perf.data", 20)
        session.order("30 jit")  # The wait begins with these samples in hand.
        for total in (350, 650):
            session.touch(300)
            session.await_samples("perf.data", total)
        session.kill()
    assert count_of("perf.data") == count_by_perf("perf.data") == 650
    assert script("perf.data", "--show-mmap-events").stdout.count(f"r-xp {faulter}\n") == 1


@pytest.mark.threads
@pytest.mark.parametrize("options", ["--source bpf", "-z"])
def test_what_was_written_during_a_wait_is_replaced(faulter, options):
    with recording(faulter, options) as session:
        for total in (300, 600):
            session.order("jit")
            session.touch(300)
            session.await_samples("perf.data", total)
            session.order("flush")
        session.finish()
    assert count_of("perf.data") == count_by_perf("perf.data") == 600
    assert script("perf.data", "--show-mmap-events").stdout.count(f"r-xp {faulter}\n") == 1
    data = Path("perf.data").read_bytes()
    feature_count = int.from_bytes(data[72:104], "little").bit_count()
    last_section = end_of_section(data, 40) + 16 * (feature_count - 1)
    assert end_of_section(data, last_section) == len(data)


def test_a_kill_in_the_middle_of_a_write(faulter):
    """The records that were being added have overwritten what followed the others."""
    with recording(faulter, "") as session:
        session.touch(100)
        session.await_samples("perf.data", 100)
        session.kill()
    data = Path("perf.data").read_bytes()
    Path("torn.data").write_bytes(data[: end_of_section(data, 40)] + b"\x09" * 21)
    assert script("torn.data").stdout == script("perf.data").stdout


def test_an_unfinished_recording_has_its_tracepoints_formats(faulter):
    need_sampling("-e", "sched:sched_process_exec")
    with recording(faulter, "-e sched:sched_process_exec") as session:
        session.touch(1)
        session.await_samples("perf.data", 1)
        session.kill()
    for text in (script("perf.data").stdout, perf_script("perf.data")):
        assert f"sched:sched_process_exec: filename={faulter} pid=" in text


@pytest.mark.parametrize("size", [20, 32], ids=["from-the-kernel", "too-long-for-the-kernel"])
def test_an_unfinished_recording_refuses_a_rebuilt_binary(tmp_path, size):
    def build(byte):
        compiler = f"gcc -O0 -Wl,--build-id=0x{byte * size}"
        return compile_program(tmp_path, "page_faulter.c", compiler)

    with recording(build("11"), "") as session:
        session.touch(10)
        session.await_samples("perf.data", 10)
        session.kill()
    build("22")
    done = script("perf.data")
    assert "build id does not match" in done.stderr and "touch_pages" not in done.stdout


# ---- Before the command starts ----


@pytest.mark.parametrize(
    ("steps", "output", "message"),
    [
        ("mount -t tmpfs -o ro none d", "d/a.data", "d/a.data: Read-only file system"),
        ("mount -t tmpfs -o size=4k none d; echo >d/x", "d/a.data", "d/a.data: No space left"),
        ("mount -t tmpfs -o size=4k none d; echo >d/x", "d/a.html", "d/a.html: No space left"),
        ("ulimit -f 1", "d/a.data", "d/a.data: File too large"),
        (":>a.data; mkdir a.data.old", "a.data", "a.data.old: it cannot be replaced: Is a dir"),
        (":>a.html; mount --bind a.html a.html", "a.html", "a.html: it cannot be replaced"),
        ("exec >&-", "-", "standard output: Bad file descriptor"),
        ("mount -t tmpfs -o ro none d; cd d; TMPDIR=.", "-", "Read-only file system; set TMPDIR"),
    ],
)
def test_nothing_runs_if_its_recording_could_not_be_kept(tmp_path, steps, output, message):
    os.mkdir("d")
    done = run(*in_own_mounts(steps), *RECORD, "-o", output, "touch", tmp_path / "ran", status=1)
    assert message in done.stderr
    assert not (tmp_path / "ran").exists() and os.listdir("d") == []


def test_nothing_runs_if_the_older_output_is_another_users():
    if os.geteuid():
        unavailable("it needs root, to become another user")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        write_older(Path(folder))
        os.chmod(f"{folder}/out.data", 0o666)
        command = [shutil.copy(UNSPOOL, folder), "record", "-o", "out.data", "echo", "ran"]
        done = run("setpriv", "--reuid=65534", "--clear-groups", *command, cwd=folder, status=1)
        assert "out.data: it cannot be replaced" in done.stderr and done.stdout == ""
        assert is_older_intact(Path(folder))


@pytest.mark.parametrize("output", ["out.data", "out.folded", "-"])
@pytest.mark.parametrize("fault", ["ro", "size=4k"])
def test_a_useless_tmp_stops_nothing(faulter, fault, output):
    """The new /tmp would hide the test's own files, so they are put where it cannot."""
    options = f"-o {output} --format {'data' if output == 'out.data' else 'folded'}"
    before = in_own_mounts(
        f"exec 9<{UNSPOOL}; mount -t tmpfs -o {fault} none /tmp; (echo >/tmp/x) 2>&- || true",
        'unset TMPDIR; shift; set -- /proc/self/fd/9 "$@"',
    )
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, open("out.folded", "w") as piped:
        program = shutil.copy(faulter, folder)
        with recording(program, options, before, stdout=piped, cwd=folder) as session:
            session.touch(100)
            session.finish()
        assert count_of(piped.name if output == "-" else Path(folder, output)) == 100
        assert set(os.listdir(folder)) == {faulter.name, output} - {"-"}


# ---- A disk that fills ----


@pytest.mark.parametrize("options", ["-o out.data", "-o out.data -z", "-o out.folded"])
def test_a_limit_on_file_size_leaves_a_partial_recording(faulter, options):
    write_older()
    path = options.split()[1] + ".unfinished.data"
    with recording(faulter, options) as session:
        session.touch(100)
        session.await_samples(path, 100)
        limit = os.path.getsize(path) + 150
        resource.prlimit(session.recorder.pid, resource.RLIMIT_FSIZE, (limit, limit))
        session.touch(100)
        session.await_message(f"{path}: File too large")
        session.await_message(f"{path}; once the cause is mended")
        session.touch(1)
        session.finish(status=1)
    assert is_older_intact() and UNFINISHED in script(path).stderr
    assert 100 <= count_of(path) == count_by_perf(path) < 200


def fill(path):
    with pytest.raises(OSError, match="No space"), open(path, "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_a_full_disk_with_no_room_elsewhere(faulter):
    os.mkdir("d")
    before = in_own_mounts("mount -t tmpfs -o size=256k none d; cd d; TMPDIR=/nowhere")
    with recording(faulter, "", before) as session:
        path = session.seen("perf.data")
        session.touch(100)
        session.await_samples(path, 100)
        fill(session.seen("filler"))
        session.touch(100)
        session.await_message("perf.data: No space left on device")
        session.await_message("the partial recording is kept in perf.data\n")
        assert 100 <= count_of(path) == count_by_perf(path) < 200
        session.finish(status=1)


@pytest.mark.parametrize("is_freed", [False, True])
def test_a_recording_goes_on_in_tmpdir_when_its_disk_is_full(faulter, spare, is_freed):
    os.mkdir("d")
    moved = spare / "out.data.unfinished.data"
    before = in_own_mounts("mount -t tmpfs -o size=256k none d")
    with recording(faulter, "-o d/out.data", before) as session:
        disk = os.open(session.seen("d"), os.O_RDONLY)  # This outlives the namespace.
        folder = Path(f"/proc/{os.getpid()}/fd/{disk}")
        session.touch(100)
        session.await_samples(folder / "out.data", 100)
        fill(folder / "filler")
        session.touch(100)
        session.await_message(f"No space left on device, so the recording goes on in {moved}")
        session.await_samples(moved, 200)
        if is_freed:
            (folder / "filler").unlink()
        messages = session.finish(status=0 if is_freed else 1)
    if is_freed:
        assert count_of(folder / "out.data") == 200 and os.listdir(spare) == []
    else:
        assert f"the whole recording is kept in {moved}" in messages
        assert count_of(moved) == 200 and UNFINISHED not in script(moved).stderr
        assert moved.stat().st_mode & 0o777 == 0o600 and os.listdir(folder) == ["filler"]
    os.close(disk)


# ---- A folder that changes ----


@pytest.mark.parametrize("name", ["a.data", "it's.folded"])
@pytest.mark.parametrize("has_tmpdir", [True, False])
def test_a_folder_that_is_removed(faulter, spare, name, has_tmpdir):
    os.mkdir("d")
    rescued = Path(spare if has_tmpdir else "", f"{name}.unfinished.data")
    if not has_tmpdir:
        spare.rmdir()
    with recording(faulter, f"-o d/{name}") as session:
        session.touch(100)
        shutil.rmtree("d")
        session.touch(50)
        session.await_samples(rescued, 150)  # It would outlive a kill.
        messages = session.finish(status=1)
    assert re.search(f"the whole recording is kept in (./)?{rescued};", messages)
    os.mkdir("d")
    run_advice(messages)
    assert count_of(f"d/{name}") == 150


@pytest.mark.parametrize("name", ["a.data", "a.folded"])
def test_a_folder_that_is_removed_and_made_again(faulter, spare, name):
    os.mkdir("d")
    with recording(faulter, f"-o d/{name}") as session:
        session.touch(100)
        shutil.rmtree("d")
        os.mkdir("d")
        session.finish()
    assert os.listdir("d") == [name] and os.listdir(spare) == [] and count_of(f"d/{name}") == 100


@pytest.mark.parametrize("name", ["out.data", "out.folded"])
def test_a_folder_that_becomes_read_only(faulter, name):
    os.mkdir("d")
    write_older(Path("d"))
    with recording(faulter, f"-o d/{name}", in_own_mounts()) as session:
        session.touch(100)
        folder = Path("d").resolve()
        run("nsenter", "-m", "-t", session.recorder.pid, "mount", "-o", "bind,ro", folder, folder)
        messages = session.finish(status=1)
    assert f"d/{name}: Read-only file system" in messages and is_older_intact(Path("d"))
    assert re.search(f"the whole recording is kept in .*d/{name}.unfinished.data;", messages)
    run_advice(messages)
    assert count_of(f"d/{name}") == 100


# ---- The last step ----


@pytest.mark.parametrize("format", ["html", "data"])
def test_an_output_that_takes_nothing(faulter, spare, format):
    with recording(faulter, f"-o /dev/full --format {format}") as session:
        session.touch(100)
        messages = session.finish(status=1)
    kept = spare / "unspool.unfinished.data"
    assert "/dev/full: No space left" in messages and count_of(kept) == 100
    assert messages.endswith(f"  unspool export -i {kept} -o /dev/full --format {format}\n")


def test_a_pipe_whose_reader_has_gone(faulter, spare):
    reader, writer = os.pipe()
    with recording(faulter, "-o - --format folded", stdout=writer) as session:
        os.close(reader)
        os.close(writer)
        session.touch(100)
        assert "standard output: its reader has gone" in session.finish(status=1)
    assert count_of(spare / "unspool.unfinished.data") == 100


@pytest.mark.parametrize("has_older", [False, True])
@pytest.mark.parametrize("first_ends_first", [False, True])
def test_two_recorders_with_one_output(faulter, has_older, first_ends_first):
    if has_older:
        write_older()
    with recording(faulter, "-o out.data") as first, recording(faulter, "-o out.data") as second:
        order = [(first, 30), (second, 70)][:: 1 if first_ends_first else -1]
        for session, count in order:
            session.touch(count)
        for session, _ in order:
            session.finish()
    assert sorted(os.listdir()) == sorted(OLDER)
    assert [count_of("out.data.old"), count_of("out.data")] == [count for _, count in order]


# ---- Signals and streams ----


def test_giving_up_says_where_the_recording_is(faulter, spare):
    """Nothing reads the output, so the writing never ends."""
    os.mkfifo("a.html")
    reader = os.open("a.html", os.O_RDONLY | os.O_NONBLOCK)
    fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 4096)
    with recording(faulter, "-o a.html") as session, open(reader):
        session.touch(100)
        session.recorder.stdin.close()
        select.select([reader], [], [])
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
            session.recorder.send_signal(number)
        kept = spare / "unspool.unfinished.data"
        session.await_message(f"interrupted; what was recorded is in {kept}\n")
        assert session.recorder.wait(HANG_SECONDS) < 0
    assert count_of(kept) == 100


def test_a_hangup_that_takes_stderr_with_it(faulter):
    def as_at_a_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with recording(faulter, "-o out.folded", preexec_fn=as_at_a_terminal) as session:
        session.touch(100)
        session.recorder.stderr.close()
        session.recorder.send_signal(signal.SIGHUP)
        assert session.recorder.wait(HANG_SECONDS) == -signal.SIGHUP
    assert os.listdir() == ["out.folded"] and count_of("out.folded") == 100
