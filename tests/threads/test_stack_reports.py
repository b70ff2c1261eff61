"""What `unspool stack` says of a dump besides its stacks, and many dumps in one run."""

import json
import os
import shutil
import struct
import subprocess

import pytest
from binaries import build_id
from minidump import CRASHPAD_INFO, Minidump
from support import compile_program, library, run, unspool
from symbol_files import BASE, ID, MODULES, STACK, dump_of_stack, dump_symbols, write_symbols

from threads import CRASHED, build_threads, core_of, own_functions


def report_of(*arguments, **options):
    return json.loads(unspool("stack", "--json", *arguments, **options).stdout)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_threads(tmp_path_factory.mktemp("threads"))


@pytest.fixture(scope="module")
def cores(tmp_path_factory, program):
    ways = ["abort", "write", "call", "write"]
    return [core_of(tmp_path_factory.mktemp(way), program, way) for way in ways]


# ---- The crash and the system ----


def test_a_core(program, cores):
    report = report_of(cores[1])
    thread = report["threads"][0]["id"]
    (main,) = [t["id"] for t in report["threads"] if "main" in own_functions(t)]
    crash = {"thread": thread, "reason": "SIGSEGV", "detail": "SEGV_MAPERR", "address": "0x0"}
    assert (report["crash"], report["pid"]) == (crash, main)
    assert (report["system"]["os"], report["system"]["arch"]) == ("Linux", "x86_64")
    modules = {module["name"]: module for module in report["modules"]}
    assert modules.keys() - {"[vdso]"} == {"threads", "libc.so.6", "ld-linux-x86-64.so.2"}
    for name, state, file in [
        ("threads", "lines", program),
        ("ld-linux-x86-64.so.2", "unused", library("ld-linux-x86-64.so.2")),
    ]:
        assert (modules[name]["symbols"], modules[name]["code_id"]) == (state, build_id(file))
    leaf = report["threads"][0]["frames"][0]
    assert int(modules["threads"]["base"], 16) == int(leaf["address"], 16) - int(leaf["offset"], 16)

    text = unspool("stack", cores[1]).stdout
    assert f"\n\nCrash: SIGSEGV (SEGV_MAPERR) at 0x0 in thread {thread}\nSystem: Linux, x86" in text
    assert f" lines      {program} ({build_id(program)})\n" in text


def test_a_signal_that_was_sent_has_no_address(cores):
    crash = report_of(cores[0])["crash"]
    assert (crash["reason"], crash["detail"], crash["address"]) == ("SIGABRT", "SI_TKILL", None)


@pytest.mark.parametrize("compiler", ["gcc", "i686-linux-gnu-gcc -static"])
def test_the_address_of_a_fault(tmp_path, compiler):
    source = "int main(void) { return *(volatile int *)0x1234; }"
    run(*compiler.split(), "-xc", "-", "-o", tmp_path / "faults", input=source)
    assert report_of(core_of(tmp_path, tmp_path / "faults"))["crash"]["address"] == "0x1234"


def small_dump(platform, processor="x86_64", **system):
    dump = Minidump()
    dump.set_system(platform, processor, **system)
    dump.add_module("/nowhere/app", BASE, 1 << 16, time_stamp=0xABC)
    dump.add_thread(7, STACK, [BASE + 1, BASE + 2])
    return dump


@pytest.mark.parametrize(
    ("platform", "exception", "expected"),
    [
        ("windows", (0xC0000005, 0, 9, [1, 0x45]), "EXCEPTION_ACCESS_VIOLATION (write) at 0x45"),
        ("windows", (0xC0000005, 0, 9, []), "EXCEPTION_ACCESS_VIOLATION"),
        ("windows", (0xC0000094, 0, 9, []), "EXCEPTION_INT_DIVIDE_BY_ZERO at 0x9"),
        (
            "windows",
            (0xC0000409, 1, 9, [7]),
            "STATUS_STACK_BUFFER_OVERRUN (FAST_FAIL_FATAL_APP_EXIT) at 0x9",
        ),
        ("windows", (0xE06D7363, 1, 9, []), "exception 0xe06d7363 (a C++ exception) at 0x9"),
        ("macos", (1, 1, 0x45, []), "EXC_BAD_ACCESS (KERN_INVALID_ADDRESS) at 0x45"),
        ("macos", (1, 13, 0, []), "EXC_BAD_ACCESS (EXC_I386_GPFLT)"),
        ("macos", (5, 0x10002, 9, []), "EXC_SOFTWARE (SIGABRT) at 0x9"),
        ("macos", (0, 0, 9, [10, 6 << 24, 0]), "EXC_CRASH (SIGABRT)"),
        ("android", (11, 9, 0x45, []), "SIGSEGV (SEGV_MTESERR) at 0x45"),
        ("linux", (8, 1, 9, []), "SIGFPE (FPE_INTDIV) at 0x9"),
        ("linux", (11, 0x80, 0, []), "SIGSEGV (SI_KERNEL)"),
        ("linux", (11, 2**32 - 6, 4242, []), "SIGSEGV (SI_TKILL)"),
        ("linux", (11, 0, 0x45, []), "SIGSEGV (SI_USER or unknown) at 0x45"),
    ],
)
def test_reasons(tmp_path, platform, exception, expected):
    dump = small_dump(platform)
    dump.set_exception(7, *exception)
    text = unspool("stack", dump.save(tmp_path / "a.dmp")).stdout
    assert f"\nCrash: {expected} in thread 7\n" in text


def test_addresses_that_a_minidump_records_wrongly(tmp_path):
    dump = small_dump("windows", "x86")
    dump.set_exception(7, 0xC0000005, 0, 9, [0, 0xFFFF_FFFF_8000_0000])
    assert report_of(dump.save(tmp_path / "a.dmp"))["crash"]["address"] == "0x80000000"
    dump = small_dump("linux")
    dump.streams[CRASHPAD_INFO] = bytes(52)
    dump.set_exception(7, 11, 0, 4242)
    crash = report_of(dump.save(tmp_path / "a.dmp"))["crash"]
    assert (crash["detail"], crash["address"]) == ("SI_USER", None)


@pytest.mark.parametrize(
    ("platform", "numbers", "text", "expected"),
    [
        ("windows", (6, 1, 7601), "Service Pack 1", ("Windows", "6.1.7601 Service Pack 1")),
        ("macos", (14, 2, 1), "23C71", ("macOS", "14.2.1 23C71")),
        ("linux", (0, 0, 0), "Linux 6.1.0-9 #1 SMP", ("Linux", "6.1.0-9 #1 SMP")),
        ("android", (6, 1, 0), "6.1.0-9 #1\nSMP", ("Android", "6.1.0-9 #1\nSMP")),
        ("linux", (0, 0, 0), "", ("Linux", None)),
    ],
)
def test_systems(tmp_path, platform, numbers, text, expected):
    dump = small_dump(platform, "arm64", version=numbers, text=text, processors=8)
    struct.pack_into("<I", dump.data, 20, 1_700_000_000)
    report = report_of(dump.save(tmp_path / "a.dmp"))
    assert tuple(report["system"].values()) == (*expected, "aarch64", 8)
    assert (report["crash"], report["time"]) == (None, 1_700_000_000)
    assert report["modules"][0]["code_id"] == ("00000ABC10000" if platform == "windows" else None)
    shown = " ".join(filter(None, expected)).replace("\n", "?")
    lines = f"\n\nSystem: {shown}, aarch64, 8 processors\nTime: 2023-11-14 22:13:20 UTC\n"
    assert lines in unspool("stack", tmp_path / "a.dmp").stdout


def test_the_states_of_symbols(tmp_path, program):
    path = tmp_path / "copy"
    shutil.copy(program, path)
    core = core_of(tmp_path, path, "write")

    def state():
        (module,) = [m for m in report_of(core)["modules"] if m["name"] == "copy"]
        return module["symbols"], module["file"]

    assert state() == ("lines", str(path))
    run("strip", "-g", path)
    assert state() == ("names", str(path))
    run("strip", path)
    assert state() == ("stripped", str(path))
    shutil.copy(library("libm.so.6"), path)
    assert state() == ("mismatched", None)
    path.write_text("junk")
    assert state() == ("unreadable", None)
    path.unlink()
    assert state() == ("missing", None)


@pytest.mark.parametrize("platform", MODULES)
def test_the_states_of_symbols_in_a_store(tmp_path, platform):
    dump = dump_of_stack(tmp_path / "a.dmp", platform, "x86_64", BASE + 0x1004, [0])
    store = tmp_path / "store: not a regular file"  # Words in a path must not pass for a cause.
    folder = store / ("app.pdb" if platform == "windows" else "app")
    other_id = ID.replace("F0", "F1", 1)

    def state():
        return report_of("--debug-dir", folder.parent, dump)["modules"][0]["symbols"]

    path = write_symbols(folder / ID / "app.sym", "FUNC 1000 10 0 crash\n", MODULES[platform])
    assert state() == "names"
    path.write_text(path.read_text().replace(ID, other_id))
    assert state() == "mismatched"
    path.write_text("junk")
    assert state() == "unreadable"
    path.parent.rename(folder / other_id)
    assert state() == "missing"


# ---- Many dumps ----


def test_each_dump_is_shown_as_it_is_alone(tmp_path, program, cores):
    (bad := tmp_path / "bad").write_bytes(b"MDMP")
    paths = [cores[0], bad, cores[1], tmp_path / "absent", cores[2]]
    done = unspool("stack", *paths, status=1)
    assert done.stdout == "\n".join(
        f"Dump {core}\n\n{unspool('stack', core).stdout}" for core in cores[:3]
    )
    errors = [line.removeprefix("unspool: ") for line in done.stderr.splitlines()]
    entries = report_of(*paths, status=1)["dumps"]
    assert entries[::2] == [{"path": str(core)} | report_of(core) for core in cores[:3]]
    assert [(entry["path"], entry["error"]) for entry in entries[1::2]] == [
        (str(path), error) for path, error in zip(paths[1::2], errors, strict=True)
    ]


def test_which_operands_are_dumps(tmp_path, program, cores):
    def paths_in(*arguments, **options):
        return [entry["path"] for entry in report_of(*arguments, **options)["dumps"]]

    two = [str(core) for core in cores[:2]]
    assert paths_in(*two) == paths_in(program, *two) == two
    assert own_functions(report_of(program, cores[1])["threads"][0]) == CRASHED
    with subprocess.Popen(["cat", cores[0]], stdout=subprocess.PIPE) as cat:
        assert paths_in("-", two[1], stdin=cat.stdout) == ["-", two[1]]

    assert "holds no core or minidump" in unspool("stack", tmp_path, status=1).stderr
    (tmp_path / "notes.txt").write_text("not a dump")
    os.mkfifo(tmp_path / "pipe.dmp")
    (empty := tmp_path / "10 empty.DMP").touch()
    (unnamed := tmp_path / "9").symlink_to(cores[0])
    assert paths_in(tmp_path, status=1) == [str(unnamed), str(empty)]
    assert paths_in(empty, two[0], status=1) == [str(empty), two[0]]


def test_what_is_loaded_is_shared_and_a_missing_file_is_told_once(tmp_path, cores):
    """A debug file is sought when its module is first used, so a wrong one is warned of once."""
    built = compile_program(tmp_path, "recursions.c", "gcc -O0 -g")
    run("objcopy", "--only-keep-debug", built, tmp_path / "linked.debug")
    run("objcopy", "-g", "--add-gnu-debuglink=linked.debug", built, cwd=tmp_path)
    with open(tmp_path / "linked.debug", "ab") as file:
        file.write(b"another checksum")
    core = core_of(tmp_path, built, 1, 2, 0)
    assert unspool("stack", core, core, core).stderr.count("linked.debug: not used") == 1
    built.unlink()
    assert unspool("stack", core, core, core).stderr.count("no usable file was found") == 1


def test_a_gzipped_symbol_file_serves_many_dumps(tmp_path, program):
    path = shutil.copy(program, tmp_path / "copy")
    symbols = dump_symbols(tmp_path / "store", path)
    run("gzip", symbols)
    cores = []
    for way in ["write", "abort"]:
        (tmp_path / way).mkdir()
        cores.append(core_of(tmp_path / way, path, way))
    path.unlink()
    store = ["--debug-dir", tmp_path / "store"]
    alone = [{"path": str(core)} | report_of(*store, core) for core in cores]
    assert report_of(*store, *cores)["dumps"] == alone
    (module,) = [module for module in alone[0]["modules"] if module["name"] == "copy"]
    found = [module[key] for key in ("symbols", "debug_id", "file", "debug_file")]
    assert found == ["lines", symbols.parent.name, None, f"{symbols}.gz"]


def test_two_builds_of_one_path_are_kept_apart(tmp_path):
    cores = []
    for name in ["first", "second"]:
        (folder := tmp_path / name).mkdir()
        source = f"void {name}(void) {{ *(volatile int *)0 = 0; }} int main(void) {{ {name}(); }}"
        run("gcc", "-xc", "-", "-o", tmp_path / "app", input=source)
        cores.append(core_of(folder, tmp_path / "app"))
        shutil.move(tmp_path / "app", cores[-1].parent)
    leaves = [dump["threads"][0]["frames"][0] for dump in report_of(*cores, *cores)["dumps"]]
    assert [leaf["function"] for leaf in leaves] == ["first", "second"] * 2


def test_grouping_by_crash(tmp_path, cores):
    report = report_of("--by-crash", *cores, tmp_path / "absent", status=1)
    assert [(group["count"], group["reason"], group["dumps"]) for group in report["groups"]] == [
        (2, "SIGSEGV", [str(cores[1]), str(cores[3])]),
        (1, "SIGABRT", [str(cores[0])]),
        (1, "SIGSEGV", [str(cores[2])]),
    ]
    assert report["groups"][0]["frames"] == report_of(cores[1])["threads"][0]["frames"]
    assert [error["path"] for error in report["errors"]] == [str(tmp_path / "absent")]

    frames = unspool("stack", cores[1]).stdout.split("\n\n")[0].split("\n", 1)[1]
    assert unspool("stack", "--by-crash", *cores).stdout.startswith(
        f"2 dumps: SIGSEGV\n{frames}\n  in {cores[1]}\n  in {cores[3]}\n\n1 dump: SIGABRT\n"
    )


def test_the_depth_of_a_recursion_does_not_split_a_group(tmp_path_factory):
    program = compile_program(tmp_path_factory.mktemp("deep"), "recursions.c", "gcc -O0 -g")
    cores = [core_of(tmp_path_factory.mktemp("deep"), program, 1, n, 0) for n in (100, 300)]
    assert [group["count"] for group in report_of("--by-crash", *cores)["groups"]] == [2]


def test_frames_with_no_names_are_grouped_by_their_offsets(tmp_path):
    for name, base, offset in [("a", BASE, 1), ("b", 2 * BASE, 1), ("c", BASE, 3)]:
        dump = Minidump()
        dump.set_system("windows", "x86_64")
        dump.add_module(f"C:\\{name}\\app.exe", base, 1 << 16)
        dump.add_thread(7, STACK, [base + offset, base + 2])
        dump.save(tmp_path / f"{name}.dmp")
    assert [group["count"] for group in report_of("--by-crash", tmp_path)["groups"]] == [2, 1]
