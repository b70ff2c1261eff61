"""Go's table in a stripped PIE that the system's linker made."""

import os

import pytest
from go_runtime import OLD_GO
from support import PROGRAMS, line_of, run, symbol_address, unspool

from symbols import chains, random_addresses

pytestmark = pytest.mark.slow
SOURCE = PROGRAMS / "go/linked.go"


@pytest.mark.parametrize(
    ("go", "linker"),
    [
        (OLD_GO, "-fuse-ld=bfd"),  # Up to 1.25, the table is merged into .data.rel.ro.
        (OLD_GO, "-fuse-ld=lld"),  # lld leaves the pointers to it to relocations,
        ("go", "-fuse-ld=lld"),
        ("go", "-fuse-ld=lld -Wl,--pack-dyn-relocs=android"),  # which may be packed.
    ],
)
def test_names_lines_and_rules_outlast_strip(tmp_path, go, linker):
    binary, stripped = tmp_path / "program", tmp_path / "stripped"
    flags = ["-buildmode=pie", f"-ldflags=-w -linkmode=external '-extldflags={linker}'"]
    run(go, "build", *flags, "-o", binary, SOURCE, env={**os.environ, "GOROOT": ""})
    run("llvm-strip", binary, "-o", stripped)

    outer = symbol_address(binary, "main.outer")
    assert [
        ("main.square", line_of(SOURCE, "func square")),
        ("main.outer", line_of(SOURCE, "func outer")),
    ] in [
        [(f.function, f.line) for f in chain]
        for chain in chains(stripped, range(outer, outer + 16))
    ]
    rule = unspool("rules", stripped, hex(outer)).stdout.split(maxsplit=1)[1]
    assert rule == "gopclntab  cfa=rsp+8 ra=[cfa-8]\n"
    found = chains(stripped, random_addresses(binary, 500))
    assert sum(bool(chain and chain[0].line) for chain in found) > 400
