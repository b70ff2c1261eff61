"""Linux guests under qemu-system, which run shell commands that come over their console."""

import base64
import gzip
import lzma
import os
import select
import shlex
import shutil
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from pathlib import Path

from support import ROOT, run

Machine = namedtuple("Machine", "architecture qemu console")
MACHINES = {
    "amd64": Machine("amd64", "qemu-system-x86_64 -machine q35 -cpu qemu64", "ttyS0"),
    # This processor also runs 32-bit programs.
    "arm64": Machine("arm64", "qemu-system-aarch64 -machine virt -cpu cortex-a72", "ttyAMA0"),
    "arm64-pauth": Machine(
        "arm64", "qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off", "ttyAMA0"
    ),
}
EMULATION = "-accel tcg -m 1G -nodefaults -nic none -display none -no-reboot -serial stdio"
TWO_PROCESSORS = "-smp 2"
# The clock advances by 4 ns an instruction, whatever the host's load. In this mode, qemu 7.2 would
# starve a second processor.
STEADY_CLOCK = "-smp 1 -icount shift=2"
HANG_SECONDS = 600
XZ_MAGIC = b"\xfd7zXZ\0"

INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /dev /proc /sys /tmp /applets
/bin/busybox --install -s /applets
export PATH=/programs:/usr/bin:/applets HOME=/tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
chmod 1777 /tmp
# Or one slow interrupt would lower the highest rate for all later tests.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
stty raw -echo
echo READY
while read -r command; do
    rm -rf /tmp/* /tmp/.debug
    (cd /tmp && eval "$command") </dev/null >/stdout 2>/stderr
    echo "DONE $? $(gzip </stdout | base64 -w0) $(gzip </stderr | base64 -w0)"
done
"""


class Guest:
    def __init__(self, qemu):
        self.qemu = qemu
        self.read_line("READY")

    def read_line(self, start):
        """Any other line is the kernel's, which prints only warnings and worse."""
        console = self.qemu.stdout.fileno()
        text = b""
        while not (text.endswith(b"\n") and text.splitlines()[-1].startswith(start.encode())):
            is_ready = select.select([console], [], [], HANG_SECONDS)[0]
            if not (more := is_ready and os.read(console, 1 << 16)):
                self.qemu.kill()
                raise AssertionError(f"the guest stopped:\n{text.decode(errors='replace')}")
            text += more
        *kernels, line = text.decode(errors="replace").splitlines()
        assert not any("Call trace:" in said or "Call Trace:" in said for said in kernels), text
        return line

    def run(self, command, status=0):
        """Runs a line of shell in an empty folder."""
        os.write(self.qemu.stdin.fileno(), f"{command}\n".encode())
        _, code, *outputs = self.read_line("DONE ").split()
        stdout, stderr = (gzip.decompress(base64.b64decode(each)).decode() for each in outputs)
        assert status in (None, int(code)), f"{command} gave {code}:\n{stderr}"
        return subprocess.CompletedProcess(command, int(code), stdout, stderr)


def make_initramfs(folder, system, programs):
    root = shutil.copytree(system / "root", folder / "root", symlinks=True)
    shutil.copytree(programs, root / "programs").chmod(0o755)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    run("cpio", "-o", "-H", "newc", "-R", "0:0", "-O", folder / "initramfs", input=names, cwd=root)
    return folder / "initramfs"


def unpacked(kernel, folder):
    """An x86 kernel would spend seconds unpacking itself. qemu also boots the ELF file inside."""
    image = kernel.read_bytes()
    if image[0x202:0x206] != b"HdrS" or XZ_MAGIC not in image:
        return kernel
    elf = lzma.LZMADecompressor().decompress(image[image.index(XZ_MAGIC) :])
    (folder / "vmlinux").write_bytes(elf)
    return folder / "vmlinux"


@contextmanager
def booted(name, folder, programs, mode, system=None):
    """The files of the folder `programs` are in the guest's PATH. `system` has vmlinuz and root."""
    machine = MACHINES[name]
    system = system or ROOT / f"build/tools/guest-{machine.architecture}"
    kernel = os.environ.get(f"UNSPOOL_KERNEL_{machine.architecture.upper()}", system / "vmlinuz")
    settings = f"console={machine.console} loglevel=5 panic=-1 cryptomgr.notests"
    command = [
        *shlex.split(f"{machine.qemu} {EMULATION} {mode} -append '{settings}'"),
        *(
            "-kernel",
            unpacked(Path(kernel), folder),
            "-initrd",
            make_initramfs(folder, system, programs),
        ),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        try:
            yield Guest(qemu)
        finally:
            qemu.kill()
