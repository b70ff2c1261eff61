"""The library against the record of the last release, in abi/."""

import shutil

import pytest
from support import BUILD, ROOT, run

pytestmark = pytest.mark.slow


def breaks(headers, folder):
    run(ROOT / "scripts/record-abi", BUILD / "src/libunspool.so", headers, folder)
    checks = [
        run("abidiff", "--no-added-syms", ROOT / "abi" / name, folder / name, status=None)
        for name in ("symbols.abi", "types.abi")
    ]
    return [done.stdout + done.stderr for done in checks if done.returncode]


def test_nothing_that_was_released_has_changed(tmp_path):
    assert breaks(ROOT / "include", tmp_path) == []


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("uint64_t sp;", "uint64_t fp, sp;", "unspool_frame"),
        ("UNSPOOL_ARM_LR = 14", "UNSPOOL_ARM_LR = 12", "UNSPOOL_ARM_LR"),
        ("space_new(unspool_error", "space_new(int flags, unspool_error", "unspool_space_new"),
    ],
)
def test_a_break_is_caught(tmp_path, old, new, culprit):
    header = shutil.copytree(ROOT / "include", tmp_path / "include") / "unspool/unwind.h"
    header.write_text(header.read_text().replace(old, new))
    [report] = breaks(tmp_path / "include", tmp_path)
    assert culprit in report
