"""Asking unspool and llvm-symbolizer about the same addresses."""

import functools
import json
import os
import random
import re
from collections import namedtuple

from support import run, unspool

Level = namedtuple("Level", "function file line column")
normal_path = functools.cache(os.path.normpath)


def code_ranges(binary):
    pattern = r"PROGBITS +(\w{8,16}) \w+ (\w+) \w+ +AX"
    headers = run("readelf", "-SW", binary).stdout
    return [
        range(int(a, 16), int(a, 16) + int(size, 16)) for a, size in re.findall(pattern, headers)
    ]


def random_addresses(binary, count):
    ranges, chance = code_ranges(binary), random.Random(3)
    return [chance.choice(span) for span in chance.choices(ranges, map(len, ranges), k=count)]


def every_address(binary):
    return [address for span in code_ranges(binary) for address in span]


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def answers(binary, addresses, *options, **run_options):
    """Our JSON answers, and what we said on stderr."""
    done = unspool(
        "addr2line", "--json", "-e", binary, *options, input=as_input(addresses), **run_options
    )
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def chain_of(answer):
    return [
        Level(f["function"], f["file"], f["line"] or 0, f["column"] or 0) for f in answer["frames"]
    ]


def chains(binary, addresses, *options, **run_options):
    found, warnings = answers(binary, addresses, *options, **run_options)
    assert warnings == ""
    return [chain_of(answer) for answer in found]


def llvm_chains(binary, addresses, program="llvm-symbolizer"):
    options = ["--output-style=JSON", "--no-demangle", f"--obj={binary}"]
    lines = run(program, *options, input=as_input(addresses)).stdout.splitlines()
    return [
        [
            Level(f["FunctionName"], f["FileName"], f["Line"], f["Column"])
            for f in json.loads(line)["Symbol"]
        ]
        for line in lines
    ]


def comparable(chain):
    """Without what llvm-symbolizer takes from the symbol table: the outermost name, a bare file."""
    if len(chain) <= 1 and not any(level.line for level in chain):
        return []
    named = [*chain[:-1], chain[-1]._replace(function=None)]
    return [Level(name, normal_path(file or "."), *place) for name, file, *place in named]


def same_level(ours, theirs):
    """With DWARF 5, LLVM 14 doubles a relative compilation directory."""
    return ours == theirs or theirs == ours._replace(
        file=os.path.join(os.path.dirname(ours.file), ours.file)
    )


def differences(binary, addresses, reference=None):
    """Where we differ from llvm-symbolizer, and the share of addresses that have inline frames."""
    ours, theirs = chains(binary, addresses), llvm_chains(reference or binary, addresses)
    pairs = zip(addresses, map(comparable, ours), map(comparable, theirs), strict=True)
    differing = [
        (hex(at), a, b) for at, a, b in pairs if len(a) != len(b) or not all(map(same_level, a, b))
    ]
    return differing, sum(len(chain) > 1 for chain in ours) / len(ours)
