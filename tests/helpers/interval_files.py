"""Writes the agent's intervals as docs/stored-format.md describes them, with no compression."""

import struct
from dataclasses import dataclass

SECOND = 10**9
ROOT_END, BLOCKED = 1, 2


def numbers(*values):
    out = bytearray()
    for value in values:
        rest = value
        while rest > 0x7F:
            out.append(rest & 0x7F | 0x80)
            rest >>= 7
        out.append(rest)
    return bytes(out)


def step(before, after):
    return 2 * (after - before) if after >= before else 2 * (before - after) - 1


def table(rows):
    return numbers(len(rows)) + b"".join(numbers(*row) for row in rows)


@dataclass
class Sample:
    time: int
    stack: str  # Such as "main;outer/inlined;leaf".
    weight: int = 1
    pid: int = 7
    executable: str = "/bin/app"
    container: str = ""
    unit: str = ""
    state: int = 0
    is_guessed: bool = False


def interval(start, end, samples, event="cpu-clock", lost=0, version=1, source="app.c"):
    """Each frame has a function, a location and a node of its own, which readers must merge."""
    strings, functions, threads, locations, nodes, rows = [""], [], [], [], [], []
    last = {"name": 0, "pid": 0, "function": 0, "location": 0, "time": start, "node": 0}

    def string(text):
        strings.extend([text] * (text not in strings))
        return strings.index(text)

    def step_to(column, value):
        before, last[column] = last[column], value
        return step(before, value)

    binaries = [(string("/bin/app"), string("c0ffee"))]
    for sample in samples:
        for depth, place in enumerate(sample.stack.split(";")):
            levels = []
            for name in place.split("/"):
                levels += [step_to("function", len(functions)), 10 + len(name)]
                functions.append((step_to("name", string(name)), string(source), 1, 0))
            nodes.append((min(depth, 1) << 2 | sample.is_guessed, step_to("location", len(nodes))))
            locations.append((0x1000 + len(place), len(levels) // 2, *levels))
        name = sample.executable.rpartition("/")[2]
        labels = [name, name, sample.executable, sample.container, sample.unit, "example"]
        place = (step_to("time", sample.time), step_to("node", len(nodes) - 1), len(threads))
        rows.append((*place, sample.state | ROOT_END << 3, sample.weight))
        threads.append((step_to("pid", sample.pid), 0, *map(string, labels)))

    body = numbers(start, end - start, lost, len(strings) - 1)
    body += b"".join(text.encode(errors="surrogateescape") + b"\0" for text in strings[1:])
    body += b"".join(map(table, [binaries, functions, threads, locations, nodes, rows]))
    earliest = min([start, *(s.time - s.weight * (event == "wall") for s in samples)])
    fields = (version, 0, 1, len(event), earliest, end, len(body), len(body))
    return b"UNSPOOLI" + struct.pack("<IBBHQQQQ", *fields) + event.encode() + body
