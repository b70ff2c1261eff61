"""Sampling a JVM that has been given no flags for it, against call chains that are known."""

import re
import shutil
import subprocess
from pathlib import Path
from subprocess import PIPE

import pytest
from java import VERSIONS, build_programs, java_command, jdk, judge, sources_of
from live_targets import IN_USER_CODE, as_user, in_time_namespace, public_folder
from profiles import events_and_samples
from recordings import refusal_of_bpf
from store import built_once
from support import UNSPOOL, run, symbol_address, unspool
from waiting import HANG_SECONDS, until_it_has_worked

from threads import functions, running, threads_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_own_folder")]
PARTS = ["calls", "intrinsics", "jni", "exceptions", "handles", "garbage"]
MIXED = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Chains::interpreted"]
# Code that is freed before it is read gives a label, and the load decides how often that happens.
KEEPING_CODE = ["-Xmx1g", "-Xmn32m", "-XX:SweeperThreshold=100"]
EXACT = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"]
NO_PERF_DATA = "-XX:-UsePerfData"


def run_until_done(words, command, then=":"):
    """Ends once the JVM has printed a line and `then` has run. Gives all that unspool printed.

    The JVM stays until its input is closed, so that on a busy machine too, every sample is walked
    while there is memory to read.
    """
    script = f'exec 3<&0; "$@" <&3 2>/dev/null | {{ read -r _; {then}; kill $$; }} & wait'
    words = [*words, "--", "sh", "-c", script, "sh", *command]
    with (
        open("messages", "w") as messages,
        subprocess.Popen(words, stdin=PIPE, stdout=messages, stderr=messages) as process,
    ):
        try:
            process.wait(HANG_SECONDS)
        finally:
            process.terminate()
    return Path("messages").read_text()


def record_java(command, *options, output="perf.data", recorder=(UNSPOOL,), then=":"):
    return run_until_done([*recorder, "record", "-o", output, *options], command, then)


def samples_in(path="perf.data"):
    return events_and_samples(path)[1]


def check_none_is_wrong(samples):
    verdicts = judge(samples)
    assert set(verdicts) <= {"exact", "doubted", "short"}, verdicts
    return verdicts


def check_exact(samples, has_bpf=True):
    verdicts = check_none_is_wrong(samples)
    if not has_bpf or refusal_of_bpf():
        # A copy then ends at the first page of the stack that was never touched.
        uncut = [sample for sample in samples if sample.end != "stack copy ran out"]
        assert len(uncut) >= 0.8 * verdicts.total()
        verdicts = judge(uncut)
    assert verdicts.total() > 300
    assert verdicts["exact"] >= 0.99 * verdicts.total(), verdicts


def names_in(samples):
    return {source.function for sample in samples for source in sources_of(sample)}


@pytest.mark.parametrize("version", VERSIONS)
def test_stacks_are_whole_and_exact(version):
    command = java_command(version, "Chains", 200, *PARTS, flags=MIXED + KEEPING_CODE)
    messages = record_java(command, "-F", "1999", *IN_USER_CODE)
    samples = samples_in()
    check_exact(samples)
    wanted = {f"Chains.{name}" for name in [*PARTS, "fibonacci", "interpreted", "fromC"]}
    assert wanted | {"Java_Chains_throughC", "call_stub", "vtable chunks"} <= names_in(samples)
    assert "perf map" not in messages + unspool("export", "-o", "out.folded").stderr
    assert "estimated from the nearest safepoints" in messages


@pytest.mark.parametrize(
    ("version", "counters"), [*((version, "+") for version in VERSIONS), (21, "-")]
)
def test_code_is_not_taken_for_what_replaces_it(version, counters):
    """Each guest lives for a few samples, and the next has its shape and its addresses."""
    flags = [f"-XX:{counters}UsePerfData"]
    command = java_command(version, "Chains", 250, "collecting", "unloading", flags=flags)
    record_java(command, "-F", "1999", *IN_USER_CODE)
    samples = samples_in()
    check_none_is_wrong(samples)
    assert any(name.startswith("Chains$Guest") for name in names_in(samples))


@pytest.mark.parametrize("version", VERSIONS)
def test_unloadings_are_counted_without_perf_data(version):
    """Otherwise nothing that is read after its sample can be sure."""
    command = java_command(version, "Chains", 200, "calls", flags=[NO_PERF_DATA, *KEEPING_CODE])
    record_java(command, "-F", "2999", *IN_USER_CODE)
    check_exact(samples_in())


def test_a_time_namespace():
    command = java_command(21, "Chains", 200, "calls", flags=KEEPING_CODE)
    recorder = [*in_time_namespace(1000), UNSPOOL]
    record_java(command, "-F", "2999", *IN_USER_CODE, recorder=recorder)
    check_exact(samples_in())


def test_full_debug_info_needs_no_estimates():
    command = java_command(21, "Chains", 400, "calls", flags=EXACT + KEEPING_CODE)
    assert "estimated" not in record_java(command, "-F", "1999", *IN_USER_CODE)
    check_exact(samples_in())


def test_a_profile_does_not_wait_for_a_perf_map(source):
    """The JVM stays until the recorder warns of estimates, which shows that it has made a walk."""
    command = java_command(25, "Chains", 300, "jni", flags=[NO_PERF_DATA, "-Xbatch"])
    warned = "until grep -q estimated messages; do sleep 0.05; done"
    record_java(command, source, *IN_USER_CODE, output="out.folded", then=warned)
    chain = "Chains.main;Chains.run;Chains.jni;Chains.throughC;Java_Chains_throughC"
    assert chain in Path("out.folded").read_text()


def test_an_ordinary_user_samples_their_own_jvm():
    with public_folder() as folder:
        programs = shutil.copytree(built_once(build_programs), folder / "programs")
        flags = MIXED + KEEPING_CODE
        command = java_command(17, "Chains", 400, "calls", flags=flags, folder=programs)
        recorder = [*as_user(65534), "env", f"HOME={folder}", folder / "unspool"]
        record_java(
            command, "-F", "1999", *IN_USER_CODE, output=folder / "perf.data", recorder=recorder
        )
        check_exact(samples_in(folder / "perf.data"), has_bpf=False)


@pytest.fixture
def parked():
    with running(*java_command(21, "Parked", flags=["-Xbatch"])) as process:
        yield process
        process.communicate(timeout=HANG_SECONDS)


def test_a_running_jvm_shows_where_its_threads_wait(parked, source):
    unspool("record", "--wall", source, "-p", parked.pid, "-o", "out.folded", "sleep", "0.3")
    text = Path("out.folded").read_text()
    for chain in [
        "Parked.byC2;Parked.middle;Parked.inner;Parked.pause;",
        "Parked.throughC;Java_Parked_throughC;call_back;",
        "java.lang.Thread.sleep;",
    ]:
        assert chain in text


def test_an_unknown_version_is_named_and_keeps_its_native_frames(parked):
    library = jdk(21).resolve() / "lib/server/libjvm.so"
    maps = Path(f"/proc/{parked.pid}/maps").read_text().splitlines()
    base = next(int(line.split("-")[0], 16) for line in maps if line.endswith(str(library)))
    with open(f"/proc/{parked.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(base + symbol_address(library, "_ZN19Abstract_VM_Version17_vm_major_versionE"))
        memory.write(bytes([99]))
    done = unspool("stack", "--json", "-p", parked.pid)
    assert f"{library}: Java frames are not shown for HotSpot 99" in done.stderr
    threads = threads_in(done)
    assert "Unsafe_Park" in {name for thread in threads for name in functions(thread)}
    assert "[java]" not in {frame["module"] for thread in threads for frame in thread["frames"]}


def test_memory_that_may_not_be_read_is_reported():
    """As under Yama's ptrace_scope. Here a file that nobody may open stands in for the JVM's."""
    with public_folder() as folder:
        programs = shutil.copytree(built_once(build_programs), folder / "programs")
        (folder / "closed").touch(mode=0)
        java = java_command(17, "Chains", 60000, "calls", flags=[NO_PERF_DATA], folder=programs)
        with subprocess.Popen([*as_user(65534), *java]) as jvm:
            try:
                run(*until_it_has_worked(jvm.pid, 0.1))
                hide = f'mount --bind {folder}/closed /proc/{jvm.pid}/mem && exec "$@"'
                recorder = ["unshare", "-m", "sh", "-c", hide, "sh", *as_user(65534)]
                recorder += [folder / "unspool", "record", "-p", jvm.pid, "-o", folder / "a.folded"]
                done = run(*recorder, *until_it_has_worked(jvm.pid, 0.1))
            finally:
                jvm.kill()
    assert "its memory may not be read" in done.stderr


def test_top_shows_java_frames():
    command = java_command(21, "Chains", 500, "calls")
    shown = run_until_done([UNSPOOL, "top", "-d", "0.2", *IN_USER_CODE], command)
    assert re.search(r"\[java\] +Chains\.", shown)
