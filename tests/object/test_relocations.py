"""The debug info of object files: it is relocated in full, or else not used."""

import re
import struct

import pytest
from line_programs import IN_MAIN, SOURCES, simplified
from support import run

from symbols import answers, chains

CREL = "-Wa,--crel,--allow-experimental-crel"
TARGETS = ["x86_64-linux-gnu", "i686-linux-gnu", "aarch64-linux-gnu", "armv7a-linux-gnueabihf"]
ADDRESSES = range(0x200)
SECTION_TYPE, SECTION_OFFSET, SECTION_SIZE = 4, 24, 32  # Places in a 64-bit section header.


def compile_object(output, compiler, source=SOURCES / "main.c"):
    run(*compiler.split(), "-O2", "-g", "-w", "-ffunction-sections", "-c", source, "-o", output)
    return output


def header_of(path, name):
    """The offset of a section's header."""
    index = int(re.search(rf"\[ *(\d+)\] {name} ", run("readelf", "-SW", path).stdout)[1])
    return struct.unpack_from("<Q", path.read_bytes(), 40)[0] + 64 * index


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def assert_only_symbols(path, complaint, function="physical"):
    found, warnings = answers(path, ADDRESSES)
    frames = [frame for answer in found for frame in answer["frames"]]
    assert function in {frame["function"] for frame in frames}
    assert {(frame["file"], frame["inlined"]) for frame in frames} == {(None, False)}
    assert re.fullmatch(rf".*{path.name}: {complaint}, so the debug info is not used\n", warnings)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4 -gz"])
def test_crel_gives_the_lines_that_plain_relocations_do(tmp_path, target, flags):
    compiler = f"clang-19 --target={target} {flags}"
    compact = compile_object(tmp_path / "crel.o", f"{compiler} {CREL}")
    assert ".crel.debug_line" in run("readelf", "-SW", compact).stdout
    found = chains(compact, ADDRESSES)
    assert IN_MAIN in simplified(found)
    assert found == chains(compile_object(tmp_path / "plain.o", compiler), ADDRESSES)


@pytest.mark.parametrize(
    "compiler",
    [f"clang-19 --target={target}" for target in TARGETS]
    + ["gcc", "i686-linux-gnu-gcc", "aarch64-linux-gnu-gcc", "arm-linux-gnueabihf-gcc"],
)
def test_relocations_of_variables_cost_no_lines(tmp_path, compiler):
    source = tmp_path / "tls.c"
    source.write_text('__thread int own;\nint g(char *);\nint f() { return g("x") + own; }\n')
    [[level]] = chains(compile_object(tmp_path / "tls.o", f"{compiler} -fPIC", source), [0])
    assert (level.function, level.line) == ("f", 3)


def test_an_unsupported_architecture_has_no_lines(tmp_path):
    source = tmp_path / "two.c"
    source.write_text("int first(int a) { return a + 1; }\nint second(int a) { return a * a; }\n")
    path = compile_object(tmp_path / "a.o", "clang-19 --target=powerpc64le-linux-gnu", source)
    assert_only_symbols(path, r"\.debug_\w+ has a relocation of unsupported type \d+", "second")


@pytest.mark.parametrize(
    ("field", "data", "complaint"),
    [
        (0, b"\xff\xff\xff", "damaged relocations"),
        (8, b"\xf0", "a relocation of unsupported type 240"),
        (12, b"\xff\xff", "damaged relocations"),
    ],
    ids=["offset", "type", "symbol"],
)
def test_one_relocation_that_cannot_be_applied_costs_the_lines(tmp_path, field, data, complaint):
    path = compile_object(tmp_path / "a.o", "gcc")
    header = header_of(path, ".rela.debug_line")
    offset, size = struct.unpack_from("<QQ", path.read_bytes(), header + SECTION_OFFSET)
    patch(path, offset + size - 24 + field, data)
    assert_only_symbols(path, f".debug_line has {complaint}")


def test_an_unknown_form_costs_the_lines(tmp_path):
    path = compile_object(tmp_path / "a.o", "gcc")
    patch(path, header_of(path, ".rela.debug_info") + SECTION_TYPE, struct.pack("<I", 0x40000099))
    assert_only_symbols(path, ".debug_info has relocations of unsupported form 0x40000099")


def test_crel_that_is_cut_short_costs_the_lines(tmp_path):
    path = compile_object(tmp_path / "a.o", f"clang-19 {CREL}")
    patch(path, header_of(path, ".crel.debug_line") + SECTION_SIZE, struct.pack("<Q", 5))
    assert_only_symbols(path, ".debug_line has damaged relocations")


def test_sections_of_relocations_may_come_in_any_order(tmp_path):
    path = compile_object(tmp_path / "a.o", "gcc")
    truth, image = chains(path, ADDRESSES), path.read_bytes()
    first, last = header_of(path, ".rela.debug_info"), header_of(path, ".rela.debug_line")
    patch(path, first, image[last : last + 64])
    patch(path, last, image[first : first + 64])
    assert IN_MAIN in simplified(truth)
    assert chains(path, ADDRESSES) == truth


def test_more_sections_than_a_symbol_can_number(tmp_path):
    count = 66_000
    fillers = "".join(f'.section .text.{i},"ax"\nnop\n' for i in range(count))
    last = '.section .text.last,"ax"\n.type last,@function\nlast: .loc 1 77\nret\n.size last,1\n'
    (tmp_path / "many.s").write_text(f'.file 1 "many.c"\n{fillers}{last}')
    run("as", tmp_path / "many.s", "-o", tmp_path / "many.o")
    [[level]] = chains(tmp_path / "many.o", [count])
    assert (level.function, level.line) == ("last", 77)
