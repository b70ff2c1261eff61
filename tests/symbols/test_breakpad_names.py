"""Names, lines and inline chains from Breakpad's symbol files."""

import gzip
import lzma
import os
import re

import pytest
from emulation import MACOS_ARM64, WINDOWS_X86, build_parsers
from pdb_files import DEBUG
from support import compile_program, run, unspool
from symbol_files import ID, dump_symbols, function_ranges, write_symbols

from symbols import answers, chains


def places(chain):
    return [(level.function, level.file, level.line) for level in chain]


def places_at(path, *addresses):
    return [places(chain) for chain in chains(path, addresses)]


# ---- Against the debug info that they were made from ----


def comparable(chain):
    """dump_syms spells parameters in its own way, and resolves the paths of this machine."""
    return [
        (re.sub(r"\(.*", "", name or ""), file and os.path.normpath(file), line)
        for name, file, line in places(chain)
    ]


def written_line(symbols, offset):
    """What the file's own line record says."""
    for found in re.finditer(r"^([0-9a-f]+) (\w+) (\d+) \d+$", symbols.read_text(), re.M):
        if 0 <= offset - int(found[1], 16) < int(found[2], 16):
            return int(found[3])
    return None


def compare(binary, dumped, base, stride, most_miswritten=0):
    symbols = dump_symbols(binary.parent / "store", dumped)
    offsets = [offset for span in function_ranges(symbols) for offset in span[::stride]]
    ours = chains(symbols, offsets, "-C")
    original = chains(binary, [base + offset for offset in offsets], "-C")
    pairs = zip(offsets, map(comparable, ours), map(comparable, original), strict=True)
    differing = [(offset, a, b) for offset, a, b in pairs if a != b]
    inlined = sum(len(chain) > 1 for chain in ours)
    print(f"{len(differing)} of {len(offsets)} differ; {inlined} have inline frames")
    assert len(offsets) > 2000 and inlined > 300
    assert len(differing) <= most_miswritten * len(offsets), differing[:3]
    assert [d for d in differing if (d[1][0][0], d[1][1:]) != (d[2][0][0], d[2][1:])] == []
    assert all(a[0][2] == written_line(symbols, offset) for offset, a, _ in differing[::10])


@pytest.mark.parametrize("compiler", ["gcc -O2 -g -no-pie", "clang-19 -O2 -g"])
def test_elf(tmp_path, compiler):
    program = compile_program(tmp_path, "threads.c", compiler)
    compare(program, program, 0x400000 * ("no-pie" in compiler), 1)


@pytest.mark.slow
def test_macho(tmp_path):
    program = build_parsers(tmp_path, MACOS_ARM64, "-gdwarf-4")
    run("dsymutil-19", program)
    compare(program, program.with_suffix(".dSYM"), 1 << 32, 20)


@pytest.mark.slow
def test_pe(tmp_path):
    """From a PDB, dump_syms lets some lines run on into the inlined call that follows them."""
    program = build_parsers(tmp_path, WINDOWS_X86, DEBUG)
    compare(program, program, 0x400000, 17, most_miswritten=0.02)


# ---- What files hold ----

INLINED = """
    FILE 0 main.c
    FILE 7 C:\\my code\\list.h
    INLINE_ORIGIN 0 push(list*, int)
    INLINE_ORIGIN 5 grow
    FUNC m 1000 40 0 run(int, char**)
    INLINE 0 10 0 0 1008 10 1030 8
    INLINE 1 20 7 5 1010 8 1030 4
    1000 8 9 0
    1008 8 19 7
    1010 8 30 7
    1018 18 11 0
    1030 4 31 7
    1034 4 21 7
"""
OLDER_LAYOUT = (
    INLINED.replace("ORIGIN 0", "ORIGIN 0 7")
    .replace("ORIGIN 5", "ORIGIN 5 7")
    .replace("INLINE 0 10 0", "INLINE 0 10")
    .replace("INLINE 1 20 7", "INLINE 1 20")
)
HEADER = "C:\\my code\\list.h"
RUN, PUSH = ("run(int, char**)", "main.c"), ("push(list*, int)", HEADER)
DEEPEST = [("grow", HEADER, 30), (*PUSH, 20), (*RUN, 10)]


@pytest.mark.portable
@pytest.mark.parametrize("records", [INLINED, OLDER_LAYOUT])
def test_both_layouts_of_inline(tmp_path, records):
    path = write_symbols(tmp_path / "app.sym", records)
    assert places_at(path, 0x1000, 0x100F, 0x1010, 0x1018, 0x1033, 0x1034, 0x1038, 0x1040) == [
        [(*RUN, 9)],
        [(*PUSH, 19), (*RUN, 10)],
        DEEPEST,
        [(*RUN, 11)],
        [("grow", HEADER, 31), (*PUSH, 20), (*RUN, 10)],
        [(*PUSH, 21), (*RUN, 10)],
        [(RUN[0], None, 0)],
        [],
    ]
    assert unspool("addr2line", "-e", path, "1010").stdout == f"{HEADER}:30\n"


def test_a_name_covers_only_its_own_code(tmp_path):
    records = """
        FILE 0 a.c
        INLINE_ORIGIN 0
        FUNC 2000 10 0 has_stray_lines
        INLINE 0 4 0 0 2008 100
        1ff0 14 1 0
        2004 100 2 0
        FUNC 2010 10 0 has_no_lines
        FUNC 2030 10 0 <unknown in app>
        PUBLIC 1000 0 _Z6beforev
        PUBLIC 1800 0 <.plt ELF section in app>
        PUBLIC 2018 0 inside
        PUBLIC m 3000 0 exported
        PUBLIC 4000 0 last
        STACK CFI INIT 3000 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^
        STACK CFI INIT 3020 10 .cfa: $rsp 8 + .ra: .cfa -8 + ^
    """
    expected = {
        0xFFF: [],
        0x17FF: [("before()", None, 0)],
        0x1800: [],
        0x1FF8: [],
        0x2000: [("has_stray_lines", "a.c", 1)],
        0x200F: [(None, "a.c", 2), ("has_stray_lines", "a.c", 4)],
        0x2018: [("has_no_lines", None, 0)],
        0x2020: [],
        0x2030: [],
        0x300F: [("exported", None, 0)],
        0x3020: [],
        0x4010: [("last", None, 0)],
        0x9000: [],
    }
    found = chains(write_symbols(tmp_path / "app.sym", records), expected, "-C")
    assert dict(zip(expected, map(places, found), strict=True)) == expected


def test_a_function_on_windows_may_have_several_rules(tmp_path):
    records = "PUBLIC 1000 0 exported\n"
    records += "".join(f"STACK CFI INIT {at} c .cfa: $rsp 8 +\n" for at in (1000, "100c", 1020))
    path = write_symbols(tmp_path / "app.sym", records, "windows x86_64")
    assert places_at(path, 0x1010, 0x1020) == [[("exported", None, 0)], []]


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}\n".replace("\n", " \n\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank line in utf-16": lambda text: f"\r\n{text}".encode("utf-16"),
    "lower case": lambda text: text.replace(ID, ID.lower()).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzip members": lambda text: b"".join(
        gzip.compress(part.encode()) for part in (text[:-9], text[-9:])
    ),
    "later records": lambda text: text.replace("FUNC", "INFO X\nFUTURE 1\nFUNC").encode(),
}


@pytest.mark.portable
@pytest.mark.parametrize("way", SAVED_AS)
def test_ways_to_save_a_file(tmp_path, way):
    path = write_symbols(tmp_path / "app.sym", INLINED)
    path.write_bytes(SAVED_AS[way](path.read_text()))
    assert places_at(path, 0x1010, 0x1034) == [DEEPEST, [(*PUSH, 21), (*RUN, 10)]]


NEITHER = "not a binary or a symbol file"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"MODULE Linux x86_64 12345 app\n", "its MODULE line has no valid id"),
        (f"MODULE Linux x86_64 {ID} app\rFUNC 1 1 0 f\r".encode(), "its lines end in CR alone"),
        (gzip.compress(b"MODULE " * 99)[:-12], "its compressed data is damaged"),
        (gzip.compress(b"<html>"), f"{NEITHER}: it does not begin with a MODULE line"),
        (b"FUNC 1 1 0 f\n", f"{NEITHER}: it does not begin with a MODULE line"),
        ("\ufeffMODULE".encode("utf-16-be"), f"{NEITHER}: it is UTF-16; convert it to UTF-8"),
        ("MODULE".encode("utf-16-le"), f"{NEITHER}: it is UTF-16; convert it to UTF-8"),
        (lzma.compress(b"MODULE"), f"{NEITHER}: it is compressed; unpack it first"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",  # gzip's bytes hold the time.
)
def test_files_that_cannot_be_used(tmp_path, contents, cause):
    path = tmp_path / "app.sym"
    path.write_bytes(contents)
    assert f"{path}: {cause}" in unspool("addr2line", "-e", path, "1", status=1).stderr


def test_bad_records_are_skipped_and_counted(tmp_path):
    bad = "FUNC zz 40 0 bad\n1000 40 99 0\n?\nMODULE mac arm64\nFUNC 0 9 0 other\n"
    records = INLINED.replace("1000 8 9 0", "1000 8 nine 0") + bad
    path = write_symbols(tmp_path / "app.sym", records)
    found, warnings = answers(path, [0x1000, 0x1018, 1])
    assert [[(f["function"], f["line"]) for f in answer["frames"]] for answer in found] == [
        [(RUN[0], None)],
        [(RUN[0], 11)],
        [],
    ]
    assert [line.split(f"{path}: ")[1] for line in warnings.splitlines()] == [
        "skipped 2 bad records, from line 15 on",
        "another MODULE begins at line 18, and is not read",
        "skipped bad line or INLINE records",
    ]


@pytest.mark.threads
@pytest.mark.parametrize("shift", [0, 1, 40])
def test_a_file_of_several_parts(tmp_path, shift):
    """Each record has 128 bytes, so a part ends at the start of one, at its end, or inside it."""
    count = 70_000
    first = len(f"MODULE Linux x86_64 {ID} app\n")
    records = ["INFO".ljust(127 - first + shift)]
    records += [f"FUNC {16 * n:x} 10 0 f{n}".ljust(127) for n in reversed(range(count))]
    path = write_symbols(tmp_path / "app.sym", "")
    with path.open("a") as file:
        file.write("\n".join([*records, "?\n"]))
    near_ends = [count - (part << 15) + n for part in (1, 2) for n in range(-3, 4)]
    numbers = [0, *near_ends, count - 1]
    found, warnings = answers(path, [16 * n + 15 for n in numbers])
    assert [answer["frames"][0]["function"] for answer in found] == [f"f{n}" for n in numbers]
    assert warnings.endswith(f"skipped 1 bad record, from line {count + 3} on\n")
