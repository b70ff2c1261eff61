"""32-bit Windows at every instruction: frame data, FPO records, and no PDB at all."""

import shutil
import struct

import pytest
from emulation import (
    LEVELS,
    WINDOWS_X86,
    build_parsers,
    build_program,
    count,
    emulate,
    parsers_input,
)
from pdb_files import (
    DEBUG,
    FPO,
    FRAME_DATA,
    check_against_llvm,
    edit_pdb,
    extra_stream,
    strip_to_publics,
    text_range,
    words,
)
from support import unspool

from symbols import chains

BASE = 0x400000
FRAMELESS = "-O2 -fomit-frame-pointer -msse2"


def conventions(folder, flags=FRAMELESS):
    return build_program(folder, WINDOWS_X86, flags, "conventions.c")


def rules(program):
    return unspool("rules", program).stdout


@pytest.fixture(scope="module")
def parsers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")
    return build_parsers(folder, WINDOWS_X86, DEBUG), parsers_input(folder)


@pytest.mark.slow
def test_every_instruction(tmp_path, parsers):
    reports = [
        emulate(build_program(tmp_path, WINDOWS_X86, f"{level} -msse2", source))
        for level in LEVELS
        for source in ("frames.c", "conventions.c")
    ]
    reports.append(emulate(*parsers))
    counts = count(*reports)
    print(counts)
    assert [fault for report in reports for fault in report.faults] == []
    assert counts.addresses >= 20_000


@pytest.mark.slow
def test_every_instruction_with_a_stripped_pdb_and_with_none(tmp_path, parsers):
    original, data = parsers
    program = tmp_path / shutil.copy(original, tmp_path)
    counts = count(emulate(program, data))
    print("with no PDB:", counts)
    assert counts.wrong == 0
    assert counts.exact >= 0.99 * counts.addresses

    shutil.copy(original.with_suffix(".pdb"), tmp_path)
    with edit_pdb(program) as streams:
        strip_to_publics(streams)
    assert emulate(program, data).faults == []


@pytest.mark.slow
def test_names_and_lines_of_the_parsers_against_llvm(parsers):
    check_against_llvm(parsers[0], stride=7)


def test_frame_data_gives_the_rules(tmp_path):
    program = conventions(tmp_path)
    assert emulate(program).faults == []
    listed = rules(program)
    assert "frame data  cfa=esp+12 esi=[cfa-12] edi=[cfa-8] ra=[cfa-4]\n" in listed
    assert "frame data  cfa=ebp+8 ebx=[cfa-12] ebp=[cfa-8] " in listed


def test_fpo_records_stand_in_for_frame_data(tmp_path):
    program = conventions(tmp_path)
    with edit_pdb(program) as streams:
        frame_data = streams[extra_stream(streams, FRAME_DATA)]
        functions = []
        for start, size, local, _, _, _, _, saved, flags in struct.iter_unpack(
            "<6I2HI", frame_data
        ):
            functions += [[start, size]] if flags & 4 else []
            functions[-1][2:] = local // 4, 0, saved // 4 << 8
        names = chains(program, [BASE + function[0] for function in functions])
        for function, chain in zip(functions, names, strict=True):
            function[-1] |= 3 << 14 if chain[-1].function == "realigned" else 0
            streams[extra_stream(streams, FPO)] += struct.pack("<3I2H", *function)
        frame_data.clear()
    assert "cfa=ebp+8 ebx=undefined ebp=[cfa-8] " in rules(program)
    assert emulate(program).faults == []


@pytest.mark.parametrize("flags", [FRAMELESS, "-O2 -fno-omit-frame-pointer -msse2"])
def test_without_a_pdb_no_frame_is_wrong(tmp_path, flags):
    program = conventions(tmp_path, flags)
    program.with_suffix(".pdb").unlink()
    counts = count(emulate(program))
    assert counts.wrong == 0
    assert counts.short > 0 if flags == FRAMELESS else counts.exact == counts.addresses


SEARCH = "$T0 .raSearch = $eip $T0 ^ = $esp $T0 4 + = "
BY_EBP = "$eip $T0 4 + ^ = $ebp $T0 ^ = $esp $T0 8 + = "
# Each function's records: where one starts in it, locals, saved registers, prologue and program.
MSVC_FRAME_DATA = {
    "entry": [(0, 0, 0, 3, f"$T0 $ebp = {BY_EBP}")],
    "framed_by_helpers": [(0, 28, 4, 7, f"$T0 $ebp = {BY_EBP} $23 $T0 32 - ^ = ")],
    "large_frame": [
        (0, 0, 0, 11, SEARCH),
        (10, 8192, 0, 1, SEARCH),
        (11, 8192, 4, 0, f"{SEARCH} $23 $T0 8196 - ^ = "),
    ],
    "realigned_by_ebx": [
        (0, 32, 0, 12, "$T1 $ebx = $eip $T1 4 + ^ = $ebx $T1 ^ = $esp $T1 8 + = $ebp $ebp ^ = ")
    ],
    "biased_frame": [(0, 200, 0, 11, f"$T0 $ebp 120 + ={BY_EBP}")],
    "leaves_arguments": [(0, 0, 4, 1, "$T2 $esp .cbLocals + .cbSavedRegs + = $eip $T2 ^ = ")],
    "table_in_code": [(0, 0, 8, 2, f"{SEARCH} $24 $T0 4 - ^ = $23 $T0 8 - ^ = ")],
}


def set_frame_data(program, table):
    code, places = text_range(program), {}
    for address, chain in zip(code, chains(program, code), strict=True):
        places.setdefault(chain[-1].function, []).append(address - BASE)
    with edit_pdb(program) as streams:
        strings = next(stream for stream in streams if stream.startswith(b"\xfe\xef\xfe\xef"))
        records = streams[extra_stream(streams, FRAME_DATA)] = bytearray(4)
        size = words(strings, 1, 8)[0]
        for name, entries in table.items():
            for offset, local, saved, prologue, text in entries:
                code = places[name][offset:]
                fields = code[0], len(code), local, 0, 0, size, prologue, saved, 0 if offset else 4
                records += struct.pack("<6I2HI", *fields)
                strings[12 + size :] = text.encode() + b"\0"
                size += len(text) + 1
        struct.pack_into("<I", strings, 8, size)


def test_habits_of_microsofts_compiler(tmp_path):
    program = build_program(tmp_path, WINDOWS_X86, "", "msvc_habits.S")
    set_frame_data(program, MSVC_FRAME_DATA)
    listed = rules(program)
    assert "cfa=ebx+8 ebx=[cfa-8] ebp=[ebp] ra=[cfa-4]\n" in listed
    assert "cfa=ebp+128 ebp=[cfa-8] ra=[cfa-4]\n" in listed
    assert "cfa=esp+8200 esi=[cfa-8200] ra=[cfa-4]\n" in listed
    report = emulate(program)
    # The helpers move their own return addresses about. These are their callers, or they.
    assert {(fault.symbol, fault.verdict) for fault in report.faults} <= {
        ("entry", "short"),
        ("large_frame", "short"),
        ("check_and_drop_frame", "short"),
        ("framed_by_helpers", "guess"),
    }
    assert report.steps - report.exact_steps <= 10


@pytest.mark.parametrize(
    "text", ["", "=", "$eip ^ =", "$eip 4 =", "$eip $esp 8 @ ^ =", "1 " * 50, SEARCH * 50]
)
def test_a_bad_program_leaves_the_function_to_its_instructions(tmp_path, text):
    program = build_program(tmp_path, WINDOWS_X86, "", "msvc_habits.S")
    set_frame_data(program, {"entry": [(0, 0, 0, 3, text)]})
    assert rules(program) == ""
    assert "instructions  cfa=ebp+8 " in unspool("rules", program, hex(BASE + 0x1003)).stdout
