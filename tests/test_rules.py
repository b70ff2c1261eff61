"""`unspool rules` against `readelf -wF`, row by row."""

import re
from pathlib import Path

import pytest
from support import compile_program, run, unspool

pytestmark = pytest.mark.portable

FDE = re.compile(r"\w+ \w+ \w+ FDE cie=(\w+) pc=(\w+)\.\.(\w+)")
CIE = re.compile(r"(\w+) \w+ \w+ CIE")


def in_our_words(column, cell):
    """One of readelf's cells as we would write it. None for a register that keeps its value."""
    if cell in ("u", "s"):
        return "undefined" if column == "ra" and cell == "u" else None
    if cell in ("exp", "vexp"):
        return "[expr]" if cell == "exp" and column != "cfa" else "expr"
    if column == "cfa":
        return cell.removesuffix("+0")
    if cell[0] in "cv":
        return f"[cfa{cell[1:]}]" if cell[0] == "c" else f"cfa{cell[1:]}"
    return cell[cell.index("(") + 1 : -1]


def readelf_entries(path):
    """Each CIE or FDE, as its heading and its rows."""
    for entry in run("readelf", "-wNF", path).stdout.split("\n\n"):
        heading, *lines = entry.strip().replace(" (", "(").splitlines() or [""]
        columns = lines[0].lower().split()[1:] if lines else []
        rows = []
        for address, *cells in (line.split() for line in lines[1:]):
            rules = {
                name: in_our_words(name, cell) for name, cell in zip(columns, cells, strict=True)
            }
            kept = {name: rule for name, rule in rules.items() if rule and "mm" not in name}
            rows.append((int(address, 16), kept))
        yield heading, rows


def readelf_rows(path):
    initial, table = {}, {}
    for heading, rows in readelf_entries(path):
        if cie := CIE.match(heading):
            initial[cie[1]] = rows[-1][1] if rows else {}
        elif fde := FDE.match(heading):
            rows = rows or [(int(fde[2], 16), initial[fde[1]])]
            ends = [start for start, _ in rows[1:]] + [int(fde[3], 16)]
            for (start, rules), end in zip(rows, ends, strict=True):
                if start < end:
                    table[start, end] = rules
    return table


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


def library(name):
    return Path(run("gcc", f"-print-file-name={name}").stdout.strip()).resolve()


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
