"""A perf map has no times, but a recorder that follows it knows when an address was reused."""

from pathlib import Path

from recordings import folded, need_sampling
from support import compile_program, unspool


def test_samples_keep_the_name_that_their_address_had(tmp_path):
    need_sampling()
    jit = compile_program(tmp_path, "reusing_jit.c", "gcc -O0")
    data, copy = tmp_path / "perf.data", tmp_path / "copy.data"
    done = unspool("record", "-N", "-e", "cpu-clock:u", "-o", data, jit, data)
    Path(done.stdout.strip()).unlink()
    unspool("export", "-i", data, "-o", copy)
    for path in (data, copy):
        chains = {tuple(stack.split(";")[-4:]) for stack in folded(path) if stack.endswith(";spin")}
        assert {chain for chain in chains if chain[0] != "main"} == {
            ("early", "run", "old_code", "spin"),
            ("late", "run", "new_code", "spin"),
        }
