"""A stored file reads the same once the kernel's table and the JITs' logs are gone, or false."""

import os
import random
import re
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import pytest
from perf_data import (
    FEATURE,
    FORK,
    IN_KERNEL,
    KERNEL_CONTEXT,
    KSYMBOL,
    OS_RELEASE,
    PIPE_HEADER,
    Recording,
    pack,
    padded,
    words,
)
from recordings import (
    DWARF,
    SOURCES,
    need_kernel_samples,
    need_sampling,
    need_source,
    parse,
    record,
    script,
)
from stored_data import NAMES, NOTE, entry, note, without_final_logs
from support import BUILD, PROGRAMS, UNSPOOL, compile_program, need, run, unavailable, unspool
from waiting import wait_until

TOY_JIT = BUILD / "tests/tools/in_process/tiny_jit"
TEXT, MODULE, FILTER = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000, 0xFFFFFFFFC0900000
SYMBOL, KERNEL, LOG, CODE, MOVE = range(1, 6)


def store(path, *options, name="stored.data"):
    unspool("export", "-i", path, "-o", path.with_name(name), *options)
    return path.with_name(name)


def text_of(path, *options, has_other_clock=False):
    """With lines, and with no warning but that of a jitdump's clock."""
    done = script(path, "-F", "+srcline", *options)
    assert done.stderr.count("warning") == done.stderr.count("its clock is not") == has_other_clock
    return done.stdout


def leaves(done):
    return [sample.frames[0].name for sample in parse(done.stdout)]


def check_that_perf_reads(path):
    ours = script(path, "-G", "-F", "tid,time").stdout
    theirs = run("perf", "script", "-i", path, "-G", "-F", "tid,time")
    assert (theirs.stdout.split(), theirs.stderr) == (ours.split(), "")
    assert run("perf", "report", "-i", path, "--stdio", "-g", "none", "-s", "comm").stderr == ""


def need_namespaces():
    if reason := run("unshare", "--pid", "--fork", "--mount", "true", status=None).stderr:
        unavailable(f"no container can be made here: {reason}")


# ---- The kernel ----


@pytest.fixture
def made_kernel(tmp_path):
    """A recording of another machine, and that machine's table."""
    made = Recording()
    made.map(TEXT, 0x1000000, "[kernel.kallsyms]_text", TEXT, pid=-1, misc=IN_KERNEL)
    made.map(MODULE, 0x4000, "/lib/modules/6.1/nf-nat.ko.xz", pid=-1, misc=IN_KERNEL)
    made.add(KSYMBOL, struct.pack("<QIHH", FILTER, 64, 1, 0) + padded("bpf_prog_1"), 0)
    made.sample(KERNEL_CONTEXT, FILTER + 2, MODULE + 0x44, TEXT + 0x200, TEXT + 0x5000, pid=0)
    made.sample(KERNEL_CONTEXT, TEXT + 0x200, TEXT + 0x308, pid=0)
    names = ["_text", "first", "__pfx_second", "_ZN4rust5thirdE", "never_sampled", "_etext"]
    lines = [f"{TEXT + 0x100 * i:x} T {name}\n" for i, name in enumerate(names)]
    (tmp_path / "kallsyms").write_text("".join(lines) + f"{MODULE + 0x40:x} t nat\t[nf_nat]\n")
    return made.save(tmp_path), tmp_path / "kallsyms"


def test_a_return_into_the_padding_of_control_flow_integrity(made_kernel):
    path, table = made_kernel
    table.write_text(table.read_text().replace("__pfx_", "__cfi_"))
    assert "first+0x100" in text_of(path, "--kallsyms", table)


@pytest.mark.portable
def test_the_kernel_its_modules_and_its_bpf_programs(made_kernel):
    path, table = made_kernel
    stored = store(path, "--kallsyms", table)
    assert re.findall(r"\t\w+ (\S+)", text_of(stored)) == [
        *["bpf_prog_1+0x2", "nat+0x4", "first+0x100", "[unknown]"],
        *["__pfx_second+0x0", "rust::third+0x8"],
    ]
    for options in ([], ["-G"]):
        assert text_of(stored, *options) == text_of(path, "--kallsyms", table, *options)
    assert text_of(store(stored, name="again.data")) == text_of(stored)
    assert b"never_sampled" not in stored.read_bytes()

    table.write_text(table.read_text().replace("first", "given"))
    assert text_of(stored, "--kallsyms", table) == text_of(stored).replace("first", "given")


def test_with_no_table_at_hand_the_names_are_sought_later(made_kernel):
    path, table = made_kernel
    stored = path.with_name("stored.data")
    assert "warning" not in unspool("export", "-i", path, "-o", stored).stderr
    assert "kernel frames have no names" in script(stored).stderr
    assert text_of(stored, "--kallsyms", table) == text_of(path, "--kallsyms", table)


def agree_but_for_aliases(one, other):
    """Through BPF, a function with several names has the first. From kallsyms it has the last."""
    lines = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
    listed = {(int(words[0], 16), words[2]) for words in lines if words[-1] != "[bpf]"}

    def blank(frame):
        address, name, offset = frame.groups()
        is_listed = (int(address, 16) - int(offset, 16), name) in listed
        return f"{address} listed+0x{offset}" if is_listed else frame[0]

    frames = re.compile(r"\b([0-9a-f]{16}) (\S+)\+0x(\w+)")
    return frames.sub(blank, one) == frames.sub(blank, other)


def with_kallsyms(table, *command):
    mount = 'mount --bind "$0" /proc/kallsyms && exec "$@"'
    return run("unshare", "--mount", "sh", "-c", mount, table, UNSPOOL, *command)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "event"), [*((each, "cpu-clock") for each in SOURCES), ("perf", "kmem:kmalloc")]
)
def test_the_running_kernel_is_not_asked_again(tmp_path, source, event):
    """The tracepoint's payload names the function that allocates."""
    need_kernel_samples()
    need_source(source)
    need_sampling("-e", event)
    need_namespaces()
    path, false = tmp_path / "perf.data", tmp_path / "kallsyms"
    work = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=20"]
    unspool("record", "--source", source, "-z", "-N", "-e", event, "-o", path, *work)
    truth = script(path, "--kallsyms", "/proc/kallsyms").stdout
    assert re.search(r"call_site=[a-z_]\w+\+0x" if ":" in event else r" vfs_read\+0x", truth)
    false.write_text(Path("/proc/kallsyms").read_text().replace(" vfs_read\n", " false\n"))
    for table in (false, os.devnull):
        done = with_kallsyms(table, "script", "-i", path)
        assert "kernel" not in done.stderr
        assert done.stdout == truth or (
            source == "bpf" and agree_but_for_aliases(done.stdout, truth)
        )
    check_that_perf_reads(path)


def test_through_bpf_the_kernel_names_its_own_frames(tmp_path):
    """On x86-64, getppid has one function for both ABIs, and the 32-bit name may come first."""
    need_kernel_samples()
    need_source("bpf")
    need_namespaces()
    path, table = tmp_path / "perf.data", tmp_path / "kallsyms"
    table.write_text(re.search(r"(?m)^\w+ . _s?text\n", Path("/proc/kallsyms").read_text())[0])
    work = ["perl", "-e", "until ((times)[1] > 0.1) { getppid for 1 .. 1000 }"]
    with_kallsyms(table, "record", "--source=bpf", "-N", "-F", "5003", "-o", path, *work)
    ours, truth = script(path).stdout, script(path, "--kallsyms", "/proc/kallsyms").stdout
    assert agree_but_for_aliases(ours, truth)
    assert "sys_getppid+" in ours and "__ia32_sys_getppid" not in ours


def test_a_recorder_that_is_killed_has_stored_names(tmp_path):
    need_kernel_samples()
    need_namespaces()
    path, hidden = tmp_path / "perf.data", os.devnull
    work = ["sh", "-c", "cat /dev/urandom >/dev/null & read -r line; kill $!"]
    with subprocess.Popen([UNSPOOL, "record", "-N", "-o", path, *work], stdin=PIPE) as recorder:

        def has_named_sample():
            assert recorder.poll() is None
            drafts = tmp_path.iterdir()
            return [d for d in drafts if " vfs_read+" in script(d, status=None).stdout]

        [draft] = wait_until(has_named_sample)
        recorder.kill()
    done = with_kallsyms(hidden, "script", "-i", draft)
    assert " vfs_read+" in done.stdout and "kernel frames have no names" not in done.stderr


def test_kallsyms_is_not_read_for_frames_of_the_user_alone(plain_recording, tmp_path):
    """To read this table would give a warning."""
    unusable = tmp_path / "kallsyms"
    unusable.write_text("not a table")
    options = ["-o", tmp_path / "stored.data", "--kallsyms", unusable]
    assert "kallsyms" not in unspool("export", "-i", plain_recording, *options).stderr


def test_the_vdso_of_a_kernel_that_is_gone(tmp_path, subject):
    stored = store(record(tmp_path, subject, "clocks", options=f"{DWARF} -N"))
    before = script(stored).stdout
    assert re.search(r"clock_gettime\+0x\w+ \(\[vdso]\)", before)
    [build_id] = re.findall(r"(\w+) \[vdso]", run("perf", "buildid-list", "-i", stored).stdout)
    stored.write_bytes(
        stored.read_bytes().replace(bytes.fromhex(build_id), b"vdso of another boot")
    )
    assert script(stored).stdout == before


# ---- Perf maps and jitdumps ----


@pytest.mark.portable
def test_a_perf_map_keeps_only_the_entries_that_are_used(tmp_path):
    chance, made, log = random.Random(2), Recording(), tmp_path / "perf-7.map"
    ranges = [
        (chance.randrange(0x10000, 0x14000, 16), chance.randrange(16, 96, 16)) for _ in range(400)
    ]
    lines = [f"{start:x} {size:x} entry {i}\n" for i, (start, size) in enumerate(ranges)]
    log.write_text("".join(lines) + "18000 10 never sampled\n")
    made.map(0x10000, 0x10000, "//anon")
    made.task(FORK, 8, 7)
    for address in range(0x10010, 0x14000, 16):
        made.sample(
            address, address, pid=chance.choice([7, 8])
        )  # A caller's is of the byte before.
    path = made.save(tmp_path)
    stored, truth = store(path), text_of(path)
    assert " entry " in truth and "[unknown]" in truth
    assert b"never sampled" not in stored.read_bytes()
    for pid in (7, 8):
        (tmp_path / f"perf-{pid}.map").write_text("10000 10000 false\n")
    assert text_of(stored) == text_of(store(stored, name="again.data")) == truth
    log.unlink()
    assert text_of(stored) == truth


def test_a_process_with_no_log_can_be_given_one_later(tmp_path):
    made = Recording()
    made.map(0x10000, 0x1000, "//anon")
    made.sample(0x10000)
    stored = store(made.save(tmp_path))
    assert "generated code has no names" in script(stored).stderr
    (tmp_path / "perf-7.map").write_text("10000 10 found\n")
    assert leaves(script(stored)) == ["found"]


def falsify(log):
    log.write_bytes(log.read_bytes().replace(b"first", b"FALSE").replace(b"toy.src", b"not.src"))


@pytest.mark.parametrize("way", ["reuse", "move"])
def test_a_jitdump_that_record_followed(tmp_path, way):
    need_sampling()
    path = tmp_path / "perf.data"
    unspool("record", "-N", "-e", "cpu-clock:u", TOY_JIT, "log", way, cwd=tmp_path)
    truth = text_of(path)
    inner = re.findall(r" (first|second)\+\S+ \S+\n  toy.src:\d", truth)
    assert inner == sorted(inner) and set(inner) == {"first", "second"}
    [dump] = tmp_path.glob("jit-*.dump")
    falsify(dump)
    assert text_of(path) == truth
    dump.unlink()
    assert text_of(path) == truth
    check_that_perf_reads(path)


@pytest.mark.parametrize(
    ("way", "clock"), [("move", "-k mono"), ("reuse", "-k mono"), ("reuse", "")]
)
def test_a_jitdump_that_export_read(tmp_path, way, clock):
    path = record(
        tmp_path, TOY_JIT, "log", way, options=f"{clock} {DWARF}", piped=True, cwd=tmp_path
    )
    stored, truth = store(path), script(path, "-F", "+srcline").stdout
    assert " second+" in truth
    live = tmp_path / "live.data"
    unspool("export", "-i", "-", "-o", live, input=path.read_bytes(), text=False)
    notes_only, [dump] = without_final_logs(live), tmp_path.glob("jit-*.dump")
    falsify(dump)
    assert text_of(live, has_other_clock=not clock) == truth
    assert script(notes_only, "-F", "+srcline").stdout == truth
    dump.unlink()
    assert script(notes_only, "-F", "+srcline").stdout == truth
    for copy in (stored, store(stored, name="again.data")):
        assert text_of(copy, has_other_clock=not clock) == truth


@pytest.fixture(scope="module")
def late_jit(tmp_path_factory):
    need_sampling()
    return compile_program(tmp_path_factory.mktemp("jit"), "buffering_jit.c", "gcc -O0")


def record_until_held(folder, command, held, then=lambda: None):
    """The JIT writes its log and exits only once the recorder has opened the path `held`."""
    path = folder / "perf.data"
    recording = [UNSPOOL, "record", "-N", "-e", "cpu-clock:u", "-o", path, *command]
    with subprocess.Popen(recording, cwd=folder, stdin=PIPE, stderr=PIPE) as recorder:

        def is_held():
            assert recorder.poll() is None
            descriptors = Path(f"/proc/{recorder.pid}/fd").iterdir()
            with suppress(OSError):  # One may be closed meanwhile.
                return any(re.fullmatch(held, os.readlink(each)) for each in descriptors)

        wait_until(is_held)
        then()
        recorder.communicate()
    assert recorder.returncode == 0
    samples = parse(text := script(path).stdout)
    generated = {f.name for s in samples for f in s.frames if f.module.endswith((".map", ".dump"))}
    assert generated == {"generated"} and " spin+" in text


@pytest.mark.parametrize("way", ["dump", "map", "map-at-exit"])
def test_a_log_that_is_written_at_exit_in_a_container_that_then_goes(tmp_path, late_jit, way):
    need_namespaces()
    inside = f"exec 3<{late_jit}; mount -t tmpfs none /tmp; cd /tmp; /dev/fd/3 {way} linger | cat"
    record_until_held(
        tmp_path, ["unshare", "--pid", "--fork", "--mount", "sh", "-c", inside], "/tmp"
    )


def test_a_log_that_is_deleted_before_it_is_written(tmp_path, late_jit):
    command = ["sh", "-c", f"{late_jit} dump linger | cat"]
    record_until_held(
        tmp_path, command, r".*\.dump", then=lambda: next(tmp_path.glob("jit-*.dump")).unlink()
    )


@pytest.mark.parametrize(
    ("prefix", "later"), [("", ["stored", "added"]), ("0x", ["anew", "added"])]
)
def test_the_log_of_a_process_that_runs_on_may_still_grow(tmp_path, prefix, later):
    """This very process stands for the runtime. Java writes "0x", and its whole map each time."""
    made, pid, code = Recording(), os.getpid(), id(object)
    release = padded(os.uname().release)
    ours = pack(FEATURE, words(OS_RELEASE) + struct.pack("<I", len(release)) + release + bytes(4))
    made.start = made.start.replace(PIPE_HEADER, PIPE_HEADER + ours)  # The first one counts.
    made.map(code, 32, "//anon", pid=pid)
    for address in (code, code + 16):
        made.sample(address, pid=pid)
    log = tmp_path / f"perf-{pid}.map"
    log.write_text(f"{prefix}{code:x} 10 stored\n")
    stored = store(made.save(tmp_path))
    log.write_text(f"{prefix}{code:x} 10 anew\n{prefix}{code + 16:x} 10 added\n")
    assert leaves(script(stored)) == later
    log.unlink()
    assert leaves(script(stored)) == ["stored", "[unknown]"]


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(tmp_path, flag):
    options = f"-k mono -F 199 {DWARF},32768"
    command = [need("node"), flag, PROGRAMS / "runtimes/busy.js", "400"]
    path = record(tmp_path, *command, options=options, piped=True, cwd=tmp_path)
    truth = script(path, "-F", "+srcline").stdout
    [log] = {Path(found) for found in re.findall(r"fibonacci .* \((/.*)\)\n", truth)}
    try:
        stored = store(path)
        unspool(
            "export", "-i", "-", "-o", tmp_path / "live.data", input=path.read_bytes(), text=False
        )
        log.write_bytes(log.read_bytes().replace(b"fibonacci", b"falsehood"))
        assert script(stored, "-F", "+srcline").stdout == truth
    finally:
        log.unlink()
    for each in (stored, tmp_path / "live.data"):
        assert script(each, "-F", "+srcline").stdout == truth


# ---- Damage ----

OF_SEVEN = entry(LOG, 7, 0, "/tmp/perf-7.map")
SOUND = OF_SEVEN + entry(CODE, 0, 0x10000, 16, "sound")
DAMAGE = {
    "code of no log": entry(CODE, 0, 0x10010, 16, "false"),
    "a name with no end": OF_SEVEN + entry(CODE, 0, 0x10010, 16, b"false"),
    "a line cut short": OF_SEVEN + entry(CODE, 0, 0x10010, 16, "false", 0, 3, b"file"),
    "a size past the note": OF_SEVEN + entry(CODE, 0, 0x10010, 16, "false")[:-1],
    "a move of no code": OF_SEVEN + entry(MOVE, 0, 0x10010, 16, 0x10000, 0),
    "a symbol cut short": entry(SYMBOL, "[vdso]", 5),
    "too many logs": b"".join(entry(LOG, 7, 0, f"/{i}") for i in range(64)),
}


def read_with_notes(folder, *notes):
    made = Recording()
    made.map(0x10000, 0x1000, "//anon")
    made.records += [note(NAMES, data) for data in notes]
    made.records += [note(999, b"a later kind"), pack(NOTE, bytes(72))]
    made.sample(0x10000)
    made.sample(0x10010)
    return script(made.save(folder))


@pytest.mark.portable
@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_names_are_left_out(tmp_path, damage):
    done = read_with_notes(tmp_path, SOUND, DAMAGE[damage])
    assert leaves(done) == ["sound", "[unknown]"]
    assert "some of its stored names are damaged or too many" in done.stderr


def test_entries_of_later_kinds_are_skipped(tmp_path):
    moved = entry(99, "new") + entry(MOVE, 0, 0x10010, 16, 0x10000, 0, "a later field")
    done = read_with_notes(tmp_path, SOUND + moved)
    assert leaves(done) == ["[unknown]", "sound"] and "warning" not in done.stderr


def test_a_file_that_is_cut_within_its_names(tmp_path):
    made = Recording()
    made.map(0x10000, 0x1000, "//anon")
    made.sample(0x10000)
    (tmp_path / "perf-7.map").write_text("10000 10 from the log\n")
    stored = store(made.save(tmp_path))
    stored.write_bytes(stored.read_bytes()[:-3])
    done = script(stored)
    assert leaves(done) == ["from the log"] and "stored names are damaged" in done.stderr
