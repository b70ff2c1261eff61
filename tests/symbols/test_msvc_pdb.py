"""What Microsoft's tools write in a PDB and LLVM's do not. Each test rewrites one of lld's so."""

import struct

import pytest
from emulation import WINDOWS_X86_64, build_program
from pdb_files import DBI, DEBUG, edit_pdb, packed, text_range, unit_entries, words

from symbols import chains

TYPES, IDS = 2, 4
S_INLINESITE, INLINEE_LINES, IMPORTS, EXPORTS = 0x114D, 0xF6, 0xF7, 0xF8
IMPORTED = 1 << 31
ANONYMOUS = b"`anonymous namespace'"
NAMES = {
    f"`anonymous namespace'::{name}"
    for name in ("first", "inner::second", "Holder::third", "whole")
} | {"entry"}


@pytest.fixture
def program(tmp_path):
    return build_program(tmp_path, WINDOWS_X86_64, f"-O2 {DEBUG}", "anonymous.cpp")


def all_chains(program):
    return chains(program, text_range(program))


def functions_in(found):
    return {level.function for chain in found for level in chain}


def unit_at(streams, entry):
    """A unit's stream, and where its records and its subsections end."""
    number, records, _, subsections = struct.unpack_from("<H3I", streams[DBI], entry)
    return streams[number], records, records + subsections


def add_subsection(streams, entry, kind, numbers):
    stream, start, end = unit_at(streams, entry)
    added = packed([kind, 4 * len(numbers), *numbers])
    stream[end:end] = added
    struct.pack_into("<I", streams[DBI], entry + 10, end - start + len(added))


def add_string(streams, string):
    table = next(stream for stream in streams if stream.startswith(packed([0xEFFEEFFE])))
    (size,) = words(table, 1, 8)
    table[12 + size : 12 + size] = string + b"\0"
    table[8:12] = packed([size + len(string) + 1])
    return size


def places_of_inlinees(streams, entry):
    """The offsets of a unit's inlinee ids, in its inline sites and in its table of their lines."""
    stream, records_end, end = unit_at(streams, entry)
    offset = 4
    while offset < records_end:
        size, kind = struct.unpack_from("<2H", stream, offset)
        if kind == S_INLINESITE:
            yield offset + 12
        offset += 2 + size
    while offset < end:
        kind, size = words(stream, 2, offset)
        if kind == INLINEE_LINES:
            yield from range(offset + 12, offset + 8 + size, 12)
        offset += 8 + size + -size % 4


def import_inlinees(program, exporter_name):
    """Has the first unit import each of its inlinees from the last, which is the linker's own."""
    with edit_pdb(program) as streams:
        importer, *_, exporter = unit_entries(streams)
        stream, places = unit_at(streams, importer)[0], list(places_of_inlinees(streams, importer))
        ids = sorted({words(stream, 1, place)[0] for place in places})
        for place in places:
            index = ids.index(words(stream, 1, place)[0])
            stream[place : place + 4] = packed([IMPORTED | 1 << 20 | index])
        local_ids = [IMPORTED | 0x2000 - index for index in range(len(ids))]
        other_group = [add_string(streams, b"other.obj"), 2, 0x1000, 0x1001]
        group = [add_string(streams, exporter_name), len(ids), *local_ids]
        add_subsection(streams, importer, IMPORTS, [*other_group, *group])
        pairs = sorted([(0x1000, 0x1000), *zip(local_ids, ids, strict=True)])
        add_subsection(streams, exporter, EXPORTS, [number for pair in pairs for number in pair])


def test_inlinees_that_are_imported_from_another_unit(program):
    truth = all_chains(program)
    assert functions_in(truth) == NAMES
    import_inlinees(program, b"* LINKER *")
    assert all_chains(program) == truth


def test_an_import_from_an_unknown_unit_keeps_its_line_but_has_no_name(program):
    truth = all_chains(program)
    import_inlinees(program, b"missing.obj")
    assert all_chains(program) == [
        [level._replace(function=None) for level in chain[:-1]] + chain[-1:] for chain in truth
    ]


def test_anonymous_namespaces_have_one_spelling(program):
    numbered = b"?A0x1234abcd".ljust(len(ANONYMOUS), b"e")
    with edit_pdb(program) as streams:
        for number, stream in enumerate(streams):
            spelling = b"`anonymous-namespace'" if number == TYPES else numbered
            stream[:] = stream.replace(ANONYMOUS, spelling)
        assert numbered in streams[IDS] and b"anonymous-" in streams[TYPES]
    assert functions_in(all_chains(program)) == NAMES
