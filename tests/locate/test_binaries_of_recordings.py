"""Which file is taken for a recorded binary, and what is said when none names it."""

import os
import re
import shutil
import struct

import pytest
from binaries import WHOLE, build, build_id, debug_file, loader_of, patched, shifted, stripped
from perf_data import BUILD_ID, IN_USER, MMAP2, Recording, pack, padded, words
from recordings import (
    DWARF,
    names,
    need_sampling,
    parse,
    record,
    samples_of,
    script,
    stacks_ending_in,
)
from support import run, symbol_address, unspool

NO_ID = "-Wl,--build-id=none"
MILLISECONDS = "80"
UNCACHED = f"{DWARF} -N -F 2000 --no-bpf-event"


def record_ours(output, *command, options=(), **run_options):
    need_sampling()
    words = ["-e", "cpu-clock:u", "-F", "2000", "-o", output, *options, "--", *command]
    return unspool("record", *words, cwd=output.parent, **run_options)


def warnings_in(stderr):
    """All but that of lost samples, which any recorder may give on a busy machine."""
    return [line for line in stderr.splitlines() if "warning" in line and "dropped" not in line]


def leaves(path, *options):
    """The names in which the program's own samples were taken, in order, each run once."""
    frames = [sample.frames[0] for sample in samples_of(path, *options)]
    own = [f.name for f in frames if f.module.endswith("/program") and "@plt" not in f.name]
    often = [name for name in own if own.count(name) > 10]
    return [name for i, name in enumerate(often) if not i or name != often[i - 1]]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="module")
def orphan(tmp_path_factory, program):
    """A stored recording of a stripped binary that is gone."""
    folder = tmp_path_factory.mktemp("orphan")
    shipped = stripped(program, folder / "program")
    record_ours(folder / "out.data", shipped, MILLISECONDS, options=["-N"])
    shipped.unlink()
    return folder / "out.data"


# ---- Another layout ----


@pytest.fixture(scope="module", params=[("-no-pie", patched), ("-pie", shifted)])
def rearranged(request, tmp_path_factory):
    """A build, and perf's recording of a copy that has another layout and is gone."""
    folder = tmp_path_factory.mktemp("rearranged")
    flags, rearrange = request.param
    built = build(folder / "built", flags)
    shipped = rearrange(built, folder / "shipped/program")
    path = record(folder, shipped, MILLISECONDS, options=f"{UNCACHED} --buildid-all")
    shipped.unlink()
    return built, path


def test_a_binary_of_another_layout(rearranged):
    built, path = rearranged
    assert stacks_ending_in(samples_of(path, "--symfs", built.parent), "hot") == [WHOLE]


def test_a_cached_binary_of_another_layout(rearranged):
    built, path = rearranged
    run("perf", "buildid-cache", "--add", built)
    assert stacks_ending_in(samples_of(path), "hot") == [WHOLE]


def test_a_debug_file_of_another_layout(tmp_path, rearranged):
    built, path = rearranged
    debug_file(built, tmp_path / "any name")
    assert stacks_ending_in(samples_of(path, "--debug-dir", tmp_path), "hot") == [WHOLE]


def test_a_mapping_that_fits_no_segment_gets_no_name(tmp_path, program):
    recording = Recording()
    recording.map(0x7F0000000000, 0x2000, program, offset=0x7000)
    recording.sample(0x7F0000000100)
    done = script(recording.save(tmp_path))
    assert [names(sample) for sample in parse(done.stdout)] == [["[unknown]"]]
    assert f"{program} (its layout does not match)" in done.stderr


def test_a_made_up_mapping_may_run_past_its_segment(tmp_path, program):
    """As perf inject's do, which take in the unwind table after the code."""
    recording, hot = Recording(), symbol_address(program, "hot")
    recording.map(0x7F0000000000, 0x10000, program, offset=hot)
    recording.sample(0x7F0000000000)
    assert [names(sample) for sample in samples_of(recording.save(tmp_path))] == [["hot"]]


def test_a_program_that_is_rearranged_between_two_runs(tmp_path):
    built = build(tmp_path, "-no-pie")
    run("patchelf", "--set-rpath", "/nowhere", "--output", tmp_path / "next", built)
    command = f"./program {MILLISECONDS}; chmod +x next; mv next program; ./program {MILLISECONDS}"
    record_ours(tmp_path / "out.data", "sh", "-c", command)
    assert leaves(tmp_path / "out.data") == ["hot"]


# ---- Another architecture ----


@pytest.mark.parametrize(
    ("compiler", "start"),
    [
        ("i686-linux-gnu-gcc", 0x7F0000000000),
        ("aarch64-linux-gnu-gcc", 0x7F0000000000),
        ("gcc", 0xF7000000),
    ],
)
def test_a_file_of_another_architecture(tmp_path, compiler, start):
    library = build(tmp_path / "root", "-shared -fPIC", "library.so", compiler)
    recording = Recording()
    recording.map(start, 0x10000, "/system/lib/library.so")
    recording.sample(start + symbol_address(library, "hot"))
    done = script(recording.save(tmp_path), "--symfs", library.parent)
    assert [names(sample) for sample in parse(done.stdout)] == [["[unknown]"]]
    assert f"{library} (it is for another platform)" in done.stderr


@pytest.mark.parametrize(
    ("compiler", "name"), [("gcc", "hot"), ("i686-linux-gnu-gcc", "[unknown]")]
)
def test_a_low_mapping_of_a_64_bit_process(tmp_path, compiler, name):
    """Android's runtime loads its boot image at such an address."""
    library = build(tmp_path / "root", "-shared -fPIC", "library.so", compiler)
    recording = Recording()
    recording.map(0x7F0000000000, 0x1000, "/system/bin/linker64")
    recording.map(0x70000000, 0x10000, "/system/lib/library.so")
    recording.sample(0x70000000 + symbol_address(library, "hot"))
    done = script(recording.save(tmp_path), "--symfs", library.parent)
    assert [names(sample) for sample in parse(done.stdout)] == [[name]]


@pytest.mark.parametrize(("name", "is_used"), [("library.so", False), ("library.dll", True)])
def test_a_file_of_another_system(tmp_path, name, is_used):
    """Only Wine maps a PE, and under a name of Windows."""
    (source := tmp_path / "library.c").write_text("int hot(int x) { return x + 1; }")
    run("x86_64-w64-mingw32-gcc", "-shared", source, "-o", tmp_path / name)
    recording = Recording()
    recording.map(0x7F0000000000, 0x10000, f"/system/lib/{name}")
    recording.sample(0x7F0000001000)
    done = script(recording.save(tmp_path), "--symfs", tmp_path)
    assert ("(it is for another platform)" not in done.stderr) == is_used


# ---- Binaries that change while they are recorded ----

REPLACEMENTS = ["mv next program", "cp next program", "rm program; cp -p next program"]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two programs with no build id that differ only in a name."""
    folder = tmp_path_factory.mktemp("twins")
    build(folder, f"{NO_ID} -DHOT=old")
    build(folder, f"{NO_ID} -DHOT=new", "next")
    return folder


@pytest.mark.parametrize("replace", REPLACEMENTS)
def test_a_binary_with_no_build_id_that_is_replaced(tmp_path, twins, replace):
    """Whether the recorder sees the first file before it goes depends on the machine's load."""
    shutil.copytree(twins, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "out.data"
    record_ours(path, "sh", "-c", f"./program {MILLISECONDS}; {replace}; ./program {MILLISECONDS}")
    assert leaves(path) == ["[unknown]", "new"]
    assert re.search("not the file that was recorded|replaced while", script(path).stderr)
    assert leaves(path, "--symfs", twins)[0] == "old"


@pytest.mark.parametrize("replace", REPLACEMENTS)
def test_a_profile_never_has_the_names_of_a_replacement(tmp_path, twins, replace):
    shutil.copytree(twins, tmp_path, dirs_exist_ok=True)
    done = record_ours(tmp_path / "out.folded", "sh", "-c", f"./program {MILLISECONDS}; {replace}")
    text = (tmp_path / "out.folded").read_text()
    assert ";new" not in text
    assert ";main;old " in text or "it was replaced while recording" in done.stderr


def test_a_copy_of_a_binary_with_no_build_id_is_as_good(tmp_path, twins):
    shutil.copy(twins / "program", tmp_path)
    record_ours(tmp_path / "out.data", "./program", MILLISECONDS)
    shutil.copy(twins / "program", tmp_path / "copy").replace(tmp_path / "program")
    assert leaves(tmp_path / "out.data") == ["old"]
    assert warnings_in(script(tmp_path / "out.data").stderr) == []
    assert " old+0x" in run("perf", "script", "-i", tmp_path / "out.data").stdout


def test_a_replacement_of_the_same_size_and_time(tmp_path, twins):
    shutil.copytree(twins, tmp_path, dirs_exist_ok=True)
    record_ours(tmp_path / "out.data", "./program", MILLISECONDS)
    shutil.copystat(tmp_path / "program", tmp_path / "next")
    (tmp_path / "next").replace(tmp_path / "program")
    assert leaves(tmp_path / "out.data") == ["[unknown]"]


def test_a_file_in_another_folder_needs_the_recorded_code(tmp_path):
    built = build(tmp_path / "built", NO_ID)
    other = build(tmp_path / "other", f"{NO_ID} -DHOT=new -O0")
    shipped, path = stripped(built, tmp_path / "program"), tmp_path / "out.data"
    record_ours(path, shipped, MILLISECONDS)
    shipped.unlink()
    for option in ("--symfs", "--debug-dir"):
        assert leaves(path, option, built.parent) == ["hot"]
        assert leaves(path, option, other.parent) == ["[unknown]"]
        assert "its code is not what was recorded" in script(path, option, other.parent).stderr


@pytest.mark.parametrize("flags", [NO_ID, ""])
@pytest.mark.parametrize("replace", ["cp next program", "rm program; cp next program"])
def test_a_binary_that_keeps_its_inode_while_perf_records(tmp_path, flags, replace):
    build(tmp_path, f"{flags} -DHOT=old")
    build(tmp_path, f"{flags} -DHOT=new", "next")
    if "rm" in replace and run("lsattr", "-v", tmp_path / "next", status=None).returncode:
        replace = "mv next program"  # This file system does not show generations of inodes.
    command = f"./program {MILLISECONDS}; {replace}"
    path = record(tmp_path, "sh", "-c", command, options=UNCACHED, cwd=tmp_path)
    assert re.search("/program.*it was (replaced|overwritten|written)", script(path).stderr)


@pytest.mark.parametrize("flags", [NO_ID, ""])
def test_a_binary_that_is_made_and_then_run_while_perf_records(tmp_path, flags):
    build(tmp_path, flags, "next")
    command = f"cp next program; ./program {MILLISECONDS}"
    path = record(tmp_path, "sh", "-c", command, options=UNCACHED, cwd=tmp_path)
    assert leaves(path) == ["hot"]
    assert "/program" not in script(path).stderr


@pytest.mark.parametrize("flags", [NO_ID, ""])
def test_a_binary_that_is_replaced_while_perf_records(tmp_path, flags):
    build(tmp_path, f"{flags} -DHOT=old")
    build(tmp_path, f"{flags} -DHOT=new", "next")
    command = f"./program {MILLISECONDS}; mv next program"
    path = record(tmp_path, "sh", "-c", command, options=UNCACHED, cwd=tmp_path)
    assert "it was replaced while recording" in script(path).stderr
    assert flags == "" or leaves(path) == ["[unknown]"]


def test_a_stored_file_does_not_give_a_replaced_binary_its_successors_names(tmp_path):
    build(tmp_path, "-DHOT=old")
    build(tmp_path, "-DHOT=new", "next")
    command = f"./program {MILLISECONDS}; mv next program; ./program {MILLISECONDS}"
    path = record(tmp_path, "sh", "-c", command, options=f"{UNCACHED} -B", cwd=tmp_path)
    unspool("export", "-i", path, "-o", stored := tmp_path / "stored.data")
    assert leaves(path) == ["[unknown]", "new"]
    assert re.search("/program: .*(inode|replaced)", script(stored).stderr)


def with_files_at_one_path(folder, path, files, listed):
    """Each file is run at `path`, with its own inode. The header lists the ids of `listed`."""
    made = Recording()
    for pid, file in enumerate(files, 7):
        body = struct.pack("<ii", pid, pid) + words(0x401000, 0x8000, 0x1000, 0, file.stat().st_ino)
        made.add(MMAP2, body + struct.pack("<QII", 0, 5, 2) + padded(str(path)), pid=pid)
        made.sample(symbol_address(file, file.name) + 1, pid=pid)
    saved = made.save_as_file(folder, 128)
    contents = bytearray(saved.read_bytes())
    contents[72] = 1 << 2  # The feature of build ids.
    fields = [struct.pack("<i24s", -1, bytes.fromhex(build_id(file))) for file in listed]
    ids = b"".join(pack(BUILD_ID, field + padded(str(path)), IN_USER) for field in fields)
    saved.write_bytes(contents + words(len(contents) + 16, len(ids)) + ids)
    return saved


def test_one_path_with_other_files_in_containers(tmp_path):
    ours, theirs = (build(tmp_path, f"-no-pie -DHOT={name}", name) for name in ("ours", "theirs"))

    def read(files, listed):
        done = script(with_files_at_one_path(tmp_path, ours, files, listed))
        return names(parse(done.stdout)[0]), f"several files had the path {ours}," in done.stderr

    assert read([ours, ours], listed=[ours, ours]) == (["ours"], False)
    assert read([ours, theirs], listed=[ours, theirs]) == (["ours"], True)
    # Once the container has gone, perf reads the host's file for both.
    assert read([ours, theirs], listed=[ours, ours]) == (["ours"], True)


def once_opened(command):
    """A script that runs the program, and then waits until the recorder has its own copy."""
    is_copied = "grep -q 'r--p.*/tmp/.*(deleted)' /proc/$PPID/maps"
    wait = f"for i in $(seq 3000); do {is_copied} && break; sleep 0.1; done"
    return ["sh", "-c", f"./program {MILLISECONDS}; {wait}; {command}"]


@pytest.mark.parametrize("command", ["strip program", "cp /bin/true program"])
def test_a_command_that_spoils_its_own_binary(tmp_path, program, command):
    shutil.copy(program, tmp_path)
    record_ours(tmp_path / "out.folded", *once_opened(command))
    assert ";_start;" in (text := (tmp_path / "out.folded").read_text()) and ";main;hot " in text
    shutil.copy(program, tmp_path)
    record_ours(tmp_path / "out.data", *once_opened(command))
    assert stacks_ending_in(samples_of(tmp_path / "out.data"), "hot") == [WHOLE]


@pytest.mark.parametrize("flags", ["", NO_ID])
def test_a_program_that_was_started_by_its_loader(tmp_path, flags):
    built = build(tmp_path, flags)
    record_ours(tmp_path / "out.data", loader_of(built), "./program", MILLISECONDS)
    assert stacks_ending_in(samples_of(tmp_path / "out.data"), "hot") == [WHOLE]


# ---- Other files of the same build ----


@pytest.mark.parametrize("name", ["anything", ".debug"])
@pytest.mark.parametrize("make", [shutil.copy, debug_file])
def test_any_name_in_a_debug_folder(tmp_path, program, orphan, make, name):
    make(program, tmp_path / name)
    done = script(orphan, "--debug-dir", tmp_path)
    assert stacks_ending_in(parse(done.stdout), "hot") == [WHOLE]
    assert warnings_in(done.stderr) == []


def test_a_stripped_copy_does_not_hide_a_better_file(tmp_path, program, orphan):
    run("perf", "buildid-cache", "--add", stripped(program, tmp_path / "copy/program"))
    shutil.copy(program, tmp_path / "anything")
    assert leaves(orphan) == ["[unknown]"]
    assert leaves(orphan, "--debug-dir", tmp_path) == ["hot"]


# ---- perf's cache ----


def cached():
    lines = run("perf", "buildid-cache", "-l").stdout.splitlines()
    return dict(line.split(" ", 1) for line in lines)


def test_the_cache_has_perfs_layout(tmp_path, program, private_home):
    own = shutil.copy(program, tmp_path)
    record_ours(tmp_path / "out.data", own, MILLISECONDS)
    identity = build_id(program)
    link = private_home / ".debug/.build-id" / identity[:2] / identity[2:]
    ours = os.readlink(link)
    assert cached()[identity] == own
    os.remove(own)
    assert " hot+0x" in run("perf", "script", "-i", tmp_path / "out.data").stdout

    run("perf", "buildid-cache", "--purge-all")
    assert cached() == {}
    run("perf", "buildid-cache", "--add", shutil.copy(program, tmp_path))
    assert os.readlink(link) == ours


def test_the_cache_of_the_first_release_is_read_and_mended(tmp_path, program, orphan, private_home):
    identity = build_id(program)
    folder = private_home / ".debug/.build-id" / identity[:2] / identity[2:]
    folder.mkdir(parents=True)
    shutil.copy(program, folder / "elf")
    assert leaves(orphan) == ["hot"]
    shipped = stripped(program, tmp_path / "program")
    record_ours(tmp_path / "out.data", shipped, MILLISECONDS)
    assert cached()[identity] == str(shipped)
    assert leaves(orphan) == ["hot"]


def test_a_better_file_replaces_a_cached_one(tmp_path, program, orphan):
    run("perf", "buildid-cache", "--add", stripped(program, tmp_path / "program"))
    record_ours(tmp_path / "out.data", program, MILLISECONDS)
    assert leaves(orphan) == ["hot"]


# ---- What is said of missing names ----


def test_binaries_with_no_names_and_their_shares(tmp_path, program):
    files = {
        program: 49,
        stripped(program, tmp_path / "stripped"): 30,
        tmp_path / "gone": 20,
        tmp_path / "rare": 1,
    }
    recording, address = Recording(), symbol_address(program, "hot")
    for number, (path, percentage) in enumerate(files.items(), 1):
        recording.map(number << 40, 0x10000, path)
        for _ in range(10 * percentage):
            recording.sample((number << 40) + address)
    path = recording.save(tmp_path)

    def said(*options):
        errors = unspool("export", "-i", path, *options).stderr
        pattern = r"([\d.]+)% of the samples have no name, in \S+/(\w+).*pass (\S+)"
        return re.findall(pattern, errors)

    both = [("30.0", "stripped", "--debug-dir"), ("20.0", "gone", "--symfs")]
    for name in ("out.folded", "out.pb.gz", "out.data"):
        assert said("-o", tmp_path / name) == both
    assert said("-o", tmp_path / "out.folded", "--debug-dir", program.parent) == both[1:]


@pytest.mark.parametrize("name", ["out.data", "out.folded"])
def test_record_says_what_has_no_names(tmp_path, program, name):
    shipped = stripped(program, tmp_path / "program")
    errors = record_ours(tmp_path / name, shipped, MILLISECONDS).stderr
    said = f"no name, in {shipped} (build id {build_id(program)}): it is stripped"
    assert errors.count(said) == 1


# ---- The vdso, and signal trampolines ----


@pytest.mark.parametrize(
    ("compiler", "trampoline"),
    [("i686-linux-gnu-gcc", "__kernel_sigreturn"), ("gcc", "__restore_rt")],
)
def test_a_signal_handler_returns_to_a_named_trampoline(tmp_path, compiler, trampoline):
    """The 32-bit one is in a vdso that only the running kernel has."""
    path = record(tmp_path, build(tmp_path, compiler=compiler), "signal", options=UNCACHED)
    [stack] = stacks_ending_in(samples_of(path), "hot")
    assert stack[:3] == ["hot", "on_signal", trampoline]
    assert (stack[-4], stack[-1]) == ("main", "_start")
