"""Samples in C code under cgo continue to their Go callers, with or without BPF."""

import os
import re

import pytest
from go_runtime import OLD_GO, build_goroutines
from live_targets import IN_USER_CODE
from recordings import folded
from support import PROGRAMS, run, unspool
from waiting import until_it_has_worked

from threads import running

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_own_folder")]

STALE = "[may be stale]"
OWN = re.compile(r"\[.*\]|main\.[a-z]\w+|burn|plain|spoiling|relay|wait_in_c")
# By scene: the true chain, and what perf events give, whose copy holds only one of the stacks.
CHAINS = {
    "intoC": ("intoC plain burn", "intoC plain burn"),
    "intoSpoilingC": ("intoSpoilingC spoiling plain burn", "? intoSpoilingC spoiling plain burn"),
    "backIntoC": (
        "backIntoC relay calledBack intoSpoilingC spoiling plain burn",
        "? backIntoC calledBack intoSpoilingC spoiling plain burn",
    ),
    "backIntoGo": (
        "backIntoGo relay calledBack relay calledBack compute",
        "backIntoGo calledBack calledBack compute",
    ),
}


@pytest.fixture(scope="module", params=["go", OLD_GO])
def mixed(request, tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "mixed"
    source = PROGRAMS / "go/mixed.go"
    run(request.param, "build", "-o", program, source, env=os.environ | {"GOROOT": ""})
    return program


def chains_in(holds):
    """The program's own functions in the stacks that match, and markers, with ? for stale."""
    return {
        " ".join(filter(OWN.fullmatch, stack.split(";")[1:]))
        .replace(STALE, "?")
        .replace("main.main ", "")
        .replace("main.", "")
        for stack in folded("perf.data")
        if re.search(holds, stack)
    }


@pytest.mark.parametrize("scene", CHAINS)
def test_the_whole_chain(mixed, source, scene):
    settings = os.environ | {"GODEBUG": "asyncpreemptoff=1"}
    with running(mixed, scene, states=None, env=settings) as process:
        pid = process.pid
        unspool("record", source, *IN_USER_CODE, "-N", "-p", pid, *until_it_has_worked(pid, 0.05))
    expected = CHAINS[scene][source == "--source=perf"]
    assert chains_in("(burn|compute)$") == {expected}


def test_a_wait_in_c(tmp_path, source):
    with running(build_goroutines(tmp_path), "0") as process:
        unspool("record", source, "--wall", "-N", "-p", process.pid, "sleep", "0.2")
    chains = {chain.removeprefix("? ") for chain in chains_in("wait_in_c")}
    assert {chain.replace("relay ", "") for chain in chains} == {
        "waitInC wait_in_c",
        "callThroughC calledFromC wait_in_c",
    }
