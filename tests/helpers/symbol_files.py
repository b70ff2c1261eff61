"""Breakpad's symbol files, as Mozilla's dump_syms makes them."""

import re

from support import run


def dump_symbols(store, binary, *more_files):
    """Adds a binary's file to a store, and gives its path. A PE's PDB must lie beside it."""
    before = set(store.glob("*/*/*.sym"))
    run("dump_syms", "--inlines", "--store", store, binary, *more_files)
    (path,) = set(store.glob("*/*/*.sym")) - before
    return path


def function_ranges(path):
    """The addresses of each FUNC that has a name."""
    found = re.findall(r"^FUNC (?:m )?(\w+) (\w+) \w+ (?!<unknown)", path.read_text(), re.M)
    return [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in found]
