"""Minidumps of real programs: how often `stack --scan` is right, and many dumps in one run."""

import ctypes
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from inputs import PYTHON, TEMPLATES, WORKLOADS, build_id_of
from measure import UNSPOOL, WORK, Command, measure, print_heading, print_row
from minidump import LINUX_MAPS, THREADS, Minidump

STOPS = 200
PTRACE_CONT, PTRACE_GETREGS, PTRACE_SEIZE, PTRACE_INTERRUPT = 7, 12, 0x4206, 0x4207
# Where ptrace has each register of Windows' CONTEXT, from rax to rip.
CONTEXT_ORDER = [10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0, 16]
LIBC = ctypes.CDLL(None, use_errno=True)


@dataclass
class Stop:
    registers: list[int]
    stack: bytes
    maps: str


def ptrace(request: int, pid: int, data: object = None) -> None:
    if LIBC.ptrace(request, pid, None, data) != 0:
        raise OSError(ctypes.get_errno(), "ptrace")


def read_stop(pid: int) -> Stop:
    saved = (ctypes.c_uint64 * 27)()
    ptrace(PTRACE_GETREGS, pid, saved)
    registers = [saved[index] for index in CONTEXT_ORDER]
    maps = Path(f"/proc/{pid}/maps").read_text()
    top = int(re.findall(r"-(\w+) .*\[stack\]", maps)[0], 16)
    with open(f"/proc/{pid}/mem", "rb", 0) as memory:
        memory.seek(registers[4])
        return Stop(registers, memory.read(top - registers[4]), maps)


def stop_often(command: Command) -> list[Stop]:
    """After each 5 ms of processor time."""
    stops, ran = [], 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        ptrace(PTRACE_SEIZE, process.pid)
        for _ in range(STOPS):
            goal = ran + 5_000_000
            while ran < goal:
                time.sleep(0.003)
                ran = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0])
            ptrace(PTRACE_INTERRUPT, process.pid)
            os.waitpid(process.pid, 0)
            stops.append(read_stop(process.pid))
            ptrace(PTRACE_CONT, process.pid)
        process.send_signal(signal.SIGKILL)
    return stops


def write_dump(stop: Stop, path: Path, hidden: str, keeps_ids: bool) -> None:
    """A module whose path matches `hidden` is moved. With its id, its debug file is still found."""
    dump = Minidump()
    dump.set_system("linux", "x86_64")
    dump.streams[LINUX_MAPS] = stop.maps.encode()
    ranges = re.findall(r"^(\w+)-(\w+) .* (/.*)$", stop.maps, re.M)
    for file in dict.fromkeys(file for _, _, file in ranges if build_id_of(file)):
        own = [int(bound, 16) for *bounds, name in ranges if name == file for bound in bounds]
        is_hidden = re.search(hidden, file)
        codeview = b"LEpB" + build_id_of(file) if keeps_ids or not is_hidden else b""
        dump.add_module(f"/gone{file}.x" if is_hidden else file, own[0], own[-1] - own[0], codeview)
    context = bytes(0x78) + struct.pack("<17Q", *stop.registers)
    stack = dump.memory_range(stop.registers[4], stop.stack)
    dump.append(THREADS, struct.pack("<I20x", 1) + stack + dump.location(context))
    dump.save(path)


def write_dumps(stops: list[Stop], hidden: str = "^$", keeps_ids: bool = False) -> Path:
    folder = WORK / "dumps"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, stop in enumerate(stops):
        write_dump(stop, folder / f"{number}.dmp", hidden, keeps_ids)
    return folder


def stacks_in(folder: Path, *options: str) -> list[list[tuple[str, bool]]]:
    """Each frame's address, and whether it rests on a scan."""
    command: Command = [UNSPOOL, "stack", "--json", "--quiet", "--no-lines", *options, folder]
    dumps = json.loads(subprocess.check_output(command))["dumps"]
    return [
        [(f["address"], "guess" in f) for f in dump["threads"][0]["frames"] if f["offset"]]
        for dump in dumps
    ]


def compare_scan(name: str, truths: list[list[tuple[str, bool]]], folder: Path) -> None:
    counts: Counter[str] = Counter()
    stacks = zip(truths, stacks_in(folder), stacks_in(folder, "--scan"), strict=True)
    for truth, plain, scanned in stacks:
        true = Counter(address for address, _ in truth)
        guesses = Counter(address for address, is_guess in scanned if is_guess)
        sure = Counter(address for address, is_guess in scanned if not is_guess)
        counts["true"] += true.total()
        counts["plain"] += (true & Counter(address for address, _ in plain)).total()
        counts["scanned"] += (true & (sure + guesses)).total()
        counts["guesses"] += guesses.total()
        counts["right"] += ((true - sure) & guesses).total()
    print_row(
        name,
        f"{counts['plain'] / counts['true']:.0%}",
        f"{counts['scanned'] / counts['true']:.0%}",
        f"{counts['right'] / max(counts['guesses'], 1):.0%} of {counts['guesses']:,}",
    )


def measure_scan() -> None:
    compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    source = WORK / "templates.ii"
    subprocess.check_call(["g++", "-E", "-DKINDS=15", TEMPLATES, "-o", source])
    programs: dict[str, Command] = {
        "python3": PYTHON,
        "perl": ["/usr/bin/perl", WORKLOADS / "mixed.pl", "10"],
        "cc1plus": [compiler, "-quiet", "-fpreprocessed", "-O2", source, "-o", os.devnull],
    }
    print_heading("Program, and what is missing", "Frames found", "With --scan", "Right guesses")
    for name, command in programs.items():
        stops = stop_often(command)
        truths = stacks_in(write_dumps(stops))
        compare_scan(f"{name}: its libraries", truths, write_dumps(stops, r"\.so"))
        compare_scan(f"{name}: the program", truths, write_dumps(stops, f"/{name}"))
        if name == "python3":
            compare_scan(f"{name}: all but debug files", truths, write_dumps(stops, "/", True))
        compare_scan(f"{name}: every file", truths, write_dumps(stops, "/"))


def measure_many_dumps() -> None:
    folder = write_dumps(stop_often(PYTHON))
    apart = 'for dump in "$1"/*; do "$0" stack --quiet "$dump"; done'
    together, each = measure(
        [[UNSPOOL, "stack", "--quiet", folder], ["sh", "-c", apart, UNSPOOL, folder]]
    )
    print_heading("Dumps of CPython", "Processor time: one run", "A run for each")
    print_row(str(STOPS), f"{together.cpu_seconds:.3g} s", f"{each.cpu_seconds:.3g} s")
