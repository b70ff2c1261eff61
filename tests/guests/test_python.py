"""Python's frames on Debian's own kernel, whose scheduler and verifier are older than CI's."""

import pytest
from recordings import parse_folded

pytestmark = pytest.mark.guests("amd64")

PROGRAM = "inner = lambda: sum(n for n in range(400000)); outer = lambda: inner(); outer()"
COMMAND = f"env PYTHONHOME=/programs LD_LIBRARY_PATH=/programs python3 -S -c '{PROGRAM}'"


@pytest.mark.parametrize(
    "recorder",
    [
        "unspool record --source=bpf",
        "unspool-clang-19 record --source=bpf --wall",
        "unspool record --source=perf",
    ],
)
def test_nearly_all_of_the_work_has_its_chain(steady_guest, recorder):
    done = steady_guest.run(f"{recorder} -F 200 --weight count -o - --format folded {COMMAND}")
    weights = parse_folded(done.stdout)
    at_work = {stack: count for stack, count in weights.items() if "<lambda>" in stack}
    exact = [count for stack, count in at_work.items() if ";<module>;<lambda>;<lambda>" in stack]
    stale = [count for stack, count in at_work.items() if "[may be stale]" in stack]
    assert sum(exact) - sum(stale) >= max(20, 0.9 * sum(at_work.values())), done.stderr
