"""Recordings from an arm64 kernel, made by stored/remake-arm-recordings and read on any host."""

import pytest
from go_runtime import unexplained_ends
from recordings import (
    BUSY_FRAMES,
    ROOT_FRAMES,
    names,
    parse,
    script,
    stacks_ending_in,
    whole_share,
)
from support import ROOT, run

pytestmark = pytest.mark.portable


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    run("tar", "-xf", ROOT / "tests/stored/arm.tar.xz", "-C", folder)

    def read_one(name):
        done = script(folder / f"{name}.data", "--symfs", folder / "symfs", "--no-inline")
        return parse(done.stdout), done.stderr

    return read_one


@pytest.mark.parametrize("build", ["debug_frame", "signed"])
def test_a_leaf_that_keeps_its_return_address_in_lr(read, build):
    samples, summary = read(f"{build}-plain")
    assert stacks_ending_in(samples) == [[*BUSY_FRAMES, "plain", *ROOT_FRAMES]]
    assert whole_share(summary) >= 99.5


@pytest.mark.parametrize("build", ["eh_frame", "signed", "thumb"])
def test_a_signal_handler(read, build):
    [stack] = stacks_ending_in(read(f"{build}-in_handler")[0])
    assert stack[:4] == [*BUSY_FRAMES, "handler"]
    assert stack[5:] == ["fault_at_once", "in_handler", *ROOT_FRAMES]


@pytest.mark.parametrize("build", ["eh_frame", "thumb"])
def test_the_c_library(read, build):
    stacks = [names(sample) for sample in read(f"{build}-library")[0]]
    whole = [stack for stack in stacks if stack[-5:] == ["library", *ROOT_FRAMES]]
    assert len(whole) >= 0.995 * len(stacks) > 500


def test_the_vdso(read):
    samples, _ = read("eh_frame-clocks")
    in_vdso = [names(sample) for sample in samples if sample.frames[0].module == "[vdso]"]
    assert len(in_vdso) > 30
    assert all(stack[-5:] == ["clocks", *ROOT_FRAMES] for stack in in_vdso)


def test_stripped_go(read):
    samples, summary = read("go-allocate")
    callers = ["main.allocate", "main.churn", "main.main", "runtime.main", "runtime.goexit"]
    assert stacks_ending_in(samples, "main.allocate") == [callers]
    assert unexplained_ends(samples) == []
    assert "no rule" not in summary
