"""Samples that have one instruction's address, and the registers and stack of a later one."""

from collections import Counter, namedtuple

import pytest
from recordings import names, samples_of, script
from stack_copies import EXACT_IP, CopyRecording, changed, labels_of, single_step
from support import compile_program, unspool

ROOT, SKID, AFTER_SKID = 1, 10, 14
Walk = namedtuple("Walk", "frames end is_guess")


class Run:
    """Each step of a real program, with the stack that an ordinary sample gives there."""

    def __init__(self, folder, compiler):
        self.folder = folder
        self.code, self.states = single_step(compile_program(folder, "stepped.c", compiler))
        self.truth = self.walk(0)

    def save(self, skid, has_chain=False, **options):
        recording = CopyRecording()
        for mapping in self.code:
            recording.map(*mapping)
        for sampled, later in zip(self.states, self.states[skid:], strict=False):
            chain = [later.registers["ip"]] if has_chain else []
            state = changed(later, ip=sampled.registers["ip"])
            recording.copy(state, user_chain=chain, **{"misc": EXACT_IP if skid else 0} | options)
        return recording.save(self.folder)

    def walk(self, skid, **options):
        stored = self.folder / "stored.data"
        unspool("export", "-i", self.save(skid, **options), "-o", stored)
        return [
            Walk(sample.frames, end, AFTER_SKID in methods)
            for sample, (end, methods) in zip(samples_of(stored), labels_of(stored), strict=True)
        ]

    def pairs(self, skid, **options):
        """Where a library's table is wrong, there is no whole stack to compare with."""
        pairs = zip(self.truth, self.walk(skid, **options), strict=False)
        return [
            (index, true, walk)
            for index, (true, walk) in enumerate(pairs)
            if true.end == self.truth[index + skid].end == ROOT
        ]

    def is_return(self, index):
        before, after = self.states[index : index + 2]
        word = before.stack[: 4 * before.abi]
        return int.from_bytes(word, "little") == after.registers["ip"]


@pytest.fixture(
    scope="module",
    params=["gcc -O2", "clang -O0 -Wl,-z,now", "i686-linux-gnu-gcc -O2 -static"],
)
def run(request, tmp_path_factory):
    run = Run(tmp_path_factory.mktemp("precise"), request.param)
    assert sum(walk.end == ROOT for walk in run.truth) > max(1000, 0.97 * len(run.truth))
    assert {"leaf", "recursive", "with_alloca", "compare"} < {names(w)[0] for w in run.truth}
    return run


def test_one_step_later_every_stack_is_exact_but_after_a_return(run):
    for index, true, walk in run.pairs(1):
        expected = (true.frames[:1], SKID) if run.is_return(index) else (true.frames, ROOT)
        assert (walk.frames, walk.end) == expected


def test_the_kernels_own_chain_gives_the_callers_of_a_return(run):
    for _, true, walk in run.pairs(1, has_chain=True):
        assert walk.frames == true.frames


@pytest.mark.parametrize("has_chain", [False, True])
@pytest.mark.parametrize("skid", [2, 6])
def test_a_longer_skid_invents_no_stack_unlabelled(run, skid, has_chain):
    real = {tuple(true.frames) for true in run.truth}
    kinds = Counter()
    for _, true, walk in run.pairs(skid, has_chain=has_chain):
        assert walk.frames[0] == true.frames[0]
        if walk.frames == true.frames:
            kinds["exact"] += 1
        elif len(walk.frames) == 1:
            assert walk.end != ROOT
            kinds["cut"] += 1
        else:
            assert walk.is_guess or tuple(walk.frames) in real
            kinds["another call" if tuple(walk.frames) in real else "wrong guess"] += 1
    assert kinds["exact"] > 0.5 * kinds.total(), kinds
    assert kinds["another call"] + kinds["wrong guess"] < 0.07 * kinds.total(), kinds


def test_in_the_kernel_the_users_registers_are_ordinary(run):
    walks = run.walk(0, misc=EXACT_IP, in_kernel=True)
    assert [walk.frames[1:] for walk in walks] == [true.frames for true in run.truth]


def test_the_summary_says_what_to_do(run):
    summary = script(run.save(1)).stderr
    assert ") skid: a precise sample's registers came too late; record with no :p" in summary
    assert "hold a guess: skid left a caller unconfirmed" in summary
