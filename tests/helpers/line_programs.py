"""The program of tests/programs/lines, and the lines and inline chains that it truly has."""

import os

from support import PROGRAMS, run

SOURCES = PROGRAMS / "lines"


def build(folder, flags="gcc -O2", name="program", sources=("main.c", "other.c")):
    objects = [folder / f"{name}-{source}.o" for source in sources]
    compiler, *rest = flags.split()
    for source, output in zip(sources, objects, strict=True):
        run(compiler, "-g", *rest, "-w", "-c", SOURCES / source, "-o", output, cwd=folder)
    run(compiler, "-g", *rest, *objects, "-o", folder / name, cwd=folder)
    return folder / name


def marked(file, mark):
    lines = (SOURCES / file).read_text().splitlines()
    return file, next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def inlined_into(function, file, mark):
    return (
        ("innermost", *marked("shared.h", "INNERMOST")),
        ("middle", *marked("shared.h", "MIDDLE")),
        (function, *marked(file, mark)),
    )


IN_MAIN, IN_OTHER = (
    inlined_into("physical", "main.c", "PHYSICAL"),
    inlined_into("other_half", "other.c", "OTHER"),
)


def simplified(found):
    return {
        tuple((f.function, os.path.basename(f.file or ""), f.line) for f in chain)
        for chain in found
    }
