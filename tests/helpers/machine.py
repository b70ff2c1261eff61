"""A recording of short processes, each of which runs one of many builds of programs/numbered.c."""

import struct

import perf_data as data
from perf_data import Recording, pack, padded, words
from support import compile_program, run, symbol_address

BASE, JIT, STACK = 0x400000, 0x7000_0000, 0x7FFF_0000
BLANK_ID = bytes(range(1, 21))
USER_STATE = 1 << 12 | 1 << 13
SP_AND_IP = 1 << 7 | 1 << 8
HAS_BUILD_ID, IS_EXEC = 1 << 14, 1 << 13


def build_id(number):
    return struct.pack("<I", number) + BLANK_ID[4:]


class Machine(Recording):
    """Build N is the file `folder`/N, and its samples are in `work_N` under `_start`."""

    def __init__(self, folder, binary_count):
        super().__init__(events=())
        attribute = bytearray(data.attribute(more_fields=USER_STATE))
        struct.pack_into("<QI", attribute, 80, SP_AND_IP, 8)
        self.start += pack(data.ATTR, attribute + words(1))
        self.folder = folder
        flags = f"gcc -O1 -g -nostdlib -static -Wl,--build-id=0x{BLANK_ID.hex()}"
        template = compile_program(folder, "numbered.c", flags)
        self.leaf = symbol_address(template, "work_XXXX")
        listing = run("objdump", "--disassemble=_start", template).stdout
        self.caller = int(listing.split("call")[1].splitlines()[1].split(":")[0], 16)
        image = template.read_bytes()
        for number in range(binary_count):
            copy = image.replace(BLANK_ID, build_id(number)).replace(b"_XXXX", b"_%04d" % number)
            (folder / f"{number}").write_bytes(copy)

    def start_process(self, pid, number):
        self.task(data.FORK, pid, 1)
        self.name(f"job {pid}", pid, data.IN_USER | IS_EXEC)
        body = struct.pack("<ii", pid, pid) + words(BASE + 0x1000, 0x2000, 0x1000)
        body += struct.pack("<I20sII", 20, build_id(number), 5, 2)
        self.add(data.MMAP2, body + padded(f"{self.folder}/{number}"), data.IN_USER | HAS_BUILD_ID)
        if pid % 10 == 0:
            self.map(JIT, 0x1000, "//anon", pid=pid)

    def take_sample(self, pid):
        body = words(1, self.leaf) + struct.pack("<ii", pid, pid) + words(self.tick(), 1, 0)
        body += words(2, STACK, self.leaf, 8, self.caller, 8)
        self.records.append(pack(data.SAMPLE, body, data.IN_USER))

    def run_processes(self, numbers):
        for pid, number in enumerate(numbers, 5_000_000):  # Above any real pid.
            self.start_process(pid, number)
            self.take_sample(pid)
            self.task(data.EXIT, pid, 1)
            if pid % 100 == 0:
                self.end_round()
        return self.save(self.folder)
