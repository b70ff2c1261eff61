"""`unspool report`, on weights that are known by construction, and against perf and pprof."""

import json
import os
import re
import shutil
from collections import Counter

import pytest
from perf_data import Recording, attribute, words
from recordings import DWARF, folded, record
from support import PROGRAMS, compile_program, line_of, run, unspool
from terminals import on_terminal, width_of

PAGE_FAULTS = 2  # Among the software events.
LONG = "space::Table<" + ", ".join(["std::pair<int, std::vector<char> >"] * 8) + " >"
NAMES = [
    "main",
    "parse",
    "lex",
    "walk",
    f"{LONG}::insert",
    f"{LONG}::erase",
    f"space::sort<{LONG}, Descending>",
    "漢字の関数" * 12 + "終",
    "evil\x1b[2J\x07\x9b",
]
MAIN, PARSE, LEX, WALK, INSERT, ERASE, SORT, WIDE, EVIL = (
    0x10008 + 0x10 * i for i in range(len(NAMES))
)
# The process, the stack from its leaf on, how many samples, and the weight of each.
STACKS = [
    (7, [LEX, PARSE, MAIN], 4, 100),
    (7, [PARSE, MAIN], 1, 50),
    (7, [LEX, WALK, WALK, WALK, MAIN], 2, 100),
    (7, [WALK, WALK, MAIN], 1, 150),
    (8, [LEX, MAIN], 1, 100),
    *((8, [leaf, MAIN], 1, 20) for leaf in (INSERT, ERASE, SORT, WIDE, EVIL)),
]


def make_recording(folder, stacks):
    made, clock = Recording(events=["faults"]), attribute()
    made.start = made.start.replace(clock, clock[:8] + words(PAGE_FAULTS) + clock[16:])
    for pid, name in {7: "compiler", 8: "link\x1ber"}.items():
        made.name(name, pid=pid)
        made.map(0x10000, 0x1000, "//anon", pid=pid)
        entries = (f"{0x10000 + 0x10 * i:x} 10 {name}\n" for i, name in enumerate(NAMES))
        (folder / f"perf-{pid}.map").write_text("".join(entries))
    for pid, stack, count, weight in stacks:
        for _ in range(count):
            made.sample(*stack, pid=pid, period=weight)
    return ["-i", made.save(folder), "--symfs", folder]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return make_recording(tmp_path_factory.mktemp("made"), STACKS)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """With one process, so that each name is one function."""
    return make_recording(tmp_path_factory.mktemp("alone"), [(7, *rest) for _, *rest in STACKS])


def report(*options, **run_options):
    return unspool("report", *options, **run_options)


def as_json(*options):
    return json.loads(report("--json", *options).stdout)


def weights(*options):
    return [(row["name"], row["self"], row["total"]) for row in as_json(*options)["rows"]]


def rows_of(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def test_self_and_total_count_a_recursion_once(alone):
    found = as_json(*alone)
    assert (found["unit"], found["total"], found["samples"]) == ("count", 1000, 14)
    assert weights(*alone)[:3] == [("lex", 700, 700), ("walk", 150, 350), ("parse", 50, 450)]
    assert weights(*alone)[-1] == ("main", 0, 1000)
    assert len(found["rows"]) == len(NAMES)
    assert weights(*alone, "--weight", "count")[:2] == [("lex", 7, 7), ("parse", 1, 5)]


def test_a_pipe_gets_every_row_uncut(alone):
    lines = report(*alone).stdout.splitlines()
    assert lines[:3] == [
        "# faults: 1000 in 14 samples",
        "#  Self%  Self   Total%  Total  Module      Function",
        "  70.00%   700   70.00%    700  perf-7.map  lex",
    ]
    assert {line[44:] for line in lines[2:]} == {*NAMES[:-1], "evil?[2J???"}


@pytest.mark.parametrize("key", ["thread", "pid", "comm", "program"])
def test_by_thread(made, key):
    assert weights(*made, "--sort", key) == [("compiler", 800, 800), ("link?er", 200, 200)]


def test_keys_combine(made):
    rows = as_json(*made, "-s", "tid,sym", "--symbols", "lex,main")["rows"]
    assert [
        (row["tid"], row["thread"], row["name"], row["self"], row["total"]) for row in rows
    ] == [
        (7, "compiler", "lex", 600, 600),
        (8, "link?er", "lex", 100, 100),
        (7, "compiler", "main", 0, 800),
        (8, "link?er", "main", 0, 200),
    ]
    assert rows_of(report(*made, "--sort=comm,dso").stdout) == [
        ["80.00%", "800", "80.00%", "800", "compiler", "perf-7.map"],
        ["20.00%", "200", "20.00%", "200", "link?er", "perf-8.map"],
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--stdio --no-children -g none --percent-limit 15", "70.00% 700 lex|15.00% 150 walk"),
        (
            "--children --percent-limit=70%",
            "100.00% 1000 0.00% 0 main|70.00% 700 70.00% 700 lex",
        ),
        ("-s total --stdio-color never --limit 1 -q -f", "100.00% 1000 0.00% 0 main"),
        ("-n --no-children --call-graph=none --header --limit 1", "70.00% 700 7 lex"),
        ("-F overhead,sample,symbol --no-children -S walk,main", "15.00% 150 1 walk"),
        ("--no-children --stdio-color=never --show-total-period -d nothing", ""),
    ],
)
def test_perfs_spellings(alone, options, expected):
    done = report(*alone, *options.split())
    rows = [" ".join(row).replace("perf-7.map ", "") for row in rows_of(done.stdout)]
    assert "|".join(rows) == expected
    assert "warning" not in done.stderr


@pytest.mark.parametrize(("option", "name"), [("--dsos", "perf-7.map"), ("--symbols", "walk")])
def test_part_of_a_name_leaves_no_row_and_says_why(alone, option, name):
    assert "take whole names" in report(*alone, option, name[:-1]).stderr
    assert "take whole names" not in report(*alone, option, name).stderr


def test_a_separator_is_only_between_fields(alone):
    lines = report(*alone, "-t", ",").stdout.splitlines()
    assert lines[2] == "70.00%,700,70.00%,700,perf-7.map,lex"
    assert {line.count(",") for line in lines[1:]} == {5}


def test_a_request_for_trees_is_answered(alone):
    assert "--function NAME" in report(*alone, "-g", "graph,0.5,caller").stderr


def test_callers_and_callees(alone):
    assert [
        (row[2], row[4], row[1]) for row in rows_of(report(*alone, "--function", "walk").stdout)
    ] == [
        ("caller", "main", "350"),
        ("caller", "walk", "350"),
        ("total", "walk", "350"),
        ("self", "walk", "150"),
        ("callee", "walk", "350"),
        ("callee", "lex", "200"),
    ]
    (row,) = as_json(*alone, "--function", "lex")["rows"]
    assert (row["name"], row["self"], row["callees"]) == ("lex", 700, [])
    callers = [(call["name"], call["weight"]) for call in row["callers"]]
    assert callers == [("parse", 400), ("walk", 200), ("main", 100)]


@pytest.mark.parametrize(
    ("typed", "index"), [("insert", 4), ("::erase", 5), ("PARS", 1), ("終", 7)]
)
def test_a_part_of_a_name_is_enough(alone, typed, index):
    assert weights(*alone, "--function", typed)[0][0] == NAMES[index]


def test_an_ambiguous_or_unknown_name(made, alone):
    def refusal(recording, name):
        done = report(*recording, "-q", "--function", name, status=1)
        assert done.stdout == ""
        return done.stderr.splitlines()

    said = refusal(alone, "Table")
    assert said[0] == "unspool: 'Table' could be 3 functions; give more of its name:"
    assert {line.split(maxsplit=2)[2] for line in said[2:]} == set(NAMES[4:7])
    said = refusal(made, "lex")
    assert "--dsos" in said[0] and [line.split()[0] for line in said[2:]] == ["60.00%", "10.00%"]
    assert weights(*made, "--function", "lex", "--dsos", "perf-8.map") == [("lex", 100, 100)]
    said = refusal(alone, "parze")
    assert "no sample has a function 'parze'" in said[0]
    assert [line.split()[-1] for line in said[2:]] == ["parse"]
    assert len(refusal(alone, "nothing\x1b")) == 1
    assert "no lines are known of lex" in report(*alone, "--source", "lex", status=1).stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--sort parent", "the key 'parent' is not supported"),
        ("--percent-limit nan", "takes a percentage"),
        ("--percent-limit 101", "at most 100"),
        ("--limit -1", "--limit takes a number"),
        ("--function a --source b", "not both"),
        ("--function a -s thread", "--sort"),
        ("--function=", "empty"),
        ("--event nothing", "no event 'nothing', only faults"),
    ],
)
def test_wrong_usage(alone, options, named):
    assert named in report(*alone, *options.split(), status=2).stderr


def test_no_samples_and_a_full_disk(tmp_path, alone):
    empty = Recording().save(tmp_path)
    assert as_json("-i", empty)["rows"] == rows_of(report("-i", empty).stdout) == []
    with open("/dev/full", "w") as full:
        assert "No space left" in report(*alone, stdout=full, status=1).stderr


def test_reading_and_shaping_options_apply(made, alone):
    assert as_json(*made, "--pid", "8")["total"] == 200
    assert as_json(*made, "-c", "compiler")["total"] == 800
    assert weights(*alone, "--focus", "^walk$") == [
        ("lex", 200, 200),
        ("walk", 150, 350),
        ("main", 0, 350),
    ]
    assert weights(*alone, "--hide", "lex")[:2] == [("parse", 450, 450), ("walk", 350, 350)]
    (row,) = as_json(*alone, "--fold-recursion", "--function", "walk")["rows"]
    assert [call["name"] for call in row["callers"]] == ["main"]
    assert not any("pair" in name for name, *_ in weights(*alone, "--short-names"))
    assert ("compiler", 0, 800) in weights(*made, "--by-program")


# ---- On a terminal ----


@pytest.mark.parametrize("columns", [12, 30, 51, 80, 81, 200])
@pytest.mark.parametrize("options", ["", "--function main", "-n -s program,thread,line"])
def test_no_line_is_wider_than_the_terminal(alone, columns, options):
    lines = on_terminal("report", *alone, *options.split(), columns=columns)
    assert len(lines) > 10 and max(map(width_of, lines)) <= columns
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("columns", [50, 80, 81])
def test_a_cut_name_keeps_what_tells_it_apart(alone, columns):
    cut = [line for line in on_terminal("report", *alone, columns=columns) if "…" in line]
    for pattern in ("spa.*….*::insert", "spa.*….*::erase", "::sort<.*….*Descending>", "漢.*….*終"):
        (line,) = (line for line in cut if re.search(f"{pattern}$", line))
        assert width_of(line) >= columns - 1


def test_a_terminal_gets_the_rows_that_fit(tmp_path):
    made = Recording()
    for number in range(50):
        made.map(0x10000 * (number + 1), 0x1000, f"/missing/{number}")
        made.sample(0x10000 * (number + 1))
    path = made.save(tmp_path)
    lines = on_terminal("report", "-i", path, rows=30)
    assert (len(lines), lines[-1]) == (23, "30 more; --limit 0 shows all")
    assert len(on_terminal("report", "-i", path, "--limit", "0")) == 52
    assert on_terminal("report", "-i", path, "--stdio") == report("-i", path).stdout.splitlines()


def test_times_are_scaled(tmp_path):
    periods = [1, 999, 1001, 999_499, 999_500, 9_995_000, 12_345_678_901, 7_200_000_000_000]
    made = Recording(events=["cpu-clock"])
    for number, period in enumerate(periods):
        made.sample(0x1000, pid=10 + number, period=period)
    rows = rows_of(report("-i", made.save(tmp_path), "-s", "thread").stdout)[::-1]
    assert [row[1] for row in rows] == [
        "1ns",
        "999ns",
        "1.00us",
        "999us",
        "1.00ms",
        "10.0ms",
        "12.3s",
        "7200s",
    ]
    assert rows[0][0] == "0.01%"


def test_bytes_are_scaled(tmp_path):
    sizes = [1, 999, 1001, 1536, 10 << 20, 1023 << 20, 5 << 40]
    made = Recording(events=["alloc-bytes"])
    for number, size in enumerate(sizes):
        made.sample(0x1000, pid=10 + number, period=size)
    path = made.save(tmp_path)
    assert as_json("-i", path)["unit"] == "bytes"
    rows = rows_of(report("-i", path, "-s", "thread").stdout)[::-1]
    assert " ".join(row[1] for row in rows) == "1B 999B 0.98KiB 1.50KiB 10.0MiB 1.00GiB 5.00TiB"


# ---- Real recordings ----


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """Its source is a copy with CRLF and tabs, in a folder with a space."""
    folder = tmp_path_factory.mktemp("known shares")
    text = (PROGRAMS / "known_shares.c").read_text().replace("    ", "\t")
    (folder / "shares.c").write_text(text, newline="\r\n")
    run("gcc", "-O0", "-g", folder / "shares.c", "-o", folder / "shares")
    return record(folder, folder / "shares", options=f"{DWARF} -e page-faults:u -c 1")


def test_by_line_and_module(faults):
    def line(text):
        return line_of(PROGRAMS / "known_shares.c", text)

    # Besides its pages, a function may fault on its stack or on the program's data.
    rows = as_json("-i", faults, "--sort", "line")["rows"]
    found = {row["line"]: row for row in rows if row["file"] == str(faults.parent / "shares.c")}
    assert (found[line("leaf's line")]["self"], found[line("leaf's line")]["name"]) == (95, "touch")
    assert found[line("own line")]["self"] == found[line("own line")]["total"] == 5
    assert found[line("first call")]["total"] - 25 in (0, 1)
    assert found[line("second call")]["total"] - 40 in (0, 1)

    by_function, by_module = Counter(), Counter()
    for row in as_json("-i", faults)["rows"]:
        by_function[row["module"]] += row["self"]
    for row in as_json("-i", faults, "--sort", "module")["rows"]:
        by_module[row["module"]] += row["self"]
    assert by_module == by_function and by_module[str(faults.parent / "shares")] >= 100


def test_source_with_weights(faults):
    done = report("-i", faults, "--source", "work")
    assert "warning" not in done.stderr and done.stdout.replace("\n", "").isprintable()
    number = line_of(PROGRAMS / "known_shares.c", "own line")
    assert re.search(rf"% +5 +\S+% +5 +{number}  {' ' * 16}\*next_page = 1; ", done.stdout)
    assert re.search(rf"(?m)^ +{number - 1}  {' ' * 8}for \(int i", done.stdout)
    assert "touch(int" not in done.stdout
    rows = as_json("-i", faults, "--source", "work")["rows"]
    assert [row["self"] for row in rows if row["line"] == number] == [5]


def test_a_source_that_is_edited_or_gone(faults, tmp_path):
    source = faults.parent / "shares.c"
    kept = shutil.copy2(source, tmp_path)
    try:
        os.utime(source, (2**32, 2**32))
        assert "lines may have moved" in report("-i", faults, "--source", "work").stderr
        source.unlink()
        done = report("-i", faults, "--source", "touch")
        assert f"{source}: No such file" in done.stderr
        assert re.search(r"% +95 +\S+% +95 +\d+\n", done.stdout)
    finally:
        shutil.copy2(kept, source)


@pytest.fixture(scope="module")
def stored(tmp_path_factory, subject):
    folder = tmp_path_factory.mktemp("stored")
    command = f"{subject} deep 0.1; {subject} recursion 0.1; {subject} threads one two"
    raw = record(folder, "sh", "-c", command, options=f"{DWARF} -e cpu-clock:u")
    unspool("export", "-i", raw, "-o", folder / "stored.data")
    return folder / "stored.data"


def test_the_same_as_folded_stacks(stored):
    own, total = Counter(), Counter()
    for stack, weight in folded(stored).items():
        frames = stack.split(";")[1:]
        own[frames[-1]] += weight
        total.update(dict.fromkeys(frames, weight))
    assert {name for name, *_ in weights("-i", stored)} == total.keys()
    ours = weights_by_name(stored)
    assert ours == {name: (own[name], total[name]) for name in ours}


def weights_by_name(path, *options):
    """Leaves out the names that two modules have, as other tools may add those up."""
    rows = weights("-i", path, *options)
    counts = Counter(name for name, *_ in rows)
    return {name: (own, total) for name, own, total in rows if counts[name] == 1}


@pytest.mark.slow
def test_the_same_as_perf_report(stored, subject):
    options = [
        "--stdio",
        "--children",
        "-g",
        "none",
        "--no-inline",
        "--max-stack",
        "9999",
        "-t",
        "|",
    ]
    fields = ["-F", "overhead_children,period,dso,sym"]
    theirs = {}
    for line in run("perf", "report", "-i", stored, *options, *fields).stdout.splitlines():
        if line.strip() and not line.startswith("#"):
            share, period, module, name = (field.strip() for field in line.split("|"))
            if module == subject.name and not name.startswith("[.] 0x"):
                theirs[name.removeprefix("[.] ")] = (int(period), float(share.rstrip("%")))
    found = as_json("-i", stored, "--no-inline", "--dsos", subject.name)
    ours = {row["name"]: row for row in found["rows"]}
    # perf misnames the caller of a function that never returns, so such callers are left out.
    for name in ("leaf", "inner", "outer", "descend", "worker", "main"):
        own, share = theirs[name]
        assert ours[name]["self"] == own
        assert 100 * ours[name]["total"] / found["total"] == pytest.approx(share, abs=0.0051)


@pytest.mark.slow
def test_the_same_as_pprof(stored, tmp_path):
    unspool("export", "-i", stored, "-o", tmp_path / "out.pb.gz")
    options = ["-top", "-unit=ns", "-nodefraction=0", "-symbolize=none", tmp_path / "out.pb.gz"]
    text = run("/usr/lib/go-1.19/bin/go", "tool", "pprof", *options).stdout
    rows = re.findall(
        r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)ns +\S+% +(.*?)(?: \(\S*inline\))?$", text
    )
    theirs = {name: (int(own), int(total)) for own, total, name in rows}
    ours = weights_by_name(stored)
    assert {"leaf", "main"} <= ours.keys()
    assert {name: theirs[name] for name in ours} == ours


@pytest.mark.parametrize("output", ["perf.data", "out.html"])
def test_record_ends_with_the_top_rows_only_on_a_terminal(in_own_folder, tmp_path, output):
    program = compile_program(tmp_path, "known_shares.c", "gcc -O0 -g")
    command = [
        "record",
        "-e",
        "page-faults:u",
        "-c",
        "1",
        "--call-graph=dwarf,2048",
        "-o",
        output,
        program,
    ]
    lines = on_terminal(*command, streams=["stderr"])
    assert lines[-8] == f"unspool: wrote {output}"
    assert lines[-6].split() == ["Self%", "Self", "Total%", "Total", "Module", "Function"]
    assert re.fullmatch(r" *\S+% +9[5-7] .* known_shares +touch", lines[-5])
    assert "Self%" not in unspool(*command).stderr
    assert on_terminal("record", "-q", *command[1:], streams=["stderr"]) == []
