"""`unspool stack` on a JVM and on its core, against jstack."""

import os
import re
import signal
from collections import namedtuple
from pathlib import Path

import pytest
from java import VERSIONS, java_command, jdk
from support import run, unspool

from threads import allow_cores, functions, need_cores, running, threads_in, threads_of

pytestmark = pytest.mark.slow
Parked = namedtuple("Parked", "expected live core messages physical")
FILE_AND_LINE = re.compile(r"(?:.*/)?(?:(.*\.java):(\d+)|.*)")
OWN_THREADS = [
    "main",
    "interpreted",
    "c1",
    "c2",
    "osr",
    "undone",
    "recursive",
    "jni",
    "compiled-jni",
    "reflected",
    "initializer",
    "unicode",
    "stream",
    "sleeper",
    "blocked",
]


def in_ascii(name):
    """jstack garbles some characters."""
    return re.sub(r"[^ -~]+|\?+", "?", name)


def parse_jstack(text):
    """By thread id: the thread's name, and each frame's function, file and line."""
    threads = {}
    for block in text.split("\n\n"):
        head = re.match(r'"([^"]*)" .* nid=(\w+)', block)
        frames = [
            (in_ascii(function), *FILE_AND_LINE.fullmatch(place).groups())
            for function, place in re.findall(r"^\tat (.*)\((.*)\)$", block, re.M)
        ]
        if head and frames:
            threads[int(head[2], 0)] = (head[1], frames)
    return threads


def java_frames(thread):
    """Stubs have no dot in their names. jstack gives no file for a native method."""
    return [
        (in_ascii(f["function"]), f["line"] and Path(f["file"]).name, f["line"] and str(f["line"]))
        for f in thread["frames"]
        if f["module"] == "[java]" and "." in f["function"]
    ]


@pytest.fixture(scope="module", params=VERSIONS)
def parked(request, tmp_path_factory):
    need_cores()
    folder = tmp_path_factory.mktemp("parked")
    command = java_command(request.param, "Parked", flags=["-Xbatch", "-XX:+PerfDisableSharedMem"])
    with running(*command, cwd=folder, preexec_fn=allow_cores) as process:
        quick = ["-J-Xint", "-J-XX:+UseSerialGC"]
        expected = parse_jstack(run(jdk(request.param) / "bin/jstack", *quick, process.pid).stdout)
        live = unspool("stack", "--json", "-p", process.pid)
        physical = threads_of("--no-inline", "-p", process.pid)
        os.kill(process.pid, signal.SIGABRT)
        process.wait()
    Path(f"/tmp/.java_pid{process.pid}").unlink()  # jstack's socket.
    (core,) = folder.iterdir()
    from_core = threads_of(core)
    core.unlink()
    return Parked(expected, threads_in(live), from_core, live.stderr, physical)


def by_name(parked, threads=None):
    return {
        parked.expected[thread["id"]][0]: thread
        for thread in threads or parked.live
        if thread["id"] in parked.expected
    }


@pytest.mark.parametrize("kind", ["live", "core"])
def test_every_function_and_line_is_as_jstack_has_it(parked, kind):
    threads = getattr(parked, kind)
    assert set(OWN_THREADS) <= {name for name, _ in parked.expected.values()}
    found = {name: java_frames(thread) for name, thread in by_name(parked, threads).items()}
    assert found == dict(parked.expected.values())
    assert {thread["end"] for thread in threads} == {"root"}
    frames = [frame for thread in threads for frame in thread["frames"]]
    assert all(frame["module"] and frame["method"] != "frame_pointer" for frame in frames)
    assert "Java" not in parked.messages


def test_compiled_frames_have_their_inlined_methods(parked):
    def inlined(name):
        return {f["function"] for f in by_name(parked)[name]["frames"] if f["inlined"]}

    assert not inlined("interpreted") & {"Parked.inner", "Parked.pause"}
    for name in ("c1", "c2", "undone"):
        assert "Parked.inner" in inlined(name)
        assert "Parked.inner" not in functions(by_name(parked, parked.physical)[name])


@pytest.mark.parametrize("name", ["jni", "compiled-jni"])
def test_c_frames_lie_between_java_frames(parked, name):
    order = ["Parked.fromC", "call_stub", "call_back", "Java_Parked_throughC", "Parked.throughC"]
    order += ["call_stub"]
    assert [f for f in functions(by_name(parked)[name]) if f in order] == order


def test_a_file_lies_in_the_folder_of_its_package(parked):
    files = {frame["function"]: frame["file"] for frame in by_name(parked)["unicode"]["frames"]}
    assert files["java.lang.Thread.run"] == "java/lang/Thread.java"
    assert files["Parked.naïve\U0001d4b3"] == "Parked.java"
