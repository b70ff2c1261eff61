"""Taking PDBs apart and putting them together again, as other linkers and tools leave them,
and comparing what they say with llvm-symbolizer.
"""

import json
import random
import re
import struct
import uuid
from contextlib import contextmanager

from support import run

from symbols import Level, as_input, chains

DEBUG = "-g -gcolumn-info"
MAGIC = b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0"
INFO, DBI = 1, 3
FPO, ADDRESS_MAP, FRAME_DATA = 0, 3, 9  # Places in the DBI's list of further streams.


def words(data, count, offset=0):
    return struct.unpack_from(f"<{count}I", data, offset)


def packed(numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def read_streams(path):
    data = path.read_bytes()
    block, _, _, directory_size, _, list_block = words(data, 6, len(MAGIC))

    def gather(numbers, offset, size):
        count = -(-size // block)
        pieces = (data[n * block : (n + 1) * block] for n in words(numbers, count, offset))
        return bytearray(b"".join(pieces)[:size]), offset + 4 * count

    directory, _ = gather(data, list_block * block, directory_size)
    (count,) = words(directory, 1)
    streams, offset = [], 4 + 4 * count
    for size in words(directory, count, 4):
        stream, offset = gather(directory, offset, 0 if size == 0xFFFFFFFF else size)
        streams.append(stream)
    return streams


def write_streams(path, streams, block=512):
    """The blocks are scattered, as after incremental linking."""
    needed = sum(len(stream) // block + 1 for stream in streams)
    total = needed + needed // 32 + 16
    free = random.Random(5).sample(range(3, total), total - 3)
    data = bytearray(total * block)

    def store(contents):
        numbers = []
        for offset in range(0, len(contents), block):
            numbers.append(free.pop())
            piece = contents[offset : offset + block]
            data[numbers[-1] * block : numbers[-1] * block + len(piece)] = piece
        return packed(numbers)

    directory = packed([len(streams), *map(len, streams)]) + b"".join(map(store, streams))
    header = MAGIC + packed([block, 1, total, len(directory), 0]) + store(store(directory))
    data[: len(header)] = header
    path.write_bytes(data)


@contextmanager
def edit_pdb(program):
    """Gives the streams of the PDB beside a program, and writes them back."""
    streams = read_streams(program.with_suffix(".pdb"))
    yield streams
    write_streams(program.with_suffix(".pdb"), streams)


def extra_stream(streams, place):
    """The index of one of the further streams. It is made if it is not there."""
    dbi = streams[DBI]
    offset = len(dbi) - words(dbi, 1, 48)[0] + 2 * place
    if dbi[offset : offset + 2] == b"\xff\xff":
        struct.pack_into("<H", dbi, offset, len(streams))
        streams.append(bytearray())
    return struct.unpack_from("<H", dbi, offset)[0]


def unit_entries(streams):
    """The offset in the DBI of each unit's stream number."""
    dbi, offset = streams[DBI], 64
    while offset < 64 + words(dbi, 1, 24)[0]:
        yield offset + 34
        offset = dbi.index(0, dbi.index(0, offset + 64) + 1) + 4 & ~3


def strip_to_publics(streams):
    for offset in unit_entries(streams):
        struct.pack_into("<H3I", streams[DBI], offset, 0xFFFF, 0, 0, 0)


def store_key(streams):
    guid = uuid.UUID(bytes_le=bytes(streams[INFO][12:28]))
    return f"{guid.hex.upper()}{words(streams[DBI], 1, 8)[0]:X}"


def text_range(program):
    headers = run("llvm-objdump-19", "-h", program).stdout
    size, start = (int(word, 16) for word in re.search(r"\.text +(\w+) (\w+)", headers).groups())
    return range(start, start + size)


def check_against_llvm(program, stride=1):
    code = text_range(program)[::stride]
    options = ["--output-style=JSON", "--functions=short", f"--obj={program}"]
    lines = run("llvm-symbolizer-19", *options, input=as_input(code)).stdout.splitlines()
    theirs = [
        [
            Level(f["FunctionName"], f["FileName"] or None, f["Line"], f["Column"])
            for f in json.loads(line)["Symbol"]
            if f["FunctionName"]
        ]
        for line in lines
    ]
    ours = chains(program, code)
    differing = [(hex(at), a, b) for at, a, b in zip(code, ours, theirs, strict=True) if a != b]
    inlined = sum(len(chain) > 1 for chain in ours) / len(code)
    print(f"{len(differing)} of {len(code)} differ; {inlined:.0%} have inline frames")
    assert len(differing) <= len(code) // 1000, differing[:3]
    assert inlined > 0.1
