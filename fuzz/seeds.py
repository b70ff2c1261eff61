"""Sorts the files that the tests have made into a folder of seeds for each fuzz target.

Usage: seeds.py TEST_FILES CORPUS
"""

import hashlib
import re
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

LARGEST = 128 << 10
STACK_ADDRESS = 0x70000000
ARCHES = {"EM_X86_64": 1, "EM_AARCH64": 2, "EM_386": 3, "EM_ARM": 4}
STACK_AND_PC = {1: (7, 16), 2: (31, 32), 3: (4, 8), 4: (13, 15)}

BEGINNINGS = {
    "elf": rb"\x7fELF.{12}[^\x04]",
    "macho": rb"\xcf\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x08]",
    "pe": rb"MZ",
    "pdb": rb"Microsoft C/C\+\+ MSF",
    "core": rb"\x7fELF.{12}\x04",
    "minidump": rb"MDMP",
    "wasm": rb"\0asm",
    "archive": rb"PK\x03\x04",
    "recording": rb"PERFILE2",
    "jitdump": rb"DTiJ",
    "kallsyms": rb"[0-9a-f]{16} [a-zA-Z] ",
    "perf_map": rb"(0x)?[0-9a-fA-F]+ (0x)?[0-9a-fA-F]{2,} ",
}
USABLE_WHEN_CUT = {"recording", "jitdump", "kallsyms", "perf_map", "core", "minidump"}
# Each of these targets takes the sections that match, from files that have the first kind.
SECTIONS = {
    "cfi": r"\.(eh_frame|debug_frame)(_hdr)?",
    "sframe": r"\.sframe",
    "exidx": r"\.ARM\.ex(idx|tab)",
    "go": r"\.gopclntab",
    "dwarf": r"\.debug_(?!frame|loc|macro).*",
    "walker": r"\.(text|eh_frame(_hdr)?|debug_frame|sframe|ARM\.ex(idx|tab))",
}


def walk_start(arch: int, code: int) -> bytes:
    """Registers and a stack that hold addresses of code and of the stack, turn about."""
    values = [STACK_ADDRESS + 8 * i if i % 2 else code + 20 * i for i in range(128)]
    stack = struct.pack("<64Q", *values[:64]) if arch < 3 else struct.pack("<128I", *values)
    sp, pc = STACK_AND_PC[arch]
    values[sp], values[pc] = STACK_ADDRESS, code + 260
    return struct.pack("<34Q", 2**33 - 1, *values[:33]) + stack


def seeds_of_sections(path: Path) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        elf = ELFFile(file)  # type: ignore[no-untyped-call]
        arch = ARCHES.get(elf["e_machine"], 0)
        sections = {s.name: s for s in elf.iter_sections() if s["sh_type"] != "SHT_NOBITS"}  # type: ignore[no-untyped-call]
        if not arch or ".text" not in sections:
            return

        def part(name: str, size: int) -> bytes:
            head = name.encode() + b"\0" + struct.pack("<Q", sections[name]["sh_addr"])
            return head + bytes(sections[name].data()[:size]) + b"<part>"

        for target, pattern in SECTIONS.items():
            chosen = [part(name, LARGEST) for name in sections if re.fullmatch(pattern, name)]
            if target == "walker" and sections[".text"]["sh_addr"] < 1 << 29:
                start = walk_start(arch, sections[".text"]["sh_addr"])
                yield target, start + bytes([arch]) + b"".join(chosen)
            elif chosen:
                yield target, bytes([arch]) + part(".text", 2048) + b"".join(chosen)


def listings_of(module: Path) -> Iterator[bytes]:
    yield from (path.read_bytes() for path in module.with_suffix("").glob("*function*.clif"))
    yield subprocess.run(["wasm-objdump", "-d", module], capture_output=True, check=False).stdout
    yield b"    at m.run (wasm://wasm/0a1b:wasm-function[1]:0x9f)\n    0:   0xa4 - m!run\n"


def seeds_of(path: Path) -> Iterator[tuple[str, bytes]]:
    with path.open("rb") as file:
        contents = file.read(LARGEST + 1)
    for target, beginning in BEGINNINGS.items():
        is_usable = target in USABLE_WHEN_CUT or len(contents) <= LARGEST
        if is_usable and re.match(beginning, contents, re.DOTALL):
            yield target, contents
    if re.match(BEGINNINGS["pdb"], contents):
        yield from (("msvc_name", name) for name in re.findall(rb"\?[ -~]+@[ -~]+", contents))
    if path.suffix == ".wasm" and len(contents) < LARGEST // 4:
        yield from (("listing", contents + b"<part>" + text) for text in listings_of(path))
    if re.match(BEGINNINGS["elf"], contents, re.DOTALL) and path.stat().st_size < 4 << 20:
        try:
            yield from seeds_of_sections(path)
        except (ELFError, ValueError):
            return  # Some tests damage their files.


def main(test_files: Path, corpus: Path) -> None:
    for path in test_files.rglob("*"):
        if path.is_file() and not path.is_symlink() and "drive_c" not in path.parts:
            for target, seed in seeds_of(path):
                (corpus / target).mkdir(parents=True, exist_ok=True)
                (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed[:LARGEST])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
