"""Go programs, with their debug info and stripped."""

import os
import re

import pytest
from recordings import names, parse, record, script, stacks_ending_in
from support import PROGRAMS, run, symbol_address

from symbols import chains, comparable, random_addresses

pytestmark = pytest.mark.slow

ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go"}
# Go marks the functions that set sp to something that no table can describe.
SWITCHES = re.compile(
    r"runtime\.(systemstack|morestack\w*|mcall|asmcgocall|nanotime1|walltime|clone|gogo)|gogo|time\.now"
)


def build(folder, source, *flags, arch="amd64"):
    output = folder / f"{source}{len(flags)}"
    run(
        "go",
        "build",
        *flags,
        "-o",
        output,
        PROGRAMS / f"go/{source}.go",
        env={**os.environ, "GOARCH": arch},
    )
    return output


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"], ["-ldflags=-s -w", "-buildmode=pie"]])
def test_stacks_are_whole_or_end_at_a_switch(tmp_path, flags):
    done = script(record(tmp_path, build(tmp_path, "allocate", *flags)))
    samples = parse(done.stdout.replace(".abi0+", "+"))
    truth = [
        "main.fill",
        "main.allocate",
        "main.churn",
        "main.main",
        "runtime.main",
        "runtime.goexit",
    ]
    assert stacks_ending_in(samples, "main.fill") == [truth]
    ends = [names(sample)[-1] for sample in samples]
    unexplained = [end for end in ends if end not in ROOTS and not SWITCHES.fullmatch(end)]
    assert len(unexplained) <= len(ends) // 100, unexplained
    assert "other stack" in done.stderr


@pytest.mark.parametrize("arch", ["amd64", "arm64", "386"])
def test_a_stripped_program_has_the_lines_and_inline_chains_of_its_dwarf(tmp_path, arch):
    binary = build(tmp_path, "allocate", arch=arch)
    run("llvm-objcopy", "--strip-all", binary, tmp_path / "stripped")
    addresses = [*random_addresses(binary, 5000), symbol_address(binary, "main.allocate")]
    with_dwarf, stripped = chains(binary, addresses), chains(tmp_path / "stripped", addresses)
    assert stripped[-1][0].function == "main.allocate"
    # Padding between functions has no line in Go's own table.
    pairs = [
        (comparable(a), comparable(b))
        for a, b in zip(with_dwarf, stripped, strict=True)
        if b and b[0].line
    ]
    assert sum(len(ours) > 1 for _, ours in pairs) > 500
    differing = [
        pair
        for pair in pairs
        if [level[1:] for level in pair[0]] != [level[1:] for level in pair[1]]
    ]
    assert len(differing) < len(pairs) / 100, differing[:2]
