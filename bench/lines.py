"""Addresses to lines: against GNU addr2line, llvm-addr2line and the addr2line crate's program."""

import random
import re
import shutil
import subprocess
from pathlib import Path

from inputs import TEMPLATES, debug_file_of
from measure import ROOT, UNSPOOL, WORK, Command, measure, print_heading, print_row, versus

PEERS: list[str | Path] = ["addr2line", "llvm-addr2line", ROOT / "build/tools/gimli/bin/addr2line"]


def templates() -> Path:
    path = WORK / "templates"
    if not path.exists():
        subprocess.check_call(
            ["clang++", "-std=c++17", "-O2", "-g", "-DKINDS=8", TEMPLATES, "-o", path]
        )
    return path


def kernel() -> Path:
    """From Debian's package, a download of 280 MB."""
    path, folder = WORK / "vmlinux", WORK / "kernel"
    if not path.exists():
        listing = subprocess.check_output(
            ["apt-cache", "depends", "linux-image-cloud-amd64-dbg"], text=True
        )
        folder.mkdir(exist_ok=True)
        subprocess.check_call(
            ["apt-get", "-qq", "download", listing.split("Depends: ")[1].split()[0]], cwd=folder
        )
        unpack = "dpkg --fsys-tarfile ./*.deb | tar -x --wildcards './usr/lib/debug/boot/vmlinux-*'"
        subprocess.check_call(["sh", "-c", unpack], cwd=folder)
        next(folder.glob("usr/lib/debug/boot/vmlinux-*")).rename(path)
        shutil.rmtree(folder)
    return path


def write_addresses(binary: Path, count: int) -> Path:
    headers = subprocess.check_output(
        ["readelf", "-SW", binary], text=True, stderr=subprocess.DEVNULL
    )
    start, size = (
        int(word, 16) for word in re.findall(r" \.text +\w+ +(\w+) \w+ (\w+)", headers)[0]
    )
    chance, path = random.Random(1), WORK / "addresses"
    path.write_text("".join(f"{start + chance.randrange(size):#x}\n" for _ in range(count)))
    return path


def binaries() -> dict[str, Path]:
    """Not every peer finds a debug file by itself."""
    return {
        "CPython": debug_file_of("/usr/bin/python3"),
        "libc": debug_file_of("/lib/x86_64-linux-gnu/libc.so.6"),
        "C++ templates": templates(),
        "Linux": kernel(),
    }


def compare_programs() -> None:
    for count in (100_000, 1):
        print_heading(
            f"Addresses: {count:,}", "unspool", "GNU", "LLVM", "gimli", "Peak MB: ours, GNU's"
        )
        for name, binary in binaries().items():
            options: Command = ["-f", "-i", "-C", "-e", binary]
            commands: list[Command] = [
                [UNSPOOL, "addr2line", *options],
                *([peer, *options] for peer in PEERS),
            ]
            ours, *theirs = measure(commands, write_addresses(binary, count))
            ratios = [versus(cost, ours) for cost in theirs]
            print_row(
                name,
                f"{ours.seconds:.3f} s",
                *ratios,
                f"{ours.megabytes:.0f}, {theirs[0].megabytes:.0f}",
            )
