"""Unwind data of a version that is not read is refused by name, and is never taken for another."""

import pytest
from support import run, unspool

# A push of rbx, and its unwind data as version 1 and then as version 3 has it.
SOURCE = """
    .text
    .globl start
start:  push %rbx; nop; pop %rbx; ret
newer:  push %rbx; nop; pop %rbx; ret
part:   nop; pop %rbx; ret
end:
    .section .xdata, "dr"
first:  .byte 1, 1, 1, 0,  1, 0x30, 0, 0
third:  .byte VERSION, 1, 1, 1,  0, 3 << 3 | 4, 0, 0
chained: .byte 1 | 4 << 3, 0, 0, 0
    .rva newer, part, third
    .section .pdata, "dr"
    .rva start, newer, first
    .rva newer, part, third
    .rva part, end, chained
"""


@pytest.mark.parametrize("version", [3, 4])
def test_a_later_version_is_named(tmp_path, version):
    (tmp_path / "a.s").write_text(SOURCE.replace("VERSION", str(version)))
    flags = "--target=x86_64-windows-msvc -fuse-ld=lld -nostdlib"
    flags += " -Wl,/entry:start,/subsystem:console"
    run("clang-19", *flags.split(), "a.s", "-o", "a.exe", cwd=tmp_path)
    program = tmp_path / "a.exe"
    warning = f"{program}: some of its unwind data is of version {version}, which is not read\n"

    done = unspool("rules", program, "0x140001001", "0x140001005", "0x140001008")
    rules = [line.split(maxsplit=2)[2] for line in done.stdout.splitlines()]
    assert rules == ["cfa=rsp+16 rbx=[cfa-16] ra=[cfa-8]", "end: no rule", "end: no rule"]
    for stderr in (done.stderr, unspool("rules", program).stderr):
        assert stderr.endswith(warning)
        assert stderr.count("\n") == 1
