"""`unspool agent` beside OpenTelemetry's eBPF profiler. That one samples a whole machine, so both
run in a guest, whose clock counts instructions. Each sends to a Collector there."""

import json
import re
import shutil
import struct
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from measure import ROOT, UNSPOOL, WORK, print_heading, print_row

FOLDER = WORK / "fleet"
TOOLS = ROOT / "build/tools"
LOADER = Path("/lib64/ld-linux-x86-64.so.2")
INTERVAL, SECONDS = 10, 40
ENTRY_SIZE = 64  # A root frame lies within so many bytes of its program's entry point.
JOBS = {"xz": "xz, stripped", "python3": "Python", "brief": "processes of 50 ms"}
# Each profiler's command, and what it prints once it is sampling.
PROFILERS = {
    "unspool": (
        f"unspool agent -F 20 --interval {INTERVAL} --max-cpu 100 --dir /tmp/folder "
        "--otlp http://127.0.0.1:4318",
        "writing intervals",
    ),
    "OpenTelemetry": (
        f"ebpf-profiler -samples-per-second 20 -reporter-interval {INTERVAL}s -reporter-jitter 0 "
        "-disable-tls -collection-agent 127.0.0.1:4317",
        "Attached sched monitor",
    ),
}
COLLECTOR = {
    "receivers": {
        "otlp": {
            "protocols": {
                "grpc": {"endpoint": "127.0.0.1:4317"},
                "http": {"endpoint": "127.0.0.1:4318"},
            }
        }
    },
    "exporters": {"file": {"path": "/tmp/collected.json", "rotation": {"max_megabytes": 1000}}},
    "service": {"pipelines": {"profiles": {"receivers": ["otlp"], "exporters": ["file"]}}},
}


class Frame(NamedTuple):
    binary: str
    address: int
    name: str  # Empty if it has none but a stand-in.


def make_programs(folder: Path) -> None:
    """The guest's /programs, with the libraries that they and libcurl need."""
    copies = {
        "unspool": UNSPOOL,
        "ebpf-profiler": TOOLS / "ebpf-profiler/ebpf-profiler",
        "otel-collector": TOOLS / "bin/otel-collector",
        "xz": Path("/usr/bin/xz"),
        "brief": Path("/usr/bin/gzip"),
        "python3": Path("/usr/bin/python3"),
        "libcurl.so.4": Path("/usr/lib/x86_64-linux-gnu/libcurl.so.4"),
        "under-load": ROOT / "bench/workloads/under-load.sh",
    }
    for name, path in copies.items():
        shutil.copy(path, folder / name)
        needed = subprocess.run(["ldd", path], capture_output=True, text=True, check=False).stdout
        for library in re.findall(r"=> (\S+)", needed):
            if not library.endswith("/libc.so.6"):
                shutil.copy(library, folder)
    subprocess.run(["strip", folder / "unspool", folder / "ebpf-profiler"], check=True)
    [encodings] = Path("/usr/lib").glob("python3.*/encodings")
    shutil.copytree(encodings, folder / encodings.relative_to("/usr"))
    (folder / "collector.yaml").write_text(json.dumps(COLLECTOR))


def stacks_in(message: Any) -> Iterator[tuple[str, list[int], list[Frame]]]:
    """Each sample's thread, times and frames."""
    tables = message["dictionary"]

    def entry(table: str, holder: Any, field: str) -> Any:
        return tables[f"{table}Table"][holder.get(field, 0)]

    def frame(location: Any) -> Frame:
        binary = entry("string", entry("mapping", location, "mappingIndex"), "filenameStrindex")
        functions = [entry("function", line, "functionIndex") for line in location.get("lines", [])]
        names = [entry("string", function, "nameStrindex") for function in functions]
        name = "" if not names or re.search(r"^\[|\+0x", names[-1]) else names[-1]
        return Frame(Path(binary).name, int(location.get("address", 0)), name)

    scopes = [scope for each in message["resourceProfiles"] for scope in each["scopeProfiles"]]
    for profile in (profile for scope in scopes for profile in scope["profiles"]):
        for sample in profile["samples"]:
            attributes = [tables["attributeTable"][i] for i in sample.get("attributeIndices", [])]
            values = {entry("string", each, "keyStrindex"): each["value"] for each in attributes}
            indexes = entry("stack", sample, "stackIndex")["locationIndices"]
            yield (
                values.get("thread.name", {}).get("stringValue", ""),
                [int(time) for time in sample.get("timestampsUnixNano", [])],
                [frame(tables["locationTable"][i]) for i in indexes],
            )


def entry_point(program: Path) -> int:
    return int(struct.unpack_from("<Q", program.read_bytes(), 24)[0])


def judge_stacks(collected: str, programs: Path, since: float, until: float) -> list[str]:
    entries = {name: entry_point(programs / name) for name in JOBS}
    entries[LOADER.name] = entry_point(
        TOOLS / "guest-amd64/root/lib/x86_64-linux-gnu" / LOADER.name
    )
    counts: Counter[str] = Counter()
    for line in collected.splitlines():
        for thread, times, frames in stacks_in(json.loads(line)):
            count = sum(since <= time / 1e9 < until for time in times)
            if thread in JOBS:
                binary, address, name = frames[-1]
                is_whole = binary in entries and 0 <= address - entries[binary] < ENTRY_SIZE
                # We leave out an interpreter's own frames, and so its entry point.
                is_whole |= thread == "python3" and name.startswith("__libc_start_main")
                counts[thread] += count
                counts[f"whole {thread}"] += count * is_whole
                counts["frames"] += count * len(frames)
                counts["named"] += count * sum(bool(frame.name) for frame in frames)
    shares = [f"{counts[f'whole {job}']} of {counts[job]}" for job in JOBS]
    return [*shares, f"{counts['named'] / counts['frames']:.0%}"]


def measure_profiler(name: str) -> list[str]:
    from guests import STEADY_CLOCK, booted  # It needs pytest, which other benchmarks do not.

    command, ready = PROFILERS[name]
    (FOLDER / name).mkdir()
    with booted("amd64", FOLDER / name, FOLDER / "programs", f"{STEADY_CLOCK} -m 2G") as guest:
        done = guest.run(f"sh /programs/under-load {INTERVAL} {SECONDS} '{ready}' {command}")
    (FOLDER / name / "output").write_text(done.stdout + done.stderr)
    before, after, collected = done.stdout.split("\n", 2)
    start, end = ([float(word) for word in line.split()] for line in (before, after))
    seconds, cpu, in_bpf, sent = (end[i] - start[i] for i in range(4))
    return [
        name,
        f"{cpu / 1e9 / seconds:.2%}",
        f"{in_bpf / 1e9 / seconds:.2%}",
        f"{end[4] / 2**10:.0f}",
        f"{end[5] / 2**20:.0f}",
        f"{sent / 2**10 * 60 / seconds:.0f}",
        *judge_stacks(collected, FOLDER / "programs", start[0], end[0]),
    ]


def compare_agents() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "programs").mkdir(parents=True)
    make_programs(FOLDER / "programs")
    costs = ["CPU", "CPU in BPF", "peak MB", "MB of BPF maps", "KB sent a minute"]
    print_heading("Profiler", *costs, *(f"whole: {job}" for job in JOBS.values()), "frames named")
    with ThreadPoolExecutor() as pool:
        for row in pool.map(measure_profiler, PROFILERS):
            print_row(*row)
