"""unspool diff. Samples are drawn from a seeded generator, so that nothing is left to chance."""

import random
import re
from collections import Counter, namedtuple

import pytest
from named_stacks import folded_file, recording_of
from perf_data import Recording
from support import compile_program, run, symbol_address, unspool

pytestmark = pytest.mark.usefixtures("in_tmp_path")

Row = namedtuple("Row", "change percent share old new old_share new_share self verdict")
Outcome = namedtuple("Outcome", "status rows blamed stderr")
REGRESSED = 3
PERIOD = 1001001
JOBS = {"main;serve;parse": 40, "main;serve;plan": 30, "main;execute": 20, "main;reply": 10}
SHARED_HELPER = {f"{stack};spin": share for stack, share in JOBS.items()}


def diff(old, new, *options):
    done = unspool("diff", "--fail-over", "5", old, new, *options, status=None)
    assert done.returncode in (0, REGRESSED), done.stderr
    lines = [line.split(maxsplit=len(Row._fields)) for line in done.stdout.splitlines()[2:]]
    blamed = re.search("regressed: (.*), from ", done.stderr)
    assert bool(blamed) == (done.returncode == REGRESSED)
    rows = {line[-1]: Row(*line[:-1]) for line in lines}
    return Outcome(done.returncode, rows, blamed and blamed[1], done.stderr)


def diff_of(tmp_path, old, new, *options):
    paths = folded_file(tmp_path / "old.folded", old), folded_file(tmp_path / "new.folded", new)
    return diff(*paths, *options)


def diff_of_times(tmp_path, old, new, *options):
    """Each count is of samples at 999 Hz, which weigh nanoseconds."""
    return diff_of(tmp_path, scaled(old, PERIOD), scaled(new, PERIOD), *options)


def verdicts(outcome):
    return {name: row.verdict for name, row in outcome.rows.items()}


def sampled(rng, shares, count):
    return Counter(rng.choices(list(shares), list(shares.values()), k=round(count)))


def scaled(weights, factor):
    return {stack: round(weight * factor) for stack, weight in weights.items()}


def test_the_table(tmp_path):
    old = {"m;same": 4000, "m;grew;grew": 2000, "m;shrank": 3000, "m;gone": 1000}
    new = {"m;same": 4010, "m;grew;grew": 3500, "m;shrank": 2000, "m;fresh": 490}
    outcome = diff_of(tmp_path, old, new)
    assert [(name, " ".join(row)) for name, row in outcome.rows.items()] == [
        ("grew", "+1500 +15.00% +15.00 2000 3500 20.00% 35.00% +1500 FAILED"),
        ("shrank", "-1000 -10.00% -10.00 3000 2000 30.00% 20.00% -1000 shrank"),
        ("gone", "-1000 -10.00% -10.00 1000 0 10.00% 0.00% -1000 shrank"),
        ("fresh", "+490 +4.90% +4.90 0 490 0.00% 4.90% +490 grew"),
        ("same", "+10 +0.10% +0.10 4000 4010 40.00% 40.10% +10 noise"),
        ("m", "0 0.00% +0.00 10000 10000 100.00% 100.00% 0 noise"),
    ]
    assert "FAILED" not in unspool("diff", "old.folded", "new.folded").stdout


@pytest.mark.parametrize(("limit", "status"), [("9.9", REGRESSED), ("10", 0), ("10.1%", 0)])
def test_the_limit_is_a_share_of_the_old_total(tmp_path, limit, status):
    old = {"m;a": 20000, "m;b": 80000}
    assert diff_of(tmp_path, old, old | {"m;a": 30000}, "--fail-over", limit).status == status


@pytest.mark.parametrize("shares", [JOBS, SHARED_HELPER], ids=["leaves", "shared helper"])
@pytest.mark.slow
def test_on_a_noisy_machine_only_a_slower_function_fails(tmp_path, shares):
    rng = random.Random(17)
    for pair in range(20):
        old = sampled(rng, shares, 5000)
        assert (
            diff_of_times(
                tmp_path, old, sampled(rng, shares, 5000 * rng.uniform(0.88, 1.12))
            ).status
            == 0
        )
        stack = list(shares)[pair % len(shares)]
        slower = sampled(rng, shares | {stack: shares[stack] + 10}, 5500 * rng.uniform(0.95, 1.12))
        assert (
            diff_of_times(tmp_path, old, slower).blamed
            == stack.removesuffix(";spin").split(";")[-1]
        )


@pytest.mark.slow
def test_among_thousands_of_functions_chance_seldom_makes_any_stand_out(tmp_path):
    rng = random.Random(4)
    shares = {f"main;part{i % 40};f{i}": 1 / (10 + i) for i in range(3000)}
    outcomes = [
        diff_of(tmp_path, sampled(rng, shares, 30000), sampled(rng, shares, 30000))
        for _ in range(10)
    ]
    assert sum(set(verdicts(outcome).values()) != {"noise"} for outcome in outcomes) <= 1


def test_few_samples_prove_nothing_and_the_gate_says_so(tmp_path):
    outcome = diff_of(tmp_path, {"m;a": 10, "m;b": 10}, {"m;a": 16, "m;b": 10})
    assert (outcome.status, outcome.rows["a"].verdict) == (0, "noise")
    assert "sampling could explain that" in outcome.stderr


def test_drift_excuses_only_even_and_modest_growth(tmp_path):
    old = scaled(JOBS, 1000)
    even = diff_of_times(tmp_path, old, scaled(old, 1.12))
    assert (even.status, set(verdicts(even).values())) == (0, {"drift"})
    assert "slower machine" in even.stderr
    assert diff_of_times(tmp_path, old, scaled(old, 1.5)).status == REGRESSED
    assert diff_of_times(tmp_path, {"m;only": 10000}, {"m;only": 11000}).blamed == "only"

    many = {f"m;f{i}": 10000 for i in range(10)}
    assert diff_of_times(tmp_path, many, many | {f"m;f{i}": 13000 for i in range(3)}).blamed == "m"


def test_a_dominant_function_sets_no_pace(tmp_path):
    old = {"m;hot": 80000, "m;cold": 20000}
    outcome = diff_of_times(tmp_path, old, old | {"m;hot": 90000})
    assert verdicts(outcome) == {"hot": "FAILED", "m": "grew", "cold": "noise"}


@pytest.mark.parametrize("share", [60, 75, 85, 89, 95])
def test_drift_in_a_function_with_little_beside_it(tmp_path, share):
    """Here the few samples beside it did not grow, by chance."""
    inner = {"m;work;a": 11 * share, "m;work;b": 6 * share, "m;work;c": 3 * share}
    old = inner | {"m;rest": 20 * (100 - share)}
    assert diff_of_times(tmp_path, old, old | scaled(inner, 1.08)).status == 0
    assert diff_of_times(tmp_path, old, old | {"m;work;b": 6 * share + 200}).blamed == "b"


def test_speeding_up_the_rest_blames_nobody(tmp_path):
    old = scaled(JOBS, 1000)
    assert diff_of_times(tmp_path, old, scaled(old, 0.5) | {"main;reply": 10000}).status == 0


@pytest.mark.parametrize("unit", [100, 1000, 10**5, 10**6, 10**8])
@pytest.mark.parametrize(
    ("new", "blamed"),
    [
        ({}, None),
        ({"m;a": 62}, None),
        ({"m;a": 70}, "a"),
        ({"m;b": 30}, "b"),
        ({"m;fresh": 10}, "fresh"),
        ({"m;a": 66, "m;b": 22, "m;c": 11}, "m"),
        ({"m;a": 50, "m;b": 30}, "b"),
    ],
)
def test_plain_counts_are_judged_as_they_stand(tmp_path, unit, new, blamed):
    old = {"m;a": 60, "m;b": 20, "m;c": 10}
    new = old | new
    assert diff_of(tmp_path, scaled(old, unit), scaled(new, unit)).blamed == blamed


def test_a_few_samples_at_a_round_rate_are_no_large_counts(tmp_path):
    old = {"app;_start;a": 6 * 10**6, "app;_start;b": 5 * 10**6}
    assert diff_of(tmp_path, old, old | {"app;_start;a": 9 * 10**6}).status == 0


def test_a_second_is_enough_to_judge_a_programs_only_hot_function(tmp_path):
    old = {"_start;start;main;hot": 995, "_start;start;main;print": 5}
    assert diff_of_times(tmp_path, old, old | {"_start;start;main;hot": 1095}).blamed == "hot"
    assert diff_of_times(tmp_path, old, old | {"_start;start;main;hot": 1055}).status == 0


def test_events_that_do_not_depend_on_the_machines_pace_get_no_drift(tmp_path):
    def status(event):
        old = recording_of(tmp_path / "old", scaled(JOBS, 50), event=event)
        return diff(old, recording_of(tmp_path / "new", scaled(JOBS, 56), event=event)).status

    assert (status("cycles"), status("instructions")) == (0, REGRESSED)


def test_the_function_to_blame_comes_before_its_thin_wrapper(tmp_path):
    old = {"m;wrap;work": 3000, "m;wrap": 20, "m;rest": 7000}
    assert diff_of(tmp_path, old, old | {"m;wrap;work": 4000, "m;wrap": 40}).blamed == "work"


def test_a_cut_is_no_function_to_blame(tmp_path):
    outcome = diff_of(tmp_path, {"m;f": 1000}, {"m;f": 500, "[cut: no rule];f": 500})
    assert (outcome.status, outcome.rows["[cut: no rule]"].verdict) == (0, "grew")
    assert outcome.stderr == ""


# ---- Units and rates ----


def test_recordings_at_different_rates(tmp_path):
    old = recording_of(tmp_path / "old", {"m;a": 4000, "m;b": 3980, "m;rare": 20}, 100)
    same = recording_of(tmp_path / "same", {"m;a": 46, "m;b": 34}, 10000)
    slower = recording_of(tmp_path / "slower", {"m;a": 400, "m;b": 800}, 1000)
    assert set(verdicts(diff(old, same)).values()) == {"noise"}
    assert diff(old, slower).blamed == "b"


def test_unlike_events_are_refused(tmp_path):
    cycles, user, faults = (
        recording_of(tmp_path / event, JOBS, event=event)
        for event in ("cycles", "cycles:u", "faults")
    )
    assert "cannot be compared" in unspool("diff", cycles, faults, status=1).stderr
    assert "is of cycles:u" in unspool("diff", cycles, user).stderr


@pytest.mark.parametrize("period", [1001001, 250000, 10101010])
def test_a_folded_file_of_nanoseconds_has_the_noise_of_its_samples(tmp_path, period):
    def verdict(old, new):
        pair = ({"m;a": count * period, "m;b": (old + 1) * period} for count in (old, new))
        return diff_of(tmp_path, *pair).rows["a"].verdict

    assert (verdict(2, 4), verdict(40, 50), verdict(4000, 5000)) == ("noise", "noise", "FAILED")


def test_weights_with_no_common_factor_get_a_guess_and_a_warning(tmp_path):
    rng = random.Random(2)
    old, new = ({f"m;f{i}": rng.randint(10**6, 3 * 10**6) for i in range(30)} for _ in range(2))
    outcome = diff_of(tmp_path, old, new)
    assert set(verdicts(outcome).values()) == {"noise"} and "noise is a guess" in outcome.stderr
    assert diff_of(tmp_path, old, new | {"m;f3": 10**8}).blamed == "f3"


@pytest.mark.parametrize("weight", ["period", "count"])
def test_a_recording_against_its_own_folded_stacks(tmp_path, weight):
    path = recording_of(tmp_path, scaled(JOBS, 20), 1001001)
    unspool("export", "-i", path, "--weight", weight, "-o", "own.folded")
    for pair in ((path, "own.folded"), ("own.folded", path)):
        outcome = diff(*pair)
        assert {row.change for row in outcome.rows.values()} == {"0"} and "app" not in outcome.rows
        assert ("same rate" in outcome.stderr) == (weight == "count")


# ---- Across builds ----


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("app-1.0;main;f", "app-1.1;main;f"),
        ("worker-1;start_thread;f", "worker-2;start_thread;f"),
        ("main;f.isra.0;g.cold", "main;f.constprop.3.isra.0;g"),
        ("main;f(int) [clone .part.0];g.llvm.123", "main;f(int);g.llvm.456"),
        ("main;a::f::h0123456789abcdef", "main;a::f::hfedcba9876543210"),
        ("main;memcpy@@GLIBC_2.14;fault_[k]", "main;memcpy;fault"),
        ("main;nanosleep@GLIBC_2.2.5", "main;nanosleep@@GLIBC_2.17"),
        ("<module> (a.py:9);work (a.py:3)", "<module> (a.py:11);work (a.py:5)"),
        ("main;JS:~work a.js:3:14", "main;JS:o*work a.js:4:14"),
        ("main;JS:^ a.js:3:1", "main;JS:*' a.js:9:5"),
        ("main;A$$Lambda/0x00007f0370000a08.run", "main;A$$Lambda/0x000000001f040210.run"),
        ("main;A$$Lambda$14/0x0000000800c01200.run", "main;A$$Lambda$15/0x0000000800c01408.run"),
        ("main;app+0x1200", "main;app+0x1240"),
        ("main;libz.so.1.2+0x30", "main;libz.so.1.3+0x90"),
    ],
)
def test_what_differs_between_builds_is_no_change(tmp_path, old, new):
    outcome = diff_of(tmp_path, {old: 5000}, {new: 5000})
    assert outcome.rows and {row.change for row in outcome.rows.values()} == {"0"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("JS:*work a.js:3:14", "JS:*work b.js:3:14"),
        ("JS:pen a.js:3:14", "JS:open a.js:3:14"),
        ("A$$Lambda/0x00007f0370000a08.run", "A$$Lambda/0x00007f0370000a08.get"),
    ],
)
def test_other_functions_of_a_runtime_stay_apart(tmp_path, old, new):
    outcome = diff_of(tmp_path, {f"main;{old}": 5000}, {f"main;{new}": 5000})
    assert sum(row.change != "0" for row in outcome.rows.values()) == 2


def test_a_stub_is_no_version_of_its_function(tmp_path):
    assert diff_of(tmp_path, {"m;f": 5000}, {"m;f": 5000, "m;f@plt": 900}).blamed == "f@plt"


def test_a_folded_file_that_never_told_unnamed_functions_apart(tmp_path):
    old = {f"main;app+{0x1000 + 16 * i:#x}": 25 for i in range(200)}
    assert diff_of(tmp_path, old, {"main;[app]": 5000}).rows["[app]"].change == "0"


def stripped_recording(folder, name, flags, counts):
    folder.mkdir()
    program = compile_program(folder, "four_jobs.c", f"gcc {flags}", name)
    starts = {job: symbol_address(program, job) for job in counts}
    run("strip", program)
    made = Recording()
    made.map(0x10000, program.stat().st_size, program)
    for job, count in counts.items():
        for _ in range(count):
            made.sample(0x10000 + starts[job])
    return made.save(folder), starts


@pytest.mark.slow
def test_unnamed_functions_are_told_apart_only_within_one_build(tmp_path):
    counts = {"parse": 1000, "plan": 1000}
    old, starts = stripped_recording(tmp_path / "old", "app", "-O2", counts)
    renamed, _ = stripped_recording(tmp_path / "renamed", "copy", "-O2", counts | {"plan": 1500})
    rebuilt, _ = stripped_recording(tmp_path / "rebuilt", "app", "-O1", counts)
    assert diff(old, renamed).blamed == f"copy+{starts['plan']:#x}"
    outcome = diff(old, rebuilt)
    assert verdicts(outcome) == {"[app]": "noise"} and "count as one" in outcome.stderr
    assert "app has other addresses in each profile" in outcome.stderr
    other, _ = stripped_recording(tmp_path / "other", "tool", "-O1", counts)
    outcome = diff(old, other)
    assert verdicts(outcome) == {"[unnamed code]": "noise"}
    assert "tool is in only one profile" in outcome.stderr


# ---- The command line ----


def test_shaping_applies_to_both(tmp_path):
    old = {"m;a;lock": 1000, "m;b": 5000}
    new = {"m;a;lock": 1200, "m;b": 9000}
    outcome = diff_of(tmp_path, old, new, "--focus", "^a$", "--hide", "lock")
    assert (outcome.blamed, set(outcome.rows), outcome.rows["a"].percent) == (
        "a",
        {"m", "a"},
        "+20.00%",
    )
    refusal = unspool("diff", "old.folded", "new.folded", "--focus=absent", status=1).stderr
    assert "leaves nothing" in refusal


def test_the_graph_is_written_even_if_the_gate_fails(tmp_path):
    assert diff_of(tmp_path, JOBS, scaled(JOBS, 50), "-o", "out.html").status == REGRESSED
    assert '"isDifference":true' in (tmp_path / "out.html").read_text()


def test_standard_input_and_an_empty_recording(tmp_path):
    old = folded_file(tmp_path / "old.folded", JOBS)
    assert "parse" in unspool("diff", old, "-", input=old.read_text()).stdout
    empty = recording_of(tmp_path, {})
    assert "no samples" in unspool("diff", "--fail-over=5", old, empty, status=1).stderr
    assert "would replace" in unspool("diff", old, old, "-o", old, "--format=svg", status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("a", "two profiles"),
        ("a b c", "two profiles"),
        ("- -", "only one"),
        ("a b --fail-over -1", "percentage"),
        ("a b --fail-over nan", "percentage"),
        ("a b --fail-over 5x", "percentage"),
        ("a b -o out.png", ".html or .svg"),
        ("a b -o out --format pprof", "html or svg"),
        ("a b --hide (", "bad pattern"),
    ],
)
def test_wrong_usage(arguments, problem):
    assert problem in unspool("diff", *arguments.split(), status=2).stderr
