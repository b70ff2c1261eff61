"""A JVM of a few kilobytes, for hotspot.c to start from. A real one's memory is far too large."""

import re
import struct
from collections import Counter
from pathlib import Path

LAYOUT = Path(__file__).parents[1] / "src/runtimes/hotspot/layout.c"
ORIGIN = 0x1000
SEGMENT_SHIFT = 6
RBX, RBP, RSP, RIP = 3, 6, 7, 16
ENTER, LEAVE, CALL = "55 4889e5", "c9 c3", "e8 01000000"


class Jvm:
    """Each field takes a word, in the order in which layout.c asks for them."""

    def __init__(self, version: int) -> None:
        self.memory = bytearray(88)
        self.is_split = version == 25
        self.skips_zero = version > 17
        self.at: dict[str, int] = {}
        self.segment_map = bytearray()
        used = Counter({"NMETHOD": 64})
        sizes = {"SIZE_OF_BLOB": 64, "SIZE_OF_NMETHOD": 192, "SIZE_OF_CONST_METHOD": 40}
        sizes |= {"SIZE_OF_POOL": 24, "SIZE_OF_BLOCK": 8}
        fields, types = [], []
        pattern = r'\{(\w+), "([^"]+)", (?:"([^"]+)"|NULL)'
        for name, holder, field in re.findall(pattern, LAYOUT.read_text()):
            group = name.split("_")[0]
            if group == "JVM":
                self.at[name] = self.add(bytes(8))
            elif group == "SIZE":
                self.at[name] = sizes.get(name, 16)
            elif name not in self.at:
                self.at[name] = used[group]
                used[group] += 16 if group == "HEAP" else 8
            if field:
                fields += [self.string(holder), self.string(field), self.at[name]]
            else:
                types += [self.string(holder), self.at[name]]
        exports = [
            self.words(*fields, 0, 0, 0),
            24,
            0,
            8,
            16,
            16,
            self.words(*types, 0, 0),
            16,
            0,
            8,
        ]
        self.memory[:80] = struct.pack("<10Q", *exports)
        self.set(0, JVM_MAJOR_VERSION=version)

    def add(self, data: bytes) -> int:
        self.memory += data + bytes(-len(data) % 8)
        return ORIGIN + len(self.memory) - len(data) - -len(data) % 8

    def words(self, *values: int) -> int:
        return self.add(struct.pack(f"<{len(values)}q", *values))

    def string(self, text: str) -> int:
        found = self.memory.find(text.encode() + b"\0")
        return ORIGIN + found if found >= 0 else self.add(text.encode() + b"\0")

    def set(self, base: int, **fields: int) -> int:
        for name, value in fields.items():
            struct.pack_into("<q", self.memory, base + self.at[name] - ORIGIN, value)
        return base

    def new(self, size: int, rest: bytes = b"", **fields: int) -> int:
        return self.set(self.add(bytes(size) + rest), **fields)

    def method(self, name: str) -> tuple[int, int]:
        """The addresses of the Method and of its bytecode."""
        texts = ["a/B+0x1", name, "B.java"]
        holder, *symbols = (self.new(8, text.encode(), SYMBOL_LENGTH=len(text)) for text in texts)
        entries = struct.pack("<3Q", 0, *symbols)
        holder = self.new(8, CLASS_NAME=holder)
        pool = self.new(24, entries, POOL_HOLDER=holder, POOL_LENGTH=3, POOL_SOURCE_FILE=2)
        fixed = self.new(40, bytes(8) + b"\x03\xff\x05\x21\x11\0", CONST_METHOD_POOL=pool)
        self.set(fixed, CONST_METHOD_SIZE=7, CONST_METHOD_FLAGS=1, CONST_METHOD_CODE_SIZE=8)
        self.set(fixed, CONST_METHOD_NAME=1)
        return self.new(8, METHOD_CONST_METHOD=fixed), fixed + 40

    def begin_heap(self) -> None:
        self.memory += bytes(-len(self.memory) % 64)
        self.set(0, JVM_CODE_START=ORIGIN + len(self.memory))

    def blob(self, name: int, code: bytes, header: int = 64, data: bytes = b"") -> tuple[int, int]:
        """The addresses of the blob and of its code."""
        contents = struct.pack("<Q", 1) + bytes(header) + code + data
        contents += bytes(-len(contents) % 64)
        self.segment_map += bytes(range(len(contents) >> SEGMENT_SHIFT))
        start = self.set(self.add(contents) + 8, BLOB_NAME=name, BLOB_SIZE=len(contents) - 8)
        self.set(start, BLOB_CODE=header + (0 if self.is_split else start))
        return self.set(start, BLOB_CODE_END=header + len(code)), start + header

    def nmethod(self, name: int, methods: list[int]) -> int:
        """Gives its code, which has debug info after each of two calls."""
        body = f"55 4883ec10 {CALL} 85c0 7407 4883c410 5d c3 90 {CALL} 48bb{'00' * 8} e900100000 f4"
        scopes = bytes(n + self.skips_zero for n in [0, 0, 1, 3, 1, 2, 5, 0])
        points = struct.pack("<4Q", 10, 4, 26, 1)
        data = struct.pack("<2Q", *methods) + (
            points + scopes if self.is_split else scopes + points
        )
        start, code = self.blob(name, bytes.fromhex(body).ljust(48), 192, data)
        self.set(start, BLOB_FRAME_SIZE=4, BLOB_FRAME_COMPLETE=5, NMETHOD_METHOD=methods[0])
        self.set(start, NMETHOD_ENTRY_BCI=-1, NMETHOD_STUBS=192 + 26, NMETHOD_COMPILE_ID=1)
        if self.is_split:
            self.set(start, BLOB_MUTABLE_DATA=code + 48, BLOB_MUTABLE_SIZE=16, NMETHOD_SCOPES=32)
            self.set(start, NMETHOD_IMMUTABLE_DATA=code + 64, NMETHOD_IMMUTABLE_SIZE=40)
            self.set(start, NMETHOD_DEOPT_HANDLER=192 + 41)
        else:
            self.set(start, NMETHOD_METADATA=240, NMETHOD_SCOPES=code + 64, NMETHOD_PC_DESCS=264)
            self.set(start, NMETHOD_DEPENDENCIES=296, NMETHOD_VERIFIED_ENTRY=code)
            self.set(start, NMETHOD_DEOPT_HANDLER=code + 41)
        return code

    def end_heap(self) -> None:
        end = ORIGIN + len(self.memory)
        start = end - (len(self.segment_map) << SEGMENT_SHIFT)
        heap = self.words(start, end, self.add(bytes(self.segment_map)), 0, SEGMENT_SHIFT)
        heaps = self.new(16, ARRAY_LENGTH=1, ARRAY_DATA=self.words(heap))
        self.set(0, JVM_CODE_END=end, JVM_CODE_HEAPS=heaps)


def seed(version: int) -> bytes:
    """A stub runs under a compiled method, under an interpreted one, under the call stub."""
    jvm = Jvm(version)
    (outer, bytecode), (inner, _) = jvm.method("outer"), jvm.method("inner")
    kinds = ["stubs", "adapters", "Interpreter", "nmethod", "method entry point"]
    names = [jvm.string(name) for name in kinds]
    jvm.begin_heap()
    stub = jvm.blob(names[0], bytes.fromhex(f"{ENTER} 53 {CALL} 75f9 5b {LEAVE}"))[1]
    adapter = jvm.blob(names[1], bytes.fromhex("58 4989e5 4883ec10 50 ffe1"))[1]
    codelet = bytes.fromhex(f"58 6a00 50 {ENTER} 4155 {CALL} 488b5df8 c9 5f 4889dc ffe7")
    interpreter = jvm.blob(names[2], struct.pack("<2Q", 48, names[4]) + codelet.ljust(32))[1]
    compiled = jvm.nmethod(names[3], [outer, inner])
    jvm.end_heap()
    jvm.set(
        0, JVM_CALL_STUB_RETURN=stub + 10, JVM_INTERPRETER=jvm.new(16, QUEUE_BUFFER=interpreter)
    )
    counter = jvm.new(24, b"java.cls.unloadedClasses\0".ljust(40, b"\0"), COUNTER_NAME=24)
    counters = jvm.new(16, COUNTERS_COUNT=1)
    jvm.set(counters, COUNTERS_FIRST=(jvm.set(counter, COUNTER_DATA=56) - counters))
    jvm.set(0, JVM_COUNTERS=counters)

    jvm.memory += bytes(-len(jvm.memory) % 16)
    sp = ORIGIN + len(jvm.memory)
    jvm.words(0, compiled + 10, 0, 0, sp + 112, interpreter + 31)
    jvm.words(bytecode + 2, 0, 0, 0, 0, outer, 0, sp + 128, sp + 128, stub + 10, 0, ORIGIN + 1)
    starts = [
        (stub, 8),
        (stub + 4, 0),
        (compiled + 10, 16),
        (compiled + 12, 16),
        (compiled + 26, 8),
    ]
    starts += [(compiled + 1, 32), (adapter, 8), (interpreter + 16, 8), (interpreter + 36, 8)]
    samples = b""
    for time, (pc, offset) in enumerate(starts, 1):
        registers = [0] * 17
        registers[RBX], registers[RBP], registers[RSP], registers[RIP] = inner, sp, sp + offset, pc
        samples += struct.pack("<HBBH17H", 30 * time, 20, 0, 0, *registers)
    return samples + b"<part>" + jvm.memory


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for version in (17, 21, 25):
        (folder / f"jdk-{version}").write_bytes(seed(version))
