"""record --alloc: that the weights are right, with every allocator and in every output."""

import gzip
import os
import re
from pathlib import Path

import pytest
from heaps import (
    EVENTS,
    EXACTLY,
    OF_FAMILY,
    PRELOADED,
    START,
    allocator,
    by_event,
    heap_program,
    record_all,
    stacks,
    under,
)
from recordings import need_sampling, parse_folded
from support import compile_program, run, unspool

OPERATORS = {
    "by_new": 2001,
    "by_new_array": 2002,
    "by_nothrow_new": 2003,
    "by_aligned_new": 2048,
    "by_aligned_nothrow_new_array": 4096,
}
ALLOCATORS = {
    "libjemalloc.so.2": ["mallocx", "dallocx"],
    "libtcmalloc_minimal.so.4": ["tc_malloc", "tc_free"],
    "libmimalloc.so.2": ["mi_malloc", "mi_free"],
}


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check_operators():
    found = by_event(OPERATORS)
    assert {name: found[name][:3] for name in OPERATORS} == {
        name: (3 * size, 3, size) for name, size in OPERATORS.items()
    }


def test_the_malloc_family(tmp_path):
    done = record_all(heap_program(tmp_path, "family.c"))
    assert by_event(OF_FAMILY) == OF_FAMILY
    assert stacks("alloc-bytes")[f"family;{START};main;by_calloc"] == 3006
    assert "100.0% of" in done.stderr and "warning" not in done.stderr
    assert (
        "alloc-bytes 5.17MiB, alloc-count 35, live-bytes 399KiB, peak-bytes 5.16MiB" in done.stderr
    )


@pytest.mark.slow
def test_the_operators_of_cpp_and_their_exceptions(tmp_path):
    record_all(heap_program(tmp_path, "operators.cpp", "g++ -O2 -std=c++17"))
    check_operators()


@pytest.mark.slow
def test_cpp_that_a_c_program_loads_privately(tmp_path):
    plugin = heap_program(tmp_path, "operators.cpp", "g++ -O2 -std=c++17 -shared -fPIC")
    record_all(heap_program(tmp_path, "lives.c"), "plugins", plugin)
    check_operators()


@pytest.mark.slow
def test_rusts_default_allocator(tmp_path):
    record_all(heap_program(tmp_path, "vectors.rs", "rustc -O"))
    assert by_event(["leak_three"])["leak_three"][:3] == (3252048, 4, 3202048)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALLOCATORS)
@pytest.mark.parametrize("way", ["linked", "preloaded", "put first"])
def test_other_allocators(tmp_path, name, way):
    """A script may put the allocator before whatever is in LD_PRELOAD, which would hide ours."""
    path = allocator(name)
    programs = [
        heap_program(tmp_path, "family.c"),
        heap_program(tmp_path, "operators.cpp", "g++ -O2 -std=c++17"),
    ]
    script = f"./family && ./operators {' '.join(ALLOCATORS[name])}"
    command = ["sh", "-c", script]
    if way == "linked":
        for program in programs:
            run("patchelf", "--add-needed", path, program)
    elif way == "preloaded":
        command = ["env", f"LD_PRELOAD={path}", *command]
    else:
        command = ["sh", "-c", f"export LD_PRELOAD={path}:$LD_PRELOAD; {script}"]
    assert "not seen" not in record_all(*command).stderr
    check_operators()
    found = by_event([*OF_FAMILY, "by_own_function"])
    assert found.pop("by_own_function")[:3] == (6000, 2, 3000)
    assert {site: found[site][:3] for site in found} == {
        site: weights[:3] for site, weights in OF_FAMILY.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("functions", ALLOCATORS.values())
def test_an_absent_allocators_functions_work_for_a_program_that_finds_them(tmp_path, functions):
    record_all(heap_program(tmp_path, "operators.cpp", "g++ -O2 -std=c++17"), *functions)
    assert by_event(["by_own_function"])["by_own_function"][:3] == (6000, 2, 3000)


@pytest.mark.slow
def test_samples_of_mixed_sizes_are_scaled_each_by_its_own_chance(tmp_path):
    """At this interval, 10% is eight standard errors or more."""
    options = ["--alloc", "--alloc-interval=12000", "-N"]
    done = unspool("record", *options, "--", heap_program(tmp_path, "mixed.c"))
    truth = {name: list(map(int, row)) for name, *row in map(str.split, done.stdout.splitlines())}
    found = by_event(truth)
    for name, (allocated, _, live, peak) in truth.items():
        assert allocated > 100e6
        assert found[name][0] == pytest.approx(allocated, rel=0.1)
        assert found[name][2] == pytest.approx(live, rel=0.1)
        assert found[name][3] == pytest.approx(peak, rel=0.1, abs=13000)  # One brief block.


@pytest.mark.slow
@pytest.mark.parametrize("interval", [2, 7, 100])
def test_counts_are_scaled_too(tmp_path, interval):
    program = heap_program(tmp_path, "lives.c")
    count = 2000 * interval
    unspool("record", "--alloc", f"--alloc-interval={interval}", "-N", program, "churn", count)
    assert by_event(["churn"])["churn"][:3] == pytest.approx((10 * count, count, 0), rel=0.05)


@pytest.mark.slow
def test_an_interval_of_1_equals_heaptrack(tmp_path):
    program = heap_program(tmp_path, "family.c")
    run("heaptrack", "-o", "theirs", program)
    record_all(program)
    # heaptrack takes a failed realloc() for a free, and does not hook memalign().
    sites = set(OF_FAMILY) - {"to_be_kept", "by_memalign"}
    for event, cost in zip(EVENTS[1:], ["allocations", "leaked", "peak"], strict=True):
        theirs = next(Path().glob("theirs.*"))
        run("heaptrack_print", theirs, "--flamegraph-cost-type", cost, "-F", "folded")
        lines = [line.rsplit(" ", 1) for line in Path("folded").read_text().splitlines()]
        ours = stacks(event)
        assert {site: under(ours, site) for site in sites} == {
            site: sum(int(weight) for stack, weight in lines if re.search(rf";{site}\b", stack))
            for site in sites
        }


@pytest.mark.parametrize("event", [None, *EVENTS])
def test_record_picks_an_event_as_export_does(tmp_path, event):
    chosen = ["--event", event] if event else []
    done = record_all(heap_program(tmp_path, "family.c"), options=[*chosen, "-o", "out.folded"])
    weights = parse_folded(Path("out.folded").read_text())
    column = EVENTS.index(event or "alloc-bytes")
    assert {site: under(weights, site) for site in OF_FAMILY} == {
        site: row[column] for site, row in OF_FAMILY.items()
    }
    assert "warning" not in done.stderr
    assert sorted(os.listdir()) == ["family", "out.folded"]


def test_outputs_have_the_unit_and_the_page_has_every_event(tmp_path):
    record_all(heap_program(tmp_path, "family.c"), options=["-e", "live-bytes", "-z"])
    unspool("export", "-o", "out.pb.gz", "--event", "peak-bytes")
    assert b"\x05bytes" in gzip.decompress(Path("out.pb.gz").read_bytes())
    unspool("export", "-o", "out.html")
    assert all(f'"{event}"' in Path("out.html").read_text() for event in EVENTS)


def test_it_needs_no_perf_events(tmp_path):
    refusing = compile_program(tmp_path, "no_sampling.c")
    program = heap_program(tmp_path, "family.c")
    run(refusing, PRELOADED.parent / "unspool", "record", *EXACTLY, program)
    assert by_event(OF_FAMILY) == OF_FAMILY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "event"),
    [("-e cpu-clock:u", "cpu-clock"), ("-F 999 --all-user", "cpu-clock"), ("--wall", "wall")],
)
def test_together_with_the_processor(tmp_path, source, options, event):
    need_sampling()
    heap_program(tmp_path, "family.c")
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done; ./family"
    done = unspool("record", "--alloc", "-N", source, *options.split(), "--", "sh", "-c", script)
    assert "sampled through" in done.stderr and "too late" not in done.stderr
    assert stacks("peak-bytes")[f"family;{START};main;at_the_peak"] == 5000000
    assert any(stack.startswith("sh;") for stack in stacks(event))


def test_the_library_needs_only_libc_and_exports_only_hooks():
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", PRELOADED).stdout)
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]
    hooks = (
        r"_Z(nw|na|dl|da)\w+|(mi|tc)_\w+|\w*alloc\w*|\w*memalign|free\w*|f?exec\w+|posix_spawnp?"
    )
    others = {"system", "popen", "_exit", "__asan_default_options"}
    symbols = run("nm", "-D", "--defined-only", "-j", PRELOADED).stdout.split()
    assert {name for name in symbols if not re.fullmatch(hooks, name)} == others
    assert not [name for name in symbols if name.startswith(("us_", "unspool_"))]
