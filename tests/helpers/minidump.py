"""Writing minidumps, and adding to them, for what no writer that runs here gives."""

import struct

THREADS, MODULES, MEMORY, EXCEPTION, SYSTEM, FUNCTION_TABLES, NAMES = 3, 4, 5, 6, 7, 13, 24
CRASHPAD_INFO, LINUX_STATUS, LINUX_MAPS = 0x43500001, 0x47670004, 0x47670009
PLATFORMS = {"windows": 2, "macos": 0x8101, "linux": 0x8201, "android": 0x8203}

# The processor's number, its context's size, and the places of sp, fp and pc in that.
PROCESSORS = {
    "x86": (0, 716, "<I", (0xC4, 0xB4, 0xB8)),
    "arm": (5, 368, "<I", (56, 48, 64)),
    "x86_64": (9, 1232, "<Q", (0x98, 0xA0, 0xF8)),
    "arm64": (12, 912, "<Q", (0x100, 0xF0, 0x108)),
    "old arm64": (0x8003, 796, "<Q", (0x100, 0xF0, 0x108)),
}


class Minidump:
    def __init__(self, data=b"MDMP\x93\xa7" + bytes(26)):
        self.data = bytearray(data)
        count, start = struct.unpack_from("<II", data, 8)
        entries = struct.iter_unpack("<III", data[start : start + 12 * count])
        self.streams = {kind: data[at : at + size] for kind, size, at in entries}

    def location(self, contents):
        self.data += contents
        return struct.pack("<II", len(contents), len(self.data) - len(contents))

    def string(self, text):
        units = text.encode("utf-16-le", "surrogatepass")
        return self.location(struct.pack("<I", len(units)) + units + bytes(2))[4:]

    def append(self, kind, entry):
        old = self.streams.get(kind, bytes(4))
        self.streams[kind] = (
            struct.pack("<I", int.from_bytes(old[:4], "little") + 1) + old[4:] + entry
        )

    def set_system(self, platform, processor, version=(0, 0, 0), text="", processors=0):
        number, self.context_size, self.word, self.register_places = PROCESSORS[processor]
        self.streams[SYSTEM] = struct.pack(
            "<H4xBx4I", number, processors, *version, PLATFORMS[platform]
        )
        self.streams[SYSTEM] += self.string(text) + bytes(28)

    def memory_range(self, address, contents):
        return struct.pack("<Q", address) + self.location(contents)

    def context(self, *sp_fp_pc):
        record = bytearray(self.context_size)
        for place, value in zip(self.register_places, sp_fp_pc, strict=True):
            struct.pack_into(self.word, record, place, value)
        return self.location(record)

    def add_thread(self, number, sp, addresses, name=None):
        """Each frame is a frame pointer and a return address, and no more."""
        step = 2 * struct.calcsize(self.word)
        words = [w for i, a in enumerate(addresses[1:], 1) for w in (sp + i * step, a)]
        stack = self.memory_range(sp, b"".join(struct.pack(self.word, word) for word in words))
        self.append(
            THREADS, struct.pack("<I20x", number) + stack + self.context(sp, sp, addresses[0])
        )
        if name:
            self.append(NAMES, struct.pack("<I", number) + self.string(name) + bytes(4))

    def add_module(self, path, base, size, codeview=b"", time_stamp=0):
        start = struct.pack("<QI4xI", base, size, time_stamp) + self.string(path)
        self.append(MODULES, start + bytes(52) + self.location(codeview) + bytes(24))

    def set_exception(self, thread, code, flags=0, address=0, parameters=()):
        count = len(parameters)
        record = struct.pack(
            f"<I4xII8xQI4x{count}Q", thread, code, flags, address, count, *parameters
        )
        self.streams[EXCEPTION] = record.ljust(168, b"\0")

    def set_function_table(self, base, size, entries):
        header = struct.pack("<6I", 24, 32, 88, 12, 1, 0)
        descriptor = struct.pack("<3Q2I", base, base + size, base, len(entries) // 12, 0)
        self.streams[FUNCTION_TABLES] = header + descriptor + bytes(88) + entries

    def save(self, path):
        entries = [struct.pack("<I", kind) + self.location(s) for kind, s in self.streams.items()]
        self.data[8:16] = struct.pack("<I", len(entries)) + self.location(b"".join(entries))[4:]
        path.write_bytes(self.data)
        return path
