"""Programs whose only table is SFrame, at every instruction."""

import pytest
from stepping import STEPPER, WRONG_TABLES, step_through
from support import ROOT, compile_program, run, symbol_address, unspool

# SFrame cannot describe a realigned frame before version 3, and gas leaves such functions out.
# A frame pointer then leads to the caller, but not to its sp.
REALIGNED = {"realigned", "main"}


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_instruction(tmp_path, version):
    if version == 1:
        program = compile_program(tmp_path, "awkward.c", "gcc -O2 -Wa,--gsframe")
    else:
        run("tar", "-xf", ROOT / "tests/stored/sframe.tar.xz", "-C", tmp_path)
        program = tmp_path / f"version{version}"
    run("llvm-objcopy", "-R", ".eh_frame", "-R", ".eh_frame_hdr", program)
    run("llvm-objcopy", f"--dump-section=.sframe={tmp_path}/table", program)
    assert (tmp_path / "table").read_bytes()[2] == version

    rules = unspool("rules", program).stdout.splitlines()
    assert len(rules) > 60
    assert {line.split()[1] for line in rules} == {"sframe"}
    assert "sframe" in unspool("rules", program, hex(symbol_address(program, "recurse"))).stdout
    faults = [f for f in step_through(STEPPER, program).faults if f.symbol not in WRONG_TABLES]
    assert {(fault.verdict, fault.symbol) for fault in faults} <= {
        ("short", name) for name in REALIGNED if version < 3
    }
