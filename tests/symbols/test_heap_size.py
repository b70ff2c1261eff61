"""The sizes that modules and symbolizers count, for debug info that lies in further files."""

import shutil

import pytest
from support import BUILD, ROOT, library, run

SOURCE = ROOT / "src/symbols/dwarf/functions.c"
FLAGS = ["-O2", "-g", "-w", f"-I{ROOT}/src", f"-I{ROOT}/include"]


def check(binary):
    run(BUILD / "tests/heap_size_test", binary)


def test_a_compressed_debug_file():
    check(library("libc.so.6"))


@pytest.mark.parametrize("layout", ["dwo", "dwz"])
def test_split_units_and_supplements(tmp_path, layout):
    flags = ["-gsplit-dwarf", "-gz"] if layout == "dwo" else []
    run("gcc", *FLAGS, *flags, "-fPIC", "-c", SOURCE, "-o", "a.o", cwd=tmp_path)
    run("gcc", "-shared", "a.o", "-o", "a.so", cwd=tmp_path)
    if layout == "dwz":
        shutil.copy(tmp_path / "a.so", tmp_path / "b.so")
        run("dwz", "-m", tmp_path / "common", "a.so", "b.so", cwd=tmp_path)
    check(tmp_path / "a.so")
