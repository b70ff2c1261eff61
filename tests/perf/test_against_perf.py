"""Our text against that of `perf script`, for real recordings."""

import functools
import re
import subprocess
from contextlib import contextmanager

import pytest
from recordings import (
    DWARF,
    names,
    need_kernel_samples,
    parse,
    perf_script,
    record,
    samples_of,
    script,
)
from store import built_once
from support import ROOT, compile_program, run
from waiting import until_it_has_worked

pytestmark = pytest.mark.portable


@functools.cache
def is_empty(function, module):
    pattern = rf"^\w+ [TW] {re.escape(function)}\("  # nm leaves out a size of zero.
    return re.search(pattern, run("nm", "-DSC", module).stdout, re.MULTILINE) is not None


def same_frames(ours, theirs):
    """perf 6.1 misnames stubs and the vdso, and may name code after an empty function."""
    return len(ours) == len(theirs) and all(
        a == b
        or (
            a.address == b.address
            and (
                a.name.endswith("@plt")
                or a.module == b.module == "[vdso]"
                or is_empty(b.name, b.module)
            )
        )
        for a, b in zip(ours, theirs, strict=True)
    )


def check_against_perf(path, least=100, perfs_text=None):
    ours, theirs = samples_of(path), parse(perfs_text or perf_script(path))
    assert [sample.heading for sample in ours] == [sample.heading for sample in theirs]
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if names(b)[-1:] == ["_start"]]
    assert len(pairs) >= least
    # Where code has no table, perf follows the frame pointer past the direct caller.
    differing = [
        (a, b)
        for a, b in pairs
        if not same_frames(a.frames, b.frames)
        and not (a.frames[0].name.endswith(("@plt", "_init", "_fini", "_aux", "_clones")))
    ]
    assert differing[:1] == []


@contextmanager
def perfs_cache_in(folder):
    """An emulated build can get the recorded vdso only from perf's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(folder))
        yield


def record_with_perfs_text(folder, options, *command):
    with perfs_cache_in(folder):
        path = record(folder, *command, options=options, cwd=folder)
        (folder / "text").write_text(perf_script(path))


def check_recording_of(options, *command, least=100):
    """All the builds under test read one recording."""
    folder = built_once(record_with_perfs_text, options, *command)
    with perfs_cache_in(folder):
        check_against_perf(folder / "perf.data", least, (folder / "text").read_text())


def lasting_subject(build="gcc -O2 -g"):
    return built_once(compile_program, "subject.c", build) / "subject"


@pytest.mark.parametrize(
    "options",
    [
        DWARF,
        f"{DWARF} -z",
        f"{DWARF},16384 --buildid-mmap",
        f"{DWARF} --sample-cpu --switch-events -k mono",
        f"{DWARF} -c 1000003",
        f"{DWARF} --threads",
        f"{DWARF} --threads -z",
        f"{DWARF} -e cpu-clock:u,task-clock:u",
        f"{DWARF} -d -W --phys-data --intr-regs",
    ],
)
def test_forms_of_recording(options):
    if "phys" in options:
        need_kernel_samples()
    check_recording_of(options, lasting_subject(), "plain")


@pytest.mark.parametrize("options", [f"{DWARF} -e cpu-clock:u", f"{DWARF} -z"])
def test_a_pipe_saved_or_live(tmp_path, subject, options):
    path = record(tmp_path, subject, "plain", options=options, piped=True)
    check_against_perf(path)
    piped = script("-", input=path.read_bytes(), text=False)
    assert piped.stdout.decode() == script(path).stdout


@pytest.mark.parametrize(
    "build",
    ["gcc -O2 -no-pie", "gcc -O2 -fuse-ld=lld", "gcc -O2 -no-pie -Wl,-Ttext-segment=0x10000000"],
)
def test_segments_whose_offsets_differ_from_their_addresses(build):
    check_recording_of(DWARF, lasting_subject(build), "plain")


@pytest.mark.slow
def test_cpython():
    workload = ROOT / "bench/workloads/mixed.py"
    check_recording_of(DWARF, "/usr/bin/python3", workload, "2", least=1500)


@pytest.mark.slow
def test_clang_with_cpp_names():
    command = ["clang++", "-std=c++17", "-O1", "-DKINDS=1", "-c", "-o", "out.o"]
    check_recording_of(f"{DWARF},65528", *command, ROOT / "bench/workloads/templates.cpp")


def test_kernel_frames(tmp_path, subject):
    need_kernel_samples()
    path = record(tmp_path, subject, "system_calls", options=f"{DWARF} -e cpu-clock")
    assert "vfs_read+0x" in script(path).stdout
    check_against_perf(path)


def test_a_process_that_was_already_running(tmp_path, subject):
    with subprocess.Popen([subject, "plain", "20"]) as process:
        options = f"{DWARF} -p {process.pid}"
        record(tmp_path, *until_it_has_worked(process.pid), options=options)
        process.kill()
    check_against_perf(tmp_path / "perf.data", least=50)


def lines_in_subject(text):
    return [line for line in text.splitlines() if re.search(r"\b(leaf|inner|outer|plain)\b", line)]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-g",
        "-e {cpu-clock:u,page-faults:u,task-clock:u}:S",
        "-e cpu-clock/call-graph=fp/u,task-clock/call-graph=no/u",
    ],
)
def test_recordings_that_need_no_unwinding(tmp_path, options):
    program = compile_program(tmp_path, "subject.c", "gcc -O0")
    path = record(tmp_path, program, "plain", options=options)
    ours, theirs = script(path).stdout, perf_script(path)
    assert ours.count("\n") == theirs.count("\n")
    assert len(lines_in_subject(ours)) > 100
    assert lines_in_subject(ours) == lines_in_subject(theirs)


@pytest.fixture(scope="module")
def is_in_vdso(plain_recording):
    """For each sample, as most of the options below hide the module."""
    return [sample.frames[0].module == "[vdso]" for sample in parse(perf_script(plain_recording))]


@pytest.mark.parametrize(
    "options",
    [
        "--ns",
        "-G",
        "--max-stack 3",
        "--force",
        "-F +pid",
        "-F -period",
        "-F -symoff,-dso",
        "-F comm,pid,tid,time,event,ip,sym,dso",
        "-F pid,time",
        "-F tid,ip",
        "-F comm,period,event",
    ],
)
def test_options(plain_recording, is_in_vdso, options):
    def busy_samples(text):
        separator = "\n\n" if "\n\n" in text else "\n"
        samples = zip(text.removesuffix(separator).split(separator), is_in_vdso, strict=True)
        # perf cannot leave the vdso, or start-up code, where the first and last few may lie.
        return [sample for sample, in_vdso in samples if not in_vdso][10:-9]

    ours = busy_samples(script(plain_recording, "--no-inline", *options.split()).stdout)
    assert len(ours) > 100
    theirs = busy_samples(perf_script(plain_recording, *options.split()))
    assert [a for a, b in zip(ours, theirs, strict=True) if a != b and "@plt" not in a] == []


def test_header(plain_recording):
    def comments(text):
        return [line for line in text.splitlines() if line.startswith("#")]

    ours = comments(script(plain_recording, "--header").stdout)
    theirs = comments(perf_script(plain_recording, "--header"))
    assert ours[0] == ours[-2] == "# ========"
    assert len(ours) > 15
    assert [line for line in ours if line not in theirs] == [
        line for line in ours if line.startswith("# event : name = cpu-clock:u, ")
    ]
