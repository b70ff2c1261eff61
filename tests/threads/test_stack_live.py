"""`unspool stack -p`: the stacks of running processes, which must go on as if nothing had been."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from live_targets import need_root
from support import PROGRAMS, UNSPOOL, compile_program, line_of, need, run, unspool

from threads import (
    PARK,
    PARKED,
    SOURCE,
    allow_cores,
    as_gdb_frames,
    await_states,
    build_threads,
    check_whole,
    functions,
    gdb_frames,
    need_cores,
    own_functions,
    places,
    running,
    threads_in,
    threads_of,
)

MAIN = ["answer", "main"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_threads(tmp_path_factory.mktemp("threads"))


@pytest.fixture
def process(program):
    with running(program, "wait") as process:
        yield process


def signals_taken(process):
    """It answers only if it runs."""
    process.stdin.write(b"?")
    return int(process.stdout.readline())


def named(threads, name):
    return next(thread for thread in threads if thread["name"] == name)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc -O2", "clang -O2 -fuse-ld=lld"])
def test_the_frames_are_gdbs_live_and_in_its_core(tmp_path, compiler):
    with running(build_threads(tmp_path, compiler), "wait") as process:
        live = threads_of("-p", process.pid)
        theirs = gdb_frames("-p", process.pid, "-ex", f"gcore {tmp_path}/core")
    check_whole(live, MAIN)
    assert as_gdb_frames(live) == theirs
    dumped = threads_of(tmp_path / "core")
    assert places(dumped) == places(live)
    assert not any(thread["crashed"] for thread in dumped)


def test_json(process, program):
    done = unspool("stack", "--json", "-p", process.pid)
    threads = threads_in(done)
    assert done.stderr == ""
    assert [thread["name"] for thread in threads] == ["threads", *PARKED]
    assert [t["id"] for t in threads] == [*map(int, os.listdir(f"/proc/{process.pid}/task"))]
    reader = named(threads, "reader")
    assert list(reader) == ["id", "name", "crashed", "end", "frames"]
    assert (reader["crashed"], reader["end"]) == (False, "root")

    frame = reader["frames"][functions(reader).index("read_byte")]
    base = int(Path(f"/proc/{process.pid}/maps").read_text().split("-")[0], 16)
    offset = int(frame["offset"], 16)
    assert list(frame.items()) == [
        ("address", hex(base + offset)),
        ("module", "threads"),
        ("offset", hex(offset)),
        ("function", "read_byte"),
        ("file", str(SOURCE)),
        ("line", line_of(SOURCE, "read(never_written")),
        ("inlined", True),
        ("method", "eh_frame"),
    ]
    call = run(
        "objdump", "-d", f"--start-address={offset - 5}", f"--stop-address={offset}", program
    )
    assert "<read@plt>" in call.stdout.splitlines()[-1]
    entry = threads[0]["frames"][-1]
    assert (entry["function"], entry["file"], entry["line"]) == ("_start", None, None)


def test_text_says_what_json_does(process):
    def line(number, frame):
        place = f" at {frame['file']}:{frame['line']}" if frame["file"] else ""
        how = "inlined" if frame["inlined"] else frame["method"]
        start = f"  #{number:<3} {int(frame['address'], 16):#014x} {frame['function']}"
        return f"{start}{place} ({frame['module']}+{frame['offset']}, {how})\n"

    assert unspool("stack", "-p", process.pid).stdout == "\n".join(
        f'Thread {thread["id"]} "{thread["name"]}"\n'
        + "".join(line(*pair) for pair in enumerate(thread["frames"]))
        + "  end: root\n"
        for thread in threads_of("-p", process.pid)
    )


@pytest.mark.threads
def test_options(process):
    def reader(*options):
        return named(threads_of("-p", process.pid, *options), "reader")

    whole = reader("--jobs", "1")
    physical = [frame for frame in whole["frames"] if not frame["inlined"]]
    assert reader("--jobs", "4") == whole
    assert reader("--no-inline")["frames"] == physical
    bare = reader("--no-lines")
    assert [(f["address"], f["file"]) for f in bare["frames"]] == [
        (f["address"], None) for f in physical
    ]
    assert functions(bare)[1:3] == ["park", "reader"]
    short = reader("--no-inline", "--max-stack", "2")
    assert (short["frames"], short["end"]) == (physical[:2], "depth limit")
    assert reader("--max-stack", len(physical)) == whole


def test_processes_of_one_program_share_a_warning(tmp_path, program):
    shipped = tmp_path / "shipped"
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={program}", program, shipped)
    with running(shipped, "wait") as first, running(shipped, "wait") as second:
        alone = unspool("stack", "-p", first.pid).stderr
        assert f"{shipped}: its debug file was not found" in alone
        assert unspool("stack", "-p", first.pid, second.pid).stderr == alone


def test_names_stay_text(tmp_path, program):
    odd = shutil.copy(program, os.fsdecode(bytes(tmp_path) + b'/a"\x1b[2J\xff\\ b'))
    with running(odd, "wait") as process:
        main = threads_of("-p", process.pid)[0]
        text = unspool("stack", "-p", process.pid).stdout
    assert main["name"] == main["frames"][-1]["module"] == 'a"\x1b[2J\ufffd\\ b'
    assert "\x1b" not in text and "[2J" in text


def test_a_deep_stack_and_a_signal_stack(program):
    with running(program, "deep") as process:
        threads = threads_of("-p", process.pid)
    assert own_functions(named(threads, "diver")) == [*PARK, *["descend"] * 1000, "diver"]
    handler = named(threads, "handler")
    assert own_functions(handler) == PARKED["handler"]
    assert functions(handler)[functions(handler).index("on_signal") + 1] == "__restore_rt"
    assert {thread["end"] for thread in threads} == {"root"}


@pytest.mark.parametrize("compiler", ["i686-linux-gnu-gcc -O2", "gcc -O0 -static"])
def test_other_builds(tmp_path, compiler):
    with running(build_threads(tmp_path, compiler), "wait") as process:
        check_whole(threads_of("-p", process.pid), MAIN)


def test_a_main_thread_that_has_ended(program):
    with running(program, "orphan") as process:
        await_states(process.pid, "SZ")
        check_whole(threads_of("-p", process.pid), ["answer"])


def test_threads_that_come_and_go(program):
    with running(program, "churn", states=None) as process:
        for _ in range(20):
            threads = threads_of("-p", process.pid, "--no-lines")
            assert {"threads", *PARKED} <= {thread["name"] for thread in threads}
            assert {t["end"] for t in threads if "descend" in functions(t)} == {"root"}
        assert signals_taken(process) == 0


def test_a_thread_that_will_not_stop(program):
    with running(program, "vfork") as process:
        done = unspool("stack", "--json", "-p", process.pid)
        assert signals_taken(process) == 0
    assert "1 of its threads did not stop" in done.stderr
    check_whole(threads_in(done), MAIN, ["forker"])


# ---- It always goes on ----


def test_it_resumes_wherever_we_are_killed(tmp_path, process):
    shim = compile_program(tmp_path, "killed_tracer.c", "gcc -shared -fPIC")
    for calls in count(1):
        settings = {"LD_PRELOAD": str(shim), "PTRACE_CALLS": str(calls)}
        settings["ASAN_OPTIONS"] = "verify_asan_link_order=0"
        done = unspool("stack", "-p", process.pid, env=os.environ | settings, status=None)
        await_states(process.pid, "S")
        assert signals_taken(process) == 0
        if done.returncode != -signal.SIGKILL:
            break
    # Each thread is seized, interrupted, read and let go. A slow one is interrupted again.
    assert done.returncode == 0 and calls > 4 * 6


def test_no_signal_is_lost(process):
    def look():
        for _ in range(20):
            unspool("stack", "-p", process.pid, "--no-lines", "--max-stack=1")

    with ThreadPoolExecutor() as pool:
        looking, sent = pool.submit(look), 0
        while not looking.done():
            for _ in range(200):
                os.kill(process.pid, signal.SIGRTMIN)
            sent += 200
            assert signals_taken(process) == sent
        looking.result()


def test_a_stopped_process_stays_so(process):
    process.send_signal(signal.SIGSTOP)
    await_states(process.pid, "T")
    check_whole(threads_of("-p", process.pid), MAIN)
    await_states(process.pid, "T")
    process.send_signal(signal.SIGCONT)
    assert signals_taken(process) == 0


# ---- Files that are not where the process says ----


def test_a_program_that_was_rebuilt_meanwhile(tmp_path, program):
    need_root()
    path = shutil.copy(program, tmp_path)
    with running(path, "wait") as process:
        os.unlink(path)
        shutil.copy(need("true"), path)
        check_whole(threads_of("-p", process.pid), MAIN)


def test_a_container(tmp_path, program):
    need_root()
    line = 'mount -t tmpfs none "$1" && cp "$0" "$1/inside" && exec "$1/inside" wait'
    with running("unshare", "--mount", "sh", "-c", line, program, tmp_path) as process:
        assert not os.listdir(tmp_path)
        check_whole(threads_of("-p", process.pid), MAIN)


# ---- Generated code ----

NODE = """function inner() {
  require("fs").writeSync(1, "ready\\n");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}
function outer() { inner(); }
outer();
"""


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, flag):
    (tmp_path / "a.js").write_text(NODE)
    command = [need("node"), flag, "--interpreted-frames-native-stack", "a.js"]
    with running(*command, cwd=tmp_path, states="S") as process:
        main = threads_of("-p", process.pid)[0]
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)
    ours = [f for f in main["frames"] if f"{tmp_path}/a.js" in (f["function"] or "")]
    assert [f["function"].split(":")[1].split(" ")[0].lstrip("~") for f in ours] == [
        "inner",
        "outer",
        "",
    ]
    assert (functions(main)[-1], main["end"]) == ("_start", "root")


# Maps each argument as a runtime maps its jitdump, and then calls pause() from generated code.
MAPS_JITDUMPS = """
import ctypes, mmap, os, sys
runnable = mmap.PROT_READ | mmap.PROT_EXEC
dumps = [mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=runnable) for path in sys.argv[1:]]
code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, runnable | mmap.PROT_WRITE)
code.write(bytes.fromhex("b822000000 0f05 c3"))
pause = ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(code)))
print(flush=True)
pause()
"""


@pytest.mark.parametrize("count", [16, 17])
def test_jitdumps_past_the_limit_get_a_warning(tmp_path, count):
    dumps = [tmp_path / f"jit-{number}.dump" for number in range(count)]
    for dump in dumps:
        dump.write_bytes(bytes(64))
    with running(sys.executable, "-Sc", MAPS_JITDUMPS, *dumps, states="S") as process:
        warnings = unspool("stack", "--no-lines", "-p", process.pid).stderr
    assert warnings.count("not a little-endian jitdump") == 16
    assert ("only its first 16 jitdumps are read" in warnings) == (count == 17)


@pytest.mark.slow
def test_the_gdb_jit_interface_live_and_in_a_core(tmp_path):
    source = PROGRAMS / "runtimes/compiled_late.c"
    report = """int report(void) {
        char byte;
        signal(SIGABRT, SIG_DFL);
        return write(1, "\\n", 1) + read(0, &byte, 1) + raise(SIGABRT);
    }"""
    report = "#include <signal.h>\n#include <unistd.h>\n" + report
    run("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "report.so", input=report)
    run("clang", "-O2", "-g", "-S", "-emit-llvm", source, "-o", tmp_path / "a.ll")
    need_cores()
    command = [need("lli"), "--jit-kind=mcjit", "--load=./report.so", "a.ll"]
    with running(*command, cwd=tmp_path, preexec_fn=allow_cores) as process:
        (main,) = threads_of("-p", process.pid)
        process.communicate()
    (dumped,) = threads_of(next(tmp_path.glob("core*")))
    for thread in (main, dumped):
        start = functions(thread).index("report") + 1
        assert [(f["function"], f["line"], f["method"]) for f in thread["frames"][start:][:2]] == [
            ("inner", line_of(source, "= report()"), "eh_frame"),
            ("main", line_of(source, "inner(argc)"), "eh_frame"),
        ]
        assert (functions(thread)[-1], thread["end"]) == ("_start", "root")


def test_unreadable_objects_of_the_gdb_jit_interface_get_one_warning(tmp_path):
    program = compile_program(tmp_path, "runtimes/foreign_objects.c", "gcc -O2")
    with running(program) as process:
        result = unspool("stack", "-p", process.pid)
    assert result.stderr.count("GDB JIT interface") == 1
    assert "wait_for_input" in result.stdout


# ---- Refusals ----


def test_no_such_process():
    done = unspool("stack", "-p", 2**31 - 1, status=1)
    assert (done.stdout, done.stderr) == ("", "unspool: there is no process 2147483647\n")


def test_a_zombie():
    with subprocess.Popen([need("true")]) as process:
        await_states(process.pid, "Z")
        done = unspool("stack", "-p", process.pid, status=1)
    assert done.stderr == f"unspool: process {process.pid}: it has ended\n"


def test_a_process_that_is_traced_already(program):
    def be_traced():
        ctypes.CDLL(None).ptrace(0, 0, 0, 0)

    with subprocess.Popen([program], preexec_fn=be_traced) as process:
        done = unspool("stack", "-p", process.pid, status=1)
        os.kill(process.pid, signal.SIGKILL)  # Popen takes a traced stop for an exit.
    assert f"process {os.getpid()} is already tracing it" in done.stderr


def test_another_users_process(process):
    need_root()
    with UNSPOOL.open("rb") as file:
        command = [Path(f"/proc/self/fd/{file.fileno()}"), "stack", "-p", process.pid]
        done = run(*command, user=65534, pass_fds=[file.fileno()], status=1)
    assert "cannot trace it: Operation not permitted; that takes CAP_SYS_PTRACE" in done.stderr
    assert signals_taken(process) == 0


@pytest.mark.parametrize("arguments", ["", "-p 2147483647 core", "a b core", "-p x", "-p 0"])
def test_wrong_usage(arguments):
    done = unspool("stack", *arguments.split(), status=2)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
