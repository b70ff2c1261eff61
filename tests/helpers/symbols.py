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


def llvm_lines(binary, addresses, program="llvm-symbolizer"):
    options = ["--output-style=JSON", "--no-demangle", f"--obj={binary}"]
    return run(program, *options, input=as_input(addresses)).stdout.splitlines()


def llvm_chain_of(answer):
    return [
        Level(f["FunctionName"], f["FileName"], f["Line"], f["Column"]) for f in answer["Symbol"]
    ]


def llvm_chains(binary, addresses, program="llvm-symbolizer"):
    return [llvm_chain_of(json.loads(line)) for line in llvm_lines(binary, addresses, program)]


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
    done = unspool("addr2line", "--json", "-e", binary, input=as_input(addresses))
    assert done.stderr == ""

    @functools.cache
    def compare(*answers):
        """Each answer is JSON without its first member, the address. Neighbours share many."""
        ours, theirs = (json.loads("{" + answer) for answer in answers)
        a, b = comparable(chain_of(ours)), comparable(llvm_chain_of(theirs))
        is_same = len(a) == len(b) and all(map(same_level, a, b))
        return None if is_same else (a, b), len(ours["frames"]) > 1

    lines = zip(done.stdout.splitlines(), llvm_lines(reference or binary, addresses), strict=True)
    results = [compare(ours.partition(",")[2], theirs.partition(",")[2]) for ours, theirs in lines]
    differing = [(hex(at), *pair) for at, (pair, _) in zip(addresses, results, strict=True) if pair]
    return differing, sum(is_inlined for _, is_inlined in results) / len(results)
