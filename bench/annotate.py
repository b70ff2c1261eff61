"""Annotating wasm listings: against llvm-symbolizer, which is asked for the same offsets."""

import re
import subprocess
from pathlib import Path

from measure import ROOT, UNSPOOL, WORK, measure, print_heading, print_row, versus


def whole_c_library() -> Path:
    path = WORK / "libc.wasm"
    options = ["--no-entry", "--export-all", "--allow-undefined", "--whole-archive"]
    subprocess.check_call(["wasm-ld-19", *options, "/usr/lib/wasm32-wasi/libc.a", "-o", path])
    return path


def clif_of(module: Path) -> str:
    folder = WORK / "clif"
    folder.mkdir(exist_ok=True)
    wasmtime = ROOT / "build/tools/wasmtime-cli/bin/wasmtime"
    if not any(folder.iterdir()):
        output = module.with_suffix(".cwasm")
        subprocess.check_call([wasmtime, "compile", "--emit-clif", folder, module, "-o", output])
    return "".join(path.read_text() for path in sorted(folder.iterdir()))


def compare_with_llvm() -> None:
    module = whole_c_library()
    headers = subprocess.check_output(["wasm-objdump", "-h", module], text=True)
    code_start = int(re.findall(r"Code start=(\w+)", headers)[0], 16)
    disassembly = subprocess.check_output(["wasm-objdump", "-d", module], text=True)
    listings = {
        "CLIF": (clif_of(module), r"^@(\w+) "),
        "wasm-objdump": (disassembly, r"^ (\w+): .*\| +\S"),
    }
    listing, questions = WORK / "listing", WORK / "addresses"
    print_heading("Listing of wasi-libc", "Offsets", "unspool", "For each", "llvm-symbolizer")
    for name, (text, pattern) in listings.items():
        offsets = [int(word, 16) - code_start for word in re.findall(pattern, text, re.MULTILINE)]
        for copies in (1, 2, 8):
            listing.write_text(text * copies)
            questions.write_text("".join(f"{offset:#x}\n" for offset in offsets) * copies)
            ours, theirs = measure(
                [
                    [UNSPOOL, "annotate", "-e", module, listing],
                    ["llvm-symbolizer-19", "--functions=short", f"--obj={module}"],
                ],
                questions,
            )
            count = len(offsets) * copies
            print_row(
                f"{name}, {copies} x",
                f"{count:,}",
                f"{ours.seconds:.3f} s",
                f"{ours.seconds / count * 1e9:.0f} ns",
                versus(theirs, ours),
            )
