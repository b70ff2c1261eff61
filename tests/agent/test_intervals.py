"""Reading the agent's folder. The intervals are made up, so every weight is known."""

import json
import os
import struct
import tarfile
from datetime import UTC, datetime

import pytest
from interval_files import BLOCKED, SECOND, Sample, interval
from live_targets import public_folder
from recordings import folded, parse_folded
from support import ROOT, unspool

pytestmark = pytest.mark.portable
MINUTE, HOUR = 60 * SECOND, 3600 * SECOND
MIDNIGHT = int(datetime(2024, 3, 2, tzinfo=UTC).timestamp()) * SECOND
CONTAINER = "0123abcd" * 8


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC0")


def save(folder, *intervals):
    for number, contents in enumerate(intervals):
        (folder / f"{number}.interval").write_bytes(contents)
    return folder


def minute(number, *samples, **options):
    start = MIDNIGHT + number * MINUTE
    return interval(start, start + MINUTE, samples, **options)


def marked_minute(number, **options):
    """Its one sample lies at its very start, and is named after it."""
    return minute(number, Sample(MIDNIGHT + number * MINUTE, f"main;m{number}"), **options)


def leaves(folder, *options):
    return [stack.rpartition(";")[2] for stack in folded(folder, *options)]


def export(folder, *options, **run_options):
    return unspool("export", "-i", folder, "-o", "-", *options, **run_options)


def test_stored_intervals_are_read_as_when_they_were_made(tmp_path):
    with tarfile.open(ROOT / "tests/stored/intervals.tar.xz") as archive:
        archive.extractall(tmp_path)
    listing = unspool("script", "--ns", "-i", tmp_path / "intervals").stdout
    assert listing == (tmp_path / "intervals.txt").read_text()
    stacks = folded(tmp_path / "intervals", "--unit=web", "--container=0123", "--program=brief")
    assert any(stack.endswith(";main;work;leaf") for stack in stacks)


def test_like_stacks_of_all_intervals_are_one(tmp_path):
    samples = [Sample(MIDNIGHT, "main;f/inlined", 3), Sample(MIDNIGHT, "main;g", 4)]
    again = Sample(MIDNIGHT + MINUTE, "main;f/inlined", 5, is_guessed=True)
    save(tmp_path, minute(0, *samples), minute(1, again, lost=1), minute(2))
    done = export(tmp_path)
    assert parse_folded(done.stdout) == {"app;main;f;inlined": 8, "app;main;g": 4}
    assert "3 samples, 1 lost (25.0%); 100.0% of 3 unwound stacks are whole" in done.stderr
    assert "33.3% (1) of all stacks hold a guess" in done.stderr
    assert "warning" not in done.stderr
    assert folded(tmp_path, "--no-inline", "--weight=count") == {"app;main;f": 2, "app;main;g": 1}

    report = json.loads(unspool("report", "-i", tmp_path, "--json").stdout)
    rows = {row["name"]: (row["self"], row["total"]) for row in report["rows"]}
    assert rows == {"inlined": (8, 8), "g": (4, 4), "f": (0, 8), "main": (0, 12)}
    assert "app.c:17" in unspool("report", "-i", tmp_path, "--sort=line").stdout
    assert unspool("script", "-i", tmp_path, "--time", f"{again.time // SECOND},").stdout == (
        "app       7/7       1709337660.000000:          5 cpu-clock: \n"
        "\t            1009 inlined (inlined)\n"
        "\t            1009 f (/bin/app)\n"
        "\t            1004 main (/bin/app)\n\n"
    )


def test_a_file_a_pipe_and_an_export_read_as_the_folder_does(tmp_path):
    contents = [marked_minute(0), marked_minute(1)]
    expected = unspool("script", "-i", save(tmp_path, *contents)).stdout
    assert unspool("script", input=b"".join(contents), text=False).stdout.decode() == expected
    assert leaves(tmp_path / "1.interval") == ["m1"]
    unspool("export", "-i", tmp_path, "-o", tmp_path / "both", "--format=interval")
    assert unspool("script", "-i", tmp_path / "both").stdout == expected != ""


@pytest.mark.parametrize(
    ("zone", "since", "until"),
    [
        ("UTC0", "2024-03-01 23:59", "2024-03-02 00:01"),
        ("UTC0", "2024-03-01 23:59", "00:01"),
        ("UTC0", "11:59 pm", " 2024-03-02T00:01:00Z"),
        ("UTC0", "11:59:00 PM", "2024-03-02 12:01:00 am"),
        ("UTC0", "@1709337540", "1709337660.0"),
        ("JST-9", "2024-03-02 8:59", "9:01"),
        ("JST-9", "2024-03-01 18:58:59.5-05:00", "00:01 UTC"),
        ("AEST-10AEDT,M10.1.0,M4.1.0", "2024-03-02 10:59", "11:01"),
    ],
)
def test_a_range_across_midnight(tmp_path, monkeypatch, zone, since, until):
    monkeypatch.setenv("TZ", zone)
    save(tmp_path, *map(marked_minute, range(-2, 3)))
    assert leaves(tmp_path, "--since", since, "--until", until) == ["m-1", "m0"]


def test_times_that_count_from_now(tmp_path, monkeypatch):
    """The zone is one in which it is about noon, so hours may pass before a result changes."""
    now = datetime.now(UTC)
    monkeypatch.setenv("TZ", f"HERE{now.hour - 12:+}")
    noon = int(now.replace(minute=0, second=0).timestamp()) * SECOND
    samples = [Sample(noon - hours * HOUR, f"h{hours}") for hours in (50, 30, 18, 10, 2)]
    save(tmp_path, interval(noon - 60 * HOUR, noon, samples))
    assert leaves(tmp_path, "--since=01:00", "--until=03:00") == ["h10"]
    assert leaves(tmp_path, "--since=17:00", "--until=03:00") == ["h18", "h10"]
    assert leaves(tmp_path, "--since=Yesterday 05:00", "--until=today") == ["h30", "h18"]
    assert leaves(tmp_path, "--since=1d 12h ago", "--until=-8h") == ["h30", "h18", "h10"]
    assert leaves(tmp_path, "--since=480min", "--until=now") == ["h2"]


@pytest.mark.parametrize("time", ["", "2", "25:00", "2024-02-30", "02:00 tomorrow", "5 parsecs"])
def test_what_is_not_a_time(tmp_path, time):
    assert f"'{time}' is not a time" in export(tmp_path, f"--since={time}", status=2).stderr


def test_choosing_by_labels(tmp_path):
    samples = [
        Sample(MIDNIGHT, "a", pid=1, executable="/usr/bin/java", container=CONTAINER),
        Sample(MIDNIGHT, "b", pid=2, executable="/opt/java", unit="web.service"),
        Sample(MIDNIGHT, "c", pid=3, executable="/bin/javac", unit="web2.service"),
    ]
    save(tmp_path, minute(0, *samples))
    assert leaves(tmp_path, "--program=java") == leaves(tmp_path, "--comms=java") == ["a", "b"]
    assert leaves(tmp_path, "--program=/opt/java,javac") == ["b", "c"]
    assert leaves(tmp_path, "--container=0123ABCD0123") == ["a"]
    assert leaves(tmp_path, "--unit=web") == leaves(tmp_path, "--unit=web.service") == ["b"]
    assert leaves(tmp_path, "--pid=3") == ["c"]
    assert leaves(tmp_path, "--unit=web", "--container=0123") == []
    assert "no sample is of the chosen" in export(tmp_path, "--unit=webb").stderr


def test_other_input_is_not_read_as_if_it_had_been_chosen_from(tmp_path):
    (tmp_path / "a.folded").write_text("main 1\n")
    done = export(tmp_path / "a.folded", "--since=02:00", status=2)
    assert "only the agent's intervals can be read by time of day" in done.stderr


def test_a_wait_is_cut_to_the_range(tmp_path):
    wait = Sample(MIDNIGHT + 70 * SECOND, "sleep", 40 * SECOND, state=BLOCKED)
    save(tmp_path, minute(0, event="wall"), minute(1, wait, event="wall"))
    assert folded(tmp_path, "--until=2024-03-02 00:00:45") == {"app;sleep": 15 * SECOND}
    assert folded(tmp_path, "--since=2024-03-02 00:00:45") == {"app;sleep": 25 * SECOND}
    assert folded(tmp_path, "--state=running") == {}
    listing = unspool("script", "-i", tmp_path, "--until=2024-03-02 00:00:45").stdout
    assert f" {MIDNIGHT // SECOND + 45}.000000: {15 * SECOND} " in listing


def test_stacks_are_not_left_whole_in_silence(tmp_path):
    done = export(save(tmp_path, marked_minute(0)), "--max-stack=1", status=2)
    assert "--max-stack cannot cut" in done.stderr


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_as_root_a_page_has_only_sources_that_everyone_may_read(tmp_path, mode):
    with public_folder() as folder:
        (folder / "app.c").write_text("a line of the source\n" * 20)
        (folder / "app.c").chmod(mode)
        save(tmp_path, marked_minute(0, source=str(folder / "app.c")))
        page = export(tmp_path, "--format=html").stdout
    assert ("a line of the source" in page) == (mode == 0o644)


def test_events_are_not_mixed(tmp_path):
    save(tmp_path, marked_minute(0), marked_minute(1, event="wall"))
    done = export(tmp_path)
    assert done.stdout == "app;main;m1 1\n"
    assert "it leaves out the intervals of cpu-clock" in done.stderr
    assert leaves(tmp_path, "--event=cpu-clock") == ["m0"]


def test_diff_of_two_times(tmp_path):
    minutes = (
        minute(n, *[Sample(MIDNIGHT + n * MINUTE, "main;f", SECOND)] * count)
        for n, count in enumerate([100, 200, 400, 50])
    )
    save(tmp_path, *minutes)

    def diff(*options, **run_options):
        options = [str(option).replace("=", "=2024-03-02 00:0") for option in options]
        return unspool("diff", *options, cwd=tmp_path, **run_options)

    assert "100s to 650s" in diff("--old-until=1", "--since=1", ".", ".").stdout
    assert "200s to 400s" in diff("-i.", "--since=2", "--until=3").stdout
    assert "300s to 450s" in diff("-i.", "--since=2").stdout
    assert "100s to 400s" in diff("-i.", "--old-since=0", "--since=2", "--until=3").stdout
    assert "100s to 400s" in diff("-i.", "--old-until=1", "--since=2", "--until=3").stdout
    assert "100s to 200s" in diff("-i0.interval", "-i1.interval").stdout
    assert "just before --since" in diff("-i.", "--since", "2024-03-01", status=1).stderr
    assert "with --since" in diff("-i.", status=2).stderr


def test_time_that_no_interval_covers_is_reported(tmp_path):
    save(tmp_path, marked_minute(0), marked_minute(3))
    gap = "no interval covers 2024-03-02 00:01:00 to 2024-03-02 00:03:00"
    assert f"{gap}\n" in export(tmp_path).stderr
    assert f"{gap}, nor 1 later gap; 180 s" in export(tmp_path, "--until=2024-03-02 00:05").stderr
    done = export(tmp_path, "--since=2024-03-03", status=1)
    assert "its intervals are from 2024-03-02 00:00:00 to 2024-03-02 00:04:00" in done.stderr


def test_a_wait_that_began_intervals_ago_makes_no_gap(tmp_path):
    wait = Sample(MIDNIGHT + 130 * SECOND, "sleep", 100 * SECOND, state=BLOCKED)
    save(tmp_path, *(minute(n, *[wait] * (n == 2), event="wall") for n in range(3)))
    assert "warning" not in export(tmp_path).stderr


def with_size(contents, size):
    return contents[:32] + struct.pack("<QQ", size, size) + contents[48:]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (marked_minute(1)[:30], "its header is damaged or cut short"),
        (marked_minute(1)[:-1], "it is cut short"),
        (marked_minute(1)[:-3] + b"\x7f\x08\x01", "its tables are damaged"),
        (marked_minute(1, version=2), "it is an interval of version 2, which needs a later"),
        (with_size(marked_minute(1), 2**40), "an interval is limited to 1024 MB"),
    ],
    ids=["header", "cut", "thread", "version", "size"],
)
def test_a_bad_file_is_named_and_the_others_are_read(tmp_path, contents, cause):
    done = export(save(tmp_path, marked_minute(0), contents, marked_minute(2)))
    assert done.stdout == "app;main;m0 1\napp;main;m2 1\n"
    assert f"1.interval: {cause}" in done.stderr
    assert cause in export(tmp_path / "1.interval", status=1).stderr


def test_a_folder_with_no_interval(tmp_path):
    assert "has no finished interval" in export(tmp_path, status=1).stderr
    os.mkfifo(tmp_path / "0.interval")
    assert "0.interval: not a regular file" in export(tmp_path, status=1).stderr


def test_names_stay_text(tmp_path):
    save(tmp_path, minute(0, Sample(MIDNIGHT, "a\n\x1b\udcffb")))
    assert folded(tmp_path) == {"app;a???b": 1}
