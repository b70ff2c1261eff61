"""Running tests/tools/profiler, which prints what the library's samples and profiles hold."""

from collections import namedtuple

from support import BUILD, run

TOOLS = BUILD / "tests/tools/profiler"

Profile = namedtuple("Profile", "event unit total sample_count lost_count most_heap functions")
Function = namedtuple("Function", "name module self total callers callees")
Sample = namedtuple("Sample", "event time thread pid tid cpu state end weights frames")
Frame = namedtuple("Frame", "address is_return method module sources")
Source = namedtuple("Source", "function file line")


def rows(text):
    return (line.split("\t") for line in text.splitlines())


def parse_profiles(text):
    found = []
    for kind, *fields in rows(text):
        if kind == "profile":
            found.append(Profile(*fields[:2], *map(int, fields[2:]), []))
        elif kind == "function":
            found[-1].functions.append(Function(*fields[:2], *map(int, fields[2:]), [], []))
        else:
            getattr(found[-1].functions[-1], f"{kind}s").append((fields[0], int(fields[1])))
    return found


def profiles(path, *options):
    return parse_profiles(run(TOOLS / "print_profiles", *options, path).stdout)


def events_and_samples(*arguments, **options):
    """Each event is its name and its weights' types."""
    events, samples = [], []
    for kind, *fields in rows(run(TOOLS / "list_samples", *arguments, **options).stdout):
        if kind == "event":
            events.append(fields)
        elif kind == "sample":
            event, time, thread, *ids, end = fields[:8]
            weights = [int(weight) for weight in fields[8:]]
            samples.append(Sample(event, int(time), thread, *map(int, ids), end, weights, []))
        elif kind == "frame":
            samples[-1].frames.append(Frame(int(fields[0]), fields[1] == "1", *fields[2:], []))
        else:
            samples[-1].frames[-1].sources.append(Source(*fields[:2], int(fields[2])))
    return events, samples
