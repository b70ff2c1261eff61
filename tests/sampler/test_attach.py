"""Attaching to processes whose threads and children come and go."""

import re
import statistics
from collections import Counter

import pytest
from live_targets import (
    IN_USER_CODE,
    PERF_EVENTS,
    comes_and_goes,
    counts_by,
    record_to_its_end,
    waiting,
)
from recordings import names, need_sampling, need_source, samples_of, script, stacks_ending_in
from support import IS_SANITIZED, unspool

from threads import await_states


@pytest.fixture
def program(tmp_path, monkeypatch):
    need_sampling()
    monkeypatch.chdir(tmp_path)
    return comes_and_goes(tmp_path)


@pytest.mark.slow
def test_a_chain_of_threads_is_never_missed_and_never_sampled_twice(program):
    options = [PERF_EVENTS, "-N", "--all-user", "--call-graph", "none", "-m", "16"]
    attachments = 20 if IS_SANITIZED else 100
    with waiting(program, "chain") as chain:
        for number in range(attachments):
            unspool("record", *options, "-p", chain.pid, "-o", f"{number}.data", program, "links")
    for number in range(attachments):
        lines = script(f"{number}.data", "-F", "comm,tid").stdout.splitlines()
        threads = Counter(tuple(line.split()) for line in lines)
        # Five threads lived wholly in the recording, for two periods each.
        assert len(threads) >= 3 and statistics.median_low(threads.values()) <= 2, threads
        assert list(threads)[-1][0] == program.name


@pytest.mark.slow
def test_through_bpf_each_thread_of_a_chain_gets_its_time(program):
    need_source("bpf")
    options = ["--source=bpf", "-N", "-F", "3989", "--call-graph", "none"]
    counts = []
    with waiting(program, "chain") as chain:
        for _ in range(20):
            unspool("record", *options, "-p", chain.pid, program, "links")
            counts.append(list(counts_by("tid").values())[1:-1])  # These lived wholly in it.
    assert all(len(inner) >= 3 for inner in counts)
    # Each thread works for 2 ms, and takes a little more to start the next and to exit.
    assert 0.0018 < statistics.median(map(statistics.median, counts)) / 3989 < 0.003


def test_processes_that_are_forked_meanwhile_have_their_mappings(program, source):
    with waiting(program, "forks") as parent:
        record_to_its_end(parent, source, *IN_USER_CODE, "--children", "-p", parent.pid)
        workers = {int(line) for line in parent.stdout}
    counts = counts_by("pid")
    assert workers <= set(counts)
    samples = samples_of("perf.data")
    [stack] = stacks_ending_in(samples, "work")
    assert stack[-4:] == ["main", "__libc_start_call_main", "__libc_start_main", "_start"]
    unnamed = sum(names(sample)[:1] == ["[unknown]"] for sample in samples)
    assert unnamed < min(counts[worker] for worker in workers)


def test_the_descendants_that_a_process_has_already(program, source):
    with waiting(program, "family") as master:
        messages = record_to_its_end(master, source, *IN_USER_CODE, "--children", "-p", master.pid)
    workers = {pid for pid, count in counts_by("pid").items() if count > 25}
    assert len(workers) == 2 and int(master.first_line) in workers
    assert [stack[:2] for stack in stacks_ending_in(samples_of("perf.data"), "work")] == [
        ["work", "main"]
    ]
    assert "--children" not in messages


@pytest.mark.parametrize("options", [IN_USER_CODE, ["--wall"]])
def test_an_idle_process_with_children_gets_a_hint(program, source, options):
    with waiting(program, "family") as master:
        await_states(master.pid, "S")
        for pid, hints in ((master.pid, ["1"]), (int(master.first_line), [])):
            messages = unspool("record", source, *options, "-p", pid, "sleep", "0.1").stderr
            assert re.findall(r"its (\d+) older child .* add --children", messages) == hints
