"""--focus, --hide, --fold-recursion, --short-names and --by-program."""

import gzip
import json
import random
import re
from collections import Counter
from itertools import pairwise

import pytest
from named_stacks import folded_file, recording_of
from perf_data import FORK, Recording
from recordings import folded
from support import ROOT, run, unspool

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PPROF = ["/usr/lib/go-1.19/bin/go", "tool", "pprof"]
EXEC = 1 << 13
STACKS = {"main;parse;lex": 5, "main;parse": 3, "main;run;lex": 2, "main;run;alloc": 7, "idle": 1}


def shaped(tmp_path, weights, *options):
    return folded(folded_file(tmp_path / "in.folded", weights), *options)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--focus lex", {"main;parse;lex": 5, "main;run;lex": 2}),
        ("--focus alloc --focus ^id", {"main;run;alloc": 7, "idle": 1}),
        ("--hide lex --hide ^run$", {"main;parse": 8, "main": 2, "main;alloc": 7, "idle": 1}),
        ("--focus lex --hide lex", {"main;parse": 5, "main;run": 2}),
        ("--hide main|parse|idle", {"lex": 5, "[hidden]": 4, "run;lex": 2, "run;alloc": 7}),
        ("--hide .", {"[hidden]": 18}),
    ],
)
def test_focus_and_hide(tmp_path, options, expected):
    assert shaped(tmp_path, STACKS, *options.split()) == expected
    with_thread = {f"app;{stack}": weight for stack, weight in expected.items()}
    assert folded(recording_of(tmp_path, STACKS), *options.split()) == with_thread


@pytest.mark.parametrize("format_", ["html", "svg", "pprof", "firefox"])
def test_no_format_keeps_a_trace_of_what_is_left_out(tmp_path, format_):
    path = recording_of(tmp_path, {"main;kept_one;hidden_one": 2, "main;other_one": 1})
    options = ["--focus", "kept", "--hide", "hidden_", "--format", format_, "-o", "-"]
    output = unspool("export", "-i", path, *options, text=False).stdout
    output = gzip.decompress(output) if format_ == "pprof" else output
    assert re.findall(rb"(kept|hidden|other)_one", output)[:1] == [b"kept"]
    assert b"hidden_one" not in output and b"other_one" not in output


def test_report_is_shaped(tmp_path):
    path = recording_of(tmp_path, STACKS)
    report = json.loads(unspool("report", "-i", path, "--json", "--focus=run", "--hide=lex").stdout)
    rows = {row["name"]: (row["self"], row["total"]) for row in report["rows"]}
    assert (report["total"], rows) == (9, {"alloc": (7, 7), "run": (2, 9), "main": (0, 9)})


def test_a_marker_is_never_hidden(tmp_path):
    stacks = {"[cut: no rule];f;g": 1, "[cut: no rule];rule": 2}
    expected = {"[cut: no rule];f;g": 1, "[cut: no rule];[hidden]": 2}
    assert shaped(tmp_path, stacks, "--hide", "rule") == expected
    woken = {"m;f;[woken by rule];g": 1}
    assert shaped(tmp_path, woken, "--hide", "rule") == woken


@pytest.mark.parametrize("command", ["export -o -", "report"])
def test_a_pattern_that_matches_nothing_is_named(tmp_path, command):
    options = ["-i", recording_of(tmp_path, STACKS), "--focus=lex", "--focus=lax", "--hide=nil"]
    warnings = re.findall("no frame matches (.*)", unspool(*command.split(), *options).stderr)
    assert warnings == ["--focus 'lax'", "--hide 'nil'"]


@pytest.fixture(scope="module")
def with_inlines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inlines")
    run("tar", "-xf", ROOT / "examples/demo/recording.tar.xz", "-C", folder)
    return [folder / "perf.data", "--symfs", folder]


@pytest.mark.slow
def test_inlined_frames_count_and_pprof_still_reads_them(tmp_path, with_inlines):
    plain, physical = folded(*with_inlines), folded(*with_inlines, "--no-inline")
    names = [{name for stack in each for name in stack.split(";")} for each in (plain, physical)]
    inlined = min(names[0] - names[1])
    caller = next(a for stack in plain for a, b in pairwise(stack.split(";")) if b == inlined)
    focused = {stack: weight for stack, weight in plain.items() if inlined in stack.split(";")}
    assert folded(*with_inlines, "--focus", f"^{inlined}$") == focused

    for hidden in (inlined, caller):
        expected = Counter()
        for stack, weight in plain.items():
            expected[";".join(name for name in stack.split(";") if name != hidden)] += weight
        assert folded(*with_inlines, "--hide", f"^{hidden}$") == expected

        unspool("export", "-i", *with_inlines, "--hide", f"^{hidden}$", "-o", "out.pb.gz")
        traces = run(*PPROF, "-traces", "-symbolize=none", "out.pb.gz").stdout
        read = set()
        for trace in traces.split("-----------+")[1:-1]:
            lines = [line for line in trace.splitlines()[1:] if ":  " not in line]
            read.add(";".join(line[13:].removesuffix(" (inline)") for line in lines[::-1]))
        assert read == {stack.split(";", 1)[1] for stack in expected}


def test_shaping_that_changes_nothing_writes_the_same_lines(with_inlines):
    assert list(folded(*with_inlines, "--focus=.").items()) == list(folded(*with_inlines).items())


# ---- Patterns ----


def random_pattern(rng, depth=0):
    def item():
        if depth < 2 and rng.random() < 0.25:
            atom = f"({random_pattern(rng, depth + 1)})"
        else:
            atom = rng.choice([*"abc.é1", "[ab]", "[^a]", "[a-c1]", r"\d", r"\w", r"\s", r"\."])
        repeat = rng.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}", "{2,}", "{0,2}", "{0}"])
        return rng.choice(["^", "$", r"\b"]) if rng.random() < 0.15 else atom + repeat

    choices = range(rng.choice([1, 1, 2, 3]))
    return "|".join("".join(item() for _ in range(rng.randint(2, 4))) for _ in choices)


@pytest.mark.slow
def test_patterns_match_as_pythons_do(tmp_path):
    rng = random.Random(17)
    words = ("".join(rng.choices("aabbcAé1. ", k=rng.randint(1, 6))).strip() for _ in range(400))
    names = {word for word in words if word}
    path = folded_file(tmp_path / "names.folded", dict.fromkeys(names, 1))
    for _ in range(120):
        pattern = rng.choice(["", "", "(?i)"]) + random_pattern(rng)
        expected = {name for name in names if re.search(pattern, name, re.ASCII)}
        assert set(folded(path, "--focus", pattern)) == expected, pattern


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("app+0x4a2f10", "app+0x4a2f10"),
        ("{lambda", "f::{lambda()#1}"),
        (r"^operator\[\]$", "operator[]"),
        ("^[]x]+$", "]x"),
        ("^[[:upper:]_-]+$", "A_B-C"),
        ("^(?:ab)+$", "abab"),
    ],
)
def test_patterns_for_real_names(tmp_path, pattern, name):
    assert shaped(tmp_path, {name: 1, "other": 2}, "--focus", pattern) == {name: 1}


@pytest.mark.parametrize("pattern", ["(a*)*b", "(a|aa)+$x", "((.?){250}){8}b", "a.{200}b"])
def test_no_pattern_takes_long(tmp_path, pattern):
    mixed = "".join(random.Random(1).choices("ac", k=30000))
    path = folded_file(tmp_path / "long.folded", {"a" * 1000000: 1, mixed: 1})
    assert unspool("export", "-i", path, "-o-", "--focus", pattern, timeout=120).stdout == ""


@pytest.mark.parametrize(
    ("pattern", "problem"),
    [
        ("", "empty"),
        ("f(", "'(' is not closed"),
        ("f)", "')' was not opened"),
        ("[a", "'[' is not closed"),
        ("[z-a]", "backwards"),
        ("[[:word:]]", "unknown class"),
        ("*alloc", "nothing to repeat"),
        ("a{3,2}", "count"),
        ("a{99999999999}", "over 255"),
        (r"(a)\1", "escapes"),
        ("a\\", "ends in"),
        ("((a{255}){255}){255}", "too large"),
        pytest.param("(" * 2000 + ")" * 2000, "nested", id="nested"),
    ],
)
def test_a_bad_pattern_is_wrong_usage(pattern, problem):
    assert problem in unspool("export", "-o-", "--hide", pattern, status=2).stderr


# ---- Recursion, names and programs ----


@pytest.mark.parametrize(
    ("stack", "expected"),
    [("mffffg", "mfg"), ("mabababx", "mabx"), ("mabcabcab", "mabcab"), ("mabaca", "mabaca")],
)
def test_recursion_is_folded(tmp_path, stack, expected):
    assert shaped(tmp_path, {";".join(stack): 3}, "--fold-recursion") == {";".join(expected): 3}


def test_folding_changes_no_self_or_total_and_invents_no_call(tmp_path):
    def summed(weights):
        sums = Counter()
        for stack, weight in weights.items():
            names = stack.split(";")
            sums.update(dict.fromkeys([*names, ("self", names[-1])], weight))
        return sums

    def calls(weights):
        return {call for stack in weights for call in pairwise(stack.split(";"))}

    rng = random.Random(3)
    callees = {name: rng.sample("abcdefgh", 3) for name in "abcdefgh"}
    stacks = {}
    for _ in range(300):
        names = ["a"]
        while rng.random() < 0.99:
            names.append(rng.choice(callees[names[-1]]))
        stacks[";".join(names)] = rng.randint(1, 9)
    result = shaped(tmp_path, stacks, "--fold-recursion")
    assert summed(result) == summed(stacks)
    assert calls(result) <= calls(stacks)
    assert max(stack.count(";") for stack in result) < 8 * 8 < max(map(len, stacks)) // 2


def test_a_very_deep_recursion(tmp_path):
    deep = {"main;" + "even;odd;" * 100000 + "leaf": 1}
    assert shaped(tmp_path, deep, "--fold-recursion") == {"main;even;odd;leaf": 1}


SHORT_NAMES = {
    "std::vector<std::pair<int, long>, std::allocator<int> >::push_back": "std::vector::push_back",
    "ns::Tree::find(std::string const&, int (*)(int)) const": "ns::Tree::find",
    "std::operator<< <std::char_traits<char> >": "std::operator<<",
    "std::operator< <char, int>": "std::operator<",
    "Ptr<T>::operator->": "Ptr::operator->",
    "Big<1>::operator>>=": "Big::operator>>=",
    "(anonymous namespace)::f<(1>2)>": "(anonymous namespace)::f",
    "run(int)::{lambda(char)#2}::operator()(char) const": "run::{lambda#2}::operator()",
    "name[abi:cxx11]<int>(int)": "name[abi:cxx11]",
    "Call<&X::operator<, 3>::go": "Call::go",
    "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop": "<Vec as Drop>::drop",
    "core::iter::collect::<alloc::boxed::Box<dyn Fn(u8) -> u8>>": "core::iter::collect",
    "core::slice::<impl [T]>::sort::h0123456789abcdef": "core::slice::<impl [T]>::sort",
}
OTHER_NAMES = [
    "<module> (app.py:3)",
    "Outer.<locals>.inner",
    "java.lang.String.<init>",
    "Ljava/util/Map::<clinit>",
    "main.(*Server).serve",
    "-[NSArray objectAtIndex:]",
    "cut::Short<int, std::pa",
    "a > b",
]


def test_short_names(tmp_path):
    names = SHORT_NAMES | {name: name for name in OTHER_NAMES}
    weights = {name: index + 1 for index, name in enumerate(names)}
    assert shaped(tmp_path, weights, "--short-names") == {names[n]: w for n, w in weights.items()}


def test_functions_with_one_short_name_become_one(tmp_path):
    stacks = {"m;f<1>;f<2>;g": 1, "m;f<3>;g": 2, "m;h<f>": 4}
    options = ["--short-names", "--fold-recursion", "--focus", "^f$"]
    assert shaped(tmp_path, stacks, *options) == {"m;f;g": 3}


def test_a_program_is_its_executable_whatever_its_threads_are_called(tmp_path):
    made = Recording()
    for pid, name, program in ((7, "one", "/bin/cc"), (8, "two", "/bin/cc"), (9, "three", "/ld")):
        made.name(name, pid, misc=EXEC)
        made.map(0x1000, 0x1000, program, pid=pid)
        made.map(0x5000, 0x1000, "/lib/shared.so", pid=pid)
        made.sample(0x5000, pid=pid, period=pid)
    made.task(FORK, 10, 9)
    made.sample(0x5000, pid=10, period=100)
    made.name("kworker", 11)
    made.sample(0x5000, pid=11, period=10**6)
    path = made.save(tmp_path)
    expected = {"cc;[shared.so]": 15, "ld;[shared.so]": 109, "kworker;[unknown]": 10**6}
    assert folded(path, "--by-program") == expected
    assert folded(path, "--by-program", "--focus=^cc$") == {"cc;[shared.so]": 15}


# ---- record ----


@pytest.mark.parametrize("option", ["--focus=f", "--short-names", "--by-program"])
def test_a_stored_recording_cannot_be_shaped(tmp_path, option):
    assert "whole stacks" in unspool("record", option, "touch", "ran", status=2).stderr
    assert "whole stacks" in unspool("export", option, "-o", "out.data", status=2).stderr
    assert "not supported" in unspool("script", option, status=2).stderr
    assert not any((tmp_path / name).exists() for name in ("ran", "perf.data", "out.data"))


def test_record_checks_a_pattern_before_it_runs_anything(tmp_path):
    unspool("record", "-o", "out.svg", "--focus=(", "touch", "ran", status=2)
    assert not (tmp_path / "ran").exists()


def test_record_shapes_what_it_writes(tmp_path, subject, source):
    options = [source, "--by-program", "--focus=^leaf$", "--hide=^(inner|outer)$"]
    text = unspool("record", "-o-", "--format=folded", *options, subject, "plain").stdout
    assert text and all(re.match("subject;.*leaf", line) for line in text.splitlines())
    assert not re.search(r";(inner|outer)\b", text)
