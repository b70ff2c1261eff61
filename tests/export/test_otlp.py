"""The format "otlp", read back from a real OpenTelemetry Collector."""

import os
import socket
import struct

import pytest
from collectors import folded_points, running_collector
from perf_data import LOST, RAW, Recording, words
from recordings import DWARF, folded, record, script
from support import PROGRAMS, run, unspool

SECOND = 10**9
CODE = 0x10000
WRITTEN = 1_700_000_000 * SECOND


@pytest.fixture
def collect(tmp_path):
    """Exports a recording, and gives the points that the Collector finds in the file."""
    with running_collector(tmp_path) as collector:

        def points_of(path, *options, name="out.otlp", **variables):
            output = tmp_path / name
            unspool("export", "-i", path, "-o", output, *options, env=os.environ | variables)
            assert output.read_bytes().startswith(b"\x1f\x8b") == name.endswith(".gz")
            assert collector.post(output.read_bytes())[0] == 200
            return collector.messages()[-1]

        yield points_of


def made_recording(folder, events=("cpu-clock",), name="worker", **options):
    """Process 7 has a function of its own name at CODE."""
    made = Recording(events, **options)
    made.name(name)
    made.map(CODE, 0x1000, "//anon")
    (folder / "perf-7.map").write_text(f"{CODE:x} 100 {name}\n", errors="surrogateescape")
    return made


def test_a_real_recording(tmp_path, subject, collect):
    command = f"{subject} deep; {subject} threads one two"
    path = record(tmp_path, "sh", "-c", command, options=f"{DWARF} -e cpu-clock:u")
    points = collect(path, name="out.otlp.gz")
    assert folded_points(points) == folded(path)
    assert {(point.type, point.unit) for point in points} == {("cpu", "nanoseconds")}
    assert {point.profile["period"] for point in points} == {(SECOND // 997, "cpu", "nanoseconds")}

    # The last sample is dated to when the file was written.
    rows = [
        line.split()
        for line in script(path, "-F", "pid,tid,time", "--ns", "-G").stdout.splitlines()
    ]
    times = [int(time.strip(":").replace(".", "")) for _, time in rows]
    offset = path.stat().st_mtime_ns - max(times)
    assert sorted(
        (point.time, f"{point.resource['process.pid']}/{point.attributes['thread.id']}")
        for point in points
    ) == sorted((time + offset, ids) for time, (ids, _) in zip(times, rows, strict=True))

    busy = next(point for point in points if point.stack[-1].name == "leaf")
    assert busy.resource == {
        "host.name": socket.gethostname(),
        "service.name": "subject",
        "process.pid": busy.resource["process.pid"],
        "process.executable.name": "subject",
        "process.executable.path": str(subject),
    }
    leaf = busy.stack[-1]
    build_id = run("readelf", "-n", subject).stdout.split("Build ID: ")[1][:40]
    assert (leaf.module, leaf.build_id, leaf.type) == (str(subject), build_id, "native")
    assert leaf.file == str(PROGRAMS / "subject.c") and leaf.line > 0

    shaping = ["--focus=outer", "--hide=inner", "--weight=count"]
    shaped = collect(path, *shaping)
    assert folded_points(shaped) == folded(path, *shaping)
    assert {(point.type, point.unit) for point in shaped} == {("samples", "count")}


def test_another_event_keeps_its_name_and_unit(tmp_path, collect):
    path = record(tmp_path, "true", options="-g -e page-faults:u -c 2")
    points = collect(path)
    assert folded_points(points) == folded(path)
    assert {(p.type, p.unit, p.value) for p in points} == {("page-faults:u", "count", 2)}


def test_waiting_is_a_profile_of_its_own(tmp_path, collect):
    events = ["wall:running", "wall:runnable", "wall:blocked"]
    made = made_recording(tmp_path, events, more_fields=RAW)
    for event, end, length in [(1, 10, 2), (3, 110, 100), (2, 113, 3), (1, 117, 4)]:
        payload = struct.pack("<IQI", 12, 0, 0)
        made.sample(CODE, event=event, time=SECOND * 2 + end, period=length, more=payload)
    os.utime(path := made.save(tmp_path), ns=(WRITTEN, WRITTEN))
    assert [
        (p.type, p.attributes.get("unspool.thread.state"), p.value, p.time - WRITTEN)
        for p in collect(path)
    ] == [
        ("cpu", None, 2, -107),
        ("cpu", None, 4, 0),
        ("off_cpu", "runnable", 3, -4),
        ("off_cpu", "blocked", 100, -7),
    ]


def test_lost_samples_are_counted_apart(tmp_path, collect):
    made = made_recording(tmp_path)
    made.sample(CODE, period=5)
    made.add(LOST, words(1, 42))
    kept, lost = collect(made.save(tmp_path))
    assert (kept.type, kept.unit, kept.value) == ("cpu", "nanoseconds", 5)
    assert (lost.type, lost.value, lost.resource) == ("lost_samples", 42, {})
    assert kept.profile["id"] != lost.profile["id"]


def test_the_standard_variables_and_odd_text(tmp_path, collect):
    made = made_recording(tmp_path, name='"caf\xe9" \udcff')
    made.sample(CODE)
    given = " zone = a%2Cb%3D ,,service.name=lost,process.pid=x,twice=1,twice=2,bad=%ff%,none="
    [point] = collect(
        made.save(tmp_path), OTEL_RESOURCE_ATTRIBUTES=given, OTEL_SERVICE_NAME="shop, inc"
    )
    assert point.attributes["thread.name"] == point.stack[0].name == '"caf\xe9" ?'
    assert point.resource == {
        "zone": "a,b=",
        "service.name": "shop, inc",
        "process.pid": "x",
        "twice": "2",
        "bad": "?%",
        "none": "",
    }


@pytest.mark.parametrize("entry", ["zone", "=a", "zone=%00"])
def test_a_malformed_attribute_is_refused(entry):
    environment = os.environ | {"OTEL_RESOURCE_ATTRIBUTES": f"a=b,{entry}"}
    said = unspool("export", "-o-", "--format=otlp", env=environment, status=1).stderr
    assert said == "unspool: OTEL_RESOURCE_ATTRIBUTES: entry 2 is not KEY=VALUE\n"


def test_folded_stacks_get_no_invented_ids_or_timestamps(tmp_path, collect):
    (path := tmp_path / "in.folded").write_text("app;_start;main 3\napp;_start;main;work 4\n")
    points = collect(path)
    assert folded_points(points) == folded(path)
    for point in points:
        assert (point.resource, point.attributes) == (
            {"service.name": "app"},
            {"thread.name": "app"},
        )
        assert point.time is None and point.profile["start"] > WRITTEN
