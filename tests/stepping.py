"""Reading the report of the tools that check the walker at every instruction."""

from collections import namedtuple

from support import run

Fault = namedtuple("Fault", "verdict address symbol method path")
Report = namedtuple("Report", "faults addresses steps exact_steps")


def step_through(tool, *arguments, **options):
    *lines, totals = run(tool, *arguments, **options).stdout.splitlines()
    faults = [Fault(*line.split(maxsplit=4)) for line in lines]
    return Report(faults, *(int(word) for word in totals.split()[::2]))
