"""Wasm modules to test with, and llvm-symbolizer's answers for them."""

import os
import re

from support import PROGRAMS, ROOT, run
from wasm_binary import code_start

from symbols import llvm_chains


def unpack_stored(folder):
    """NAME.wasm with its CLIF in NAME/, for c, rust, c-opt, rust-opt and component."""
    run("tar", "-xf", ROOT / "tests/stored/wasm.tar.xz", "-C", folder)
    return folder


def build_inlined(folder, *link_options, flags="-g -O2", source="inlined.c"):
    source, unit = PROGRAMS / "wasm" / source, folder / "inlined.o"
    run("clang-19", "--target=wasm32", *flags.split(), "-c", source, "-o", unit)
    run("wasm-ld-19", "--no-entry", *link_options, unit, "-o", unit.with_suffix(".wasm"))
    return unit.with_suffix(".wasm")


def build_with_libc(folder):
    """The link has no -O, with which clang would run wasm-opt and lose the lines."""
    target, module = "--target=wasm32-wasi", folder / "libc.wasm"
    run("clang-19", target, "-g", "-O2", "-c", PROGRAMS / "wasm/with_libc.c", cwd=folder)
    builtins = run("clang-14", target, "-print-libgcc-file-name").stdout.strip()
    libraries = ["-nodefaultlibs", "-lc", builtins]
    run("clang-19", target, "with_libc.o", *libraries, "-o", module, cwd=folder)
    return module


def optimised(module, *passes):
    output = module.with_name(f"{module.stem}-opt{len(passes)}.wasm")
    run("wasm-opt", "-O2", "-g", *passes, module, "-o", output)
    return output


def instruction_offsets(module):
    listing = run("wasm-objdump", "-d", module).stdout
    return [int(x, 16) for x in re.findall(r"^ (\w{6}): .*\| +(?!local\[)\w", listing, re.M)]


def llvm_wasm_chains(module, file_offsets):
    start = code_start(module.read_bytes())
    return llvm_chains(module, [offset - start for offset in file_offsets], "llvm-symbolizer-19")


def places(chain):
    """The file, line and column of each level; none if the innermost has none."""
    if not chain or not chain[0].file:
        return []
    return [(os.path.normpath(level.file), level.line, level.column) for level in chain]
