"""A profiler that lasts: its memory, and its names once binaries have been evicted."""

import os
import random
import re
from collections import Counter

import perf_data as data
import pytest
from machine import JIT, Machine
from perf_data import words
from profiles import TOOLS, parse_profiles, profiles
from support import run


def mostly_popular(count, binary_count):
    """Three of four processes run a popular binary. The others go through all of them in turn."""
    choose = random.Random(1).randrange
    return [choose(20) if i % 4 else i // 4 % binary_count for i in range(count)]


def check_stacks(found, numbers, step):
    assert [p.sample_count for p in found] == [step] * (len(numbers) // step) + [0]
    for first, profile in zip(range(0, len(numbers), step), found, strict=False):
        expected = Counter(f"work_{number:04}" for number in numbers[first : first + step])
        assert {f.name: f.callers for f in profile.functions if f.self} == {
            name: [("_start", count)] for name, count in expected.items()
        }


@pytest.mark.slow
@pytest.mark.unsanitized(reason="it asks glibc's allocator how much heap is in use")
def test_memory_is_flat_and_within_the_budget(tmp_path):
    budget, numbers = 48 << 20, mostly_popular(100_000, 2000)
    machine = Machine(tmp_path, 2000)
    options = ["-j1", "-n1000", "-r"]
    fixed_cost = max(p.most_heap for p in profiles(machine.run_processes([0] * 5000), *options))
    machine.records.clear()
    path = machine.run_processes(numbers)

    found = profiles(path, *options, "-b", budget)
    check_stacks(found, numbers, 1000)
    heaps = [profile.most_heap for profile in found]
    assert max(heaps) < fixed_cost + budget
    assert max(heaps[75:]) < max(heaps[50:75]) + (256 << 10)
    unbounded = profiles(path, *options, "-b", 1 << 40)
    assert max(profile.most_heap for profile in unbounded) > fixed_cost + budget


@pytest.mark.threads
@pytest.mark.parametrize("resetting", [["-r", "-n500"], []])
def test_names_are_right_after_evictions_on_many_threads(tmp_path, resetting):
    numbers = mostly_popular(2000, 100)
    path = Machine(tmp_path, 100).run_processes(numbers)
    found = profiles(path, "-j4", "-b", 1 << 20, *resetting)
    if resetting:
        check_stacks(found, numbers, 500)
    else:
        assert found[0].functions == profiles(path)[0].functions


@pytest.mark.threads
def test_a_living_process_keeps_its_file_and_its_generated_code(tmp_path):
    """It sleeps through evictions, and its binary can be opened only once."""
    machine = Machine(tmp_path, 100)
    machine.start_process(10, 99)
    (tmp_path / "perf-10.map").write_text(f"{JIT:x} 100 generated\n")
    for _ in range(2):
        machine.take_sample(10)
        machine.sample(JIT, pid=10, more=words(0, 0))
        path = machine.run_processes(mostly_popular(2000, 99))
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "-e", "trace=openat", "-o", trace]
    traceable = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # The leak checker uses ptrace too.
    done = run(*strace, TOOLS / "print_profiles", "-b", 1 << 20, path, env=traceable)
    weights = {f.name: f.self for f in parse_profiles(done.stdout)[0].functions}
    assert (weights["work_0099"], weights["generated"]) == (2, 2)
    opened = trace.read_text()
    assert opened.count(f'"{tmp_path}/99"') == 1 < opened.count(f'"{tmp_path}/50"')


def test_a_budget_that_is_too_small_is_pointed_out_once(tmp_path):
    machine = Machine(tmp_path, 1)
    machine.start_process(11, 0)
    for _ in range(1000):
        machine.take_sample(11)
    done = run(TOOLS / "print_profiles", "-b1024", "-j1", machine.save(tmp_path))
    assert done.stderr.count("over the budget of 1 KB") == 1
    assert parse_profiles(done.stdout)[0].functions[0][::2] == (
        "work_0000",
        1000,
        [("_start", 1000)],
    )


def test_each_reset_gives_the_losses_and_warnings_of_its_interval(tmp_path):
    machine = Machine(tmp_path, 0)
    for number, lost in [(0, 3), (0, 0), (1, 4)]:
        machine.start_process(11, number)
        if lost:
            machine.add(data.LOST, words(1, lost))
        machine.take_sample(11)
    done = run(TOOLS / "print_profiles", "-n1", "-r", machine.save(tmp_path))
    assert [profile.lost_count for profile in parse_profiles(done.stdout)] == [3, 0, 4, 0]
    subjects = re.findall(rf"(?m)dropped \d+ records|^{tmp_path}/\d", done.stderr)
    assert subjects == ["dropped 3 records", f"{tmp_path}/0", "dropped 4 records", f"{tmp_path}/1"]
