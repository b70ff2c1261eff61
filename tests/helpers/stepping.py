"""A subject for the tools that check the walker at every instruction, and their report."""

import os
from collections import namedtuple

from support import BUILD, PROGRAMS, ROOT, need, run, symbol_address

STEPPER = BUILD / "tests/tools/single_step/single_step"
# glibc's assembly pushes rbx here, but its table has one row for the whole function.
WRONG_TABLES = {"__mpn_addmul_1"}

# A real code base to step through: the library, as far as it reads x86-64 ELF.
LEFT_OUT = {
    "macho",
    "compact",
    "pe",
    "pdata",
    "pdb",
    "wasm",
    "windows",
    "aarch64",
    "arm",
    "breakpad",
}
PARSER_SOURCES = [
    PROGRAMS / "parsers.c",
    *(ROOT / "src/demangle" / name for name in ("ada.c", "objc.c")),
    *(
        source
        for folder in ("base", "object", "unwind", "symbols")
        for source in sorted((ROOT / "src" / folder).rglob("*.c"))
        if LEFT_OUT.isdisjoint(source.relative_to(ROOT).parts)
    ),
]
PARSER_FLAGS = [
    *(f"-I{ROOT / folder}" for folder in ("include", "src")),
    *(f"-DUNSPOOL_WITH_{feature}" for feature in ("ELF", "X86_64")),
    *(f"-DUNSPOOL_WITH_{feature}=0" for feature in ("MACHO", "PE", "WASM", "BREAKPAD")),
    "-D_GNU_SOURCE",
    '-DUNSPOOL_VERSION=""',
]

Fault = namedtuple("Fault", "verdict address symbol method path")
Report = namedtuple("Report", "faults addresses steps exact_steps")


def step_through(tool, *arguments, **options):
    *lines, totals = run(tool, *arguments, **options).stdout.splitlines()
    faults = [Fault(*line.split(maxsplit=4)) for line in lines]
    return Report(faults, *(int(word) for word in totals.split()[::2]))


def step_under_qemu(target, program, *arguments):
    qemu = need(f"qemu-{target.split('-')[0]}")
    environment = {"PATH": os.environ["PATH"], "QEMU_LD_PREFIX": f"/usr/{target}"}
    tool, plugin = STEPPER.with_name("qemu_step"), STEPPER.with_name("libqemu_pause.so")
    return step_through(tool, qemu, plugin, program, *arguments, env=environment)


def stacks_from(functions, program, *arguments, **options):
    """The stacks at each instruction for a while, once each function has been reached in turn.

    A stack is a line of names, leaf first, and then its end. The program must not be a PIE.
    """
    addresses = ",".join(hex(symbol_address(program, name)) for name in functions)
    tool = STEPPER.with_name("interrupt")
    return run(tool, addresses, program, *arguments, **options).stdout.splitlines()
