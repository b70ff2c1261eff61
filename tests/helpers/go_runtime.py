"""Go's toolchains, and where the stacks of its runtime may end."""

import json
import os
import re

from recordings import names
from support import PROGRAMS, run

OLD_GO = "/usr/lib/go-1.19/bin/go"
ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go"}
# Go marks the functions that set sp to something that no table can describe.
SWITCHES = re.compile(
    r"runtime\.(systemstack|morestack\w*|mcall|asmcgocall|nanotime1|walltime|clone|gogo)|gogo|time\.now"
)


def unexplained_ends(samples):
    """Last frames that are no root and no switch. A signal handler has a stack of its own, too."""
    stacks = [names(sample) for sample in samples]
    ends = [stack[-1] for stack in stacks if "runtime.sigtramp" not in stack]
    return [end for end in ends if end not in ROOTS and not SWITCHES.fullmatch(end)]


def build_goroutines(folder, *flags, go="go", with_c=True, **settings):
    sources = ["goroutines.go", "goroutines_in_c.go"][: 1 + with_c]
    paths = [PROGRAMS / "go" / source for source in sources]
    environment = os.environ | {"GOROOT": ""} | settings
    run(go, "build", *flags, "-o", folder / "goroutines", *paths, env=environment)
    return folder / "goroutines"


def parse_goroutines(dump):
    """Go's own traceback, by id: the state, each call with its file and line, and the creator."""
    found = {}
    for block in dump.strip().split("\n\n"):
        heading, *lines = block.split("\n")
        number, state = re.match(r"goroutine (\d+) \[(.*)\]:", heading).groups()
        calls, creator = [], None
        for name, place in zip(lines[::2], lines[1::2], strict=True):
            file, line = re.match(r"\t(.*):(\d+)", place).groups()
            if made := re.fullmatch(r"created by (.*?)(?: in goroutine (\d+))?", name):
                creator = (made[1], file, int(line), made[2] and int(made[2]))
            else:
                calls.append((name[: name.rindex("(")], file, int(line)))
        found[int(number)] = (re.sub(r", \d+ minutes", "", state), calls, creator)
    return found


def as_go_prints(done):
    """The same, from the output of `unspool stack --json`."""
    return {
        each["id"]: (
            ", ".join(filter(None, [each["wait_reason"] or each["state"], each.get("remark")])),
            [
                (f["function"], f["file"], f["line"])
                for f in each["frames"]
                if f["module"] == "[go]"
            ],
            each["creator"] and tuple(each["creator"].values()),
        )
        for each in json.loads(done.stdout)["goroutines"]
    }
