"""Running tests/programs/threads.c, and reading its stacks with `unspool stack` and with gdb."""

import json
import random
import resource
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import PROGRAMS, compile_program, line_of, run, unavailable, unspool
from waiting import wait_until

SOURCE = PROGRAMS / "threads.c"
PARK = ["read_byte", "park"]
PARKED = {
    "reader": [*PARK, "reader"],
    "waiter": ["waiter"],
    "sorter": [*PARK, "compare", "sorter"],
    "handler": [*PARK, "on_signal", "handler"],
    "diver": [*PARK, *["descend"] * 20, "diver"],
}
CRASHED = ["write_nowhere", "crash", "crasher"]


def build_threads(folder, compiler="gcc -O2"):
    return compile_program(folder, SOURCE.name, f"{compiler} -g -funwind-tables")


def threads_in(done):
    return json.loads(done.stdout)["threads"]


def threads_of(*arguments, **options):
    return threads_in(unspool("stack", "--json", *arguments, timeout=60, **options))


def functions(thread):
    return [frame["function"] for frame in thread["frames"]]


def own_functions(thread):
    return [f["function"] for f in thread["frames"] if (f["file"] or "").endswith("/threads.c")]


def places(threads):
    """All that two sources of the same stacks must agree on."""
    return {thread["id"]: (thread["frames"], thread["end"]) for thread in threads}


def check_whole(threads, *others):
    assert sorted(map(own_functions, threads)) == sorted([*PARKED.values(), *others])
    assert {thread["end"] for thread in threads} == {"root"}


def check_crash(threads):
    check_whole(threads, CRASHED, ["main"])
    assert [thread["crashed"] for thread in threads] == [True] + [False] * 6
    assert [(f["function"], f["line"], f["inlined"]) for f in threads[0]["frames"][:3]] == [
        ("write_nowhere", line_of(SOURCE, "*nowhere = 1"), True),
        ("crash", line_of(SOURCE, "write_nowhere();"), False),
        ("crasher", line_of(SOURCE, " crash();"), False),
    ]


def check_damage(folder, dump, reaches):
    """Overwrites words within one of the `reaches` of the start."""
    chance = random.Random(3)
    for _ in range(40):
        damaged = bytearray(dump)
        for _ in range(chance.choice([1, 10, 100])):
            start = chance.randrange(min(len(dump), chance.choice(reaches))) & ~3
            damaged[start : start + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
        (folder / "damaged").write_bytes(damaged)
        done = unspool("stack", "--json", "--no-lines", folder / "damaged", status=None, timeout=60)
        assert threads_in(done) if done.returncode == 0 else done.returncode == 1
        assert all(line.startswith("unspool: ") for line in done.stderr.split("\n")[:-1])


def await_states(pid, states):
    """Until each thread is in one of these states, as ps shows them."""

    def are_in_states():
        stats = Path(f"/proc/{pid}").glob("task/*/stat")
        return all(s.read_text(errors="replace").rsplit(") ", 1)[1][0] in states for s in stats)

    wait_until(are_in_states)


@contextmanager
def running(*command, states="SDZ", **options):
    """Gives a process that has printed a line, and then gone to sleep."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            assert process.stdout.readline()
            if states:
                await_states(process.pid, states)
            yield process
        finally:
            process.kill()


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


def need_cores():
    if set(Path("/proc/sys/kernel/core_pattern").read_text()) & set("|/@"):
        unavailable("kernel.core_pattern sends cores elsewhere")


def core_of(folder, *command, **options):
    """The kernel's core of a command that crashes, or qemu's."""
    need_cores()
    folder = folder / "cores"
    folder.mkdir()
    run(*command, status=None, cwd=folder, preexec_fn=allow_cores, timeout=60, **options)
    return next(folder.glob("qemu_*"), None) or next(folder.iterdir())


# gdb also makes up frames for tail calls, which are not on the stack.
GDB_SCRIPT = """
import json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame, frames = gdb.newest_frame(), stacks.setdefault(thread.ptid[1], [])
    while frame:
        place = frame.find_sal()
        if frame.type() != gdb.TAILCALL_FRAME:
            file = place.symtab and place.symtab.filename.split("/")[-1]
            is_inlined = frame.type() == gdb.INLINE_FRAME
            frames.append([hex(frame.pc()), frame.name(), file, place.line or None, is_inlined])
        frame = frame.older()
print("stacks", json.dumps(stacks))
"""


def gdb_frames(*arguments, gdb="gdb"):
    """By thread: each frame's address, function, file and line, and whether it is inlined."""
    settings = ["backtrace past-main on", "backtrace past-entry on", "auto-load off"]
    words = [word for setting in settings for word in ("-iex", f"set {setting}")]
    script = f"python exec({GDB_SCRIPT!r})"
    output = run(gdb, "-nx", "-batch", *words, "-ex", script, *arguments).stdout
    stacks = json.loads(output.split("stacks ")[1].splitlines()[0])
    return {int(thread): frames for thread, frames in stacks.items()}


def as_gdb_frames(threads):
    return {
        thread["id"]: [
            [
                f["address"],
                f["function"],
                f["file"] and Path(f["file"]).name,
                f["line"],
                f["inlined"],
            ]
            for f in thread["frames"]
        ]
        for thread in threads
    }
