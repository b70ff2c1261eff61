"""Minidumps with only a store of Breakpad's symbol files: against minidump-stackwalk."""

import json
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from inputs import debug_file_of
from measure import ROOT, UNSPOOL, WORK, Command, measure, print_heading, print_row, versus

from threads import threads_program

FOLDER = WORK / "breakpad"
LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
CRASHPAD = "/usr/lib/chromium/chrome_crashpad_handler"
LARGE_SIZE = 500_000_000

Frame = tuple[int, str | None, int | None]  # The offset in its module, the function and the line.


def dump_symbols(store: Path, *files: Path) -> None:
    subprocess.check_call(["dump_syms", "--inlines", "--store", store, *files])


def make_dumps() -> None:
    """Breakpad's dump of a static program, Crashpad's of a dynamic one, and their store."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    with tarfile.open(ROOT / "tests/stored/breakpad.tar.xz") as archive:
        archive.extractall(FOLDER)
    program = threads_program()
    crash: Command = [program, "write", CRASHPAD, f"--database={FOLDER}/crashpad"]
    subprocess.run(crash, capture_output=True, check=False)
    # The dump names libc by its soname, and this machine's copy must not be found.
    dump = next(FOLDER.glob("crashpad/*/*.dmp")).read_bytes()
    hidden = dump.replace("libc.so".encode("utf-16-le"), "libC.so".encode("utf-16-le"))
    (FOLDER / "crashpad.dmp").write_bytes(hidden)
    for binary in (FOLDER / "threads", program):
        dump_symbols(FOLDER / "store", binary)
        binary.unlink()
    dump_symbols(FOLDER / "store", LIBC, debug_file_of(LIBC))
    path = next(FOLDER.glob("store/libc*/*/*.sym"))
    os.renames(path, str(path).replace("libc.so", "libC.so"))


def make_large_store() -> None:
    """The static program's file, with copies of libc's records at other addresses and numbers."""
    libc = next(FOLDER.glob("store/libC*/*/*.sym")).read_text()

    def marked(line: str) -> str:
        words = line.split(" ")
        if words[0] in ("FILE", "INLINE_ORIGIN"):
            numbers, addresses = [1], []
        elif words[0] == "INLINE":
            numbers, addresses = [3, 4], list(range(5, len(words), 2))
        elif words[0].isupper() and words[0].isalpha():
            numbers, addresses = [], [1 + sum(w in ("m", "CFI", "INIT") for w in words[1:3])]
        else:
            numbers, addresses = [3], [0]
        for place in numbers:
            words[place] = f"\1{words[place]:0>4}"
        for place in addresses:
            words[place] = f"\2{words[place]:0>6}"
        return " ".join(words) + "\n"

    def group_of(line: str) -> int:
        return 0 if line.startswith(("FILE", "INLINE_")) else 1 + line.startswith("STACK")

    lines = [line for line in libc.splitlines() if not line.startswith(("MODULE", "INFO"))]
    groups = ["".join(marked(line) for line in lines if group_of(line) == n) for n in range(3)]
    shutil.copytree(FOLDER / "store/threads", FOLDER / "large/threads")
    with max(FOLDER.glob("large/*/*/*.sym"), key=lambda path: path.stat().st_size).open(
        "a"
    ) as file:
        for group in groups:
            for copy in range(1, LARGE_SIZE // sum(map(len, groups)) + 2):
                file.write(group.replace("\1", str(copy)).replace("\2", f"{copy:x}"))


def commands(dump: str, store: str) -> tuple[Command, Command]:
    ours: Command = [UNSPOOL, "stack", "--json", "--debug-dir", FOLDER / store, FOLDER / dump]
    return ours, ["minidump-stackwalk", "--json", FOLDER / dump, FOLDER / store]


def our_stacks(command: Command) -> dict[int, list[Frame]]:
    return {
        thread["id"]: [
            (int(f["offset"], 16), f["function"], f["line"] or None) for f in thread["frames"]
        ]
        for thread in json.loads(subprocess.check_output(command))["threads"]
    }


def their_stacks(command: Command) -> dict[int, list[Frame]]:
    """It gives a return address minus one."""
    return {
        thread["thread_id"]: [
            (
                int(f["module_offset"] or "0", 16) + bool(f["frame"]),
                level["function"],
                level["line"],
            )
            for f in thread["frames"]
            for level in [*(f["inlines"] or []), f]
        ]
        for thread in json.loads(subprocess.check_output(command))["threads"]
    }


def compare_stacks(name: str, dump: str) -> None:
    our_command, their_command = commands(dump, "store")
    ours, theirs = our_stacks(our_command), their_stacks(their_command)
    equal = [key for key in ours if ours[key] == theirs[key]]
    longer = [
        key for key in ours if key not in equal and ours[key] == theirs[key][: len(ours[key])]
    ]
    others = [key for key in ours if key not in equal + longer]
    print_row(name, *(str(len(keys)) for keys in (ours, equal, longer, others)))
    (FOLDER / f"{dump}.json").write_text(
        json.dumps([(ours[k], theirs[k]) for k in longer + others])
    )


def compare_with_stackwalk() -> None:
    os.environ["PERF_BUILDID_DIR"] = str(FOLDER / "no cache")  # It may have libc.
    if not (FOLDER / "done").exists():
        make_dumps()
        make_large_store()
        (FOLDER / "done").touch()
    print_heading("Dump", "Stacks", "Equal", "Theirs goes on past the root", "Other")
    compare_stacks("Breakpad's", "crash.dmp")
    compare_stacks("Crashpad's", "crashpad.dmp")

    print_heading("Symbol file", "unspool", "Memory", "minidump-stackwalk", "Memory")
    for store in ("store", "large"):
        size = max(path.stat().st_size for path in FOLDER.glob(f"{store}/threads/*/*.sym"))
        ours, theirs = measure(commands("crash.dmp", store))
        print_row(
            f"{size / 1e6:.3g} MB",
            f"{ours.seconds:.3f} s",
            f"{ours.megabytes:.0f} MB",
            versus(theirs, ours),
            f"{theirs.megabytes:.0f} MB",
        )
