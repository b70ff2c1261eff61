"""Names and lines in PE files with no PDB: MinGW's DWARF, symbols, exports, and Go's tables."""

import os
import random
import re
import struct

import pytest
from emulation import (
    WINDOWS_ARM64,
    WINDOWS_X86,
    WINDOWS_X86_64,
    build_program,
    compile_object,
    count,
    emulate,
    link,
)
from go_runtime import OLD_GO
from support import PROGRAMS, compile_program, run, symbol_address, unspool
from wine import MINGW

from symbols import chains, comparable, differences


def code_of(binary):
    size, start = re.search(
        r"\.text +(\w+) (\w+)", run("llvm-objdump-19", "-h", binary).stdout
    ).groups()
    return range(int(start, 16), int(start, 16) + int(size, 16))


def names_at(binary, addresses):
    lines = unspool("addr2line", "-f", "-e", binary, *map(hex, addresses)).stdout.splitlines()
    return lines[::2]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    build = f"{MINGW} -O2 -g -shared"
    return compile_program(
        tmp_path_factory.mktemp("pe"), "freestanding/frames.c", build, "my frames.dll"
    )


def test_lines_and_inline_chains_equal_llvm_symbolizer(library):
    differing, inlined = differences(library, code_of(library))
    assert differing[:3] == []
    assert inlined > 0.02


def test_a_separate_debug_file_is_found_by_its_link(tmp_path, library):
    debug, stripped = tmp_path / "frames.debug", tmp_path / "frames.dll"
    objcopy = "x86_64-w64-mingw32-objcopy"
    run(objcopy, "--only-keep-debug", library, debug)
    run(objcopy, "--strip-all", f"--add-gnu-debuglink={debug}", library, stripped)
    addresses = code_of(library)[::7]
    assert chains(stripped, addresses) == chains(library, addresses)


def test_symbols_name_code_that_has_no_dwarf(tmp_path, library):
    run("llvm-objcopy-19", "--strip-debug", library, tmp_path / "bare.dll")
    names = ["entry", "leaf", "recurse", "___chkstk_ms"]
    addresses = [symbol_address(library, name) + 1 for name in names]
    assert names_at(tmp_path / "bare.dll", addresses) == names


def test_an_export_names_only_its_own_function(tmp_path, library):
    run("llvm-objcopy-19", "--strip-all", library, tmp_path / "stripped.dll")
    addresses = code_of(library)
    truth = [name if name == "entry" else "??" for name in outermost(library, addresses)]
    named = names_at(tmp_path / "stripped.dll", addresses)
    assert named == truth
    assert named.count("entry") > 100


@pytest.mark.parametrize(
    "target", [WINDOWS_X86_64, WINDOWS_ARM64, WINDOWS_X86], ids=["x86_64", "arm64", "x86"]
)
def test_an_export_with_no_entry_ends_at_its_padding(tmp_path, target):
    source = tmp_path / "leaves.c"
    source.write_text(
        "__declspec(dllexport) int entry(void) { return 0; } int hidden(int x) { return x; }"
    )
    flags = ["-O2", "-ffunction-sections", "-falign-functions=16"]
    program = link(tmp_path / "leaves", target, compile_object(tmp_path, target, source, *flags))
    addresses = code_of(program)[::16]
    assert names_at(program, addresses) == ["entry", "hidden"]
    program.with_suffix(".pdb").unlink()
    assert names_at(program, addresses) == ["entry", "??"]


def test_a_file_with_no_table_says_so(tmp_path):
    program = build_program(tmp_path, WINDOWS_X86, "-O1")
    program.with_suffix(".pdb").unlink()
    done = unspool("rules", program)
    assert done.stdout == ""
    assert done.stderr.endswith(f"{program}: no unwind table that can be read was found for it\n")


def outermost(binary, addresses):
    return [
        chain[-1].function if chain and chain[0].line else None
        for chain in chains(binary, addresses)
    ]


def test_a_cut_file_is_named(tmp_path, library):
    cut = tmp_path / "cut.dll"
    cut.write_bytes(library.read_bytes()[:0x200])
    assert (
        unspool("rules", cut, status=1).stderr
        == f"unspool: {cut}: its PE header is cut short or damaged\n"
    )
    cut.write_bytes(library.read_bytes()[:-30_000])
    done = unspool("rules", cut, hex(symbol_address(library, "entry")))
    assert f"{cut}: its sections are cut short" in done.stderr
    assert done.stdout.endswith("  pdata  cfa=rsp+8 ra=[cfa-8]\n")


def begin_at(program, address):
    image = bytearray(program.read_bytes())
    optional_header = struct.unpack_from("<I", image, 0x3C)[0] + 24
    [base] = struct.unpack_from("<Q", image, optional_header + 24)
    struct.pack_into("<I", image, optional_header + 16, address - base)
    program.write_bytes(image)


@pytest.mark.slow
@pytest.mark.parametrize(("go", "arch"), [("go", "amd64"), (OLD_GO, "arm64")])
def test_go_needs_neither_dwarf_nor_symbols(tmp_path, go, arch):
    program, stripped = tmp_path / "go.exe", tmp_path / "stripped.exe"
    settings = {**os.environ, "GOOS": "windows", "GOARCH": arch, "GOROOT": ""}
    settings |= {"GOGC": "off", "GOMAXPROCS": "1"}  # The runtime compiles in a third less time.
    run(go, "build", "-o", program, PROGRAMS / "go/emulated.go", env=settings)
    run("llvm-objcopy-19", "--strip-all", program, stripped)

    addresses = code_of(program)[::200]
    pairs = zip(chains(program, addresses), chains(stripped, addresses), strict=True)
    pairs = [
        [[level[1:] for level in comparable(chain)] for chain in pair]
        for pair in pairs
        if pair[1] and pair[1][0].line
    ]
    assert sum(len(ours) > 1 for _, ours in pairs) > 200
    assert sum(theirs != ours for theirs, ours in pairs) < len(pairs) / 100

    [entry] = re.findall(r"(\w+) . main\.entry\n", run("llvm-nm-19", program).stdout)
    assert names_at(stripped, [int(entry, 16)]) == ["main.entry"]
    assert unspool("rules", stripped, entry).stdout.split()[1] == "gopclntab"
    begin_at(stripped, int(entry, 16))
    counts = count(emulate(stripped))
    assert counts.exact == counts.addresses > 60


def test_damaged_exports_and_symbols_are_safe(tmp_path, library):
    bare = tmp_path / "bare.dll"
    run("llvm-objcopy-19", "--strip-debug", library, bare)
    sound, chance = bare.read_bytes(), random.Random(7)
    [exports] = struct.unpack_from("<I", sound, sound.index(b".edata\0\0") + 20)
    [symbols] = struct.unpack_from("<I", sound, sound.index(b"PE\0\0") + 12)
    places = [range(0x98, 0x340), range(exports, exports + 64), range(symbols, len(sound))]
    addresses = list(map(hex, code_of(library)[::500]))
    for _ in range(20):
        image = bytearray(sound)
        for place in places * 4:
            image[chance.choice(place)] = chance.choice([0, 255, chance.randrange(256)])
        bare.write_bytes(image)
        done = unspool("addr2line", "-f", "-e", bare, *addresses, timeout=20, errors="replace")
        assert done.stdout.count("\n") == 2 * len(addresses)
