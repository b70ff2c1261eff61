"""`unspool rules` against `readelf -wF`, row by row."""

import re

import pytest
from readelf import readelf_rows
from support import compile_program, library, unspool

pytestmark = pytest.mark.portable


def our_rows(path):
    table = {}
    for line in unspool("rules", path).stdout.splitlines():
        span, _, *words = re.sub(r"expr\([^)]*\)", "expr", line).split()
        rules = dict(word.split("=") for word in words if word != "signal")
        # readelf shows a register that was never mentioned as undefined too.
        table[tuple(int(address, 16) for address in span.split("-"))] = {
            name: rule for name, rule in rules.items() if rule != "undefined" or name == "ra"
        }
    return table


@pytest.mark.parametrize(
    "name", ["libc.so.6", "ld-linux-x86-64.so.2", "libstdc++.so.6", "libcrypto.so.3"]
)
def test_every_row_equals_readelf(name):
    theirs, ours = readelf_rows(library(name)), our_rows(library(name))
    assert len(theirs) > 2000
    differing = [span for span in theirs.keys() | ours.keys() if theirs.get(span) != ours.get(span)]
    assert [(hex(span[0]), theirs.get(span), ours.get(span)) for span in differing[:5]] == []


def test_an_address_gets_the_row_that_covers_it():
    libc = library("libc.so.6")
    rows = unspool("rules", libc).stdout.splitlines()[::97]
    last_addresses = [hex(int(row.split()[0].split("-")[1], 16) - 1) for row in rows]
    assert unspool("rules", libc, *last_addresses).stdout.splitlines() == rows


def test_an_address_outside_the_code_has_no_rule():
    assert unspool("rules", library("libc.so.6"), "0X10").stdout == "0x10  no rule\n"


def test_a_file_that_is_no_binary_is_named(tmp_path):
    notes = tmp_path / "my notes.txt"
    notes.write_text("hello\n")
    done = unspool("rules", notes, status=1)
    assert done.stdout == ""
    assert re.fullmatch(f"unspool: {notes}: .+\n", done.stderr)


def test_an_object_file_has_no_rules_yet(tmp_path):
    done = unspool("rules", compile_program(tmp_path, "subject.c", "gcc -O2 -c"))
    assert done.stdout == ""
    assert "until it is linked" in done.stderr
