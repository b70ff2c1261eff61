"""The bare walker against framehop's, on both architectures that framehop has."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from inputs import WORKLOADS, recording
from measure import ROOT, UNSPOOL, WORK, print_heading, print_row

ARM64_SYSTEM = ROOT / "build/tools/bench-arm64"
# The guest runs 250 million instructions a second, so this is a sample in every 125,000.
ARM64_PERF = "perf record -q -N -e cpu-clock -F 1999 -m 1024 --call-graph dwarf"
ARM64_WORKLOAD = "ulimit -t 12; g++ -std=c++17 -O2 -DKINDS=15 -S /programs/templates.cpp"


def long_arm64_recording() -> list[Path]:
    """Made on first use by perf in a guest, which leaves it on a disk as a tar file."""
    from guests import STEADY_CLOCK, booted  # It needs pytest, which other benchmarks do not.

    path = WORK / "cc1plus, aarch64.data"
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=WORK) as temporary:
            folder = Path(temporary)
            disk = folder / "disk"
            disk.touch()
            os.truncate(disk, 1 << 30)
            drive = shlex.quote(f"if=virtio,format=raw,file={disk}")
            mode = f"{STEADY_CLOCK} -m 2G -drive {drive}"
            with booted("arm64", folder, WORKLOADS, mode, ARM64_SYSTEM) as guest:
                guest.run(
                    f"{ARM64_PERF} sh -c '{ARM64_WORKLOAD}'; depmod && "
                    "modprobe -a virtio_pci virtio_blk && tar -cf /dev/vda perf.data && sync"
                )
            subprocess.check_call(["tar", "-xf", disk, "-C", folder])
            (folder / "perf.data").rename(path)
    return [path, ARM64_SYSTEM / "root"]


def tiny_arm64_recording() -> list[Path]:
    stored = WORK / "arm"
    stored.mkdir(exist_ok=True)
    subprocess.check_call(["tar", "-xf", ROOT / "tests/stored/arm.tar.xz", "-C", stored])
    return [stored / "eh_frame-library.data", stored / "symfs"]


def compare_with_framehop() -> None:
    inputs = {f"x86-64, {name}": [recording(name)] for name in ("CPython", "clang++", "cc1plus")}
    inputs["aarch64, cc1plus"] = long_arm64_recording()
    inputs["aarch64, tiny"] = tiny_arm64_recording()

    library = UNSPOOL.parent / "src"
    environment = {**os.environ, "RUSTFLAGS": f"-L {library}", "LD_LIBRARY_PATH": str(library)}
    cargo = ["cargo", "run", "--quiet", "--release", f"--target-dir={WORK}/target", "--"]
    print_heading("Recording", "Frames: ours, framehop's", "Cold, ns a frame", "Warm, ns a frame")
    for name, arguments in inputs.items():
        output = subprocess.check_output(
            [*cargo, *arguments], cwd=ROOT / "bench/replay", env=environment, text=True
        )
        ours, theirs = ([float(word) for word in line.split()[1:]] for line in output.splitlines())
        times = [
            f"{ours[i]:.1f} against {theirs[i]:.1f} ({theirs[i] / ours[i]:.1f}x)" for i in (1, 2)
        ]
        print_row(name, f"{ours[0]:.0f}, {theirs[0]:.0f}", *times)
