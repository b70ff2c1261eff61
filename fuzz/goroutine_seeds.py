"""A Go process in miniature, for goroutines.c: a real one is too large to be a seed."""

import struct
from pathlib import Path

MEMORY, DATA, BSS, HEAP, TYPES, TABLE, TEXT = 0x1000, 0x1000, 0x1100, 0x1200, 0x600, 0x100, 0x8000
HIGH = 1 << 32
FUNCTIONS = ["runtime.asmcgocall", "runtime.cgocall", "main.f[int]", "runtime.goexit"]
STACK_FIELDS, SAVED_FIELDS = ["lo", "hi"], ["sp", "pc", "g", "lr"]
G_FIELDS = [
    "m",
    "syscallsp",
    "syscallpc",
    "atomicstatus",
    "goid",
    "waitreason",
    "gopc",
    "waitsince",
]
M_FIELDS = ["g0", "gsignal", "curg", "alllink", "dying", "vdsoSP", "vdsoPC"]
P_FIELDS = ["sudogcache", "sudogbuf", "gcMarkWorkerStartTime"]


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


class Area:
    """Bytes that grow from an address."""

    def __init__(self, start: int) -> None:
        self.start, self.data = start, b""

    def add(self, data: bytes) -> int:
        address = self.start + len(self.data)
        self.data += data + bytes(-len(data) % 8)
        return address


def describe_types(area: Area) -> None:
    def name(text: str) -> int:
        return area.add(bytes([0, len(text)]) + text.encode())

    def type_of(kind: int, size: int, text: str, *more: int) -> int:
        header = struct.pack("<2Q7xB16xI4x", size, 0, kind, name(text) - area.start)
        return area.add(header + words(*more))

    def struct_of(text: str, fields: list[tuple[str, int, int]]) -> int:
        entries, offset = b"", 0
        for field, field_type, size in fields:
            entries += words(name(field), field_type, offset)
            offset += size
        return type_of(25, offset, text, 0, area.add(entries), len(fields))

    word = type_of(12, 8, "uintptr")

    def plain(names: list[str]) -> list[tuple[str, int, int]]:
        return [(field, word, 8) for field in names]

    struct_of("*runtime.p", plain(P_FIELDS))
    m = type_of(22, 8, "", struct_of("*runtime.m", plain(M_FIELDS)))
    stack, saved = struct_of("", plain(STACK_FIELDS)), struct_of("", plain(SAVED_FIELDS))
    first = [("stack", stack, 16), ("sched", saved, 32), ("m", m, 8)]
    struct_of("*runtime.g", first + plain(G_FIELDS[1:]))


def function_table(functions: list[str], frame_size: int = 8) -> bytes:
    """Each function is 64 bytes long, and all of line 1."""
    names = b"".join(name.encode() + b"\0" for name in functions)
    parts = [names, bytes(4), b"a.go\0", bytes([0, 2 * frame_size + 2, 64, 0, 2, 64, 0, 4, 64, 0])]
    index, entries = b"", b""
    for i, name in enumerate(functions):
        index += struct.pack("<2I", 64 * i, 8 * len(functions) + 8 + len(entries))
        flags, place = name == "runtime.goexit", names.index(name.encode() + b"\0")
        entries += struct.pack("<2I8x3I13xB2x", 64 * i, place, 1, 4, 7, flags)
    parts.append(index + struct.pack("<2I", 64 * len(functions), 0) + entries)
    offsets = [72 + sum(map(len, parts[:i])) for i in range(len(parts))]
    header = struct.pack("<I2x2B", 0xFFFFFFF1, 1, 8) + words(len(functions), 1, TEXT, *offsets)
    return header + b"".join(parts)


def seed() -> bytes:
    into_c, cgocall, caller, goexit = (TEXT + 64 * i + 8 for i in range(len(FUNCTIONS)))
    heap = Area(HEAP)
    texts = ["idle", "runnable", "running", "syscall", "", "GC assist marking", "IO wait"]
    data = b"".join(words(heap.add(text.encode()), len(text)) for text in texts)
    sp = heap.add(words(0, caller, 0, goexit, 0))
    g = heap.add(b"") + HIGH
    m = g + 112
    heap.add(words(sp, sp + 40, sp, cgocall, g, 0, m, sp, cgocall, 3, 1, 1, caller, 5))
    heap.add(words(g, g, g, 0, 1, 0, 0))
    p = heap.add(words(heap.add(b"") + 8, 0, 10**10))
    bss = words(heap.add(words(g)), 1, 1, heap.add(words(p)), 1, 1, m)
    c_stack = heap.add(words(0x9000, 0, 56, g))
    frames = struct.pack("<8H", 1, sp, 0x9000, c_stack, 0x9000, c_stack + 8, into_c, c_stack + 16)

    types = Area(TYPES)
    describe_types(types)
    module = dict.fromkeys(range(41), 0) | {0: TABLE, 1: TABLE + 72, 22: TEXT, 24: DATA, 26: DATA}
    module |= {27: BSS, 28: BSS, 29: HEAP, 37: TYPES, 38: TYPES + len(types.data)}
    sections = [
        (".gopclntab", TABLE, function_table(FUNCTIONS)),
        (".rodata", TYPES, types.data),
        (".go.module", 0x7000, words(*module.values())),
        (".go.buildinfo", 0x7800, bytes(15) + b"\2" + bytes(16) + b"\6go1.26"),
    ]
    binary = b"<part>".join(n.encode() + b"\0" + words(at) + body for n, at, body in sections)
    memory = data.ljust(BSS - MEMORY, b"\0") + bss.ljust(HEAP - BSS, b"\0") + heap.data
    return b"<part>".join([frames, memory, b"\1" + binary])


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "process").write_bytes(seed())
