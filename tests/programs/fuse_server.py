"""fuse_server.py MANNER FILE FOLDER COMMAND...

Mounts FOLDER, in which every name is FILE, and runs the command. Start it in a mount namespace of
its own. MANNER is "good", "mute" to answer nothing, or "no-reads" to answer all but reads.
"""

import ctypes
import errno
import os
import stat
import struct
import subprocess
import sys
import threading
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, STATFS, INIT = 1, 2, 3, 14, 15, 17, 26
INTERRUPT, BATCH_FORGET = 36, 42
ASYNC_READ, ROOT, FILE = 1, 1, 2


def attributes(node, size):
    mode = (stat.S_IFDIR if node == ROOT else stat.S_IFREG) | 0o755
    return struct.pack("<6Q10I", node, size, size // 512, 1, 1, 1, 0, 0, 0, mode, 1, 0, 0, 0, 0, 0)


def answer(kind, node, body, contents):
    """None for a request that is not known."""
    if kind == INIT:
        return struct.pack("<4I2HI", 7, 22, 1 << 20, ASYNC_READ, 0, 0, 4096)
    if kind == LOOKUP:
        return struct.pack("<4Q2I", FILE, 0, 0, 0, 0, 0) + attributes(FILE, len(contents))
    if kind == GETATTR:
        return bytes(16) + attributes(node, len(contents))
    if kind == READ:
        offset, size = struct.unpack_from("<8xQI", body)
        return contents[offset : offset + size]
    return {OPEN: bytes(16), STATFS: bytes(80)}.get(kind)


def serve(device, contents, ignored):
    while True:
        request = os.read(device, 1 << 20)
        kind, unique, node = struct.unpack_from("<4xIQQ", request)
        if kind not in ignored:
            reply = answer(kind, node, request[40:], contents)
            body, error = (b"", -errno.ENOSYS) if reply is None else (reply, 0)
            os.write(device, struct.pack("<IiQ", 16 + len(body), error, unique) + body)


def main(manner, file, folder, *command):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"test", os.fsencode(folder), b"fuse", 0, options) == 0
    ignored = {FORGET, INTERRUPT, BATCH_FORGET} | ({READ} if manner == "no-reads" else set())
    if manner != "mute":
        arguments = device, Path(file).read_bytes(), ignored
        threading.Thread(target=serve, args=arguments, daemon=True).start()
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
