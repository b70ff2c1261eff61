"""Files, lines, columns and inline chains against llvm-symbolizer, in large real programs."""

from pathlib import Path

import pytest
from support import PROGRAMS, ROOT, compile_program, library, run

from symbols import differences, random_addresses

pytestmark = pytest.mark.slow


def check(binary, least_inlined=0.1):
    differing, inlined = differences(binary, random_addresses(binary, 100_000))
    print(f"{len(differing)} of 100000 differ; {inlined:.0%} have inline frames")
    assert len(differing) <= 100, differing[:3]
    assert inlined > least_inlined


def test_cpython():
    check(Path("/usr/bin/python3").resolve())


def test_libc():
    check(library("libc.so.6"))


@pytest.mark.parametrize(
    "build",
    ["g++ -flto", "clang++", "g++ -gsplit-dwarf -gdwarf-4", "clang++ -gsplit-dwarf"],
)
def test_templates(tmp_path, build):
    source = ROOT / "bench/workloads/templates.cpp"
    flags = [*build.split(), "-std=c++17", "-O2", "-g", "-DKINDS=3"]
    run(*flags, "-c", source, "-o", tmp_path / "templates.o")
    run(*flags, tmp_path / "templates.o", "-o", tmp_path / "templates")
    check(tmp_path / "templates")


def test_rust(tmp_path):
    check(compile_program(tmp_path, "names.rs", "rustc -O -g"))


def test_go(tmp_path):
    run("go", "build", "-o", tmp_path / "library", PROGRAMS / "go/library.go")
    check(tmp_path / "library")
