"""Sorts the files that the tests have made into a folder of seeds for each fuzz target.

Usage: seeds.py TEST_FILES CORPUS
"""

import hashlib
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import accumulate, islice, product
from pathlib import Path

import binary_seeds
import goroutine_seeds
import hotspot_seeds
import python_seeds
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

LARGEST = 128 << 10
MOST_SECTIONS = 100
GO_FUNCTIONS = 30
GO_PART_SIZES = (2048, 512, 1024, 4096)  # Names, each unit's files, paths and values.
STACK_ADDRESS = 0x70000000
ARCHES = {"EM_X86_64": 1, "EM_AARCH64": 2, "EM_386": 3, "EM_ARM": 4}
STACK_AND_PC = {1: (7, 16), 2: (31, 32), 3: (4, 8), 4: (13, 15)}

Sections = dict[str, tuple[int, bytes]]  # The address and the contents, by name.

BEGINNINGS = {
    "elf": rb"\x7fELF.{12}[^\x04]",
    "macho": rb"\xcf\xfa\xed\xfe|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x08]",
    "pe": rb"MZ",
    "pdb": rb"Microsoft C/C\+\+ MSF",
    "core": rb"\x7fELF.{12}\x04",
    "minidump": rb"MDMP",
    "wasm": rb"\0asm",
    "breakpad": rb"MODULE |\xff\xfeM\0",
    "archive": rb"PK\x03\x04",
    "recording": rb"PERFILE2",
    "jitdump": rb"DTiJ",
    "kallsyms": rb"[0-9a-f]{16} [a-zA-Z] ",
    "perf_map": rb"(0x)?[0-9a-fA-F]+ (0x)?[0-9a-fA-F]{2,} ",
}
USABLE_WHEN_CUT = {"recording", "jitdump", "kallsyms", "perf_map", "core", "minidump", "breakpad"}
# Each of these targets takes the sections that match, from files that have the first kind.
SECTIONS = {
    "cfi": r"\.(eh_frame|debug_frame)(_hdr)?",
    "sframe": r"\.sframe",
    "exidx": r"\.ARM\.ex(idx|tab)",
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


def part(name: str, address: int, data: bytes) -> bytes:
    return name.encode() + b"\0" + struct.pack("<Q", address) + data + b"<part>"


def small_go_table(sections: Sections, word: str) -> bytes:
    """The first functions of a table, which use the front of each of its parts."""
    address, table = sections[".gopclntab"]
    header = struct.Struct(f"<8s8{word}")
    magic, _, files, text, *offsets = header.unpack_from(table)
    index, entries = struct.unpack_from(f"<{2 * GO_FUNCTIONS + 2}I", table, offsets[4]), b""
    pieces = [table[at : at + size] for at, size in zip(offsets[:4], GO_PART_SIZES, strict=True)]
    for start, entry in zip(index[::2], index[1::2], strict=True):
        entries += struct.pack("<II", start, entry - index[1] + 4 * len(index))
    pieces.append(entries + table[offsets[4] + index[1] : offsets[4] + index[-1]])
    starts = list(accumulate(map(len, pieces[:-1]), initial=offsets[0]))
    front = header.pack(magic, GO_FUNCTIONS, files, text, *starts).ljust(offsets[0], b"\0")
    seed = part(".gopclntab", address, front + b"".join(pieces))

    _, data = sections.get(".go.module") or sections[".noptrdata"]
    at = data.index(struct.pack(f"<2{word}", address, address + offsets[0]))
    seed += part(".go.module", 0, data[at : at + 512])
    trees = struct.unpack_from(f"<41{word}", data, at)[38 if magic[0] == 0xF0 else 40]
    for start, data in sections.values():
        if start <= trees < start + len(data):
            seed += part(".rodata", trees, data[trees - start :][:4096])
    return seed


def go_stack_switches() -> Iterator[bytes]:
    """Walks that come to each of Go's switches. The stack holds the goroutine and its thread."""
    switches = ["asmcgocall", "systemstack", "morestack", "cgocallback", "callCgoMmap", "sigpanic"]
    text, g, thread = goroutine_seeds.TEXT, STACK_ADDRESS + 0x100, STACK_ADDRESS + 0x100
    for switch, arch, frame_size in product(switches, (1, 2), (0, 16)):
        names = ["main.leaf", f"runtime.{switch}", "runtime.goexit"]
        leaf, in_switch, goexit = (text + 64 * i + 8 for i in range(len(names)))
        stack = [goexit] * 64
        at = frame_size // 8 + (arch == 1)  # The sp of the switch's frame.
        stack[at - 1 if arch == 1 else 0] = in_switch
        stack[at : at + 2] = 64, g
        stack[32:42] = STACK_ADDRESS, g, 0, 0, 0, 0, thread, STACK_ADDRESS + 0x80, goexit, g
        stack[32 + 168 // 8] = g
        values = [STACK_ADDRESS + 0x80] * 33
        sp, pc = STACK_AND_PC[arch]
        values[sp], values[pc], values[14], values[28] = STACK_ADDRESS, leaf, g, g
        values[30] = in_switch
        table = goroutine_seeds.function_table(names, frame_size)
        module = part(".text", text, bytes(64 * len(names))) + part(".gopclntab", 0x100, table)
        yield struct.pack("<98QB", 2**33 - 1, *values, *stack, arch) + module


def read_sections(path: Path) -> tuple[int, Sections]:
    """Also gives the architecture, or 0."""
    with path.open("rb") as file:
        elf = ELFFile(file)  # type: ignore[no-untyped-call]
        if not 0 < elf["e_shnum"] < MOST_SECTIONS:
            return 0, {}
        stored = [s for s in elf.iter_sections() if s["sh_type"] != "SHT_NOBITS"]  # type: ignore[no-untyped-call]
        return ARCHES.get(elf["e_machine"], 0), {s.name: (s["sh_addr"], s.data()) for s in stored}


def dwarf_in_two_files(binary: Path, other: Path) -> bytes:
    def parts(path: Path) -> bytes:
        pattern = r"\.text|\.gnu_debugaltlink|" + SECTIONS["dwarf"]
        sections = read_sections(path)[1]
        return b"".join(part(n, *sections[n]) for n in sections if re.fullmatch(pattern, n))

    return bytes([ARCHES["EM_X86_64"]]) + parts(binary) + part("other", 0, b"") + parts(other)


def seeds_of_sections(path: Path) -> Iterator[tuple[str, bytes]]:
    arch, sections = read_sections(path)
    if not arch or ".text" not in sections:
        return
    code_address, code = sections[".text"]
    front = bytes([arch]) + part(".text", code_address, code[:2048])
    if ".gopclntab" in sections:
        seed = front + small_go_table(sections, "Q" if arch < 3 else "I")
        yield from (("go", seed), ("walker", walk_start(arch, code_address) + seed))
    for target, pattern in SECTIONS.items():
        chosen = b"".join(part(n, *sections[n]) for n in sections if re.fullmatch(pattern, n))
        if target == "walker" and code_address < 1 << 29:
            yield target, walk_start(arch, code_address) + bytes([arch]) + chosen
        elif chosen:
            yield target, front + chosen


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
    if re.match(BEGINNINGS["elf"], contents, re.DOTALL):
        mangled = re.findall(rb"(?<=\0)(?:_[ZRD]|caml|L\w+[/;]|[a-z]+__)[!-~]+", contents)
        yield from (("name", name) for name in mangled[:50])
    if re.match(BEGINNINGS["minidump"], contents) and len(contents) < LARGEST // 4:
        for symbols in islice(path.parent.glob("**/*.sym"), 4):
            if symbols.is_file():
                yield "minidump", contents + b"<part>" + symbols.read_bytes()
    if path.suffix == ".interval":
        yield from (("interval", contents), ("interval", contents + b"<part>" + contents))
    if path.name.endswith(".sym.gz"):
        yield "breakpad", contents
    if found := re.match(rb"MODULE \w+ (x86_64|arm64|x86) ", contents):
        arch = [b"x86_64", b"arm64", b"x86"].index(found[1]) + 1
        yield "walker", walk_start(arch, 0xF00) + contents
    if path.suffix == ".folded":
        yield from (("folded", contents), ("folded", contents + b"<part>" + contents))
        names = re.findall(rb"[^;\n]+(?= \d+\n)", contents)[:20]
        yield from (("pattern", rb"^(\w+::){1,3}[^x-z]*|a$<part>" + name) for name in names)
    if path.suffix == ".wasm" and len(contents) < LARGEST // 4:
        yield from (("listing", contents + b"<part>" + text) for text in listings_of(path))
        if (source_map := path.with_suffix(".wasm.map")).is_file():
            yield "source_map", contents + b"<part>" + source_map.read_bytes()[:LARGEST]
    if re.match(BEGINNINGS["elf"], contents, re.DOTALL) and path.stat().st_size < 4 << 20:
        try:
            yield from seeds_of_sections(path)
        except (ELFError, ValueError):
            return  # Some tests damage their files.


def ring_of_allocations() -> bytes:
    """One message of each kind. The tests leave no such file, as a ring is only in memory."""
    messages = [
        (2, struct.pack("<i16s", 8, b"worker")),
        (3, struct.pack("<4QI20s", 0x1000, 0x2000, 0, 5, 8, b"build id") + b"/program"),
        (0, struct.pack("<2Qi2H2Q2B", 0x5000, 100, 8, 2, 1, 0x1010, 0x1020, 0x81, 0x81)),
        (1, struct.pack("<Q", 0x5000)),
    ]
    return b"".join(struct.pack("<2IQ", kind, len(body), 9) + body for kind, body in messages)


OTLP_SEEDS = [
    b"\x0a\x09\x08\x02\x12\x05quota\x12\x03bad",
    b"\xef\xbb\xbf# Ours\r\nAuthorization: Bearer token\r\na=b%20c, d = e",
    b"unspool otlp-sent 1\n0000000042-20260131T020000Z.interval 3/8 1\n9 http://a\n",
]
TEXT_SEEDS = [
    b"1:name=systemd:/a.service\n0::/system.slice/docker-" + b"0f" * 32 + b".scope\n",
    b"1h 30.5 minutes",
    b"file://localhost/a%20b.map",
    b"eyJ2ZXJzaW9uIjozfQ==",
    'a::b<int>::\u6f22\u202e\U0001f600("\x1b[1m")'.encode(),
]


def made_seeds() -> Iterator[tuple[str, bytes]]:
    """What the tests leave in no file, or only in large ones."""
    yield "ring", ring_of_allocations()
    yield from (("otlp", seed) for seed in OTLP_SEEDS)
    yield from (("text", seed) for seed in TEXT_SEEDS)
    yield from (("walker", seed) for seed in go_stack_switches())
    with tempfile.TemporaryDirectory() as work:
        for binary, other in binary_seeds.programs_with_other_files(Path(work)):
            yield "debug_link", binary_seeds.as_folder(binary, other)
            yield "dwarf", dwarf_in_two_files(binary, other)
        yield from (("core", core) for core in binary_seeds.cores_of_loaded_images(Path(work)))
        yield "pe", binary_seeds.loaded_pe(Path(work))


def save(corpus: Path, seeds: Iterator[tuple[str, bytes]]) -> None:
    for target, seed in seeds:
        (corpus / target).mkdir(parents=True, exist_ok=True)
        (corpus / target / hashlib.sha1(seed).hexdigest()).write_bytes(seed[:LARGEST])


def main(test_files: Path, corpus: Path) -> None:
    save(corpus, made_seeds())
    goroutine_seeds.write(corpus / "goroutines")
    hotspot_seeds.write(corpus / "hotspot")
    python_seeds.write(corpus / "python")
    for path in test_files.rglob("*"):
        if path.is_file() and not path.is_symlink() and "drive_c" not in path.parts:
            save(corpus, seeds_of(path))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
