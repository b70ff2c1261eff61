"""Usage, failures, damaged recordings and the ways out of the program."""

import errno
import os
import pty
import random
import re
import resource
import select
import signal
import subprocess
import time

import pytest
from perf_data import Recording
from recordings import (
    AS_IT_COMES,
    DWARF,
    need_sampling,
    parse,
    record,
    record_command,
    samples_of,
    script,
    stacks_ending_in,
)
from support import UNSPOOL, run, unspool
from waiting import HANG_SECONDS, wait_until


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("frobnicate", "'frobnicate'"),
        ("script --itrace=i", "'--itrace=i' is not supported"),
        ("script -s", "'-s' is not supported"),
        ("script --ns -sG", "'-s' is not supported"),
        ("script -F +brstack", "'brstack' is not supported"),
        ("script --jobs 0", "--jobs takes a number"),
        ("script --max-stack", "'--max-stack' needs a value"),
        ("script perf.data", "a recording follows -i"),
        ("export", "-o"),
        ("export -o out.png", "'out.png'"),
        ("export -o - --format png", "'png' is not supported"),
        ("export -o - --event cycles", "no event 'cycles', only cpu-clock:u"),
        ("rules", "name a file"),
    ],
)
def test_wrong_usage_is_named(plain_recording, arguments, named):
    done = unspool(
        *arguments.split(), status=2, cwd=plain_recording.parent, stdin=subprocess.DEVNULL
    )
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert named in done.stderr


def test_a_field_that_was_not_recorded(plain_recording):
    assert "without the field 'cpu'" in script(plain_recording, "-F", "+cpu", status=1).stderr


def test_fields_as_people_type_them(plain_recording):
    typed = script(plain_recording, "-F", "COMM, tid,", "-F", "+Time").stdout
    assert typed == script(plain_recording, "-F", "comm,tid,time").stdout


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file or directory"),
        (b"", "the file is empty"),
        (b"#!/bin/sh\necho not a recording at all\n", "not a perf recording"),
        (b"PERFILE2" + b"\xff" * 200, "its header is damaged or cut short"),
        (b"2ELIFREP" + bytes(200), "recordings from big-endian machines are not supported"),
    ],
)
def test_a_file_that_is_no_recording(tmp_path, contents, cause):
    path = tmp_path / "my perf.data"
    if contents is not None:
        path.write_bytes(contents)
    done = script(path, status=1)
    assert (done.stdout, done.stderr) == ("", f"unspool: {path}: {cause}\n")


def test_a_recording_with_no_samples(tmp_path):
    done = script(Recording().save(tmp_path))
    assert (done.stdout, done.stderr) == ("", "unspool: 0 samples\n")


@pytest.mark.parametrize("option", ["--pid=8", "--comms=nobody", "--state=blocked"])
def test_a_filter_that_leaves_nothing_is_blamed(tmp_path, option):
    made = Recording()
    made.sample(0x1234)
    made.sample(0x1234)
    assert script(made.save(tmp_path), option).stderr == (
        "unspool: 0 samples\n  the filters left out all samples, of which there are 2\n"
    )


def test_a_pipe_on_standard_input_needs_no_option(plain_recording):
    piped = unspool("script", input=plain_recording.read_bytes(), text=False)
    assert piped.stdout.decode() == script(plain_recording).stdout


def test_quiet(plain_recording):
    assert script(plain_recording, "--quiet").stderr == ""


@pytest.mark.parametrize("form", ["file", "pipe", "compressed"])
def test_a_cut_recording_gives_its_whole_samples(tmp_path, subject, form):
    options = f"{DWARF} {AS_IT_COMES}" + (" -z" if form == "compressed" else "")
    path = record(tmp_path, subject, "plain", "0.5", options=options, piped=form != "file")
    whole = samples_of(path, "-F", "time,ip,sym,dso")
    data, end = path.read_bytes(), 16
    # A pipe that ends between two records is whole, so the cut goes inside one.
    while end < len(data) * 9 // 10:
        end += 8 if form == "file" else int.from_bytes(data[end + 6 : end + 8], "little")
    os.truncate(path, end - 3)
    done = script(path, "--no-inline", "-F", "time,ip,sym,dso")
    kept = parse(done.stdout)
    assert len(whole) * (0.1 if form == "compressed" else 0.8) < len(kept) < len(whole)
    assert [(s.heading, len(s.frames)) for s in kept if s.frames[0].name == "leaf"] == [
        (s.heading, len(s.frames))
        for s in whole
        if s.frames[0].name == "leaf" and s.heading in {k.heading for k in kept}
    ]
    assert f"warning: {path}: cut short at byte" in done.stderr


def test_a_killed_recorder(tmp_path, subject):
    path = tmp_path / "perf.data"
    with subprocess.Popen(
        [*record_command(path, f"{DWARF} {AS_IT_COMES}"), subject, "plain", "30"],
        start_new_session=True,
    ) as perf:
        wait_until(lambda: perf.poll() is not None or (path.exists() and path.stat().st_size >> 20))
        os.killpg(perf.pid, signal.SIGKILL)
    done = script(path, "--no-inline")
    assert stacks_ending_in(parse(done.stdout))[0][-1] == "_start"
    assert "the recorder did not finish it" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-g", f"{DWARF},512", f"{DWARF} -z"])
def test_damage_anywhere_ends_in_good_order(tmp_path, subject, options):
    original = record(tmp_path, subject, "forks", options=f"{options} -F 99").read_bytes()
    chance = random.Random(2)
    for _ in range(60):
        damaged = bytearray(original)
        for _ in range(chance.choice([1, 5, 50])):
            start = chance.randrange(min(len(damaged), chance.choice([600, 3000, 1 << 30])))
            damaged[start : start + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
        (tmp_path / "damaged").write_bytes(damaged)
        done = script(tmp_path / "damaged", "--header", status=None, timeout=20)
        assert done.returncode in (0, 1)
        assert all(line.startswith(("unspool: ", "  ")) for line in done.stderr.split("\n")[:-1])


@pytest.mark.threads
@pytest.mark.parametrize("command", [["script"], ["export", "-o", "-"]])
def test_a_closed_pipe_and_a_full_disk(plain_recording, command):
    reader, writer = os.pipe()
    os.close(reader)
    assert unspool(*command, "-i", plain_recording, stdout=writer).stderr == ""
    os.close(writer)
    with open("/dev/full", "w") as full:
        done = unspool(*command, "-i", plain_recording, stdout=full, status=1)
    assert done.stderr == "unspool: standard output: No space left on device\n"


def test_a_failed_export_leaves_the_old_file(tmp_path, plain_recording):
    output = tmp_path / "out.folded"
    output.write_text("old\n")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    done = unspool(
        "export", "-i", plain_recording, "-o", output, status=1, preexec_fn=limit_file_size
    )
    assert done.stderr == f"unspool: {output}: File too large\n"
    assert (output.read_text(), os.listdir(tmp_path)) == ("old\n", ["out.folded"])


@pytest.mark.parametrize("command", ["export", "diff", "annotate", "record", "top"])
def test_an_output_in_a_missing_folder_stops_all_work(tmp_path, plain_recording, subject, command):
    operands = {
        "export": ["-i", plain_recording],
        "diff": [plain_recording, plain_recording],
        "annotate": ["-e", subject, "/dev/null"],
    }.get(command, ["touch", "ran"])
    done = unspool(command, "-o", "no folder/out.svg", *operands, status=1, cwd=tmp_path)
    assert done.stderr == "unspool: no folder/out.svg: No such file or directory\n"
    assert (done.stdout, os.listdir(tmp_path)) == ("", [])


@pytest.mark.parametrize("command", ["export", "record"])
def test_an_output_goes_through_dangling_links(tmp_path, plain_recording, command):
    (tmp_path / "links").mkdir()
    first, second = tmp_path / "out.svg", tmp_path / "links/next"
    first.symlink_to(second)
    second.symlink_to("../new file")
    if command == "record":
        need_sampling()
    unspool(command, "-o", first, *(["true"] if command == "record" else ["-i", plain_recording]))
    assert "<svg" in (tmp_path / "new file").read_text()
    assert first.is_symlink() and second.is_symlink()


@pytest.mark.parametrize(("target", "cause"), [("out.svg", errno.ELOOP), ("no/such", errno.ENOENT)])
def test_an_output_whose_link_leads_nowhere(tmp_path, plain_recording, target, cause):
    link = tmp_path / "out.svg"
    link.symlink_to(target)
    done = unspool("export", "-i", plain_recording, "-o", link, status=1)
    assert (done.stderr, link.is_symlink()) == (f"unspool: {link}: {os.strerror(cause)}\n", True)


@pytest.mark.parametrize("option", ["--symfs", "--debug-dir"])
def test_a_mistyped_folder_gets_one_warning(tmp_path, plain_recording, option):
    def warnings(path, *more):
        messages = script(plain_recording, option, path, *more).stderr
        return re.findall(f"(?m)^unspool: warning: {option} (.*)", messages)

    assert warnings(tmp_path / "typo") == [f"{tmp_path}/typo: No such file or directory"]
    assert warnings(plain_recording) == [f"{plain_recording}: Not a directory"]
    assert warnings(tmp_path) == warnings(tmp_path / "typo", "--quiet") == []


def test_an_output_with_the_longest_name(tmp_path, plain_recording):
    output = tmp_path / ".folded".rjust(os.pathconf(tmp_path, "PC_NAME_MAX"), "x")
    unspool("export", "-i", plain_recording, "-o", output)
    assert output.read_text() == unspool("export", "-i", plain_recording, "-o", "-").stdout
    assert os.listdir(tmp_path) == [output.name]


def test_a_closed_pipe_is_no_failure_for_a_differential_graph(plain_recording):
    reader, writer = os.pipe()
    os.close(reader)
    options = ["--quiet", "-o", "-", "--format", "svg"]
    assert unspool("diff", *options, plain_recording, plain_recording, stdout=writer).stderr == ""
    os.close(writer)


def test_export_never_replaces_its_input(plain_recording):
    done = unspool(
        "export", "-i", plain_recording, "-o", plain_recording, "--format=folded", status=1
    )
    assert "would replace the recording" in done.stderr


@pytest.mark.threads
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_a_live_pipe_is_printed_as_it_comes_with_progress_on_a_terminal(jobs):
    made = Recording()
    terminal, side = pty.openpty()
    command, started, count = [UNSPOOL, "script", "--jobs", jobs], time.monotonic(), 0

    def is_shown_after_another_sample():
        nonlocal count
        count += 1
        made.records.clear()
        made.sample(0x1234)
        made.end_round()
        made.end_round()
        process.stdin.write(b"".join(made.records))
        assert select.select([process.stdout], [], [], HANG_SECONDS)[0]
        assert b"1234 [unknown]" in process.stdout.read(4096)
        return select.select([terminal], [], [], 0)[0]

    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=side, bufsize=0
    ) as process:
        process.stdin.write(made.start)
        wait_until(is_shown_after_another_sample)
        assert time.monotonic() - started >= 0.499, "a short run shows no progress"
        process.stdin.close()
    shown = b""
    while not shown.endswith(b"\n"):  # A terminal passes on what was written in pieces.
        assert select.select([terminal], [], [], HANG_SECONDS)[0], shown
        shown += os.read(terminal, 4096)
    assert re.fullmatch(rb"(\r0 MB)+\r\x1b\[Kunspool: %d samples\r\n" % count, shown)


@pytest.fixture(scope="module")
def many_processes(tmp_path_factory, subject):
    loop = 'for i in 1 2 3 4 5 6; do "$0" forks & "$0" system_calls; done; wait'
    options = f"{DWARF} -F 3000"
    return record(tmp_path_factory.mktemp("many"), "sh", "-c", loop, subject, options=options)


@pytest.mark.slow
@pytest.mark.threads
@pytest.mark.parametrize("command", [["script"], ["export", "-o", "-"]])
def test_output_is_the_same_for_any_number_of_jobs(many_processes, command):
    runs = [unspool(*command, "-i", many_processes, "--jobs", jobs) for jobs in (1, 2, 5, 64)]
    assert len({(done.stdout, done.stderr) for done in runs}) == 1
    assert "leaf" in runs[0].stdout


@pytest.mark.slow
@pytest.mark.unsanitized(reason="a sanitizer holds on to freed memory")
def test_memory_does_not_grow_with_length(tmp_path, subject):
    def peak(command, path):
        done = run("time", "-f", "%M", UNSPOOL, *command, "-i", path, "--quiet")
        return int(done.stderr) / 1024

    # A round of records is held whole. The size of perf's buffer bounds it.
    options = f"{DWARF} -F 4000 -m 512K"
    short = record(tmp_path, subject, "plain", "0.4", options=options, name="short")
    long = record(tmp_path, subject, "plain", "4", options=options, name="long")
    for command in (["script"], ["export", "-o", "-"]):
        # With two jobs, chance decides how many batches and mapped parts of the file are in use.
        for jobs, leeway in (("--jobs=1", 10), ("--jobs=2", 50)):
            assert peak([*command, jobs], long) < peak([*command, jobs], short) + leeway < 150
