"""A long option may be cut short, and later options must not spoil what 1.0.0 accepted."""

import pytest
from support import unspool


@pytest.mark.parametrize(
    ("command", "short", "full"),
    [
        ("record", "--w=x", "--weight=x"),
        ("record", "--m=0", "--max-stack=0"),
        ("record", "--fo=x", "--format=x"),
        ("record", "--o", "--output"),
        ("record", "--al", "--all-cpus"),
        ("export", "--h", "--help"),
        ("export", "--w=x", "--weight=x"),
    ],
)
def test_an_abbreviation_keeps_its_meaning(command, short, full):
    def answer(option):
        done = unspool(command, option, *["--help"] * (full == "--all-cpus"), status=None)
        return done.returncode, done.stdout, done.stderr.replace(option, "")

    assert answer(short) == answer(full)
    assert "option '' is not supported" not in answer(short)[2]


def test_one_that_was_always_ambiguous_is_refused():
    assert "option '--d' is not supported" in unspool("export", "--d", "x", status=2).stderr
