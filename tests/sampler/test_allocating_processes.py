"""record --alloc: threads, children and deaths, and programs that cannot be hooked."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

import pytest
from heaps import (
    EXACTLY,
    START,
    by_event,
    copy_program_and_library,
    heap_program,
    record_all,
    stacks,
    under,
)
from live_targets import as_user, need_root, public_folder
from support import UNSPOOL, run, unspool
from waiting import HANG_SECONDS, wait_until

LARGE = 1000000
RING_OF_ROUNDS = 50000  # Their messages are more than the shared memory holds.


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lives(tmp_path):
    return heap_program(tmp_path, "lives.c")


@contextmanager
def paused(lives, rounds):
    """A recorder whose command has allocated once, and churns when its input is closed."""
    command = [UNSPOOL, "record", *EXACTLY, lives, "wait", str(rounds)]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True) as recorder:
        try:
            assert recorder.stdout.readline() == "ready\n"
            yield recorder
        finally:
            recorder.kill()


def child_of(recorder):
    return int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text().split()[0])


@pytest.mark.parametrize(("way", "status"), [("crash", 139), ("kill", 137), ("_exit", 3)])
def test_nothing_is_lost_in_a_sudden_end(lives, way, status):
    record_all(lives, way, status=status)
    assert stacks("live-bytes") == {f"lives;{START};main;in_parent": LARGE}


@pytest.mark.slow
def test_threads_that_free_each_others_blocks_while_another_forks(lives):
    record_all(lives, "threads")
    found = by_event(["small", "in_child"])
    assert found["small"][:3] == (200000, 20000, 640)
    assert found["in_child"] == (20 * LARGE, 10, 20 * LARGE, 2 * LARGE)
    whole = r"worker;_*clone3?;start_thread;swap_blocks;small"
    assert all(re.fullmatch(whole, stack) for stack in stacks("alloc-count") if "small" in stack)


def test_each_forked_child_has_a_heap_of_its_own(lives):
    record_all(lives, "fork")
    assert by_event(["in_parent", "in_child"]) == {
        "in_parent": (LARGE, 1, LARGE, LARGE),
        "in_child": (4 * LARGE, 2, 4 * LARGE, 2 * LARGE),
    }


def test_exec_frees_the_heap(lives):
    record_all(lives, "exec")
    assert by_event(["in_parent", "in_child"]) == {
        "in_parent": (LARGE, 1, 0, 0),
        "in_child": (2 * LARGE, 1, 2 * LARGE, 2 * LARGE),
    }


def test_children_with_no_environment_and_no_descriptors(lives):
    record_all(lives, "children")
    assert under(stacks("alloc-count"), "in_child") == 12


def test_the_hook_does_not_wait_for_the_loaders_lock(lives):
    record_all(lives, "lock")
    assert stacks("live-bytes")[f"lives;{START};main;allocate_under_lock;in_parent"] == LARGE


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_libraries_that_take_turns_at_one_address(tmp_path, lives, build_id):
    build = f"gcc -O2 -shared -fPIC -Wl,--build-id={build_id}"
    first, other = (
        heap_program(tmp_path, "plugin.c", f"{build} -DNAME={name} -DSIZE={size}", name)
        for name, size in [("first", 1000), ("other", 3000)]
    )
    record_all(lives, "plugins", first, other, first)
    weights = stacks("alloc-bytes")
    assert weights[f"lives;{START};main;use_plugins;run;first"] == 2000
    assert weights[f"lives;{START};main;use_plugins;run;other"] == 3000


def test_constructors_that_run_before_ours_are_seen_whole(tmp_path, lives):
    run("patchelf", "--add-needed", "libstdc++.so.6", lives)
    assert "100.0% of" in record_all(lives, "child").stderr
    assert under(stacks("live-bytes"), "_dl_init") > 0  # The emergency pool for exceptions.


def test_a_first_allocation_under_the_locales_lock(tmp_path, lives):
    """With no table of its own, the library makes the set-up look for files, some in vain."""
    build = "gcc -O2 -shared -fPIC -Wl,--no-eh-frame-hdr"
    run("patchelf", "--add-needed", heap_program(tmp_path, "early_locale.c", build), lives)
    record_all(lives, "child")
    assert under(stacks("live-bytes"), "in_child") == 2 * LARGE


def test_a_limit_on_files_does_not_kill_the_program(lives):
    done = record_all("sh", "-c", f"ulimit -f 100; {lives} child")
    assert "lives are not seen: it could not make 4 MB of shared memory" in done.stderr


def test_a_stack_that_is_too_deep_says_so(lives):
    record_all(lives, "deep", 4000)
    assert list(stacks("live-bytes")) == [f"lives;{START};main;{'recurse;' * 4001}in_parent"]
    assert "depth limit" in record_all(lives, "deep", 5000).stderr
    assert next(iter(stacks("live-bytes"))).count("recurse") == 4095


@pytest.mark.slow
def test_a_full_ring_makes_the_program_wait_and_keeps_errno(lives):
    with paused(lives, RING_OF_ROUNDS) as recorder:
        waits = Path(f"/proc/{child_of(recorder)}/wchan")
        recorder.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.pid, os.WSTOPPED)
        recorder.stdin.close()
        wait_until(lambda: re.search("futex|unix_wait", waits.read_text()))
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait(HANG_SECONDS) == 0
    assert under(stacks("alloc-count"), "churn") == RING_OF_ROUNDS


@pytest.mark.slow
def test_the_program_outlives_its_recorder_whose_log_is_still_read(lives):
    with paused(lives, RING_OF_ROUNDS) as recorder:
        export = ["export", "-i", "perf.data.unfinished.data", "--event", "live-bytes", "-o-"]
        wait_until(lambda: "in_parent 1000000" in unspool(*export, status=None).stdout)
        recorder.kill()
        recorder.wait()
        recorder.stdin.close()
        assert recorder.stdout.read() == "done\n"
    assert stacks("live-bytes", export[2]) == {f"lives;{START};main;in_parent": LARGE}


def test_live_bytes_when_the_recording_is_stopped(lives):
    """The command ends, and leaves behind a process that has yet to free anything."""
    script = f"exec 3<&0; {lives} wait {RING_OF_ROUNDS} <&3 >out & until [ -s out ]; do :; done"
    command = [UNSPOOL, "record", "--alloc", "-N", "-q", "sh", "-c", script]
    with subprocess.Popen(command, stdin=PIPE) as recorder:
        assert recorder.wait(HANG_SECONDS) == 0
    assert under(stacks("live-bytes"), "in_parent") == LARGE
    wait_until(lambda: Path("out").read_text() == "ready\ndone\n")


def test_a_program_that_overwrites_its_ring(lives):
    assert "it overwrote its buffer of samples" in record_all(lives, "overwrite").stderr


@pytest.mark.parametrize("preload", [None, "", "libm.so.6", "libm.so.6 libdl.so.2"])
def test_the_program_sees_the_environment_and_descriptors_it_was_meant_to(preload):
    given = [] if preload is None else [f"LD_PRELOAD={preload}"]
    script = "env; ls /proc/self/fd; grep -c libm.so /proc/self/maps; bash -c env; true"
    command = ["env", "-i", "PATH=/usr/bin:/bin", *given, "sh", "-c", script]
    assert record_all(*command).stdout == run(*command).stdout


@pytest.mark.unsanitized(reason="the sanitizer's runtime must come first in unspool itself")
def test_the_users_own_preload():
    environment = os.environ | {"LD_PRELOAD": "libm.so.6"}
    done = record_all("sh", "-c", "echo $LD_PRELOAD; cat /proc/$$/maps", env=environment)
    assert done.stdout.startswith("libm.so.6\n") and "/libm.so.6" in done.stdout


def test_an_ordinary_user_with_spaces_in_the_librarys_path(lives):
    with public_folder() as folder:
        (folder / "a b:c").mkdir()
        program = copy_program_and_library(folder / "a b:c")
        run("cp", lives, folder)
        run(*as_user(65534), program, "record", *EXACTLY, "./lives", "exec", cwd=folder)
        assert under(stacks("live-bytes", folder / "perf.data"), "in_child") == 2 * LARGE


def test_a_child_that_changes_its_user_and_its_pid_namespace(lives):
    with public_folder() as folder:
        program = copy_program_and_library(folder)
        run("cp", lives, folder)
        command = ["unshare", "--pid", "--fork", *as_user(65534), folder / "lives", "fork"]
        run(Path(program), "record", *EXACTLY, "--", *command)
        assert stacks("live-bytes")[f"lives;{START};main;fork_twice;in_child"] == 4 * LARGE


@pytest.mark.parametrize("options", [["--net"], ["--net", "--fork"]], ids=["exec", "fork"])
def test_a_child_in_another_network_namespace(lives, options):
    need_root()
    done = unspool("record", *EXACTLY, "--", "unshare", *options, lives, "fork")
    assert "of a child are not seen: it could not reach the recorder" in done.stderr


UNHOOKABLE = {
    "static": ("family.c", "gcc -static", "it is linked statically"),
    "static-pie": ("family.c", "gcc -static-pie", "it is linked statically"),
    "32-bit": ("own_malloc.c", "i686-linux-gnu-gcc -DNAME=take", "it is for another word size"),
    "musl": ("own_malloc.c", "musl-gcc -DNAME=take", "it is for another C library"),
    "malloc": ("own_malloc.c", "gcc -DNAME=malloc", "it has an allocator linked in"),
    "prefixed": ("own_malloc.c", "gcc -DNAME=_rjem_malloc", "it has an allocator linked in"),
}


def check_refusal(program, reason):
    done = unspool("record", "--alloc", "-o", "out.html", program, status=1)
    assert re.search(rf"allocations of \S*{program.name} are not seen: {reason}", done.stderr)
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize("kind", UNHOOKABLE)
def test_a_program_that_cannot_be_hooked(tmp_path, lives, kind):
    source, compiler, reason = UNHOOKABLE[kind]
    program = heap_program(tmp_path, source, compiler)
    check_refusal(program, reason)
    done = record_all("sh", "-c", f"{program}; {lives} child")
    assert re.search(
        rf"warning: allocations of \S*{program.name} are not seen: {reason}", done.stderr
    )
    assert "ld.so" not in done.stderr and "Error" not in done.stderr
    assert under(stacks("live-bytes"), "in_child") == 2 * LARGE


@pytest.mark.slow
def test_go_and_a_script_that_it_would_run(tmp_path):
    Path("empty.go").write_text("package main\n\nfunc main() {}\n")
    run("go", "build", "-ldflags=-s", "empty.go")
    check_refusal(tmp_path / "empty", "it is a Go program")
    Path("script").write_text(f"#! {tmp_path}/empty -x\r\n")
    Path("script").chmod(0o755)
    check_refusal(tmp_path / "script", "it is a Go program")


def test_a_setuid_program(lives):
    need_root()
    if (
        os.statvfs(".").f_flag & os.ST_NOSUID
        or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text()
    ):
        pytest.skip("setuid has no effect here")
    os.chown(lives, 65534, 65534)
    lives.chmod(0o4755)
    check_refusal(lives, "it is setuid")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--alloc -p {os.getpid()}", "cannot hook a process that is already running"),
        ("--alloc -a true", "cannot hook a process that is already running"),
        ("--alloc -D 5 true", "with no delay"),
        ("--alloc --alloc-interval 0 true", "takes a size"),
        ("--alloc --alloc-interval 2G true", "at most 1 GB"),
        ("--alloc-interval 5 true", "--alloc-interval needs --alloc"),
        ("-e cpu-clock,live-bytes true", "live-bytes needs --alloc"),
    ],
    ids=["pid", "all", "delay", "zero", "huge", "interval", "event"],
)
def test_wrong_usage(options, message):
    assert message in unspool("record", *options.split(), status=2).stderr
    assert os.listdir() == []


def test_a_program_that_allocates_nothing():
    assert "no allocation was sampled" in record_all("true").stderr
