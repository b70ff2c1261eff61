"""Folded stacks as an input, in place of a recording."""

import gzip
import json

import pytest
from named_stacks import folded_file
from recordings import folded, parse_folded
from support import unspool

pytestmark = [pytest.mark.portable, pytest.mark.usefixtures("in_tmp_path")]

PLAIN = "main;read file (io.py:12) 5\nmain;std::map<int, int>::at 7\nmain 1\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        "\ufeff\n\n# a comment\n" + PLAIN.replace("\n", " \t\n  \n"),
        PLAIN.rstrip("\n"),
        PLAIN.replace(" 7", "\t7.00").replace(" 5", " 2\nmain;read file (io.py:12)  3\nnever 0"),
    ],
    ids=["crlf", "cr", "blank lines", "no last newline", "weights"],
)
def test_as_people_save_it(tmp_path, text):
    (tmp_path / "in.folded").write_bytes(text.encode())
    assert folded(tmp_path / "in.folded") == parse_folded(PLAIN)
    assert unspool("export", "-i-", "-o-", input=text).stdout == PLAIN


def test_lines_may_lie_across_reads(tmp_path):
    weights = {f"main;function_{i};{'x' * (i % 97)}y": i + 1 for i in range(20000)}
    text = "".join(f"{stack} {weight}\r\n" for stack, weight in weights.items())
    (tmp_path / "in.folded").write_bytes(text.encode() + b"oops\r\n")
    assert "line 20001 " in unspool("report", "-i", "in.folded", status=1).stderr
    (tmp_path / "in.folded").write_bytes(text.encode())
    assert folded(tmp_path / "in.folded") == weights


@pytest.mark.parametrize(
    ("contents", "problem"),
    [
        (b"a 1\n\nb\n", "in: line 3 does not end in a whole number"),
        (b"a;b 1.5\n", "in: line 1 does not end"),
        (b"a 0\n", "no weight"),
        (b"a 1\nb -2\n", "in: line 2 does not end"),
        (b"a 1\nb 0.5\n", "in: line 2 does not end"),
        (b"a 1\nb 99999999999999999999999\n", "in: line 2 does not end"),
        (b"a 9000000000000000000\nb 9000000000000000000\n", "in: line 2 makes the total weight"),
        (b"a 1\nb\0 2\n", "in: line 2 is not text"),
        (b"\n\n", "not a perf recording"),
        (b"12\n13\n", "not a perf recording"),
        ("a 1\n".encode("utf-16"), "UTF-16"),
        (gzip.compress(b"a 1\n"), "compressed"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused(tmp_path, contents, problem):
    (tmp_path / "in").write_bytes(contents)
    assert problem in unspool("export", "-i", "in", "-o-", status=1).stderr


@pytest.mark.parametrize(
    ("stack", "functions"),
    [
        ("app;_start;main", {"_start", "main"}),
        (
            "app;app+0x1040;__libc_start_main@@GLIBC_2.34",
            {"app+0x1040", "__libc_start_main@@GLIBC_2.34"},
        ),
        ("worker 1;[cut: no rule];f", {"[cut: no rule]", "f"}),
        ("_start;__libc_start_main;main", {"_start", "__libc_start_main", "main"}),
        ("<module> (a.py:1);f (a.py:2)", {"<module> (a.py:1)", "f (a.py:2)"}),
    ],
)
def test_a_threads_name_is_no_function(tmp_path, stack, functions):
    path = folded_file(tmp_path / "in.folded", {stack: 4})
    report = json.loads(unspool("report", "-i", path, "--json").stdout)
    assert {row["name"]: row["total"] for row in report["rows"]} == dict.fromkeys(functions, 4)
    assert folded(path) == {stack: 4}


def test_our_own_export_reads_back_whole(tmp_path, plain_recording):
    unspool("export", "-i", plain_recording, "-o", "out.folded")
    assert folded(tmp_path / "out.folded") == folded(plain_recording)
    for ending in ("html", "svg", "pb.gz", "json"):
        unspool("export", "-i", "out.folded", "-o", f"out.{ending}")
        assert (tmp_path / f"out.{ending}").stat().st_size


@pytest.mark.parametrize(
    ("period", "counts"),
    [
        (1001001, {"a": 3, "b": 1}),
        (250000, {"a": 300, "b": 7}),
        (1001001, {"a": 990, "b": 6}),
        (10101010, {"only": 500}),
    ],
)
def test_periods_are_counted_by_their_common_factor(tmp_path, period, counts):
    weights = {stack: count * period for stack, count in counts.items()}
    assert folded(folded_file(tmp_path / "in.folded", weights), "--weight=count") == counts


@pytest.mark.parametrize("command", ["report", "export -o out.pb.gz"])
def test_a_guessed_count_of_samples_is_called_so(tmp_path, command):
    path = folded_file(tmp_path / "in.folded", {"main;a": 123456789, "main;b": 987654323})
    assert "is a guess" in unspool(*command.split(), "-i", path).stderr


@pytest.mark.parametrize(
    ("command", "status", "problem"),
    [
        ("script", 1, "folded stacks"),
        ("export -o out.data", 1, "folded stacks"),
        ("export -o- --pid 7", 2, "no samples to choose"),
        ("export -o- --max-stack 2", 2, "--max-stack cannot cut folded stacks"),
        ("export -o- --wakers", 2, "keep no wakers"),
        ("export -o- --stitch", 2, "no samples to choose or stitch"),
        ("report --event cycles", 2, "name no event"),
        ("report --sort line", 2, "in.folded: folded stacks have no files or lines"),
        ("report --source a", 2, "in.folded: folded stacks have no files or lines"),
        ("report --by-program", 2, "do not name their programs"),
        ("export -o- --weight count", 2, "how many samples"),
    ],
)
def test_what_it_cannot_give_is_refused(tmp_path, command, status, problem):
    path = folded_file(tmp_path / "in.folded", {"main;a": 123456789, "main;b": 987654323})
    assert problem in unspool(*command.split(), "-i", path, status=status).stderr
