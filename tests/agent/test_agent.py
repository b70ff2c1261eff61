"""`unspool agent` and its folder. It samples only processes that the test starts."""

import os
import re
import signal
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from agents import intervals_in, running_agent
from live_targets import as_user, need_root, own_cgroup, public_folder, waiting
from recordings import folded, need_sampling, sizes_of_rings
from support import compile_program, run, unavailable, unspool

CONTAINER = "0123abcd" * 8
WHOLE_STACK = r"brief;_start;__libc_start_main\S*;(__libc_start_call_main|libc\S*);main;work;leaf"


@pytest.fixture
def brief(tmp_path):
    return compile_program(tmp_path, "brief.c", "gcc -O2 -g")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state" / "the folder"


@contextmanager
def shell(*prefix):
    with waiting(*prefix, "sh", "-c", "echo; exec sh") as process:
        try:
            yield process
        finally:
            process.kill()


def tell(process, line):
    """Returns once the shell has run it."""
    print(f"{line} && echo || exit", file=process.stdin, flush=True)
    assert process.stdout.readline() == "\n"


@pytest.fixture
def target():
    with shell() as process:
        yield process


def numbers_in(folder):
    return [int(path.name.partition("-")[0]) for path in intervals_in(folder)]


def check_stacks_of_brief(folder, *options):
    stacks = [stack for stack in folded(folder, "--quiet", *options) if stack.endswith(";leaf")]
    assert stacks
    assert all(re.fullmatch(WHOLE_STACK, stack) for stack in stacks), stacks


def test_processes_of_50_ms_get_whole_stacks_that_need_no_binary(folder, target, brief, source):
    with running_agent(folder, target.pid, source, "-F199") as agent:
        for _ in range(6):
            tell(target, f"{brief} 0.05")
        target.stdin.close()
        agent.wait()  # It ends with its target.
    brief.unlink()
    check_stacks_of_brief(folder, "--program=brief")
    assert "brief.c:" in unspool("report", "-i", folder, "--sort=line").stdout


def test_a_brief_process_in_a_container_is_gone_before_it_is_seen(folder, brief, tmp_path):
    need_root()
    (inside := tmp_path / "inside").mkdir()
    with shell("unshare", "--mount") as target:
        tell(target, f"mount -t tmpfs none {inside} && mv {brief} {inside}")
        with running_agent(folder, target.pid, "-F199") as agent:
            agent.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, agent.process.pid, os.WSTOPPED)
            tell(target, f"{inside}/brief 0.1")
            agent.process.send_signal(signal.SIGCONT)
            agent.stop()
    check_stacks_of_brief(folder)


def test_labels_are_those_from_after_the_exec(folder, target, brief):
    with own_cgroup() as (_, outer), running_agent(folder, target.pid, "-F199") as agent:
        unit = f"docker-{CONTAINER}.scope"
        (outer / unit).mkdir()
        try:

            def has_samples(label):
                agent.end_interval()
                return any(stack.endswith(";leaf") for stack in folded(folder, label))

            # A child that is gone before it is seen gets the labels that its parent has by then.
            tell(target, f"{brief} 0.2")
            agent.until(lambda: has_samples("--program=brief"))
            launch = f"echo $$ > {outer / unit}/cgroup.procs; exec {brief} 0.2 wait"
            print(launch, file=target.stdin, flush=True)
            agent.until(lambda: has_samples("--container=0123abcd"))
        finally:
            target.kill()
            target.wait()
            (outer / unit).rmdir()
        is_unified = (outer / "cgroup.controllers").exists()
    label = f"--unit={unit}" if is_unified else f"--container={CONTAINER}"
    check_stacks_of_brief(folder, label)
    listing = unspool("script", "-G", "-i", folder, label).stdout
    assert set(re.findall(r" (\d+)/", listing)) == {str(target.pid)}


def test_waiting_time(folder, target, source):
    with running_agent(folder, target.pid, source, "--wall") as agent:

        def has_waits():
            tell(target, "sleep 0.05")
            agent.end_interval()
            return folded(folder, "--state=blocked", "--program=sleep")

        agent.until(has_waits)
    assert unspool("report", "-i", folder).stdout.startswith("# wall: ")


def test_intervals_end_by_the_clock_and_leave_no_gap(folder, target):
    with running_agent(folder, target.pid, "--interval=0.1") as agent:
        agent.until(lambda: len(intervals_in(folder)) >= 3)
        agent.stop()
    assert numbers_in(folder) == list(range(1, len(intervals_in(folder)) + 1))
    assert "warning" not in unspool("report", "-i", folder).stderr


def test_sigkill_loses_only_the_open_interval(folder, target):
    with running_agent(folder, target.pid) as agent:
        agent.end_interval()
        agent.end_interval()
    finished = [path.read_bytes() for path in intervals_in(folder)]
    (folder / ".interval.partial").write_text("as if it had been killed while writing")
    with running_agent(folder, target.pid) as agent:
        agent.stop()
    assert numbers_in(folder) == [1, 2, 3]
    assert sorted(folder.iterdir()) == intervals_in(folder)
    assert [path.read_bytes() for path in intervals_in(folder)[:2]] == finished
    assert "left out" not in unspool("report", "-i", folder).stderr


def test_a_full_disk(tmp_path, target):
    need_root()
    if run("unshare", "--mount", "true", status=None).returncode:
        unavailable("it needs a mount namespace")
    script = f'mount -t tmpfs -o size=64k none {tmp_path} && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    with running_agent(tmp_path / "own", target.pid, prefix=prefix) as agent:
        folder = agent.folder = Path(f"/proc/{agent.process.pid}/root{tmp_path}/own")
        fill = ["dd", "if=/dev/zero", f"of={folder.parent}/filler"]
        agent.end_interval()
        run(*fill, status=1)
        agent.process.send_signal(signal.SIGUSR1)
        agent.await_log("No space left on device; intervals wait in memory")
        assert numbers_in(folder) == [1]

        (folder.parent / "filler").unlink()
        agent.process.send_signal(signal.SIGUSR1)
        agent.await_log("the intervals that waited are written now")
        assert numbers_in(folder) == [1, 2, 3]

        run(*fill, status=1)
        assert re.search(r"/0+4-\w+\.interval is lost: No space left", agent.stop(status=1))


def test_the_oldest_intervals_go_and_nothing_else(folder, target):
    folder.mkdir(parents=True)
    names = [f"{number:010}-20240302T000000Z.interval" for number in (7, 8, 9)]
    for name in [*names, "saved.interval", ".partial"]:
        (folder / name).write_bytes(bytes(1 << 20))
    for name in (names[0], "saved.interval"):
        os.utime(folder / name, (0, 0))

    def numbers_after(limit):
        with running_agent(folder, target.pid, limit) as agent:
            agent.stop()
        return [int(path.name[:10]) for path in sorted(folder.glob("0*"))]

    assert numbers_after("--max-age=1 week") == [8, 9, 10]
    assert numbers_after("--max-size=1.5MiB") == [9, 10, 11]
    assert numbers_after("--max-size=1") == [12]
    assert (folder / "saved.interval").exists() and (folder / ".partial").exists()


def test_the_folder_is_private_and_has_one_agent(folder, target):
    def refusal():
        return unspool("agent", "-p", target.pid, "--dir", folder, status=1).stderr

    folder.mkdir(0o755, parents=True)
    with running_agent(folder, target.pid) as agent:
        assert "another agent is writing to it" in refusal()
        agent.stop()
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600]

    (folder / "another use").touch()
    folder.chmod(0o777)
    assert "other users can write to it" in refusal()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o777
    need_root()
    os.chown(folder, 65534, 65534)
    assert "it belongs to another user" in refusal()


def test_samples_are_shed_and_counted(folder, target):
    with running_agent(folder, target.pid, "-F199", "--max-cpu=0.00001", "--interval=0.1") as agent:
        print("while :; do :; done", file=target.stdin, flush=True)
        agent.await_log("shed to stay within --max-cpu")
        logged = re.findall(r"(\d+) sample(?: was|s were) (?:shed|lost)", agent.stop())
    summary = unspool("report", "-i", folder).stderr
    assert f", {sum(map(int, logged))} lost" in summary


@pytest.mark.unsanitized(reason="another user cannot write a sanitizer's reports")
def test_an_ordinary_user_gets_a_folder_in_their_home():
    need_sampling()
    with public_folder() as home, shell(*as_user(65534)) as target:
        command = [*as_user(65534), home / "unspool", "agent", f"-p{target.pid}"]
        with subprocess.Popen(command, env={"HOME": home}, stderr=subprocess.PIPE) as agent:
            first_line = agent.stderr.readline()
            agent.terminate()
        if b"perf_event_paranoid" in first_line:
            unavailable("ordinary users may not sample here")
        assert agent.returncode == 0, first_line
        assert numbers_in(home / ".local/state/unspool") == [1]


@pytest.mark.unsanitized(reason="another user cannot write a sanitizer's reports")
def test_an_ordinary_users_buffers_fit_the_limit_on_locked_memory():
    """The kernel allows a little more, but any other profiler of that user's may have taken it."""
    need_root()
    limit = os.cpu_count() << 20
    user = ["prlimit", f"--memlock={limit}", *as_user(65534)]
    with public_folder() as home, shell(*as_user(65534)) as target:
        program = home / "unspool"
        with running_agent(home / "profiles", target.pid, prefix=user, program=program) as agent:
            maps = Path(f"/proc/{agent.process.pid}/maps").read_text()
    assert 0 < sum(sizes_of_rings(maps)) <= limit


@pytest.mark.parametrize(
    "option", ["--interval=0", "--max-size=1X", "--max-age=soon", "--max-memory=1M", "--max-cpu=0"]
)
def test_bad_options(folder, option):
    done = unspool("agent", "-p", os.getpid(), "--dir", folder, option, status=2)
    assert option.partition("=")[0] in done.stderr
    assert not folder.exists()
