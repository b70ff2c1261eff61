"""Making real recordings with perf, and reading the text that is printed for them."""

import functools
import os
import re
import resource
from collections import Counter, namedtuple

from support import run, unavailable, unspool

Frame = namedtuple("Frame", "address name module")
Sample = namedtuple("Sample", "heading frames")

# A name may hold " (", so it runs up to the offset if there is one.
FRAME = re.compile(r"\t *([0-9a-f]+) (.*?(?=\+0x[0-9a-f]+ \()|.*?)(?:\+0x[0-9a-f]+)? \((.*)\)")
DWARF = "--call-graph dwarf"
# To follow BPF programs, perf starts a thread that takes a second to end.
PERF_RECORD = ["perf", "record", "-q", "--no-bpf-event"]
AS_IT_COMES = "--no-buffering"  # Otherwise perf writes only when half of its buffer is full.
ROOT_FRAMES = ["main", "__libc_start_call_main", "__libc_start_main", "_start"]
SOURCES = ["bpf", "perf"]
BUSY_FRAMES = ["leaf", "inner", "outer"]


@functools.cache
def refusal(*options):
    """Why perf cannot record in this way here, or None."""
    done = run(*PERF_RECORD, "-o", "-", *options, "true", status=None, text=False)
    return (done.stderr.decode() or "it gives no reason") if done.returncode else None


def need_sampling(*options):
    if reason := refusal(*(options or ("-e", "cpu-clock:u"))):
        unavailable(f"perf cannot record here: {reason}")


def need_kernel_samples():
    need_sampling("-e", "cpu-clock:k", "-a")


@functools.cache
def hiding_the_kernels_symbols():
    """Root's perf spends 0.1 s on them. Without this capability it does as any other user's."""
    prefix = ["setpriv", "--bounding-set=-syslog"]
    return [] if run(*prefix, "true", status=None).returncode else prefix


@functools.cache
def refusal_of_bpf():
    done = unspool("record", "--source=bpf", "-o", "-", "--format=folded", "true", status=None)
    return done.stderr if done.returncode else None


def need_source(source):
    """For `unspool record --source`."""
    need_sampling()
    if source == "bpf" and (reason := refusal_of_bpf()):
        unavailable(reason)


def buffers_of(megabytes):
    """The option of `unspool record` for so much room in all, however many processors share it."""
    if os.geteuid() and 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < megabytes << 20:
        unavailable(f"it needs root, or a `ulimit -l` of {megabytes} MB")
    return ["-m", f"{max(megabytes // os.cpu_count(), 16)}M"]


def sizes_of_rings(maps):
    """Of the kernel's buffers, by the text of a recorder's /proc/PID/maps."""
    ranges = re.findall(r"(?m)^(\w+)-(\w+) .*\[perf_event\]", maps)
    return [int(end, 16) - int(start, 16) for start, end in ranges]


def roomy_buffers():
    """A buffer that holds a whole recording loses nothing, however long perf waits for a processor.

    An ordinary user may lock less memory.
    """
    sizes = (["-m", size] for size in ("16M", "2M"))
    return next((size for size in sizes if not refusal("-e", "cpu-clock:u", *size)), [])


def record_command(output, options):
    """Only a recording that names its event is sure to hold the kernel's mapping."""
    need_sampling()
    prefix = [] if "-e " in options else hiding_the_kernels_symbols()
    event = [] if "-e " in options else ["-e", "cpu-clock:u"]
    rate = [] if "-F " in options or "-c " in options else ["-F", "997"]
    room = [] if "-m " in options else roomy_buffers()
    # Some kernels refuse an ordinary user's chains unless they exclude the kernel's frames.
    chains = ["--user-callchains"] if refusal("-e", "cpu-clock:u", "-g") else []
    return [*prefix, *PERF_RECORD, *event, *rate, *room, *chains, *options.split(), "-o", output]


def record(folder, *command, options=DWARF, name="perf.data", piped=False, **run_options):
    path = folder / name
    if piped:
        with path.open("wb") as output:
            run(*record_command("-", options), "--", *command, stdout=output, **run_options)
    else:
        run(*record_command(path, options), "--", *command, **run_options)
    return path


def parse(text):
    """The samples of a text in which all have stacks."""
    assert text == "" or text.endswith("\n\n")
    samples = []
    for block in text.split("\n\n")[:-1]:
        heading, *lines = block.split("\n")
        matches = [FRAME.fullmatch(line) for line in lines]
        assert all(matches), block
        samples.append(Sample(heading, [Frame(int(m[1], 16), m[2], m[3]) for m in matches]))
    return samples


def script(path, *options, **run_options):
    return unspool("script", "-i", path, *options, **run_options)


def samples_of(path, *options, **run_options):
    return parse(script(path, "--no-inline", *options, **run_options).stdout)


def names(sample):
    """Leaf first, without the kernel's frames, symbol versions or the suffixes of clones."""
    user_frames = [f for f in sample.frames if not f.module.startswith(("[kernel.kall", "bpf_"))]
    return [
        re.sub(r"@@.*|\.(constprop|isra|part)\.\d+|_impl$", "", frame.name) for frame in user_frames
    ]


def stacks_ending_in(samples, function="leaf"):
    """The distinct stacks of the samples that were taken in a function. There must be many."""
    stacks = Counter(tuple(stack) for stack in map(names, samples) if stack[:1] == [function])
    assert stacks.total() >= 30, Counter(tuple(names(sample)) for sample in samples).most_common(3)
    return [list(stack) for stack in stacks]


def whole_share(summary):
    return float(re.search(r"([\d.]+)% of \d+ unwound stacks are whole", summary)[1])


def perf_script(path, *options):
    """perf's own text, without the frame that it invents where a stack copy runs out."""
    text = run("perf", "script", "-i", path, "--no-inline", "--max-stack", "9999", *options).stdout
    return text.replace("\tffffffffffffffff [unknown] ([unknown])\n", "")


def parse_folded(text):
    lines = [line.rsplit(" ", 1) for line in text.splitlines()]
    weights = {stack: int(weight) for stack, weight in lines}
    assert len(weights) == len(lines)
    return weights


def folded(path, *options):
    return parse_folded(unspool("export", "-i", path, "-o", "-", *options).stdout)
