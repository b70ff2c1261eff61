"""`unspool stack MINIDUMP`: from Wine, Crashpad and Breakpad, and made here for other systems."""

import json
import os
import re
import struct
import tarfile
import uuid
from functools import reduce
from operator import xor
from pathlib import Path

import pytest
from minidump import LINUX_STATUS, MEMORY, MODULES, THREADS, Minidump
from support import ROOT, line_of, run, unavailable, unspool
from wine import MINGW, WINE_DLLS, clang_for_windows

from threads import (
    CRASHED,
    PARKED,
    build_threads,
    check_crash,
    check_damage,
    check_whole,
    functions,
    own_functions,
    running,
    threads_in,
    threads_of,
)

# ---- MiniDumpWriteDump ----

TOOLS = ROOT / "tests/tools/windows"
THREAD_ROOT = ["BaseThreadInitThunk", "RtlUserThreadStart"]
DESCENT = [*["descend"] * 3, "main", "__tmainCRTStartup", "mainCRTStartup", *THREAD_ROOT]
WITH_FULL_MEMORY = 2


def build_for_windows(folder, compiler):
    sources = [TOOLS / "dumps_itself.c", TOOLS / "jit.c", "-ldbghelp"]
    flags = ["-O2", "-g", "-fno-optimize-sibling-calls", "-DWIN32_LEAN_AND_MEAN"]
    run(*compiler.split(), *flags, *sources, "-o", "Dumps.exe", cwd=folder)
    return folder / "Dumps.exe"


@pytest.fixture(scope="module")
def exe(tmp_path_factory):
    return build_for_windows(tmp_path_factory.mktemp("windows"), MINGW)


def dump_under_wine(wine, exe, folder, *arguments):
    """Gives the dump, the thread that crashed, and the address of any generated code."""
    word, thread, code = wine(exe, "a.dmp", *arguments, cwd=folder).stdout.split()
    assert word == "dumped"
    return folder / "a.dmp", int(thread), int(code, 16)


def check_windows(dump, thread, *options):
    done = unspool("stack", "--json", "--symfs", WINE_DLLS, *options, dump)
    crashed, waiting = threads_in(done)
    assert (crashed["id"], crashed["crashed"], waiting["crashed"]) == (thread, True, False)
    assert functions(crashed) == ["write_nowhere", "crash", *DESCENT]
    assert functions(waiting) == [
        "NtSignalAndWaitForSingleObject",
        "SignalObjectAndWait",
        "waiter",
        *THREAD_ROOT,
    ]
    assert (crashed["end"], waiting["end"], done.stderr) == ("root", "root", "")
    calls = [
        "*nowhere = 1",
        "write_nowhere();",
        " crash();",
        *["descend(depth - 1)"] * 2,
        "descend(3)",
    ]
    assert [(f["module"], f["line"]) for f in crashed["frames"][:6]] == [
        ("Dumps.exe", line_of(TOOLS / "dumps_itself.c", call)) for call in calls
    ]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [0, WITH_FULL_MEMORY])
def test_windows(tmp_path, wine, exe, kind):
    dump, thread, _ = dump_under_wine(wine, exe, tmp_path, kind)
    check_windows(dump, thread)
    text = unspool("stack", dump).stdout
    assert " crashed: EXCEPTION_ACCESS_VIOLATION\n" in text
    crash = f"Crash: EXCEPTION_ACCESS_VIOLATION (write) at 0x0 in thread {thread}"
    assert f"\n{crash}\nSystem: Windows " in text
    alone = threads_of(dump)
    if kind == WITH_FULL_MEMORY:
        assert [thread["end"] for thread in alone] == ["root", "root"]
        assert functions(alone[1])[:3] == functions(threads_of("--symfs", WINE_DLLS, dump)[1])[:3]
    else:
        assert alone[1]["end"] == "no rule" and functions(alone[1])[0] is None
    dump.unlink()


@pytest.mark.slow
def test_windows_with_a_pdb_and_then_another_build(tmp_path, wine):
    exe = build_for_windows(tmp_path, f"{clang_for_windows()} -gcodeview -Wl,--pdb=Dumps.pdb")
    dump, thread, _ = dump_under_wine(wine, exe, tmp_path, 0)
    check_windows(dump, thread)

    original = exe.read_bytes()
    data = bytearray(original)
    data[data.index(b"PE\0\0") + 8] ^= 1
    exe.write_bytes(data)
    done = unspool("stack", "--json", dump)
    assert "Dumps.exe (its time stamp or size does not match)" in done.stderr
    assert functions(threads_in(done)[0])[0] is None

    key = "{:08X}{:x}".format(*struct.unpack_from("<8xI68xI", original, data.index(b"PE\0\0")))
    assert f"Dumps.exe (key {key})" in done.stderr
    exe.write_bytes(original)
    os.renames(exe, tmp_path / "store/Dumps.exe" / key / "Dumps.exe")
    os.renames(exe.with_suffix(".pdb"), tmp_path / "store/Dumps.pdb")
    assert functions(threads_of(dump)[0])[0] is None
    check_windows(dump, thread, "--debug-dir", tmp_path / "store")


@pytest.mark.slow
def test_windows_through_generated_code(tmp_path, wine, exe):
    """Wine leaves out the tables of generated code, so they are added as Windows has them."""
    path, _, code = dump_under_wine(wine, exe, tmp_path, 0, "jit")
    crashed = threads_of("--symfs", WINE_DLLS, path)[0]
    assert (functions(crashed), crashed["end"]) == (["write_nowhere", "crash", None], "no rule")

    dump, page = Minidump(path.read_bytes()), (tmp_path / "page").read_bytes()
    dump.append(MEMORY, dump.memory_range(code, page))
    dump.set_function_table(code, len(page), page[256:280])
    crashed = threads_of("--symfs", WINE_DLLS, dump.save(path))[0]
    assert functions(crashed) == ["write_nowhere", "crash", None, *DESCENT]
    assert (crashed["frames"][2]["address"], crashed["end"]) == (hex(code + 12), "root")


# ---- Crashpad and Breakpad ----

CRASHPAD = Path("/usr/lib/chromium/chrome_crashpad_handler")


def dump_by_crashpad(folder, program, way):
    if not CRASHPAD.exists():
        unavailable("chromium is not installed")
    run(program, way, CRASHPAD, f"--database={folder}/{way}", status=11, timeout=60)
    return next(folder.glob(f"{way}/*/*.dmp"))


def test_crashpad(tmp_path):
    program = build_threads(tmp_path)
    done = unspool("stack", "--json", dump_by_crashpad(tmp_path, program, "write"))
    check_crash(threads_in(done))
    assert {t["name"] for t in threads_in(done)} == {"crasher", "threads", *PARKED}
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert (report["crash"]["detail"], report["crash"]["address"]) == ("SEGV_MAPERR", "0x0")
    assert report["system"]["version"].startswith(re.match(r"\d+\.\d+", os.uname().release)[0])

    called = threads_of(dump_by_crashpad(tmp_path, program, "call"))[0]
    assert (functions(called)[:3], called["end"]) == ([None, "crash", "crasher"], "root")
    overflowed = threads_of(dump_by_crashpad(tmp_path, program, "overflow"))[0]
    assert own_functions(overflowed)[-3:] == ["descend", "crash", "crasher"]


def test_crashpad_on_x86(tmp_path):
    """Threads sleep in the 32-bit vdso, which is not in the dump: this kernel's, or a copy."""
    program = build_threads(tmp_path, "i686-linux-gnu-gcc -O2")
    dump = dump_by_crashpad(tmp_path, program, "write")
    check_crash(threads_of(dump))
    with running(program, "wait") as process, open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        start, end = (int(word, 16) for word in re.findall(r"(\w+)-(\w+) .*\[vdso", maps)[0])
        memory.seek(start)
        (tmp_path / "[vdso]").write_bytes(memory.read(end - start))
    check_crash(threads_of("--symfs", tmp_path, dump))


@pytest.fixture(scope="module")
def breakpad(tmp_path_factory):
    folder = tmp_path_factory.mktemp("breakpad")
    with tarfile.open(ROOT / "tests/stored/breakpad.tar.xz") as archive:
        archive.extractall(folder)
    return folder / "crash.dmp"


@pytest.mark.portable
def test_breakpad(breakpad):
    done = unspool("stack", "--json", breakpad)
    threads = threads_in(done)
    check_whole(threads, CRASHED, ["main"])
    assert (own_functions(threads[0]), threads[0]["crashed"], done.stderr) == (CRASHED, True, "")


def test_a_dump_that_was_cut_short(tmp_path, breakpad):
    path = tmp_path / "cut.dmp"
    path.write_bytes(breakpad.read_bytes()[:-1000])
    done = unspool("stack", "--json", "--symfs", breakpad.parent, path)
    assert f"{path}: it is cut short" in done.stderr
    assert own_functions(threads_in(done)[0]) == CRASHED


def test_damage_ends_in_good_order(breakpad):
    check_damage(breakpad.parent, breakpad.read_bytes(), [600, 1 << 30])


# ---- Systems that do not run here ----

CHAIN = """void leaf(void) {}
void inner(void) { leaf(); }
void middle(void) { inner(); }
void outer(void) { middle(); }
"""
BASE, STACK = 0x6000_0000, 0x7000_0000
PE = "-gcodeview -Wl,/entry:outer,/subsystem:console,/debug"
MACHO = "-Wl,-e,_outer"
SYSTEMS = [
    ("windows", "arm64", f"aarch64-pc-windows-msvc {PE}"),
    ("windows", "x86", f"i686-pc-windows-msvc {PE}"),
    ("macos", "arm64", f"arm64-apple-macos11 {MACHO}"),
    ("macos", "x86_64", f"x86_64-apple-macos11 {MACHO}"),
    ("linux", "old arm64", "aarch64-linux-android -shared -Wl,--build-id=sha1,-Bsymbolic"),
    ("linux", "arm64", "aarch64-linux-android -shared -Wl,--build-id=md5,-Bsymbolic"),
    ("linux", "arm", "armv7-linux-androideabi -marm -shared -Wl,--build-id=none,-Bsymbolic"),
]


def identify(binary, platform):
    """Its CodeView record, and the address at which it was linked."""
    if platform == "macos":
        text = run("llvm-dwarfdump-19", "--uuid", binary).stdout.split()[1]
        return b"RSDS" + uuid.UUID(text).bytes_le + bytes(5), 1 << 32
    if platform == "windows":
        data = binary.read_bytes()
        base = re.search(r"ImageBase: (\w+)", run("llvm-readobj-19", "-h", binary).stdout)[1]
        return data[data.index(b"RSDS") :][:24] + b"chain.pdb\0", int(base, 16)
    if found := re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout):
        return b"LEpB" + bytes.fromhex(found[1]), 0
    # With no build id, Breakpad folds the code.
    code = run("llvm-objcopy-19", "-Obinary", "-j.text", binary, "-", text=False).stdout
    folded = bytes(reduce(xor, code[start::16]) for start in range(16))
    return b"RSDS" + folded + bytes(5), 0


@pytest.mark.parametrize(("platform", "processor", "target"), SYSTEMS)
def test_other_systems(tmp_path, platform, processor, target):
    (tmp_path / "chain.c").write_text(CHAIN)
    flags = ["-g", "-fno-omit-frame-pointer", "-funwind-tables", "-fuse-ld=lld", "-nostdlib"]
    run(
        "clang-19",
        *f"--target={target}".split(),
        *flags,
        "chain.c",
        "-o",
        "chain.bin",
        cwd=tmp_path,
    )
    binary = tmp_path / "chain.bin"
    codeview, link_base = identify(binary, platform)
    code = run("llvm-objdump-19", "-d", "--no-show-raw-insn", binary).stdout
    offsets = [int(a, 16) - link_base for a in re.findall(r"\t(?:bl|call.)\t.*\n *(\w+):", code)]

    def stack_with(codeview, *options):
        dump = Minidump()
        dump.set_system(platform, processor)
        dump.add_module(
            "C:\\App\\chain.bin" if platform == "windows" else "/app/chain.bin",
            BASE,
            1 << 16,
            codeview,
        )
        dump.add_thread(7, STACK, [BASE + offset for offset in offsets])
        (thread,) = threads_of(*options, dump.save(tmp_path / "a.dmp"))
        return [
            (f["module"], int(f["offset"], 16), f["function"], f["line"]) for f in thread["frames"]
        ]

    named = [*zip(["chain.bin"] * 3, offsets, ["inner", "middle", "outer"], [2, 3, 4], strict=True)]
    assert stack_with(codeview) == named
    # Arm's compilers do not agree on what a frame pointer points to.
    guessed = offsets[:1] if processor == "arm" else offsets
    another_build = codeview[:4] + bytes([codeview[4] ^ 1]) + codeview[5:]
    assert stack_with(another_build) == [("chain.bin", offset, None, None) for offset in guessed]

    if codeview.startswith(b"LEpB"):
        name = codeview[4:].hex()
        os.renames(binary, tmp_path / f".build-id/{name[:2]}/{name[2:]}")
        assert stack_with(codeview, "--debug-dir", tmp_path) == named
    elif platform != "linux":
        binary.unlink()
        assert stack_with(codeview) == named, "from the dSYM or the PDB alone"


def two_threads(platform):
    dump = Minidump()
    dump.set_system(platform, "x86_64")
    dump.add_module("/nowhere/é😀.bin", BASE, 1 << 16)
    dump.add_thread(1, STACK, [BASE + 1, BASE + 2], "one \ud800\x1b")
    dump.add_thread(2, STACK + 4096, [BASE + 3, BASE + 4])
    return dump


@pytest.mark.parametrize(
    ("platform", "code", "heading"),
    [
        ("windows", 0xC00000FD, "Thread 2 crashed: EXCEPTION_STACK_OVERFLOW"),
        ("windows", 0xE06D7363, "Thread 2 crashed: exception 0xe06d7363"),
        ("windows", 0x517A7ED, "Thread 2"),
        ("macos", 1, "Thread 2 crashed: EXC_BAD_ACCESS"),
        ("macos", int.from_bytes(b"CPsx", "big"), "Thread 2"),
        ("linux", 6, "Thread 2 crashed: SIGABRT"),
        ("linux", 0xFFFFFFFF, "Thread 2"),
    ],
)
def test_crashes_and_dumps_that_were_asked_for(tmp_path, platform, code, heading):
    dump = two_threads(platform)
    dump.set_exception(2, code)
    assert unspool("stack", dump.save(tmp_path / "a.dmp")).stdout.splitlines()[0] == heading


def test_names_and_padded_lists(tmp_path):
    dump = two_threads("linux")
    for kind in (THREADS, MODULES):
        dump.streams[kind] = dump.streams[kind][:4] + bytes(4) + dump.streams[kind][4:]
    first, second = threads_of(dump.save(tmp_path / "a.dmp"))
    assert (first["name"], second["name"]) == ("one \ufffd\x1b", None)
    assert [(f["module"], f["offset"]) for f in second["frames"]] == [
        ("é😀.bin", "0x3"),
        ("é😀.bin", "0x4"),
    ]


def test_a_thread_with_no_context(tmp_path):
    dump = two_threads("windows")
    dump.append(THREADS, struct.pack("<I44x", 3))
    thread = threads_of(dump.save(tmp_path / "a.dmp"))[2]
    assert (thread["id"], thread["frames"], thread["end"]) == (3, [], "unavailable")


def test_a_perf_map_beside_the_dump(tmp_path):
    dump = two_threads("linux")
    dump.streams[LINUX_STATUS] = b"Name:\tjit\nTgid:\t77\n"
    dump.add_thread(3, STACK + 8192, [BASE + 1, 0x500010, BASE + 2])
    (tmp_path / "perf-77.map").write_bytes(b"500000 20 compiled\r\n")
    thread = threads_of(dump.save(tmp_path / "a.dmp"))[2]
    assert functions(thread) == [None, "compiled", None]
