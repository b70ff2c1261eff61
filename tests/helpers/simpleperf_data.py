"""Writing recordings in the layout of Android's simpleperf."""

import struct
from dataclasses import dataclass

from perf_data import IN_KERNEL, IN_USER, KERNEL_CONTEXT, USER_CONTEXT, pack, padded, words

KERNEL, KERNEL_MODULE, ELF, DEX, PERF_MAP = range(5)
READ, EXECUTE, JIT_METHOD = 1, 4, 0x4000
TRACING_DATA, KALLSYMS, DSO, SYMBOL, SPLIT, SPLIT_END = 66, 32769, 32770, 32771, 32772, 32773
CALL_CHAIN, UNWINDING_RESULT, OWN_TRACING_DATA, DEBUG = 32775, 32776, 32777, 32778
BUILD_IDS, OS_RELEASE, ARCH, FILES, META_INFO, FILES_2 = 2, 4, 6, 128, 129, 132
MMAP_DATA = 1 << 13
# ip, tid, time, call chain, id, cpu and period
SAMPLE_TYPE, RAW = 0x1E7, 1 << 10


def aligned(data):
    """simpleperf pads strings and payloads to 64 bytes."""
    return data + bytes(-len(data) % 64)


def counted(data):
    return struct.pack("<I", len(data)) + data


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def field(number, value):
    """A field of a protocol buffer, which leaves out a zero."""
    if isinstance(value, bytes):
        return varint(number << 3 | 2) + varint(len(value)) + value
    return varint(number << 3) + varint(value) if value else b""


@dataclass
class File:
    path: str
    type: int
    symbols: list  # Each is an address, a size and a name.
    code_address: int = 0
    code_offset: int | None = 0  # Older versions have none.

    def plain(self):
        data = self.path.encode() + b"\0"
        data += struct.pack("<IQI", self.type, self.code_address, len(self.symbols))
        for address, size, name in self.symbols:
            data += struct.pack("<QI", address, size) + name.encode() + b"\0"
        if self.type == DEX:
            data += struct.pack("<IQ", 1, 0x28)
        elif self.type in (ELF, KERNEL_MODULE) and self.code_offset is not None:
            data += words(self.code_offset)
        return counted(data)

    def protobuf(self):
        data = field(1, self.path.encode()) + field(2, self.type) + field(3, self.code_address)
        for address, size, name in self.symbols:
            data += field(4, field(1, address) + field(2, size) + field(3, name.encode()))
        if self.type == DEX:
            data += field(5, field(1, varint(0x28)))
        elif self.type in (ELF, KERNEL_MODULE):
            data += field(6 if self.type == ELF else 7, field(1, self.code_offset))
        return counted(data)


class Recording:
    """Of one event and one thread. The samples' chains are already unwound."""

    def __init__(self, event=(0, 0), more_fields=0, **meta_info):
        self.event, self.more_fields, self.records, self.time = event, more_fields, [], 10**9
        self.features = {
            OS_RELEASE: counted(aligned(b"5.10.0-android12\0")),
            ARCH: counted(aligned(b"aarch64\0")),
            META_INFO: "".join(
                f"{key}\0{value}\0" for key, value in {"simpleperf_version": 1, **meta_info}.items()
            ).encode(),
        }
        self.add(3, struct.pack("<ii", 7, 7) + padded("app"))

    def add(self, kind, body, misc=IN_USER):
        self.time += 1000
        self.records.append(pack(kind, body + struct.pack("<iiQQQ", 7, 7, self.time, 1, 0), misc))

    def add_own(self, kind, body):
        """Its size has 32 bits, high half first. A record of over 64 KB is stored in pieces."""
        size = 8 + len(body)
        record = struct.pack("<IHH", kind, size >> 16, size & 0xFFFF) + body
        if size < 1 << 16:
            self.records.append(record)
            return
        step = 0xFFFF - 8
        self.records += [pack(SPLIT, record[at : at + step]) for at in range(0, size, step)]
        self.records.append(pack(SPLIT_END))

    def map(self, start, size, path, offset=0, protection=READ | EXECUTE):
        body = struct.pack("<iiQQQ24xII", 7, 7, start, size, offset, protection, 0)
        is_data = protection == READ
        self.add(10, body + padded(str(path)), IN_USER | MMAP_DATA * is_data)

    def map_kernel(self, start, size, path):
        self.add(1, struct.pack("<iiQQQ", -1, 0, start, size, 0) + padded(path), IN_KERNEL)

    def sample(self, *user, kernel=(), payload=b""):
        chain = [KERNEL_CONTEXT, *kernel] * bool(kernel) + [USER_CONTEXT, *user] * bool(user)
        self.time += 1000
        body = struct.pack("<QiiQQQQ", chain[1], 7, 7, self.time, 1, 0, 1)
        body += words(len(chain), *chain) + (counted(payload) if payload else b"")
        self.records.append(pack(9, body, IN_KERNEL if kernel else IN_USER))

    def list_files(self, feature, files):
        entries = (file.plain() if feature == FILES else file.protobuf() for file in files)
        self.features[feature] = b"".join(entries)

    def give_build_id(self, path, build_id):
        body = struct.pack("<i24s", -1, build_id) + aligned(str(path).encode() + b"\0")
        self.features[BUILD_IDS] = self.features.get(BUILD_IDS, b"") + pack(67, body, IN_USER)

    def save(self, folder):
        fields = (self.event[0], 112, self.event[1], 1, SAMPLE_TYPE | self.more_fields, 7, 1 << 18)
        entry = struct.pack("<IIQQQQQ", *fields).ljust(112, b"\0") + words(104, 8)
        data, start = b"".join(self.records), 112 + len(entry)
        header = b"PERFILE2" + words(104, len(entry), 112, len(entry), start, len(data), 0, 0)
        header += sum(1 << feature for feature in self.features).to_bytes(32, "little")
        table, contents = b"", b""
        for _, feature in sorted(self.features.items()):
            offset = start + len(data) + 16 * len(self.features) + len(contents)
            table, contents = table + words(offset, len(feature)), contents + feature
        path = folder / "simpleperf.data"
        path.write_bytes(header + words(1) + entry + data + table + contents)
        return path
