"""Tiny programs with their debug info in other files, and loaded into the memory of a dump."""

import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path

SOURCE = """
volatile int total;
static inline void add(int n) { total += n; if (total > 9) total *= n; }
__attribute__((noinline)) void work(int n) { while (n--) add(n); }
void _start(void) { for (;;) work(total), add(2); }
struct { int version, action; long relevant, first; }
    __jit_debug_descriptor = {1, 0, 0, 0x70000000};
"""
SMALL = "-O2 -nostdlib -Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--build-id"
BUILD = f"gcc -g {SMALL} -static -fdebug-prefix-map=$PWD=. a.c -o program"
SPLIT = f"{BUILD} -gsplit-dwarf"
SUPPLEMENT = "cp program twin && dwz -m other program twin"
# Each makes `program`, and a second file.
RECIPES = [
    f"{BUILD} && objcopy --only-keep-debug program other"
    " && objcopy --strip-all --add-gnu-debuglink=other program",
    f"{BUILD} && {SUPPLEMENT}",
    f"{BUILD} && {SUPPLEMENT} --dwarf-5",
    *(
        f"{SPLIT} -gdwarf-{version} -dumpdir x- && {packing}"
        for version in (4, 5)
        for packing in ("true", "llvm-dwp-19 *.dwo -o program.dwp")
    ),
]
PAGE, BASE, STACK = 4096, 0x400000, 0x7000_0000
NT_PRSTATUS, NT_AUXV, NT_FILE = 1, 6, 0x46494C45
AT_PHDR, AT_ENTRY, AT_SYSINFO_EHDR = 3, 9, 33


def shell(command: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "a.c").write_text(SOURCE)
    subprocess.run(command, shell=True, cwd=folder, check=True)


def programs_with_other_files(work: Path) -> Iterator[tuple[Path, Path]]:
    for number, recipe in enumerate(RECIPES):
        folder = work / str(number)
        shell(recipe, folder)
        others = [*folder.glob("other"), *folder.glob("*.dwp"), *folder.glob("*.dwo")]
        yield folder / "program", others[0]


def as_folder(binary: Path, other: Path) -> bytes:
    """In the order of the names in debug_links.c."""
    is_package = other.suffix == ".dwp"
    contents = binary.read_bytes().replace(b"x-a.dwo", b"./other")
    return contents + b"<part>" * (1 + is_package) + other.read_bytes()


def note(kind: int, value: bytes) -> bytes:
    return struct.pack("<3I8s", 5, len(value), kind, b"CORE") + value + bytes(-len(value) % 4)


def core_of(image: bytes, more_notes: bytes, pc: int) -> bytes:
    """One x86-64 thread. The stack begins with an entry of the GDB JIT interface."""
    stack = struct.pack("<16x2Q", BASE, len(image)) + struct.pack("<Q", pc) * 8
    status = struct.pack("<12xH18xI76x128xQ16xQ64x", 11, 7, pc, STACK + 32)
    notes = note(NT_PRSTATUS, status) + more_notes
    segments = [(4, 0, notes), (1, STACK, stack), (1, BASE, image)]
    front = b"\x7fELF\2\1\1" + struct.pack("<9x2HI8xQ12x3H6x", 4, 62, 1, 64, 64, 56, len(segments))
    offset = len(front) + 56 * len(segments)
    for kind, address, data in segments:
        front += struct.pack("<2I2Q8x2Q8x", kind, 5, offset, address, len(data), len(data))
        offset += len(data)
    return front + b"".join(data for *_, data in segments)


def cores_of_loaded_images(work: Path) -> Iterator[bytes]:
    """The image is a mapped file, the vdso, and a program that only the auxiliary vector shows."""
    shell(f"gcc {SMALL} -pie -rdynamic -s a.c -o library", work)
    image = (work / "library").read_bytes().ljust(PAGE, b"\0")
    entry = BASE + struct.unpack_from("<Q", image, 24)[0]
    files = struct.pack("<5Q", 1, PAGE, BASE, BASE + len(image), 0) + b"/gone/library\0"
    for notes in (
        note(NT_FILE, files),
        note(NT_AUXV, struct.pack("<2Q", AT_SYSINFO_EHDR, BASE)),
        note(NT_AUXV, struct.pack("<4Q", AT_PHDR, BASE + 64, AT_ENTRY, entry)),
    ):
        yield from (core_of(image, notes, pc) for pc in (entry, STACK + 8))


def loaded_pe(work: Path) -> bytes:
    """With equal alignments, a file is laid out as it is in memory."""
    flags = "-O2 -nostdlib -s -shared -Wl,-e_start,--file-alignment=512,--section-alignment=512"
    shell(f"x86_64-w64-mingw32-gcc {flags} a.c -o library.dll", work)
    return (work / "library.dll").read_bytes()
