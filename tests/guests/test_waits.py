"""`record --wall` on Debian's own kernel, which has no tracepoint after a switch."""

import pytest
from recordings import parse_folded
from waits import MAIN, THREAD, measured, weight_under

EXPORT = "unspool export --no-inline -o -"


@pytest.mark.parametrize("recorder", ["unspool", "unspool-clang-19"])
def test_waits_and_their_wakers(steady_guest, recorder):
    recording = f"{recorder} record -N --wall --source=bpf waits long_sleep short_sleeps mutex"
    done = steady_guest.run(f"{recording} >&2 && {EXPORT} --wakers")
    weights, (elapsed, _) = parse_folded(done.stdout), measured(done.stderr)
    holder = THREAD.split(";", 1)[1]
    chains = {
        "long_sleep": rf"{MAIN};long_sleep;nap;.*;\[woken by an interrupt\]",
        "short_sleeps": f"{MAIN};short_sleeps",
        "take_lock": rf"{MAIN};mutex;timed;take_lock;.*;\[woken by holder\];{holder};holder",
    }
    for function, chain in chains.items():
        assert weight_under(weights, chain) == pytest.approx(elapsed[function], rel=0.05), weights


@pytest.mark.parametrize("source", ["bpf", "perf"])
def test_a_wait_that_never_ends(steady_guest, source):
    target = "mkfifo in out; waits stuck <in >out & exec 3>in; read _ <out"
    recording = f"unspool record -N --wall --source={source} -p $! sleep 0.5"
    weights = parse_folded(steady_guest.run(f"{target}; {recording} && {EXPORT}; kill $!").stdout)
    assert weight_under(weights, f"{THREAD};read_for_ever") > 0.45e9, weights
