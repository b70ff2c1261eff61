"""In a stripped binary, a function is named after the start of its unwind entry."""

import re
from collections import Counter

import pytest
from emulation import WINDOWS_ARM64, WINDOWS_X86_64, build_program
from pdb_files import text_range
from perf_data import Recording
from recordings import folded
from support import compile_program, run, unspool

BIAS = 0x4000_0000


def recording_with_code(program, arch):
    """Maps the program's .text, at its link-time address plus the bias that is returned too."""
    headers = run("llvm-readobj-19", "--sections", program).stdout
    offset = int(re.search(r"\.text.*?(?:Offset|VirtualAddress): (\w+)", headers, re.S)[1], 16)
    code = text_range(program)
    bias = 0 if code.start > 0x400000 else BIAS
    made, slack = Recording(), offset % 4096
    made.start = made.start.replace(b"x86_64\0", arch.encode().ljust(7, b"\0"))
    made.name("t")
    made.map(bias + code.start - slack, len(code) + slack + 16, program, offset - slack)
    return made, bias


def check_names(program, starts, arch="x86_64"):
    """`starts` has, for each link-time address to sample, its function's start or None."""
    (made, bias), expected = recording_with_code(program, arch), Counter()
    for weight, (address, start) in enumerate(starts.items(), 1):
        made.sample(bias + address, period=weight)
        name = f"[{program.name}]" if start is None else f"{program.name}+{start:#x}"
        expected[f"t;{name}"] += weight
    path = made.save(program.parent)
    assert len(expected) > 2
    assert folded(path) == expected
    assert folded(path, "--focus=.") == expected
    return path


def functions_of(program):
    """The addresses of each function of an ELF file, by name."""
    symbols = re.findall(r"^(\w+) (\w+) [tT] (\w.*)", run("llvm-nm", "-S", program).stdout, re.M)
    spans = {name: (int(start, 16), int(size, 16)) for start, size, name in symbols}
    return {name: range(start, start + size) for name, (start, size) in spans.items() if size}


def edges_of(functions):
    return {address: span.start for span in functions for address in (span[0], span[-1])}


@pytest.mark.parametrize(
    ("flags", "removed"),
    [
        ("", ""),
        ("-no-pie", ""),
        ("-g -fno-asynchronous-unwind-tables", "--keep-section=.debug_frame"),
        ("-Wa,--gsframe", "-R .eh_frame -R .eh_frame_hdr"),
    ],
    ids=["eh_frame", "fixed address", "debug_frame", "sframe"],
)
def test_elf_tables(tmp_path, flags, removed):
    built = compile_program(
        tmp_path, "four_jobs.c", f"gcc -O2 -Wl,--build-id=none {flags}", "built"
    )
    functions = [
        functions_of(built)[name] for name in ("parse", "plan", "execute", "reply", "main")
    ]
    starts = edges_of(functions)
    # The padding after a function is not its own.
    starts |= {span.stop: None for span in functions if span.stop % 16}
    assert None in starts.values()
    program = tmp_path / "server"
    run("llvm-objcopy", "--strip-all", "--keep-section=.sframe", *removed.split(), built, program)
    path = check_names(program, starts)
    assert "server+0x" not in unspool("script", "-i", path).stdout
    assert f"server+{functions[0].start:#x}" in unspool("report", "-i", path).stdout


def test_a_return_address_at_a_functions_end_is_not_the_next_ones(tmp_path):
    built = compile_program(tmp_path, "four_jobs.c", "gcc -O1 -fno-toplevel-reorder", "built")
    first, second = (functions_of(built)[name] for name in ("parse", "plan"))
    assert first.stop == second.start
    run("strip", built)
    made, bias = recording_with_code(built, "x86_64")
    made.sample(bias + second.start, bias + second.start)
    [stack] = folded(made.save(tmp_path))
    assert stack == f"t;built+{first.start:#x};built+{second.start:#x}"


ARM_FUNCTION = """
.section .text.{name}, "ax"
.type {name}, %function
{name}:
.fnstart
nop
bx lr
.size {name}, 8
{directives}
.fnend
"""


def test_arms_index_names_only_the_entries_that_no_linker_merges(tmp_path):
    handler = ".personality first\n.handlerdata\n.word 0"
    kinds = {"first": "", "merged": "", "catches": handler, "too": handler, "last": ".cantunwind"}
    source, program = tmp_path / "arm.s", tmp_path / "arm"
    source.write_text("".join(ARM_FUNCTION.format(name=n, directives=d) for n, d in kinds.items()))
    link = ["-nostdlib", "-fuse-ld=lld", "-shared", "-Wl,-z,norelro"]
    run("clang-19", "--target=armv7-linux-gnueabihf", *link, source, "-o", program)
    functions = functions_of(program)
    run("llvm-objcopy", "--strip-all", program)
    starts = {
        functions[name][4]: functions[name].start if directives == handler else None
        for name, directives in kinds.items()
    }
    check_names(program, starts, "armv7l")


@pytest.mark.parametrize(
    ("target", "arch"), [(WINDOWS_X86_64, "x86_64"), (WINDOWS_ARM64, "aarch64")], ids=["x64", "arm"]
)
def test_windows_tables(tmp_path, target, arch):
    program = build_program(tmp_path, target, "-O2")
    program.with_suffix(".pdb").unlink()
    listing = run("llvm-readobj-19", "--unwind", program).stdout
    starts = re.findall(r"(?:StartAddress|Function): \(?(0x\w+)", listing)
    check_names(program, {int(start, 16) + 4: int(start, 16) for start in starts}, arch)
