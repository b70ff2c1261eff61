"""Go's toolchains, and where the stacks of its runtime may end."""

import re

from recordings import names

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
