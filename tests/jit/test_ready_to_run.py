""".NET's precompiled code, which lies in mapped PE files and is named only by the runtime's log."""

import struct

import pytest
from perf_data import Recording
from recordings import names, samples_of
from support import symbol_address

# On Linux, .NET changes the machine's number so that no other system will load the file.
X86_64, X86_64_ON_LINUX = 0x8664, 0x8664 ^ 0x7B79
TEXT = 0x7F0000010000


def write_assembly(path, machine):
    """As .NET lays one out: the code is mapped from offset 0, at the second 64 KB of the image."""
    optional = struct.pack("<H22xQ", 0x20B, 0x180000000).ljust(240, b"\0")
    section = struct.pack("<8sIIII12xI", b".text", 0xE00, 0x10200, 0xE00, 0x200, 0x60000020)
    header = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", machine, 1, 240, 0x2022)
    path.write_bytes((header + optional + section).ljust(0x1000, b"\0"))
    return path


def write_log(folder, kind, recording, entries):
    if kind == "map":
        lines = [f"{start:#x} {size:x} {name}\n" for start, size, name in entries]
        (folder / "perf-7.map").write_text("".join(lines))
        return
    data = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 7, 0, 0)
    for index, (start, size, name) in enumerate(entries):
        body = struct.pack("<2I4Q", 7, 7, start, start, size, index) + name.encode() + b"\0"
        data += struct.pack("<IIQ", 0, 16 + len(body) + size, 1) + body + b"\x90" * size
    (folder / "jit-7.dump").write_bytes(data)
    recording.map(0x1000, 0x1000, folder / "jit-7.dump")


@pytest.mark.parametrize("machine", [X86_64_ON_LINUX, X86_64])
@pytest.mark.parametrize("kind", ["dump", "map"])
def test_the_log_names_code_in_assemblies_but_not_in_libraries(tmp_path, subject, kind, machine):
    made, later = Recording(), TEXT + 0x100000
    leaf = 0x500000 + symbol_address(subject, "leaf")
    entries = [(TEXT + 0x200, 0x40, "First"), (later + 0x200, 0x40, "Later"), (leaf, 8, "False")]
    write_log(tmp_path, kind, made, entries)
    made.map(0x500000, 0x10000, subject)
    made.map(TEXT, 0x1000, write_assembly(tmp_path / "First.dll", machine))
    made.sample(leaf + 1, TEXT + 0x210, TEXT + 0x400)
    made.map(later, 0x1000, write_assembly(tmp_path / "Later.dll", machine))
    made.sample(later + 0x210, TEXT + 0x210)
    assert [names(sample) for sample in samples_of(made.save(tmp_path))] == [
        ["leaf", "First", "[unknown]"],
        ["Later", "First"],
    ]
