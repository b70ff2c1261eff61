"""Parks a thread in each kind of frame. For each byte of input, faulthandler prints them all.

Usage: parked.py RELAY_LIBRARY
"""

import asyncio
import ctypes
import faulthandler
import os
import sys
import threading
from collections.abc import Iterator

library = ctypes.CDLL(sys.argv[1])
never = os.pipe()[0]
arrivals = threading.Semaphore(0)


def park() -> bytes:
    return arrivals.release() or os.read(never, 1)


class Outer:
    class Inner:
        def __init__(self) -> None:
            self.method()

        def method(self) -> None:
            def local() -> None:
                park()

            local()


def numbers() -> Iterator[bytes]:
    yield park()


def delegate() -> Iterator[bytes]:
    yield from numbers()


def in_generator() -> None:
    for _ in delegate():
        pass


async def leaf() -> None:
    await asyncio.sleep(0)
    park()


async def branch() -> None:
    await leaf()


def in_coroutine() -> None:
    asyncio.run(branch())


def called_back() -> None:
    sorted(
        [1],
        key=lambda _: park(),
    )


def through_c() -> None:
    library.relay(ctypes.CFUNCTYPE(None)(called_back))


def descend(depth: int = 30) -> bytes:
    return descend(depth - 1) if depth else park()


def in_made_up_code() -> None:
    """Names in each of Python's three widths of text, and a line that is far from the first."""
    source = "def é():\n 名()\ndef 名():" + "\n" * 700 + " park()\né()"
    exec(compile(source, "made up \U0001f40d.py", "exec"), {"park": park})


def main() -> None:
    targets = [Outer.Inner, in_generator, in_coroutine, through_c, descend, in_made_up_code]
    for target in targets:
        threading.Thread(target=target, daemon=True).start()
        arrivals.acquire()
    while os.write(1, b"ready\n") and os.read(0, 1) and not faulthandler.dump_traceback(2):
        pass


main()
