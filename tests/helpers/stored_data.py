"""What docs/stored-format.md adds to perf.data, written from that page alone."""

import struct

from perf_data import RAW, SAMPLE_ID_ALL, Recording, pack, words

NOTE, CONTINUATION, NAMES = 65, 1, 2
ROOT, COPY_RAN_OUT, DEPTH_LIMIT = 1, 2, 6
CALLER = 0x80 | 1  # A return address, found by .eh_frame.
EXCLUDE_KERNEL = 1 << 5
CODE, FRAME_SIZE = 0x10000, 16
FUNCTIONS = ["main", "even", "odd", "third", "leaf"]


def uleb(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + uleb(number >> 7)


def hashed(data):
    value = 0
    for (word,) in struct.iter_unpack("<Q", data + bytes(-len(data) % 8)):
        value = (value ^ word) * 0x9E3779B97F4A7C15 % 2**64
        value ^= value >> 32
    return value


def note(kind, data, time=0):
    body = (struct.pack("<4sHHQ", b"UNSP", kind, len(data), time) + data).ljust(72, b"\0")
    return pack(NOTE, body + bytes(-len(body) % 8))


def address_of(function):
    return CODE + 16 * FUNCTIONS.index(function) + 1


def continuation(steps, first_sp, end=ROOT):
    """A step is a function's name, or a repeat as its length and distance."""
    data, address, sp_step = bytearray([end]), 0, first_sp
    for step in steps:
        if isinstance(step, tuple):
            data += uleb(step[0]) + uleb(step[1])
            continue
        change = address_of(step) - address
        data += b"\0" + uleb(2 * change if change >= 0 else -2 * change - 1)
        data += bytes([CALLER]) + uleb(sp_step)
        address, sp_step = address_of(step), FRAME_SIZE
    return bytes(data)


class DeepRecording(Recording):
    """Of one process, whose code is FUNCTIONS. Stacks are given leaf first."""

    def __init__(self, folder, **options):
        super().__init__(more_fields=RAW, **options)
        # perf warns of a recording that may have samples of the kernel, but no mapping of it.
        self.start = self.start.replace(words(SAMPLE_ID_ALL), words(SAMPLE_ID_ALL | EXCLUDE_KERNEL))
        self.name("deep")
        self.map(CODE, 0x1000, "//anon")
        lines = [f"{address_of(name) - 1:x} 10 {name}\n" for name in FUNCTIONS]
        (folder / "perf-7.map").write_text("".join(lines))

    def stack(self, chain, end=ROOT, rest=None, in_notes=None, first_sp=FRAME_SIZE, payload=b""):
        """`rest` is the continuation. `in_notes` has what notes carry of it, as (offset, piece)."""
        time = self.tick()
        flags = 1 | (0 if rest is None else 4 if in_notes is None else 12)
        raw = payload + bytes([end if rest is None else DEPTH_LIMIT, flags, 0]) + uleb(first_sp)
        raw += bytes([CALLER, FRAME_SIZE]) * (len(chain) - 1)
        if rest is not None:
            raw += words(hashed(rest)) + uleb(len(rest)) + (rest if in_notes is None else b"")
        for offset, piece in in_notes or []:
            self.records.append(note(CONTINUATION, uleb(offset) + piece, time))
        raw += bytes((4 - len(raw)) % 8) + struct.pack("<HH4s", len(payload), 1, b"UNSP")
        self.sample(*map(address_of, chain), more=struct.pack("<I", len(raw)) + raw, time=time)

    def recursion(self, depth, outermost=("main",)):
        """`leaf` under `depth` frames of `even` and `odd`, an even number. Returns the names."""
        chain = ["leaf", *["even", "odd"] * 128]
        steps = ["even", "odd", "even", (depth - 259, 2)]
        # A single frame's address counts from the frame before, here an `odd`.
        rest = continuation(steps, 258 * FRAME_SIZE)
        tail = continuation(["odd", *outermost], FRAME_SIZE)
        self.stack(chain, rest=rest + tail[len(continuation(["odd"], FRAME_SIZE)) :])
        return ["leaf", *["even", "odd"] * (depth // 2), *outermost]


def entry(kind, *fields):
    """Of the stored names. A field is a number, a string or bytes."""
    body = b"".join(
        uleb(field)
        if isinstance(field, int)
        else field
        if isinstance(field, bytes)
        else field.encode() + b"\0"
        for field in fields
    )
    return struct.pack("<BI", kind, len(body)) + body


def without_final_logs(path):
    """A copy of a stored file that has only the names in its notes, as if it were unfinished."""
    data = bytearray(path.read_bytes())
    assert data[103] & 0x80
    data[103] &= 0x7F
    copy = path.with_name("notes-only.data")
    copy.write_bytes(data)
    return copy
