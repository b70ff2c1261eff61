"""Where things lie in a thin Mach-O file, by LLVM's tools."""

import re
from collections import namedtuple

from support import run

Section = namedtuple("Section", "addresses offset")


def section_of(binary, name):
    listing = run("llvm-objdump-19", "--macho", "--private-headers", binary).stdout
    found = re.search(rf"sectname {name}\n.*\n +addr (\w+)\n +size (\w+)\n +offset (\d+)", listing)
    start, size, offset = (int(word, 0) for word in found.groups())
    return Section(range(start, start + size), offset)


def code_of(binary):
    return section_of(binary, "__text").addresses


def addresses_of(binary):
    """By each symbol's name, with its underscore."""
    symbols = re.findall(r"^(\w+) . (.*)", run("llvm-nm-19", binary).stdout, re.MULTILINE)
    return {name: int(address, 16) for address, name in symbols}
