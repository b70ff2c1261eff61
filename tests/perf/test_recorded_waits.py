"""Recordings of waiting, perf's and our own, in every format."""

import json
import re
import struct
from collections import Counter

import pytest
from format_readers import functions_in_firefox_profiler, pprof, stacks_of_firefox
from perf_data import (
    ATTR,
    EXIT,
    IN_KERNEL,
    RAW,
    SAMPLE,
    SAMPLE_ID_ALL,
    UPDATE,
    USER_CONTEXT,
    Recording,
    pack,
    padded,
    words,
)
from recordings import DWARF, folded, need_sampling, record, script
from support import ROOT, compile_program, run, unspool
from waits import MAIN, THREAD, measured, weight_under

MILLISECOND = 10**6
CODE = 0x10000
NAMES = ["main", "work", "lock", "unlock"]
main, work, lock, unlock = (CODE + 0x100 * i + 8 for i in range(len(NAMES)))


def with_code(made, folder, *pids):
    for pid in pids:
        made.name(f"thread{pid}", pid=pid)
        made.map(CODE, 0x1000, "//anon", pid=pid)
        lines = [f"{CODE + 0x100 * i:x} 100 {name}\n" for i, name in enumerate(NAMES)]
        (folder / f"perf-{pid}.map").write_text("".join(lines))
    return made


# ---- Our own ----


@pytest.fixture
def wall(tmp_path):
    """Thread 7 runs for 2 ms, is blocked for 100 until thread 8 wakes it, and is runnable for 3."""
    events = ["wall:running", "wall:runnable", "wall:blocked", "wall:waker"]
    made = with_code(Recording(events, more_fields=RAW), tmp_path, 7, 8)
    for event, pid, leaf, end, length, lag in [
        (1, 7, work, 1102, 2, 0),
        (4, 8, unlock, 1205, 100, 0),
        (3, 7, lock, 1205, 100, 3),
        (2, 7, lock, 1205, 3, 0),
    ]:
        times = {"time": end * MILLISECOND, "period": length * MILLISECOND}
        payload = struct.pack("<IQI", 12, lag * MILLISECOND, 0)
        made.sample(leaf, main, pid=pid, event=event, more=payload, **times)
    return made.save(tmp_path)


def milliseconds(path, *options):
    return {stack: weight / MILLISECOND for stack, weight in folded(path, *options).items()}


def test_states_are_one_event_and_a_filter(wall):
    assert milliseconds(wall) == {"thread7;main;work": 2, "thread7;main;lock": 103}
    assert "leaves out" not in unspool("export", "-i", wall, "-o-").stderr
    assert milliseconds(wall, "--event=wall") == milliseconds(wall)
    assert milliseconds(wall, "--state=runnable") == {"thread7;main;lock": 3}
    assert script(wall, "--state=running", "-F", "event").stdout.split() == ["wall:running:"]
    assert "not a list of the states" in script(wall, "--state=", status=2).stderr


def test_the_summary_claims_nothing_of_a_state_that_was_left_out(wall):
    def times(*options):
        summary = unspool("export", "-i", wall, "-o-", *options).stderr
        return re.search("over all threads, (.*)", summary)[1]

    assert times() == "2.00ms running, 3.00ms runnable and 100ms blocked"
    assert times("--state=running,blocked") == "2.00ms running and 100ms blocked"
    assert times("--state=runnable") == "3.00ms runnable"


def test_a_range_of_time_takes_its_part_of_a_wait(wall):
    assert milliseconds(wall, "--time=1.15,1.16") == {"thread7;main;lock": 10}
    overlapping = "--time=1.18,1.19 1.155,1.17 1.15,1.16 1.151,1.152"
    assert milliseconds(wall, overlapping) == {"thread7;main;lock": 30}
    assert milliseconds(wall, "--time=1.2,", "--state=blocked") == {"thread7;main;lock": 2}


def test_the_part_of_a_wait_lies_within_the_range(wall, tmp_path):
    unspool("export", "-i", wall, "--time=1.1,1.15", "-o", path := tmp_path / "out.json")
    [thread] = json.loads(path.read_text())["threads"]
    assert (thread["samples"]["time"], thread["samples"]["weight"]) == ([0, 0, 48], [2, 0, 48])


def test_wakers(wall, tmp_path):
    joined = {
        "thread7;main;work": 2,
        "thread7;main;lock;[woken by thread8];main;unlock": 100,
        "thread7;main;lock": 3,
    }
    assert milliseconds(wall, "--wakers") == milliseconds(wall, "--wakers", "--tid=7") == joined
    assert milliseconds(wall, "--wakers", "--tid=8") == {}
    blocked = {stack: weight for stack, weight in joined.items() if "woken" in stack}
    assert milliseconds(wall, "--wakers", "--event=wall:blocked") == blocked
    assert milliseconds(wall, "--wakers", "--state=runnable") == {"thread7;main;lock": 3}
    unspool("export", "-i", wall, "-o", tmp_path / "again.data")
    assert milliseconds(tmp_path / "again.data", "--wakers") == joined


def test_asking_for_wakers_that_were_not_recorded(wall, tmp_path):
    assert "no wakers" not in unspool("export", "-i", wall, "--wakers", "-o-").stderr
    made = Recording()
    made.sample(work)
    done = unspool("export", "-i", made.save(tmp_path), "--wakers", "-o-")
    assert "it has no wakers, which only record --wall through BPF finds" in done.stderr


def test_a_waker_accounts_for_all_the_parts_of_a_long_wait(tmp_path):
    later, earlier = 1, 2
    made = with_code(Recording(["wall:blocked", "wall:waker"], more_fields=RAW), tmp_path, 7, 8)
    for event, pid, leaf, length, flags in [
        (1, 7, work, 30, later),  # Its last part is lost.
        (1, 7, lock, 1000, later),
        (1, 7, lock, 1000, later | earlier),
        (2, 8, unlock, 5, 0),
        (1, 7, lock, 5, earlier),
        (1, 8, work, 700, later),  # The recorder is killed.
    ]:
        payload = struct.pack("<IQI", 12, 0, flags)
        made.sample(leaf, main, pid=pid, event=event, more=payload, period=length * MILLISECOND)
    unspool("export", "-i", path := made.save(tmp_path), "-o", stored := tmp_path / "again.data")
    for each in (path, stored):
        assert sum(milliseconds(each).values()) == 2735
        assert milliseconds(each, "--wakers") == {
            "thread7;main;lock;[woken by thread8];main;unlock": 2005
        }
        messages = unspool("export", "-i", each, "--wakers", "-o-").stderr
        assert messages.count("730 ms of long waits are left out") == 1


def test_a_waker_stays_with_its_wait_at_the_end_of_a_batch(tmp_path):
    made = with_code(Recording(["wall:running", "wall:blocked", "wall:waker"]), tmp_path, 7, 8)
    for _ in range(1000):
        made.sample(work, main)
        made.sample(unlock, main, pid=8, event=3)
        made.sample(lock, main, event=2)
    made.sample(unlock, main, pid=8, event=3)  # Its wait was lost.
    assert folded(made.save(tmp_path), "--wakers") == {
        "thread7;main;work": 1000,
        "thread7;main;lock;[woken by thread8];main;unlock": 1000,
    }


def test_pprof_has_a_type_and_a_label_for_each_state(wall, tmp_path):
    unspool("export", "-i", wall, "-o", path := tmp_path / "out.pb.gz")

    def total(*options):
        return re.search(r"accounting for (\d+)ms", pprof(path, "-top", "-unit=ms", *options))[1]

    assert total() == total("-sample_index=wall") == "105"
    for state, weight in {"running": "2", "runnable": "3", "blocked": "100"}.items():
        assert total(f"-sample_index={state}") == total(f"-tagfocus=state={state}") == weight


def test_the_firefox_format_shows_waits_as_idle_spans(wall, tmp_path):
    unspool("export", "-i", wall, "-o", path := tmp_path / "out.json")
    profile = json.loads(path.read_text())
    assert stacks_of_firefox(profile) == {
        "thread7;main;work": 2,
        "thread7;main;lock;[blocked]": 100,
        "thread7;main;lock;[runnable]": 3,
    }
    [thread] = profile["threads"]
    samples, categories = thread["samples"], profile["meta"]["categories"]
    colours = [categories[thread["stackTable"]["category"][i]]["color"] for i in samples["stack"]]
    assert list(zip(samples["time"], colours, samples["threadCPUDelta"], strict=True)) == [
        (0, "green", 2000),
        (0, "transparent", 0),
        (100, "transparent", 0),
        (100, "red", 0),
        (103, "red", 0),
    ]


@pytest.mark.slow
def test_the_firefox_profiler_itself_reads_waits(wall, tmp_path):
    unspool("export", "-i", wall, "-o", path := tmp_path / "out.json")
    found = functions_in_firefox_profiler(path)["functions"]
    totals = {function["name"]: function["totalSamples"] for function in found}
    assert (totals["work"], totals["[runnable]"]) == (2, 3)


def test_a_file_that_an_earlier_release_stored(tmp_path):
    run("tar", "-xf", ROOT / "tests/stored/wall.tar.xz", "-C", tmp_path)
    for name in ("bpf", "perf"):
        options = ["-i", f"{name}.data", "--symfs=.", "--no-inline", "--wakers", "-o-"]
        done = unspool("export", *options, cwd=tmp_path)
        assert done.stdout == (tmp_path / f"{name}.folded").read_text()
        assert ";mutex;timed;take_lock;" in done.stdout


# ---- perf's: sched_switch and --switch-events ----


@pytest.mark.parametrize("graph", [DWARF, "-g"])
def test_switches_that_perf_recorded(tmp_path, graph):
    event = "-e sched:sched_switch"
    need_sampling(*event.split())
    program = compile_program(tmp_path, "waits.c", "gcc -O0 -pthread")
    with (tmp_path / "times").open("w") as times:
        options = f"{event} -c 1 --switch-events {graph}"
        path = record(tmp_path, program, "long_sleep", "mutex", options=options, stdout=times)
    elapsed, _ = measured((tmp_path / "times").read_text())
    weights = folded(path, "--no-inline")
    chains = {"long_sleep": f"{MAIN};long_sleep", "take_lock": f"{MAIN};mutex;timed;take_lock"}
    for function, chain in chains.items():
        weight = weight_under(weights, chain if graph == DWARF else "waits")
        assert weight >= 0.95 * elapsed[function]
        assert graph != DWARF or weight <= elapsed[function]
    if graph == DWARF:
        assert weight_under(folded(path, "--state=blocked"), f"{THREAD};holder;nap") > 0.25e9

    # The samples themselves are unchanged, and a stored copy keeps the switches.
    assert set(script(path, "-F", "period").stdout.split()) == {"1"}
    unspool("export", "-i", path, "-o", stored := tmp_path / "stored.data")
    assert folded(stored, "--no-inline") == weights


def test_preemptions_open_waits_and_lost_returns(tmp_path):
    switch, out, preempted, has_switches = 14, 1 << 13, 1 << 14, 1 << 26
    made = Recording(["sched:sched_switch"])
    made.start = made.start.replace(words(SAMPLE_ID_ALL), words(SAMPLE_ID_ALL | has_switches))
    with_code(made, tmp_path, 7, 8)

    def leave(pid, leaf, time, misc=out):
        made.sample(leaf, main, pid=pid, time=time * MILLISECOND)
        made.add(switch, b"", misc, pid, time * MILLISECOND)

    leave(7, work, 2000, out | preempted)
    made.add(switch, b"", 0, 7, 2003 * MILLISECOND)
    leave(7, unlock, 2010)  # The record of its return is lost.
    leave(7, lock, 2020)  # It never returns.
    made.add(EXIT, struct.pack("<iiiiQ", 8, 1, 8, 1, 1), pid=8, time=2030 * MILLISECOND)
    leave(8, work, 2031)
    made.add(switch, b"", 0, 9, 2120 * MILLISECOND)
    path = made.save(tmp_path)
    assert milliseconds(path, "--state=runnable") == {"thread7;main;work": 3}
    assert milliseconds(path, "--state=blocked") == {"thread7;main;lock": 100}


# ---- perf's: --off-cpu ----


@pytest.mark.parametrize("is_embedded", [False, True], ids=["6.1", "6.16"])
def test_the_totals_that_perf_writes_after_the_processes_have_gone(tmp_path, is_embedded):
    identifier, ip, tid, time, chain, period, bpf_output = 1 << 16, 1, 2, 4, 32, 256, 10
    fields = identifier | ip | tid | time | period | (RAW if is_embedded else chain)
    attribute = struct.pack("<IIQQQQQ", 1, 128, bpf_output, 1, fields, 0, SAMPLE_ID_ALL)
    made = with_code(Recording(["cpu-clock"]), tmp_path, 7)
    made.start += pack(ATTR, attribute.ljust(128, b"\0") + words(2))
    made.start += pack(UPDATE, words(2, 2) + padded("offcpu-time"))
    made.sample(work, main)
    for pid in range(7, 20_000):
        made.task(EXIT, pid, 1)
        made.name("brief", pid=pid + 1)
    thread, stack = struct.pack("<ii", 7, 7), words(3, USER_CONTEXT, lock, main)
    last = 2**64 - 2**32
    if is_embedded:
        payload = thread + words(50 * MILLISECOND) + stack + words(0) + bytes(4)
        body = words(2, 0, 0, last, 1) + struct.pack("<I", len(payload)) + payload
    else:
        body = words(2, lock) + thread + words(last, 50 * MILLISECOND) + stack
    made.records.append(pack(SAMPLE, body, IN_KERNEL if is_embedded else 2))
    path = made.save(tmp_path)

    unspool("export", "-i", path, "-o", stored := tmp_path / "stored.data")
    for each in (path, stored):
        options = ["--event=offcpu-time", "--state=blocked"]
        assert milliseconds(each, *options) == {"thread7;main;lock": 50}
        unspool("export", "-i", each, *options, "-o", tmp_path / "out.json")
        profile = json.loads((tmp_path / "out.json").read_text())
        assert stacks_of_firefox(profile) == Counter({"thread7;main;lock;[blocked]": 50})
        assert profile["threads"][0]["samples"]["time"] == [0, 50]
