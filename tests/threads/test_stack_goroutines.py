"""`unspool stack` on Go programs. The truth is what runtime.Stack says in the same process."""

import json
import os
import re
import resource
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from go_runtime import OLD_GO, as_go_prints, build_goroutines, parse_goroutines
from live_targets import need_root
from support import IS_SANITIZED, PROGRAMS, line_of, need, run, unspool
from waiting import wait_until

from threads import allow_cores, functions, need_cores, running

pytestmark = pytest.mark.slow

SOURCE = PROGRAMS / "go/goroutines.go"
STRIPPED = "-ldflags=-s -w"
MAIN = 1


@pytest.fixture(scope="module", params=["go", OLD_GO])
def go(request):
    return request.param


@pytest.fixture(scope="module")
def program(tmp_path_factory, go):
    return build_goroutines(tmp_path_factory.mktemp("go"), go=go)


@pytest.fixture(scope="module")
def stripped(tmp_path_factory, go):
    mode = "exe" if go == OLD_GO else "pie"
    return build_goroutines(tmp_path_factory.mktemp("go"), STRIPPED, f"-buildmode={mode}", go=go)


@pytest.fixture(scope="module")
def pure(tmp_path_factory):
    return build_goroutines(tmp_path_factory.mktemp("go"), STRIPPED, with_c=False)


@contextmanager
def parked(*command, **options):
    """Gives the process, with its own account of its goroutines in `truth`."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **pipes, **options) as process:
        try:
            process.truth = parse_goroutines(json.loads(process.stdout.readline()))
            del process.truth[MAIN]  # It has moved on since.
            yield process
        finally:
            process.kill()


def crash(folder, *command):
    """The core of the program, and its truth."""
    need_cores()
    settings = os.environ | {"GOTRACEBACK": "crash"}
    with parked(*command, cwd=folder, env=settings, preexec_fn=allow_cores) as process:
        process.stdin.close()
        process.wait()
    return next(folder.glob("qemu_*"), None) or next(folder.glob("core*")), process.truth


def stack(*arguments):
    return unspool("stack", "--json", *arguments)


def goroutines_in(done):
    return json.loads(done.stdout)["goroutines"]


def check(done, truth):
    ours = as_go_prints(done)
    assert len(truth) >= 10
    assert {number: ours.get(number) for number in truth} == truth
    # runtime.Stack leaves out the runtime's own goroutines, and the program starts more later.
    others = [creator[0] for number, (*_, creator) in ours.items() if number not in (*truth, MAIN)]
    assert [name for name in others if not re.match(r"runtime\.|main\.main$", name)] == []
    assert ours[MAIN][1][-1][0] == "main.main"
    assert {each["end"] for each in goroutines_in(done) if each["id"] in truth} == {"root"}


@pytest.mark.parametrize("build", ["program", "stripped"])
def test_a_live_process(request, go, build):
    with parked(request.getfixturevalue(build), 0) as process:
        done = stack("-p", process.pid)
    check(done, process.truth)
    assert done.stderr == ""


def test_c_frames_stand_among_gos(program):
    with parked(program, 0) as process:
        found = goroutines_in(stack("-p", process.pid))
    named = r"main\.\w+|wait_in_c|relay"
    chains = {
        " ".join(name for name in functions(each) if re.fullmatch(named, name or "")): each
        for each in found
    }
    through_c = "main.calledFromC relay main._Cfunc_relay main.callThroughC"
    assert chains[f"main.inlined main.receive {through_c}"]["thread"] is None
    assert chains[f"wait_in_c main._Cfunc_wait_in_c {through_c}"]["thread"]
    assert chains["wait_in_c main._Cfunc_wait_in_c main.waitInC"]["state"] == "syscall"


def test_a_library_whose_main_goroutine_has_ended(tmp_path):
    library, host = tmp_path / "libparked.so", tmp_path / "host"
    build = ["go", "build", "-buildmode=c-shared", "-o", library, PROGRAMS / "go/library.go"]
    run(*build, env=os.environ | {"GOROOT": ""})
    run("gcc", "-xc", "-", "-xnone", library, "-o", host, input="int Run(); int main() { Run(); }")
    with running(host, states=None, env=os.environ | {"GOMAXPROCS": "1"}) as process:
        done = stack("-p", process.pid)
    found = goroutines_in(done)
    assert MAIN not in [each["id"] for each in found]
    assert sum("main.park" in functions(each) for each in found) == 20
    assert done.stderr == ""


@pytest.mark.parametrize("way", ["panic", "throw", "c"])
def test_a_core_has_the_faulting_thread_and_goroutine_first(tmp_path, stripped, way):
    core, truth = crash(tmp_path, stripped, 0, way)
    done = stack(core)
    core.unlink()
    check(done, truth)
    thread, *other_threads = json.loads(done.stdout)["threads"]
    goroutine, *others = goroutines_in(done)
    assert thread["crashed"] and "main.fail" in functions(thread)
    assert goroutine["crashed"] and "main.fail" in functions(goroutine)
    assert goroutine["thread"] == thread["id"]
    assert not any(each["crashed"] for each in other_threads + others)


@pytest.mark.parametrize(("arch", "emulator"), [("386", []), ("arm64", ["qemu-aarch64"])])
def test_other_architectures(tmp_path, arch, emulator):
    built = build_goroutines(tmp_path, STRIPPED, with_c=False, GOARCH=arch)
    core, truth = crash(tmp_path, *map(need, emulator), built, 0)
    done = stack(core)
    for dump in tmp_path.glob("*core*"):
        dump.unlink()
    check(done, truth)


def test_a_running_goroutine_in_a_container(pure):
    need_root()
    with parked("unshare", "--pid", "--kill-child", pure, 0, "spin") as process:
        pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())

        def running():
            found = goroutines_in(stack("-p", pid))
            (spinner,) = (each for each in found if "main.spin" in functions(each))
            assert (functions(spinner)[-1], spinner["end"]) == ("main.spin", "root")
            return spinner["state"] == "running" and spinner

        assert Path(f"/proc/{pid}/task/{wait_until(running)['thread']}").exists()


def test_text_and_options(pure):
    with parked(pure, 0) as process:
        text = unspool("stack", "-p", process.pid).stdout
        whole = goroutines_in(stack("--runtime-frames", "-p", process.pid))
        physical = goroutines_in(stack("--no-inline", "--max-stack=1", "-p", process.pid))
        assert list(json.loads(stack("--no-goroutines", "-p", process.pid).stdout)) == ["threads"]

    number = next(n for n, (_, calls, _) in process.truth.items() if calls[-1][0] == "main.receive")
    place = {name: f"{SOURCE}:{line_of(SOURCE, name)}" for name in ("inlined()", "receive()")}
    parent = " in goroutine 1" if process.truth[number][2][3] else ""  # Known since Go 1.21.
    assert (
        f"\nGoroutine {number} [chan receive]\n"
        f"  #0   main.inlined at {place['inlined()']} ([go], inlined)\n"
        f"  #1   main.receive at {place['receive()']} ([go], runtime)\n"
        "  end: root\n"
        f"  created by main.start at {SOURCE}:{line_of(SOURCE, 'go receive()')}{parent}\n"
    ) in re.sub("0x[0-9a-f]{12} ", "", text)
    names = next(functions(each) for each in whole if each["id"] == number)
    assert (names[0], names[-1]) == ("runtime.gopark", "runtime.goexit")
    assert next(functions(each) for each in physical if each["id"] == number) == ["main.receive"]


def test_a_wait_is_measured_by_the_runtimes_clock(pure):
    start = time.monotonic()
    with parked(pure, 0, "age") as process:
        found = goroutines_in(stack("-p", process.pid))
    waits = {each["waited_seconds"] for each in found if each["id"] in process.truth}
    assert 1 <= min(waits) <= max(waits) <= time.monotonic() - start


def test_100_000_goroutines(pure):
    with parked(pure, 100_000) as process:

        def all_are_parked():
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            text = unspool("stack", "--group", "-p", process.pid).stdout
            assert (
                IS_SANITIZED or resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime < before + 5
            )
            return re.search(r"\n100000 goroutines: [-\d, ]+ \[chan receive\]\n", text)

        wait_until(all_are_parked)


def segments_of(core):
    """The file offset, address and size of each."""
    with core.open("rb") as file:
        header = file.read(1 << 20)
    (table,), (count,) = struct.unpack_from("<Q", header, 32), struct.unpack_from("<H", header, 56)
    return [struct.unpack_from("<8xQQ8xQ", header, table + 56 * i) for i in range(count)]


def test_a_truncated_core_keeps_what_is_readable(tmp_path, pure):
    """Wherever Go's heap is cut, each goroutine is right, says that it is cut, or is counted."""
    core, truth = crash(tmp_path, pure, 300)
    whole = stack(core)
    known = {each["id"]: each for each in goroutines_in(whole)}
    size = max(offset + size for offset, _, size in segments_of(core))
    start, _, heap = next(s for s in segments_of(core) if s[1] > 1 << 32 and s[2] >= 1 << 20)
    outcomes = set()
    for cut in range(start + heap, start - 1, -heap // 32):
        os.truncate(core, cut)
        done = stack(core)
        assert f"it is cut short by {size - cut} bytes" in done.stderr
        found = json.loads(done.stdout).get("goroutines", [])
        for each in found:
            if each["end"] == "root":
                assert functions(each)[-1] == functions(known[each["id"]])[-1]
            assert each["state"] == known[each["id"]]["state"]
        lost = re.search(r"(\d+) entries of its list of goroutines cannot be read", done.stderr)
        if found:
            assert len(found) + (int(lost[1]) if lost else 0) >= len(known)
        else:
            assert "list of goroutines" in done.stderr
        outcomes.add(len(found))
    core.unlink()
    assert {0, len(known)} <= outcomes


def test_an_unknown_runtime_is_named_and_its_threads_are_kept(tmp_path, pure):
    changed = tmp_path / "changed"
    changed.write_bytes(pure.read_bytes().replace(b"\x0catomicstatus", b"\x0catomicstatux"))
    changed.chmod(0o755)
    with parked(changed, 0) as process:
        done = stack("-p", process.pid)
    version = run("go", "env", "GOVERSION").stdout.strip()
    assert done.stderr == (
        f"unspool: warning: {changed}: the runtime of {version} is not known, "
        "so its goroutines are not listed\n"
    )
    (threads,) = json.loads(done.stdout).values()
    assert any("runtime.sysmon" in functions(thread) for thread in threads)
