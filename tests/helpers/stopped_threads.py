"""Walks threads whose registers and stacks a test has chosen, by way of a minidump."""

import re
import struct

from minidump import THREADS, Minidump
from support import run

from threads import threads_of

STACK = 0x7F000000
# Where a context has the register of a call's result, and the link register.
RESULT = {"x86": 0xB0, "x86_64": 0x78, "arm": 4, "arm64": 8}
LINK = {"arm": 60, "arm64": 0xF8}


class StoppedThreads:
    def __init__(self, processor):
        self.processor, self.count, self.dump = processor, 0, Minidump()
        self.dump.set_system("linux", processor)
        self.dump.register_places += (RESULT[processor],)
        self.dump.register_places += (LINK[processor],) if processor in LINK else ()

    def load(self, binary):
        """At the address that it was linked for."""
        headers = run("readelf", "-nlW", binary).stdout
        base = int(re.search(r"LOAD +\w+ (\w+)", headers)[1], 16)
        build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", headers)[1])
        self.dump.add_module(str(binary), base, 1 << 22, b"LEpB" + build_id)

    def add(self, pc, words, result=0, link=0, fp=None):
        """`words` lie from sp up, and `fp` counts in words from there. Gives that sp."""
        self.count += 1
        sp = STACK + (self.count << 12)
        size = struct.calcsize(self.dump.word)
        stack = b"".join(struct.pack(self.dump.word, word) for word in words)
        registers = [sp, 0 if fp is None else sp + fp * size, pc, result, link]
        context = self.dump.context(*registers[: len(self.dump.register_places)])
        entry = struct.pack("<I20x", self.count) + self.dump.memory_range(sp, stack) + context
        self.dump.append(THREADS, entry)
        return sp

    def walk(self, folder):
        """For each thread, its frames as addresses and methods, and its end."""
        return [
            ([(int(f["address"], 16), f["method"]) for f in thread["frames"]], thread["end"])
            for thread in threads_of(self.dump.save(folder / "stopped.dmp"))
        ]
