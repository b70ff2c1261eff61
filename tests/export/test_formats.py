"""pprof, the Firefox Profiler and perf.data, through their real readers. Filters and stitching."""

import gzip
import json
import os
import random
import re
import struct
from collections import Counter

import pytest
from format_readers import functions_in_firefox_profiler, pprof, stacks_of_firefox
from perf_data import BRANCHES, KERNEL_CONTEXT, RAW, USER_CONTEXT, Recording, words
from recordings import (
    DWARF,
    folded,
    names,
    need_sampling,
    parse,
    perf_script,
    record,
    samples_of,
    script,
)
from support import compile_program, run, unspool

ODD_NAMES = ["</script><b>", 'a;b "c" \\', "new\nline", "caf\xe9 \udcff"]
SHOWN_NAMES = ["</script><b>", 'a;b "c" \\', "new?line", "caf\xe9 ?"]


def export(path, output, *options):
    unspool("export", "-i", path, "-o", output, *options)
    return output


@pytest.fixture(scope="module")
def recording(tmp_path_factory, subject):
    command = f"{subject} deep; {subject} threads one two"
    options = f"{DWARF} -e cpu-clock:u"
    return record(tmp_path_factory.mktemp("mixed"), "sh", "-c", command, options=options)


@pytest.fixture
def odd_recording(tmp_path, subject):
    """Each thread has an odd name, and is sampled in a function of the same name."""
    made = Recording()
    for i, name in enumerate(ODD_NAMES):
        made.name(name, pid=10 + i)
        made.map(0x10000, 0x1000, "//anon", pid=10 + i)
        made.sample(0x10000, pid=10 + i)
        line = "10000 10 " + name.replace("\n", "\v")  # A control that ends no line.
        (tmp_path / f"perf-{10 + i}.map").write_text(line, errors="surrogateescape")
    return made.save(tmp_path)


def test_pprof_reads_the_same_stacks(tmp_path, recording, subject):
    path = export(recording, tmp_path / "out.pb.gz", "--weight", "count")
    weights = Counter()
    for trace in pprof(path, "-traces").split("-----------+")[1:-1]:
        thread = re.search(r"thread: +(.*)", trace)[1]
        count, chain = re.search(r"^ +(\d+) +(.*)", trace, re.MULTILINE | re.DOTALL).groups()
        frames = [line.strip().removesuffix(" (inline)") for line in chain.splitlines()]
        weights[";".join([thread, *reversed(frames)])] += int(count)
    assert weights == folded(recording, "--weight", "count")

    raw = pprof(export(recording, path), "-raw")
    assert re.search(
        rf"{subject} {run('readelf', '-n', subject).stdout.split('Build ID: ')[1][:40]} ", raw
    )
    assert re.search(r"leaf \S*subject.c:\d+", raw)
    total = re.search(r"of (\d+)ns total", pprof(path, "-top", "-unit=ns"))[1]
    assert int(total) == sum(folded(recording).values())


def test_the_firefox_format_holds_the_same_stacks(tmp_path, recording):
    path = export(recording, tmp_path / "out.json.gz", "--weight", "count")
    profile = json.loads(gzip.decompress(path.read_bytes()))
    assert stacks_of_firefox(profile) == folded(recording, "--weight", "count")
    for table in (
        t for thread in profile["threads"] for t in thread.values() if isinstance(t, dict)
    ):
        assert {len(column) for column in table.values() if isinstance(column, list)} == {
            table["length"]
        }


@pytest.mark.slow
def test_the_firefox_profiler_itself_finds_the_same_totals(tmp_path, recording):
    path = export(recording, tmp_path / "out.json", "--weight", "count", "--comms", "one")
    found = functions_in_firefox_profiler(path)
    weights = folded(recording, "--weight", "count", "--comms", "one")
    totals = {function["name"]: function["totalSamples"] for function in found["functions"]}
    assert totals["outer"] == sum(n for stack, n in weights.items() if ";outer" in stack) > 30


@pytest.mark.threads
@pytest.mark.parametrize("ending", ["folded", "html", "pb.gz", "json"])
def test_a_stored_recording_gives_the_same_profile_with_any_jobs(tmp_path, recording, ending):
    stored = export(recording, tmp_path / "stored.data")
    direct = export(recording, tmp_path / f"direct.{ending}", "--jobs", "1")
    later = export(stored, tmp_path / f"later.{ending}", "--jobs", "4")
    assert later.read_bytes() == direct.read_bytes()


def test_perf_reads_a_stored_recording(tmp_path, recording):
    stored = export(recording, tmp_path / "stored.data")
    ours, again = script(recording), script(stored)
    assert (again.stdout, again.stderr) == (ours.stdout, ours.stderr)
    assert "stack copy ran out" in ours.stderr
    theirs, ours = parse(perf_script(stored)), samples_of(recording)
    assert [sample.heading for sample in theirs] == [sample.heading for sample in ours]
    pairs = [
        (names(a), names(b)) for a, b in zip(theirs, ours, strict=True) if names(b)[0] == "leaf"
    ]
    assert pairs and all(a[:4] == b[:4] and len(a) == len(b) for a, b in pairs)
    report = run("perf", "report", "--stdio", "-i", stored).stdout
    assert f"Event count (approx.): {sum(folded(recording).values())}\n" in report


def test_version_1_of_the_stored_format_as_its_page_defines_it(tmp_path):
    made = Recording(more_fields=RAW)
    made.map(0x10000, 0x1000, "//anon")
    (tmp_path / "perf-7.map").write_text("10000 10 a\n10010 10 b\n10020 10 c\n")
    for end, last_method, version in ((2, 1, 1), (1, 10, 1), (2, 1, 2)):
        labels = bytes([end, 1, 0, 0x80, 1, 0x81, 8, 0x80 | last_method, 8]).ljust(12, b"\0")
        raw = labels + struct.pack("<HH4s", 0, version, b"UNSP")
        made.sample(0x10000, 0x10020, 0x10030, more=struct.pack("<I", len(raw)) + raw)
    assert list(folded(made.save(tmp_path), "--symfs", tmp_path)) == [
        ":7;[cut: stack copy ran out];c;b;a",
        ":7;c;[joined];b;a",
        ":7;c;b;a",
    ]


def test_odd_names_stay_text_in_every_format(tmp_path, odd_recording):
    def exported(name):
        return export(odd_recording, tmp_path / name, "--symfs", tmp_path, "--weight", "count")

    profile = json.loads(exported("out.json").read_bytes())
    assert stacks_of_firefox(profile) == {f"{name};{name}": 1 for name in SHOWN_NAMES}
    traces = pprof(exported("out.pb.gz"), "-traces")
    assert all(traces.count(name) == 2 for name in SHOWN_NAMES)
    assert exported("out.html").read_text().count("</script>") == 2
    assert [line.count(b";") for line in exported("out.folded").read_bytes().splitlines()] == [
        1
    ] * 4
    texts = [
        script(path, "--symfs", tmp_path).stdout for path in (odd_recording, exported("out.data"))
    ]
    assert texts[0] == texts[1] and len(parse(texts[0])) == 4


@pytest.mark.portable
@pytest.mark.parametrize("ending", ["folded", "html", "pb.gz", "json.gz", "data"])
def test_a_profile_of_no_samples(tmp_path, plain_recording, ending):
    done = unspool("export", "-i", plain_recording, "-o", tmp_path / f"none.{ending}", "--tid", "1")
    count = len(samples_of(plain_recording))
    remark = f"the filters left out all samples, of which there are {count}"
    assert done.stderr == f"unspool: 0 samples\n  {remark}\n"


# ---- Choosing samples, and showing other records ----


@pytest.fixture(scope="module")
def with_switches(tmp_path_factory, subject):
    command = f"{subject} threads one two; sleep 0.01"
    options = "-g -e cpu-clock:u --sample-cpu --switch-events"
    return record(tmp_path_factory.mktemp("switches"), "sh", "-c", command, options=options)


def headings(text):
    return [line for line in text.splitlines() if line[:1] not in ("", "\t")]


def test_filters_choose_what_perfs_do(with_switches):
    lines = [
        line.split()
        for line in script(with_switches, "-F", "pid,tid,time", "--ns").stdout.splitlines()
    ]
    pid, tid = lines[len(lines) // 2][0].split("/")
    times = [lines[len(lines) * fifth // 5][1].rstrip(":") for fifth in range(1, 5)]
    for options in (
        ["--pid", pid],
        ["--tid", f"1,{tid}"],
        ["--comms", "one,sh"],
        ["--cpu", f"0-{os.cpu_count() - 1}"],
        ["--time", f"{times[0]},{times[1]} {times[2]},{times[3]}"],
        ["--time", f"{times[1]},"],
    ):
        ours = headings(script(with_switches, *options).stdout)
        assert ours == headings(perf_script(with_switches, *options)) != []
        assert sum(folded(with_switches, "--weight=count", *options).values()) == len(ours)
    assert script(with_switches, "--cpu", "1023").stdout == ""
    assert "percentages" in script(with_switches, "--time", "10%/2", status=2).stderr
    assert "not a list of pids" in script(with_switches, "--pid", "1,x", status=2).stderr


def test_a_filter_that_passes_nothing_for_long(recording):
    wanted = {stack: n for stack, n in folded(recording).items() if stack.startswith("two;")}
    assert folded(recording, "--comms", "two") == wanted != {}


def test_choosing_a_processor_that_was_not_recorded(plain_recording):
    assert "--sample-cpu" in script(plain_recording, "--cpu", "0", status=1).stderr


@pytest.mark.parametrize("kind", ["task", "mmap", "switch"])
def test_other_records_as_perf_shows_them(tmp_path, with_switches, kind):
    option = f"--show-{kind}-events"
    theirs = headings(perf_script(with_switches, option))
    assert any("PERF_RECORD_" in line for line in theirs)
    assert headings(script(with_switches, option).stdout) == theirs
    assert headings(script(export(with_switches, tmp_path / "a.data"), option).stdout) == theirs


@pytest.mark.parametrize("piped", [False, True])
def test_the_payloads_of_tracepoints(tmp_path, piped):
    events = (
        "-e sched:sched_process_exec,sched:sched_process_fork,raw_syscalls:sys_enter,kmem:kfree"
    )
    need_sampling(*events.split())
    path = record(tmp_path, "sh", "-c", "/bin/true; :", options=f"{events} -c 1", piped=piped)
    ours = script(path).stdout
    assert "filename=/bin/true" in ours and re.search(r"call_site=\w+\+0x", ours)

    def without_functions(text):
        return re.sub(r"call_site=\S+( \[\w+\])?", "", text)

    assert without_functions(ours) == without_functions(perf_script(path))
    assert script(export(path, tmp_path / "stored.data")).stdout == ours


@pytest.fixture(scope="module")
def system_calls(tmp_path_factory):
    options = "-e raw_syscalls:sys_enter -c 1"
    need_sampling(*options.split())
    return record(tmp_path_factory.mktemp("calls"), "/bin/true", options=options, piped=True)


@pytest.mark.slow
@pytest.mark.parametrize("spoilt", [b'"%d", 1 % (REC->id & 0)', b'"%2000000000d", 1'])
def test_a_format_that_libtraceevent_cannot_bear_costs_only_the_payloads(
    tmp_path, system_calls, spoilt
):
    def spoil(found):
        return (b"print fmt: " + spoilt).ljust(len(found[0]))

    (tmp_path / "damaged").write_bytes(re.sub(b"print fmt: .*", spoil, system_calls.read_bytes()))
    done = script(tmp_path / "damaged", timeout=30)
    assert f"{tmp_path}/damaged: payloads of tracepoints are left out" in done.stderr
    assert done.stdout == script(system_calls, "-F", "-trace").stdout


def test_any_damage_to_a_tracepoints_format_keeps_every_sample(tmp_path, system_calls):
    whole, chance = system_calls.read_bytes(), random.Random(1)
    start, end = re.search(rb"(?s)name: sys_enter\n.*?print fmt: [^\n]*", whole).span()
    count = script(system_calls).stdout.count("\n")
    for _ in range(60):
        damaged = bytearray(whole)
        for at in chance.sample(range(start, end), 3):
            damaged[at] = chance.choice(b'%/0()[]{},"*-?: s9\0')
        (tmp_path / "damaged").write_bytes(damaged)
        done = script(tmp_path / "damaged", "--kallsyms", os.devnull, timeout=30, errors="replace")
        assert done.stdout.count("\n") == count


def test_call_stacks_of_the_last_branch_record(tmp_path):
    made = Recording(more_fields=BRANCHES)
    made.map(0x10000, 0x1000, "//anon")
    (tmp_path / "perf-7.map").write_text("10000 10 leaf\n10010 10 middle\n10020 10 top\n")
    calls = words(2, 0x10010, 0x10000, 0, 0x10020, 0x10010, 0)
    made.sample(0x10004, 0xBAD, more=calls)
    made.sample(KERNEL_CONTEXT, 2**64 - 2**24, USER_CONTEXT, 0x10004, more=calls)
    for path in (made.save(tmp_path), export(made.save(tmp_path), tmp_path / "stored.data")):
        assert [names(s) for s in samples_of(path, "--symfs", tmp_path)] == [
            ["leaf", "middle", "top"]
        ] * 2


# ---- Stitching ----


def test_stitching_joins_only_where_all_samples_agree(tmp_path):
    program = compile_program(tmp_path, "towers.c", "gcc -O1 -fno-inline")
    path = record(tmp_path, program, options=f"{DWARF},4096")
    for source in (path, export(path, tmp_path / "stored.data")):
        stacks = [
            s.split(";")[1:]
            for s in folded(source, "--stitch", "--no-inline")
            if s.endswith(";bottom;work")
        ]
        joined = {tuple(n for n in s[3:] if n != "[joined]") for s in stacks if "[joined]" in s}
        assert joined == {("main", "alone", *["descend"] * 13, "bottom", "work")}
        assert any(s[0].startswith("[cut: ") and "shared" in s[-3] for s in stacks)
    assert "are joined" in unspool("export", "-i", path, "-o", "-", "--stitch").stderr
    assert not any("[joined]" in stack for stack in folded(path))
    piped = unspool("export", "-o", "-", "--stitch", input=path.read_bytes(), text=False, status=2)
    assert b"save it to a file" in piped.stderr


def test_stitching_continues_what_the_kernels_chain_leaves_short(tmp_path):
    program = compile_program(tmp_path, "towers.c", "gcc -O0")
    unspool("record", "--call-graph", "dwarf,4096", "-o", tmp_path / "perf.data", program)
    weights = folded(tmp_path / "perf.data", "--stitch", "--no-inline")
    assert {stack.split(";")[1] for stack in weights if ";alone;" in stack} == {"_start"}
