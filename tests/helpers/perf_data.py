"""Writing recordings by hand, for what this machine's perf and kernel cannot make."""

import struct

MMAP, LOST, COMM, EXIT, FORK, SAMPLE, MMAP2, KSYMBOL, DEFERRED = 1, 2, 3, 4, 7, 9, 10, 17, 22
ATTR, BUILD_ID, ROUND, UPDATE, FEATURE, COMPRESSED, COMPRESSED2 = 64, 67, 68, 78, 80, 81, 83
OS_RELEASE, VERSION, ARCH = 4, 5, 6
IN_KERNEL, IN_USER = 1, 2
KERNEL_CONTEXT, USER_CONTEXT, DEFERRED_CONTEXT = (2**64 - n for n in (128, 512, 640))
# ip, tid, time, call chain, period and identifier
SAMPLE_TYPE = 1 | 2 | 4 | 32 | 256 | 65536
RAW, BRANCHES = 1 << 10, 1 << 11
CALL_STACK = 1 << 11
SAMPLE_ID_ALL = 1 << 18
PIPE_HEADER = b"PERFILE2" + struct.pack("<Q", 16)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text.encode(errors="surrogateescape") + b"\0"
    return data + bytes(-len(data) % 8)


def pack(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def split(data):
    """The records of a recording in pipe form, each as its type and all its bytes."""
    offset = len(PIPE_HEADER)
    while offset < len(data):
        kind, _, size = struct.unpack_from("<IHH", data, offset)
        yield kind, data[offset : offset + size]
        offset += size


def attribute(size=128, more_fields=0):
    fields = struct.pack("<IIQQQQQ", 1, size, 0, 1000, SAMPLE_TYPE | more_fields, 0, SAMPLE_ID_ALL)
    return (fields.ljust(72, b"\0") + words(CALL_STACK)).ljust(size, b"\0")[:size]


class Recording:
    """One in pipe form. Records are a microsecond apart unless they are given a time."""

    def __init__(self, events=("cycles",), version="6.12.0", attribute_size=128, more_fields=0):
        self.records, self.time = [], 10**9
        self.start = PIPE_HEADER
        for number, name in enumerate(events, 1):
            self.start += pack(ATTR, attribute(attribute_size, more_fields) + words(number))
            self.start += pack(UPDATE, words(2, number) + padded(name))
        for feature, text in ((VERSION, version), (ARCH, "x86_64"), (OS_RELEASE, "0.0-elsewhere")):
            string = struct.pack("<I", len(padded(text))) + padded(text) + bytes(4)
            self.start += pack(FEATURE, words(feature) + string) if text else b""

    def tick(self, time=None):
        self.time += 1000
        return self.time if time is None else time

    def add(self, kind, body, misc=IN_USER, pid=7, time=None):
        self.records.append(
            pack(kind, body + struct.pack("<iiQQ", pid, pid, self.tick(time), 1), misc)
        )

    def name(self, name, pid=7, misc=IN_USER):
        self.add(COMM, struct.pack("<ii", pid, pid) + padded(name), misc)

    def task(self, kind, pid, parent, synthetic=False):
        time = 0 if synthetic else self.time
        self.add(kind, struct.pack("<iiiiQ", pid, parent, pid, parent, time))

    def map(self, start, size, path, offset=0, pid=7, misc=IN_USER, time=None):
        body = struct.pack("<ii", pid, pid) + words(start, size, offset) + padded(str(path))
        self.add(MMAP, body, misc, time=time)

    def sample(self, *chain, pid=7, event=1, period=1, time=None, more=b"", tid=None):
        in_kernel = chain[0] == KERNEL_CONTEXT
        chain = chain if in_kernel else (USER_CONTEXT, *chain)
        body = words(event, chain[1]) + struct.pack("<ii", pid, tid or pid)
        body += words(self.tick(time), period, len(chain), *chain)
        self.records.append(pack(SAMPLE, body + more, IN_KERNEL if in_kernel else IN_USER))

    def end_round(self):
        self.records.append(pack(ROUND))

    def save(self, folder):
        path = folder / "made.data"
        path.write_bytes(self.start + b"".join(self.records))
        return path

    def save_as_file(self, folder, attribute_size):
        """In file form, with one event and no features."""
        data, entry = b"".join(self.records), attribute(attribute_size) + words(104, 8)
        header = b"PERFILE2" + words(104, len(entry), 112, len(entry), 112 + len(entry), len(data))
        path = folder / "made.data"
        path.write_bytes(header.ljust(104, b"\0") + words(1) + entry + data)
        return path
