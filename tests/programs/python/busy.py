"""Works in brief calls, whose chains are known: each line's comment lists all that it may call.

Usage: busy.py RELAY_LIBRARY SECONDS, where the seconds are of processor time. It prints its pid,
and begins at the end of its input.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator

library = ctypes.CDLL(sys.argv[1])
spin_left, spin_right, relay = library.spin_left, library.spin_right, library.relay


def left() -> None:
    spin_left(2000)  # calls spin_left


def right() -> None:
    spin_right(2000)  # calls spin_right


def add(number: int) -> int:
    return number + 1


def double(number: int) -> int:
    return add(number) + add(number)  # calls add


def arithmetic() -> None:
    for number in range(20):
        add(number)  # calls add
        double(number)  # calls double


class Shape:
    def __init__(self) -> None:
        right()  # calls right

    def turn(self) -> None:
        left()  # calls left


def numbers() -> Iterator[int]:
    for number in range(10):
        yield double(number)  # calls double


class Pause:
    def __await__(self) -> Generator[None, None, None]:
        yield


async def leaf() -> None:
    await Pause()  # calls __await__
    right()  # calls right


async def branch() -> None:
    await leaf()  # calls leaf


def called_back() -> None:
    left()  # calls left
    arithmetic()  # calls arithmetic


callback = ctypes.CFUNCTYPE(None)(called_back)


def work(until: float) -> None:
    while time.process_time() < until:
        for _ in range(100):
            left()  # calls left
            right()  # calls right
            shape = Shape()  # calls __init__
            shape.turn()  # calls turn
            sum(numbers())  # calls numbers
            list(branch().__await__())  # calls branch
            relay(callback)  # calls relay called_back


class Worker(threading.Thread):
    def run(self) -> None:
        work(time.process_time() + seconds)  # calls work


def main() -> None:
    work(time.process_time() + seconds)  # calls work
    worker = Worker()
    worker.start()
    worker.join()


print(os.getpid(), flush=True)
sys.stdin.read()
seconds = float(sys.argv[2]) / 2
main()  # calls main
