"""`unspool stack --scan`: guessing callers where no rule gives them."""

import pytest
from minidump import LINUX_MAPS
from stopped_threads import StoppedThreads
from support import compile_program, run, symbol_address, unspool
from symbol_files import dump_symbols

from threads import core_of, functions, threads_of

GUESSES = ("scan", "after scan")


def addresses(thread):
    return [frame["address"] for frame in thread["frames"]]


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"]
)
def test_through_a_missing_library(tmp_path, target):
    compiler = f"{target}-gcc -O1 -fomit-frame-pointer -funwind-tables"
    compiler += " -mpreferred-stack-boundary=2" if target.startswith("i686") else ""
    compiler += " -Wl,-z,now"  # What the loader's resolver leaves depends on the processor.
    library = compile_program(tmp_path, "borrowed.c", f"{compiler} -DLIBRARY -shared -fPIC", "l.so")
    program = compile_program(tmp_path, "borrowed.c", f"{compiler} -Wl,--no-as-needed {library}")
    emulator = [] if "86" in target else [f"qemu-{target.split('-')[0]}", "-L", f"/usr/{target}"]
    arguments = [core_of(tmp_path, *emulator, program)]
    arguments += ["--symfs", f"/usr/{target}"] if emulator else []
    arguments += ["--debug-dir", tmp_path]
    (truth,) = threads_of(*arguments)
    assert functions(truth)[:5] == ["fail", "inner", "lend", "outer", "main"]
    assert threads_of("--scan", *arguments) == [truth], "a whole stack needs no scan"

    library.unlink()
    (plain,) = threads_of(*arguments)
    assert "outer" not in functions(plain)
    assert not any("guess" in frame for frame in plain["frames"])
    (scanned,) = threads_of("--scan", *arguments)
    # Nothing can check a word that points into the missing library, so some may be left over.
    extra = [f for f in scanned["frames"] if f["address"] not in addresses(truth)]
    assert {frame["module"] for frame in extra} <= {"l.so"}
    assert [f["address"] for f in scanned["frames"] if f not in extra] == addresses(truth)
    assert scanned["end"] == "root, after scan"
    sure = len(plain["frames"])
    assert scanned["frames"][:sure] == plain["frames"]
    assert all(f["guess"] and f["method"] in GUESSES for f in scanned["frames"][sure:])
    text = unspool("stack", "--scan", *arguments).stdout
    assert text.count("scan, a guess)\n") == len(scanned["frames"]) - sure


CODE = """
.globl _start
.macro function name
.type \\name, @function
\\name: .cfi_startproc
.endm
.macro end name
.cfi_endproc
.size \\name, . - \\name
.endm
function _start
    .cfi_undefined rip
    call *%rax
after_true_call: hlt
end _start
function other
    .fill 8, 1, 0x90
after_no_call: call leaf
after_other_call: ret
end other
function leaf
    ret
end leaf
.data
    .byte 0xe8, 0, 0, 0, 0
in_data: .byte 0
"""
MISSING = 0x6000_0000


@pytest.fixture
def labels(tmp_path):
    run("gcc", "-nostdlib", "-static", "-xassembler", "-", "-o", tmp_path / "code", input=CODE)
    names = ["after_true_call", "after_no_call", "after_other_call", "leaf", "in_data"]
    return {name: symbol_address(tmp_path / "code", name) for name in names}


def scan_words(folder, words, *options, maps=b""):
    stopped = StoppedThreads("x86_64")
    stopped.load(folder / "code")
    stopped.dump.add_module("/nowhere/missing.so", MISSING, 1 << 16)
    stopped.dump.streams[LINUX_MAPS] = maps
    stopped.add(MISSING + 0x2000, words)
    if "--debug-dir" in options:
        (folder / "code").unlink()
    (thread,) = threads_of("--scan", *options, stopped.dump.save(folder / "a.dmp"))
    return [int(address, 16) for address in addresses(thread)[1:]]


def test_with_code_a_caller_must_follow_a_call_that_fits(tmp_path, labels):
    true = labels.pop("after_true_call")
    for false in labels.values():
        assert scan_words(tmp_path, [0, 1 << 40, false, true]) == [true]


def test_with_symbols_alone_a_caller_must_lie_inside_a_function(tmp_path, labels):
    run("objcopy", "--only-keep-debug", tmp_path / "code", tmp_path / "code.debug")
    words = [labels["leaf"], labels["in_data"], labels["leaf"] + 64, labels["after_true_call"]]
    assert scan_words(tmp_path, words, "--debug-dir", tmp_path) == words[-1:]


def test_with_a_symbol_file_a_caller_must_lie_inside_a_function(tmp_path, labels):
    dump_symbols(tmp_path / "store", tmp_path / "code")
    words = [labels["leaf"], labels["in_data"], labels["after_true_call"]]
    assert scan_words(tmp_path, words, "--debug-dir", tmp_path / "store") == words[-1:]


def test_with_neither_a_caller_must_lie_in_executable_memory(tmp_path, labels):
    words = [MISSING + 8, MISSING + 0x9000, MISSING + 0x2100, 0x7000_0010]
    maps = b"60002000-60003000 r-xp 0 0:0 1 /missing.so\n70000000-70001000 rwxp 0 0:0 0\n"
    assert scan_words(tmp_path, words, maps=maps) == words[2:3]
    assert scan_words(tmp_path, words) == words[1:3], "with no map, only the header is ruled out"


def test_the_depth_limit_holds(tmp_path, labels):
    assert len(scan_words(tmp_path, [MISSING + 0x2100] * 100, "--max-stack=10")) == 9


def test_it_is_for_dumps():
    assert "for cores and minidumps" in unspool("stack", "--scan", "-p", 1, status=2).stderr
