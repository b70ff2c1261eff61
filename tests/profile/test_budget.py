"""A profiler that lasts: its memory, and its names once binaries have been evicted."""

import os
import random
import shutil
import struct
from collections import Counter

import perf_data as data
import pytest
from perf_data import Recording, pack, padded, words
from profiles import TOOLS, parse_profiles, profiles
from recordings import names, samples_of
from support import compile_program, run, symbol_address

BASE, JIT, STACK = 0x400000, 0x7000_0000, 0x7FFF_0000
BLANK_ID = bytes(range(1, 21))
USER_STATE = 1 << 12 | 1 << 13
SP_AND_IP = 1 << 7 | 1 << 8
HAS_BUILD_ID, IS_EXEC = 1 << 14, 1 << 13


def build_id(number):
    return struct.pack("<I", number) + BLANK_ID[4:]


class Machine(Recording):
    """Short processes, each of which runs one of many builds of a program."""

    def __init__(self, folder, binary_count):
        super().__init__(events=())
        attribute = bytearray(data.attribute(more_fields=USER_STATE))
        struct.pack_into("<QI", attribute, 80, SP_AND_IP, 8)
        self.start += pack(data.ATTR, attribute + words(1))
        self.folder = folder
        flags = f"gcc -O1 -g -nostdlib -static -Wl,--build-id=0x{BLANK_ID.hex()}"
        template = compile_program(folder, "numbered.c", flags)
        self.leaf = symbol_address(template, "work_XXXX")
        listing = run("objdump", "--disassemble=_start", template).stdout
        self.caller = int(listing.split("call")[1].splitlines()[1].split(":")[0], 16)
        image = template.read_bytes()
        for number in range(binary_count):
            copy = image.replace(BLANK_ID, build_id(number)).replace(b"_XXXX", b"_%04d" % number)
            (folder / f"{number}").write_bytes(copy)

    def start_process(self, pid, number):
        self.task(data.FORK, pid, 1)
        self.name(f"job {pid}", pid, data.IN_USER | IS_EXEC)
        body = struct.pack("<ii", pid, pid) + words(BASE + 0x1000, 0x2000, 0x1000)
        body += struct.pack("<I20sII", 20, build_id(number), 5, 2)
        self.add(data.MMAP2, body + padded(f"{self.folder}/{number}"), data.IN_USER | HAS_BUILD_ID)
        if pid % 10 == 0:
            self.map(JIT, 0x1000, "//anon", pid=pid)

    def take_sample(self, pid):
        body = words(1, self.leaf) + struct.pack("<ii", pid, pid) + words(self.tick(), 1, 0)
        body += words(2, STACK, self.leaf, 8, self.caller, 8)
        self.records.append(pack(data.SAMPLE, body, data.IN_USER))

    def run_processes(self, numbers):
        for pid, number in enumerate(numbers, 5_000_000):  # Above any real pid.
            self.start_process(pid, number)
            self.take_sample(pid)
            self.task(data.EXIT, pid, 1)
            if pid % 100 == 0:
                self.end_round()
        return self.save(self.folder)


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


def test_one_build_id_under_two_paths_is_opened_once(tmp_path):
    machine = Machine(tmp_path, 1)
    other = tmp_path / "other"
    other.mkdir()
    shutil.copy(tmp_path / "0", other)
    for pid, machine.folder in enumerate([tmp_path, other, tmp_path], 11):
        machine.start_process(pid, 0)
        machine.take_sample(pid)
    path = machine.save(tmp_path)
    samples = samples_of(path, "--jobs=1")
    assert [names(sample) for sample in samples] == [["work_0000", "_start"]] * 3
    assert [{frame.module for frame in sample.frames} for sample in samples] == [
        {f"{folder}/0"} for folder in (tmp_path, other, tmp_path)
    ]
    (other / "0").write_text("It would be refused if it were opened.")
    assert samples_of(path) == samples
