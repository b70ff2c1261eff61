"""The rows of a file's unwind table, as `readelf -wF` reads them."""

import re

from support import run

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
