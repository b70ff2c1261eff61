"""`unspool stack -p` while the process replaces its program."""

import pytest
from support import compile_program, unspool

from threads import running, threads_in

STOPS = 25  # Most of them meet an exec.


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """They lie at the same addresses, and have no build id to tell them apart."""
    folder = tmp_path_factory.mktemp("execs")
    flags = "gcc -O0 -static -Wl,--build-id=none"
    return [compile_program(folder, "execs.c", f"{flags} -DREST=rest_{n}", n) for n in "ab"]


@pytest.mark.slow
@pytest.mark.parametrize("caller", ["first", "other"])
def test_a_process_that_execs_without_end(programs, caller):
    with running(programs[0], caller, programs[1], states=None) as process:
        for _ in range(STOPS):
            done = unspool("stack", "--json", "--no-lines", "-p", process.pid, timeout=60)
            threads = threads_in(done)
            assert process.pid in [thread["id"] for thread in threads]
            frames = [frame for thread in threads for frame in thread["frames"]]
            resting = {f["function"] for f in frames if (f["function"] or "").startswith("rest_")}
            modules = {frame["module"] for frame in frames}
            assert resting <= {f"rest_{module}" for module in modules} and len(resting) <= 1
        assert process.poll() is None
