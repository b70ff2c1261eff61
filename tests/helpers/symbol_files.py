"""Breakpad's symbol files, as Mozilla's dump_syms makes them."""

import re
import struct
import textwrap
import uuid

from minidump import THREADS, Minidump
from support import run


def dump_symbols(store, binary):
    """Adds a binary's file to a store, and gives its path. A PE's PDB must lie beside it."""
    before = set(store.glob("*/*/*.sym"))
    run(
        "dump_syms",
        "--inlines",
        "--store",
        store,
        binary.with_suffix(".pdb") if binary.suffix == ".exe" else binary,
    )
    (path,) = set(store.glob("*/*/*.sym")) - before
    return path


def function_ranges(path):
    """The addresses of each FUNC that has a name."""
    found = re.findall(r"^FUNC (?:m )?(\w+) (\w+) \w+ (?!<unknown)", path.read_text(), re.M)
    return [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in found]


ID = "0123456789ABCDEF0123456789ABCDEF0"
# The CodeView records of the binaries that have this id.
GUID = uuid.UUID(ID[:32]).bytes_le
CODEVIEW = {
    "linux": b"LEpB" + GUID,
    "macos": b"RSDS" + GUID + bytes(5),
    "windows": b"RSDS" + GUID + bytes(4) + b"C:\\out\\app.pdb\0",
}
MODULES = {"linux": "Linux x86_64", "macos": "mac x86_64", "windows": "windows x86_64"}
BASE, STACK = 0x6000_0000, 0x7000_0000


def write_symbols(path, records, module="Linux x86_64"):
    """`records` may be indented."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"MODULE {module} {ID} app\n{textwrap.dedent(records).lstrip()}")
    return path


def dump_of_stack(path, platform, processor, pc, words, fp=0, codeview=None):
    """A minidump of one thread in a module `app`, whose stack holds these words."""
    dump = Minidump()
    dump.set_system(platform, processor)
    name = "C:\\app.exe" if platform == "windows" else "/gone/app"
    dump.add_module(name, BASE, 1 << 20, CODEVIEW[platform] if codeview is None else codeview)
    stack = dump.memory_range(STACK, b"".join(struct.pack(dump.word, word) for word in words))
    dump.append(THREADS, struct.pack("<I20x", 1) + stack + dump.context(STACK, fp, pc))
    return dump.save(path)
