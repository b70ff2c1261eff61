"""On arm64, with no binary to say whether a function has saved lr, a dump's walk may guess."""

import pytest
from stopped_threads import StoppedThreads

PROGRAM, LIBRARY, SIZE = 0x10000000, 0x20000000, 1 << 20
PC, OUTER = LIBRARY + 0x400, PROGRAM + 0x9000


def walk(folder, link):
    threads = StoppedThreads("arm64")
    threads.dump.add_module("/gone/program", PROGRAM, SIZE, b"LEpB" + bytes(range(20)))
    threads.dump.add_module("/gone/library.so", LIBRARY, SIZE, b"LEpB" + bytes(range(1, 21)))
    threads.add(PC, [7, 7, 0, OUTER], link=link, fp=2)
    [(frames, _)] = threads.walk(folder)
    return frames


@pytest.mark.parametrize("caller", [PROGRAM + 0x104, LIBRARY + 0x80000, PC + 0x20, PC - 0x200])
@pytest.mark.parametrize("signature", [0, 0x2B << 48])
def test_lr_gives_the_caller_of_a_leaf(tmp_path, caller, signature):
    assert walk(tmp_path, caller | signature) == [
        (PC, "registers"),
        (caller, "link register"),
        (OUTER, "frame pointer"),
    ]


@pytest.mark.parametrize(
    "link",
    [OUTER, PC - 0x20, PC, PROGRAM + 0x102, 0x30000000, 0],
    ids=["in the record", "an own call", "just returned", "odd", "no code", "zero"],
)
def test_lr_is_left_out_where_it_may_be_no_other_caller(tmp_path, link):
    assert walk(tmp_path, link) == [(PC, "registers"), (OUTER, "frame pointer")]
