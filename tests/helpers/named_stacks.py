"""Profiles with chosen stacks: a recording whose names are in a perf map, or a folded file."""

import struct

from perf_data import Recording

CODE = 0x100000
FUNCTION_SIZE = 0x10
CLOCK_ATTRIBUTE, COUNTER_ATTRIBUTE = (struct.pack("<II", kind, 128) for kind in (1, 0))


def recording_of(folder, counts, period=1, event="cycles"):
    """`counts` has the number of samples of each "root;...;leaf". The thread is named "app"."""
    folder.mkdir(exist_ok=True)
    names = sorted({name for stack in counts for name in stack.split(";")})
    starts = {name: CODE + FUNCTION_SIZE * index for index, name in enumerate(names)}
    lines = [f"{start:x} {FUNCTION_SIZE:x} {name}\n" for name, start in starts.items()]
    (folder / "perf-7.map").write_text("".join(lines))
    made = Recording([event])
    made.start = made.start.replace(CLOCK_ATTRIBUTE, COUNTER_ATTRIBUTE)
    made.name("app")
    made.map(CODE, 0x100000, "//anon")
    for stack, count in counts.items():
        for _ in range(count):
            made.sample(*(starts[name] + 1 for name in stack.split(";")[::-1]), period=period)
    return made.save(folder)


def folded_file(path, weights):
    path.write_text("".join(f"{stack} {weight}\n" for stack, weight in weights.items()))
    return path
