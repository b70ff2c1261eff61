"""Names and lines from PDBs, and finding them."""

import random
import shutil
import struct

import pytest
from emulation import (
    WINDOWS_ARM64,
    WINDOWS_X86,
    WINDOWS_X86_64,
    build_program,
    compile_object,
    link,
)
from pdb_files import (
    ADDRESS_MAP,
    DBI,
    DEBUG,
    INFO,
    check_against_llvm,
    edit_pdb,
    extra_stream,
    read_streams,
    store_key,
    strip_to_publics,
    text_range,
    unit_entries,
    write_streams,
)
from support import unspool

from symbols import answers, as_input, chains

CPP = f"-O2 {DEBUG} -std=c++17 -fno-exceptions"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build_program(tmp_path_factory.mktemp("pdb"), WINDOWS_X86, CPP, "classes.cpp")


@pytest.fixture
def program(original, tmp_path):
    shutil.copy(original.with_suffix(".pdb"), tmp_path)
    return tmp_path / shutil.copy(original, tmp_path)


def all_chains(program, *options):
    return chains(program, text_range(program), *options)


def first_answer(program, *options):
    """The function at the start of the code, why something is missing, and the warnings."""
    (answer,), warnings = answers(program, text_range(program)[:1], *options)
    return answer["frames"] and answer["frames"][-1]["function"], answer["miss"], warnings


@pytest.mark.slow
@pytest.mark.parametrize("target", [WINDOWS_X86, WINDOWS_X86_64, WINDOWS_ARM64])
def test_cpp_against_llvm(tmp_path, target):
    check_against_llvm(build_program(tmp_path, target, CPP, "classes.cpp"))


def test_a_line_alone_is_the_innermost(original):
    code = text_range(original)
    lines = unspool("addr2line", "-e", original, input=as_input(code)).stdout.splitlines()
    assert lines == [
        f"{chain[0].file}:{chain[0].line}" if chain else "??:0" for chain in chains(original, code)
    ]


def test_a_pdb_alone_answers_for_rvas(original):
    rvas = [address - 0x400000 for address in text_range(original)]
    assert chains(original.with_suffix(".pdb"), rvas) == all_chains(original)


@pytest.mark.parametrize("block", [512, 8192])
def test_scattered_blocks(original, program, block):
    path = program.with_suffix(".pdb")
    write_streams(path, read_streams(path), block)
    assert all_chains(program) == all_chains(original)


def records_of(stream, kind):
    """The offset and the end of each such record in a unit's stream."""
    offset = 4
    while (header := struct.unpack_from("<2H", stream, offset))[1]:
        if header[1] == kind:
            yield offset, offset + 2 + header[0]
        offset += 2 + header[0]


def first_unit(streams):
    return streams[struct.unpack_from("<H", streams[DBI], next(unit_entries(streams)))[0]]


def test_microsofts_ranges_count_from_the_start_of_the_last(program):
    """Its compiler gives each range as a length and an offset, which clang never does."""
    with edit_pdb(program) as streams:
        unit = first_unit(streams)
        start, end = next(site for site in records_of(unit, 0x114D) if site[1] - site[0] >= 24)
        (parent,) = struct.unpack_from("<I", unit, start + 4)
        (function,) = struct.unpack_from("<I", unit, parent + 32)
        unit[start + 16 : end] = bytes([12, 1, 0, 6, 4, 12, 1, 2]).ljust(end - start - 16, b"\0")
    found = chains(program, text_range(program)[function : function + 3])
    assert [len(chain) for chain in found] == [2, 1, 2]
    assert found[2][0].line == found[0][0].line + 2


def names_by_publics(program):
    """For each byte of a function: its name with all the PDB, and with the publics alone."""
    before = all_chains(program, "-C")
    with edit_pdb(program) as streams:
        strip_to_publics(streams)
    pairs = zip(before, all_chains(program, "-C"), strict=True)
    return {(a[-1].function, b[-1].function if b else None) for a, b in pairs if a}


def test_publics_demangle_to_the_names_of_their_functions(program):
    pairs = names_by_publics(program)
    assert len(pairs) > 40
    assert [pair for pair in pairs if pair[0] != pair[1]] == []
    assert "??1Counter@@QAE@XZ" in {chain[0].function for chain in all_chains(program) if chain}


DEMANGLED = {
    "??BRow@@QBEPBDXZ": "Row::operator char const *",
    "??_GRow@@UAEPAXI@Z": "Row::`scalar deleting destructor'",
    "??__Eout@io@@YAXXZ": "io::`dynamic initializer for 'out''",
    "??R<lambda_1>@?1??run@Task@@QAEXPAU2@0@Z@QBE@XZ": "`Task::run'::`2'::<lambda_1>::operator()",
    "??$f@UA@?A0x12@@UB@2@@@YAXXZ": "f<`anonymous namespace'::A,`anonymous namespace'::B>",
    "??$f@$$A6AXPAH0ZZ@@YAXXZ": "f<void __cdecl(int *,int *,...)>",
    "??$f@P6GHXZPAP6AXXZ@@YAXXZ": "f<int (__stdcall*)(void),void (__cdecl**)(void)>",
    "??$f@P8A@@BEXH@ZPQ1@H@@YAXXZ": "f<void (__thiscall A::*)(int) const,int A::*>",
    "??$f@AAY04$$CBD$$BY112H$$T@@YAXXZ": "f<char const (&)[5],int [2][3],std::nullptr_t>",
    "??$f@$1?g@@YAXXZ$1?x@@3HA$MH0BA@@@YAXXZ": "f<&g,&x,16>",
}
LEFT_RAW = ["?cut", "?f@5@YAXXZ", "??$f@" + "PA" * 70 + "H@@YAXXZ", "?f@" + "?1??g@" * 70]


def test_rarer_parts_of_names(tmp_path):
    names = ["_entry", *DEMANGLED, *LEFT_RAW]
    source = tmp_path / "names.s"
    source.write_text("".join(f'.globl "{name}"\n"{name}": ret\n' for name in names))
    found = all_chains(build_program(tmp_path, WINDOWS_X86, "-w", source), "-C")
    assert [chain[0].function for chain in found] == ["entry", *DEMANGLED.values(), *LEFT_RAW]


def test_publics_lose_their_calling_convention(tmp_path):
    pairs = names_by_publics(build_program(tmp_path, WINDOWS_X86, "-O2 -msse2", "conventions.c"))
    assert {(f"by_{kind}call",) * 2 for kind in ("std", "fast", "vector", "this")} < pairs
    assert all(full == public for full, public in pairs)


def test_a_public_does_not_name_the_static_functions_after_it(tmp_path):
    pairs = names_by_publics(build_program(tmp_path, WINDOWS_X86, "-O2 -ffunction-sections"))
    assert {pair for pair in pairs if pair[1]} == {("entry", "entry")}


@pytest.mark.parametrize(
    "place",
    [
        "classes.pdb/{key}/classes.pdb",
        "classes.pdb/{lower}/classes.pdb",
        "classes.pdb",
        "cl/classes.pdb/{key}/classes.pdb",
    ],
)
def test_symbol_store(program, tmp_path, place):
    pdb, store = program.with_suffix(".pdb"), tmp_path / "my symbols"
    key = store_key(read_streams(pdb))
    target = store / place.format(key=key, lower=key.lower())
    target.parent.mkdir(parents=True)
    pdb.rename(target)
    if place.startswith("cl/"):
        (store / "index2.txt").touch()
    assert first_answer(program) == ([], "no file", "")
    assert first_answer(program, "--debug-dir", store) == ("entry", None, "")


def test_recorded_path(tmp_path):
    built = compile_object(tmp_path, WINDOWS_X86, "frames.c", "-O2")
    pdb = tmp_path / "root/build/Out.pdb"
    pdb.parent.mkdir(parents=True)
    program = link(tmp_path / "a", WINDOWS_X86, built, f"/pdb:{pdb}", f"/pdbaltpath:{pdb}")
    assert first_answer(program)[0] == "entry"
    link(tmp_path / "a", WINDOWS_X86, built, f"/pdb:{pdb}", r"/pdbaltpath:C:\build\Out.pdb")
    assert first_answer(program)[1] == "no file"
    assert first_answer(program, "--symfs", tmp_path / "root")[0] == "entry"
    pdb.rename(pdb.with_name("out.pdb"))
    assert first_answer(program, "--debug-dir", pdb.parent)[0] == "entry"


@pytest.mark.parametrize(("stream", "offset"), [(INFO, 27), (DBI, 8)], ids=["GUID", "age"])
def test_another_builds_pdb_is_refused(original, program, stream, offset):
    with edit_pdb(program) as streams:
        streams[stream][offset] ^= 2
    function, miss, warnings = first_answer(program)
    assert (function, miss) == ([], "wrong build id")
    assert "classes.pdb: not used: its GUID or age does not match" in warnings
    assert first_answer(program, "--debug-dir", original.parent)[0] == "entry"


def test_a_pdb_that_a_tool_has_added_to_still_matches(program):
    with edit_pdb(program) as streams:
        streams[INFO][8] += 1
    assert first_answer(program) == ("entry", None, "")


def test_a_reordered_program_is_refused(program):
    with edit_pdb(program) as streams:
        streams[extra_stream(streams, ADDRESS_MAP)] += bytes(8)
    function, _, warnings = first_answer(program)
    assert function == []
    assert "OMAP" in warnings


def test_a_damaged_unit_still_has_its_publics(program):
    with edit_pdb(program) as streams:
        del first_unit(streams)[50:]
    function, miss, warnings = first_answer(program)
    assert (function, miss) == ("entry", "damaged")
    assert warnings.count("classes.o is damaged") == 1


def test_a_cut_file_is_reported(program):
    pdb = program.with_suffix(".pdb")
    pdb.write_bytes(pdb.read_bytes()[:5000])
    _, miss, warnings = first_answer(program)
    assert miss == "damaged"
    assert "classes.pdb: not used: its list of streams is cut short or damaged" in warnings


def test_any_damage_is_survived(program):
    pdb, chance = program.with_suffix(".pdb"), random.Random(7)
    write_streams(pdb, read_streams(pdb))
    sound, code = pdb.read_bytes(), text_range(program)[::23]
    filled = [offset for offset, byte in enumerate(sound) if byte]
    outcomes = set()
    for _ in range(60):
        data = bytearray(sound)
        for offset in chance.sample(filled, chance.choice([3, 30, 300])):
            data[offset] = chance.choice([0, 0xFF, chance.randrange(256)])
        pdb.write_bytes(data)
        found, _ = answers(program, code, "-C", timeout=20)
        unspool("rules", program, timeout=20)
        outcomes |= {answer["miss"] for answer in found}
    assert {None, "damaged"} <= outcomes
