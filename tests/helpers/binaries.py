"""Building tests/programs/hot_and_cold.c, and making other files of the same build."""

import re
import struct

from support import compile_program, run

WHOLE = ["hot", "main", "__libc_start_call_main", "__libc_start_main", "_start"]


def build(folder, flags="", name="program", compiler="gcc"):
    folder.mkdir(parents=True, exist_ok=True)
    command = f"{compiler} -O1 -g -fno-toplevel-reorder -fno-omit-frame-pointer {flags}"
    return compile_program(folder, "hot_and_cold.c", command, name)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]


def loader_of(program):
    return re.search(r"interpreter: (.*)]", run("readelf", "-lW", program).stdout)[1]


def stripped(binary, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("strip", "-o", path, binary)
    return path


def debug_file(binary, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, path)
    return path


def patched(binary, path):
    """For a program that is no PIE, patchelf adds a page in front of the header and the code."""
    run("patchelf", "--set-rpath", "$ORIGIN/../lib", stripped(binary, path))
    return path


def shifted(binary, path):
    """Gives all but the first segment of a 64-bit file a later offset, and the same addresses."""
    old = stripped(binary, path).read_bytes()
    new = bytearray(old + bytes(-len(old) % 4096))
    distance = len(new)
    (table,), (count,) = struct.unpack_from("<Q", old, 32), struct.unpack_from("<H", old, 56)
    for entry in range(table, table + 56 * count, 56):
        (offset,) = struct.unpack_from("<Q", old, entry + 8)
        struct.pack_into("<Q", new, entry + 8, offset + distance * (offset >= 4096))
    path.write_bytes(new + old)
    return path
