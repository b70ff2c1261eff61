"""Python's frames in live recordings, of programs whose call chains are known by construction."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from live_targets import as_user, in_time_namespace, public_folder, record_to_its_end, waiting
from pythons import (
    BUSY,
    DEBIAN,
    STALE,
    VERSIONS,
    chain_of_busy,
    in_container,
    is_exact,
    python,
    relay_library,
    script_stacks,
)
from recordings import folded, need_source, perf_script, script
from support import UNSPOOL, compile_program, run, unspool
from waiting import wait_until

from threads import await_states

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_own_folder")]

IN_USER_CODE = ["-e", "cpu-clock:u"]


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    return relay_library(tmp_path_factory.mktemp("relay"))


def stacks_in(path="perf.data", *options):
    return script_stacks(script(path, "-F", "ip,sym,dso,srcline", *options).stdout)


def python_names(stack):
    return [function for function, module, _ in stack if module == "[python]"]


def is_labelled(stack):
    return STALE in python_names(stack)


def saved(program, name="program.py"):
    """As an argument, its text would be in the recording, where spin() looks."""
    Path(name).write_text(program)
    return name


def record_program(source, program, *options, version=DEBIAN):
    command = [python(version), "-S", saved(program)]
    return unspool("record", source, *IN_USER_CODE, *options, "--", *command)


def verdicts_on_busy(stacks):
    """Leaves out the interpreter's start and end, where busy.py is not at work."""
    verdicts = Counter()
    for stack in filter(chain_of_busy, stacks):
        verdict = "labelled" if is_labelled(stack) else is_exact(chain_of_busy(stack))
        verdicts[verdict if python_names(stack) else "native"] += 1
    return verdicts


def on_one_cpu():
    return ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]


def record_busy(command, *options):
    """Attaches, as a new interpreter has no frames until a busy recorder gets to see it."""
    with waiting(*map(str, command)) as process:
        return record_to_its_end(process, *options, "-p", int(process.first_line))


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_through_bpf_are_whole_and_exact(relay, version):
    need_source("bpf")
    command = [python(version), "-S", BUSY, relay, 0.4]
    messages = record_busy(command, "--source=bpf", *IN_USER_CODE, "-F", 5000)
    assert "Python's were copied at the instant of each sample" in messages
    stacks = stacks_in()
    verdicts = verdicts_on_busy(stacks)
    assert verdicts[True] >= max(200, 0.99 * verdicts.total())
    assert verdicts[False] == 0
    seen = {name for stack in stacks for name, _ in chain_of_busy(stack)}
    assert seen >= {"run", "main", "numbers", "leaf", "__init__", "relay", "arithmetic"}


@pytest.mark.unsanitized(reason="it takes 70,000 samples")
@pytest.mark.parametrize("version", [DEBIAN, "3.12"])
def test_no_instruction_shows_a_wrong_stack(tmp_path, version):
    """For a few instructions of each call from C, these versions point to frames that are gone."""
    need_source("bpf")
    stepper = compile_program(tmp_path, "python/stepper.c", "gcc -O2")
    marking_relay = relay_library(tmp_path, "-DSTEPPED_ROUND=80")
    command = [*on_one_cpu(), stepper, python(version), "-S", BUSY, marking_relay, 0.05]
    record_busy(command, "--source=bpf", "-N", "-e", "context-switches", "-c", 1)
    samples = script("perf.data", "-F", "ip,sym,dso,srcline").stdout.split("\n\n")
    verdicts = verdicts_on_busy(script_stacks("\n\n".join(set(samples))))
    assert verdicts[True] >= 1000
    assert verdicts[False] == 0


@pytest.mark.parametrize("version", ["3.10", DEBIAN, "3.14t"])
def test_without_bpf_a_stack_is_exact_or_labelled(relay, version):
    """The load of the machine decides how many have frames, so it records until enough have."""
    verdicts = Counter()

    def has_enough():
        command = [*on_one_cpu(), python(version), "-S", BUSY, relay, 0.5]
        messages = record_busy(command, "--source=perf", *IN_USER_CODE)
        stacks = stacks_in()
        verdicts.update(verdicts_on_busy(stacks))
        assert verdicts[False] == 0
        if any(map(python_names, stacks)):
            assert "Python's were read just after each sample" in messages
        labelled = sum(map(is_labelled, stacks))
        assert not labelled or f"({labelled}) of those are under [may be stale]" in messages
        return verdicts[True] >= 50

    wait_until(has_enough)


def test_an_ordinary_user(relay):
    def has_caught_it_at_work():
        done = run(*as_user(4321), *command, *files, 0.3, cwd=folder, input="")
        assert "not BPF" in done.stderr
        stacks = stacks_in(shutil.copy(folder / "perf.data", "."))
        assert verdicts_on_busy(stacks)[False] == 0
        chains = [";" + ";".join(python_names(stack)) for stack in stacks]
        return any(";<module>;main;work" in chain for chain in chains) and done.stderr

    with public_folder() as folder:
        files = [shutil.copy(path, folder) for path in (BUSY, relay)]
        command = [folder / "unspool", "record", "--", *on_one_cpu(), python(), "-S"]
        assert "Python's were read just after each sample" in wait_until(has_caught_it_at_work)


# A busy recorder may take any time to find an interpreter. With `awaited`, the function goes on
# until that name is in the recording.
SPIN = """
import os, time
def spin(seconds, awaited=b""):
    while True:
        until = time.process_time() + seconds
        while time.process_time() < until:
            for _ in range(1000): pass
        if not awaited: return
        for name in os.listdir():
            if name.endswith(".data") and awaited in open(name, "rb").read(): return
def await_recorder(): spin(0.01, b"await_recorder")
"""


@pytest.mark.parametrize("version", ["3.10", DEBIAN, "3.13"])
def test_new_code_at_the_address_of_freed_code_has_its_own_name(source, version):
    """Each function calls the helper of its own number, which lasts, and so tells its true name."""
    program = f"""{SPIN}
for n in range(10, 50): exec(f"def helper{{n}}(): spin(0.005)")
addresses = set()
await_recorder()
for n in range(10, 50):
    scope = {{"helper": globals()[f"helper{{n}}"]}}
    exec(compile(f"def made{{n}}(): helper()", f"file{{n}}", "exec"), scope)
    addresses.add(id(scope[f"made{{n}}"].__code__))
    scope.pop(f"made{{n}}")()
assert len(addresses) < 20"""
    record_program(source, program, version=version)
    pairs = {
        (caller[0], caller[2], callee[0])
        for stack in stacks_in()
        for caller, callee in zip(stack, stack[1:], strict=False)
        if callee[0].startswith("helper") and not is_labelled(stack)
    }
    assert pairs <= {(f"made{n}", f"file{n}:1", f"helper{n}") for n in range(10, 50)}
    assert len(pairs) >= 20 or source == "--source=perf"


def test_short_processes_have_names_up_to_their_end():
    """Each runs last() too briefly for anything but the sample itself to read its name."""
    need_source("bpf")
    program = f"{SPIN}\nspin(0.03)\ndef last(): spin(0.005); os._exit(0)\nlast()"
    loop = 'for i in 1 2 3 4 5 6 7 8; do "$0" -S -c "$1"; done'

    def has_found_one_in_time():
        unspool("record", "--source=bpf", *IN_USER_CODE, "--", "sh", "-c", loop, python(), program)
        chains = [python_names(stack) for stack in stacks_in()]
        assert not any("[unknown]" in each for each in chains if {"spin", "last"} & set(each))
        return ["<module>", "last", "spin"] in chains

    wait_until(has_found_one_in_time)


def test_forks_and_execs(source):
    second = f"{SPIN}\ndef after_exec(): spin(0.05, b'after_exec')\nafter_exec()"
    program = f"""{SPIN}
def in_child(): spin(0.05, b"in_child")
if os.fork() == 0:
    in_child()
    os.execv({str(python("3.14"))!r}, ["python3", "-S", {saved(second, "second.py")!r}])
os.wait()"""
    record_program(source, program)
    chains = {tuple(n for n in python_names(stack) if n != STALE) for stack in stacks_in()}
    assert chains >= {("<module>", "in_child", "spin"), ("<module>", "after_exec", "spin")}
    assert not any({"in_child", "after_exec"} <= set(chain) for chain in chains)


def test_attaching_to_a_running_process(source):
    program = f"{SPIN}\ndef later(): spin(0.1, b'later')\nprint(); open(0).read(); later()"
    with waiting(python(), "-Su", saved(program)) as process:
        record_to_its_end(process, source, *IN_USER_CODE, "-p", process.pid)
    assert any(python_names(stack)[-3:] == ["<module>", "later", "spin"] for stack in stacks_in())


def test_an_ordinary_user_attaches_to_a_deleted_interpreter():
    def has_python_frames():
        command = [folder / "unspool", "record", "-N", "-p", process.pid, "sleep", 0.2]
        run(*as_user(4321), *command, cwd=folder)
        return any("spin" in python_names(stack) for stack in stacks_in(folder / "perf.data"))

    lets_any_trace = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1))"
    program = f"{SPIN}\n{lets_any_trace}\nprint(); spin(3600)"
    with public_folder() as folder:
        copy = shutil.copy(python(), folder)
        with waiting(*as_user(4321), copy, "-Suc", program) as process:
            try:
                os.unlink(copy)
                wait_until(has_python_frames)
            finally:
                process.kill()


def test_a_program_with_dot_so_inside_its_name():
    need_source("bpf")
    program = saved(f"{SPIN}\nprint(); open(0).read(); spin(0.1)")
    with waiting(shutil.copy(python(), "./app.solver"), "-Su", program) as process:
        record_to_its_end(process, "--source=bpf", *IN_USER_CODE, "-p", process.pid)
    assert ["<module>", "spin"] in map(python_names, stacks_in())


def test_another_mount_and_pid_namespace(source, tmp_path):
    (tmp_path / "inside").mkdir()
    program = f"""{SPIN}
import threading
threading.Thread(target=spin, args=[0.1, b"Thread.run"]).start()"""
    enter = 'mount --bind "$0" inside && exec inside/bin/python3 -S "$1"'
    command = [*in_container(), "sh", "-c", enter, python("3.12").parents[1], saved(program)]
    unspool("record", source, *IN_USER_CODE, "-o", "out.folded", "--", *command)
    assert ";Thread._bootstrap_inner;Thread.run;spin" in (tmp_path / "out.folded").read_text()


@pytest.mark.parametrize("shift", [1000, -1])
def test_a_time_namespace(shift):
    command = [UNSPOOL, "record", "--source=perf", *IN_USER_CODE, "--", python(), "-S"]
    run(*in_time_namespace(shift), *command, saved(f"{SPIN}\nspin(0.1, b'spin')"))
    assert any(python_names(stack)[-2:] == ["<module>", "spin"] for stack in stacks_in())


def test_a_chain_that_is_too_deep_says_so(source):
    program = f"""{SPIN}
import sys
sys.setrecursionlimit(9000)
def descend(depth): return descend(depth - 1) if depth else spin(0.1, b"descend")
descend(5000)"""
    record_program(source, program, "-F", 200)
    chains = [[name for name in python_names(stack) if name != STALE] for stack in stacks_in()]
    deepest = {tuple(chain) for chain in chains if chain[-1:] == ["spin"]}
    assert deepest == {("[cut: Python frames]", *["descend"] * 1898, "spin")}


def blocked_time_in(function):
    weights = folded("perf.data", "--state", "blocked")
    return sum(weight for stack, weight in weights.items() if f";<module>;{function}" in stack)


def test_waits_that_end(source):
    program = """import time
def napper(): time.sleep(0.1)
while b"napper" not in open("perf.data", "rb").read(): napper()
for _ in range(2): napper()"""
    unspool("record", source, "--wall", "--", python(), "-S", saved(program))
    assert blocked_time_in("napper") > 0.05e9


def test_a_child_that_waits_as_soon_as_it_is_forked(source):
    program = f"""{SPIN}
def in_child(): time.sleep(0.1); os._exit(0)
await_recorder()
for _ in range(4): os.fork() or in_child()
for _ in range(4): os.wait()"""

    def sleeps():
        unspool("record", source, "--wall", "--", python(), "-S", saved(program))
        return [stack for stack in folded("perf.data", "--state=blocked") if "nanosleep" in stack]

    assert all("in_child" in stack for stack in wait_until(sleeps))


def test_a_wait_that_is_still_open_at_the_end(source):
    program = "def reader(): open(0).read()\nprint(flush=True); reader()"
    with waiting(python(), "-S", "-c", program) as process:
        await_states(process.pid, "S")
        unspool("record", source, "--wall", "-p", process.pid, "--", "sleep", 0.3)
    assert blocked_time_in("reader") > 0.05e9


def test_top(source):
    program = f"{SPIN}\nwhile not os.path.exists('shown'): spin(0.01)"
    command = [UNSPOOL, "top", source, *IN_USER_CODE, "-d0.1", "--", python(), "-S", "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
        try:
            assert any(line.endswith(" spin\n") for line in top.stdout)
        finally:
            Path("shown").touch()
        top.stdout.read()
    assert top.returncode == 0


def test_a_stored_recording_keeps_the_frames_and_suits_perf(relay, source):
    def with_python_frames():
        record_busy([python(), "-S", BUSY, relay, 0.2], source, *IN_USER_CODE)
        stacks = stacks_in("perf.data", "--runtime-frames", "--no-inline")
        return any(map(python_names, stacks)) and stacks

    everything = wait_until(with_python_frames)
    unspool("export", "-o", "again.data")
    assert stacks_in("again.data", "--runtime-frames", "--no-inline") == everything
    native = [[frame for frame in stack if frame[1] != "[python]"] for stack in everything]
    in_perf = script_stacks(perf_script("perf.data", "-F", "ip,sym,dso"))
    assert [[frame[1] for frame in stack] for stack in in_perf] == [
        [frame[1] for frame in stack] for stack in native
    ]
    assert stacks_in("perf.data", "--no-inline") == [
        [frame for frame in stack if frame[1] != str(python()) or not python_names(stack)]
        for stack in everything
    ]


@pytest.mark.parametrize("version", ["3.10", DEBIAN, "3.15"])
def test_allocations_have_python_frames(version):
    program = """if True:
        import os
        def keep(): return bytearray(40 << 20)
        def waste(): bytearray(10 << 20)
        def in_child(): waste(); os._exit(0)
        kept = keep()
        for _ in range(3): waste()
        os.wait() if os.fork() else in_child()
        os._exit(0)"""
    unspool("record", "--alloc", "--", python(version), "-S", "-c", program)

    def megabytes_by_chain(event):
        chains = Counter()
        for stack, weight in folded("perf.data", "--event", event).items():
            own = [name for name in stack.split(";") if name in ("keep", "waste", "in_child")]
            chains[";".join(own)] += weight >> 20
        del chains[""]
        return +chains

    assert megabytes_by_chain("alloc-bytes") == {"keep": 40, "waste": 30, "in_child;waste": 10}
    assert megabytes_by_chain("live-bytes") == {"keep": 40}


@pytest.mark.parametrize(
    "version, allocator, is_hidden",
    [("3.14t", "default", True), ("3.14", "mimalloc", True), ("3.14", "default", False)],
)
def test_allocations_that_a_built_in_mimalloc_hides_are_warned_of(version, allocator, is_hidden):
    command = ["env", f"PYTHONMALLOC={allocator}", python(version), "-Sc", "bytearray(1 << 20)"]
    messages = unspool("record", "--alloc", "--alloc-interval=1000", "--", *command).stderr
    assert ("built-in mimalloc" in messages) == is_hidden
