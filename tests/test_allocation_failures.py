"""Each allocation of a command fails in turn: the output is unchanged, or a message says why."""

import os
import re

import pytest
from support import ROOT, compile_program, run, unspool

pytestmark = pytest.mark.slow  # A sanitizer's allocator would take the place of ours.

COMMANDS = {
    "script": "script -i perf.data --symfs . --jobs=2 -F +srcline --header --show-mmap-events",
    "folded": "export -i perf.data --symfs . --jobs=1 -o - --stitch --comms primes",
    "pprof": "export -i perf.data --symfs . --jobs=1 -o - --format pprof",
    "firefox": "export -i perf.data --symfs . --jobs=1 -o - --format firefox",
    "html": "export -i perf.data --symfs . --jobs=1 -o - --format html",
    "data": "export -i perf.data --symfs . --jobs=1 -o - --format data",
    "go": "script -i go-allocate.data --symfs symfs --jobs=1",
    "arm": "script -i thumb-in_handler.data --symfs symfs --jobs=1",
    "addr2line": "addr2line -fipCe names --jobs=1",
    "rules": "rules symfs/debug_frame",
    "wasm": "addr2line -fipe component.wasm 0x100 0x1000",
    "annotate": "annotate -e rust-opt.wasm rust-opt/wasm[0]--function[1]--run.clif",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    for archive in ("examples/demo/recording", "tests/stored/arm", "tests/stored/wasm"):
        run("tar", "-xf", ROOT / f"{archive}.tar.xz", "-C", folder)
    compile_program(folder, "names.cpp", "g++ -O2 -g -gz")
    compile_program(folder, "failing_allocator.c", "gcc -O2 -shared -fPIC")
    return folder


def faults_of(words, folder, addresses=b""):
    def attempt(number):
        preload = {"LD_PRELOAD": str(folder / "failing_allocator"), "MALLOC_PERTURB_": "165"}
        environment = os.environ | preload | {"FAIL_AT": str(number)}
        done = unspool(
            *words,
            cwd=folder,
            env=environment,
            input=addresses,
            text=False,
            status=None,
            timeout=60,
        )
        counts = re.search(rb"asked (\d+) held (-?\d+)\n$", done.stderr)
        return done, *(map(int, counts.groups()) if counts else (0, 0))

    whole, count, held_by_loader = attempt(0)
    assert whole.returncode == 0 and whole.stdout and count > 10, whole.stderr
    for number in range(1, count + 1):
        done, _, held = attempt(number)
        is_explained = re.search(rb"out of memory|Cannot allocate memory", done.stderr)
        if done.returncode not in (0, 1):
            yield number, f"status {done.returncode}"
        elif held > held_by_loader:
            yield number, "leak"
        elif not is_explained and (done.returncode or done.stdout != whole.stdout):
            yield number, f"unexplained: {done.stderr[:200]}"


@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation_fails_in_turn(inputs, name):
    addresses = "".join(f"{address:x}\n" for address in range(0x1000, 0x1400, 16)).encode()
    assert list(faults_of(COMMANDS[name].split(), inputs, addresses)) == []
