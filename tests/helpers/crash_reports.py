"""Reading what the crash handler writes."""

import os
import re
from collections import namedtuple

# Each hard case is run this many times. docs/checks.md has the long version.
RUNS = int(os.environ.get("UNSPOOL_CRASH_RUNS", "1"))

Frame = namedtuple("Frame", "depth address name file line module offset method")
Stack = namedtuple("Stack", "frames left_out end")
Report = namedtuple("Report", "thread process reason raw modules named remark")

REPORT = re.compile(
    r'Thread (\d+)(?: ".*")? of process (\d+) crashed: (.*)\n((?:  .*\n)+)'
    r"Modules:\n((?:  .*\n)*)(?:With names:\n((?:  .*\n)*))?(?:Names are missing: (.*)\n)?"
)
FRAME = re.compile(
    r"  #(\d+) +(0x\w+)(?: (.*?)(?: at (.*?)(?::(\d+))?)?)? \((?:([^(]*)\+(0x\w+), )?([\w ]+)\)"
)


def read_stack(text):
    frames, left_out, end = [], 0, None
    for line in text.splitlines():
        if found := re.fullmatch(r"  \.\.\. (\d+) frames are left out", line):
            left_out = int(found[1])
        elif line.startswith("  end: "):
            end = line.removeprefix("  end: ")
        else:
            frames.append(Frame(*FRAME.fullmatch(line).groups()))
    return Stack(frames, left_out, end)


def read_reports(text):
    """Whatever else the text holds must not look like a part of one."""
    assert not re.search(r"crashed: |^  #", REPORT.sub("", text), re.MULTILINE), text
    return [
        Report(
            int(thread),
            int(process),
            reason,
            read_stack(raw),
            dict(re.findall(r"  (.*) \((?:build id (\w+)|no build id)\)\n", modules)),
            read_stack(named),
            remark,
        )
        for thread, process, reason, raw, modules, named, remark in REPORT.findall(text)
    ]


def names_in(report, *modules):
    """Of the frames in these modules, once the named stack has proved to be the raw one."""

    def places(stack):
        return [(f.depth, f.address, f.offset) for f in stack.frames if f.method != "inlined"]

    assert report.remark == ""
    assert (places(report.named), *report.named[1:]) == (places(report.raw), *report.raw[1:])
    return [frame.name for frame in report.named.frames if frame.module in modules]
