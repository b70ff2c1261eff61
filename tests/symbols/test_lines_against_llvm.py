"""Files, lines, columns and inline chains against llvm-symbolizer, in large real programs."""

from pathlib import Path

import pytest
from store import built_once
from support import IS_SANITIZED, PROGRAMS, ROOT, compile_program, library, run

from symbols import differences, random_addresses

pytestmark = pytest.mark.slow


def check(binary, least_inlined=0.1):
    count = 10_000 if IS_SANITIZED else 100_000
    differing, inlined = differences(binary, random_addresses(binary, count))
    print(f"{len(differing)} of {count} differ; {inlined:.0%} have inline frames")
    assert len(differing) <= count / 1000, differing[:3]
    assert inlined > least_inlined


def test_cpython():
    check(Path("/usr/bin/python3").resolve())


def test_libc():
    check(library("libc.so.6"))


def build_templates(folder, build):
    source = ROOT / "bench/workloads/templates.cpp"
    flags = [*build.split(), "-std=c++17", "-O2", "-g", "-DKINDS=3"]
    run(*flags, "-c", source, "-o", folder / "templates.o")
    run(*flags, folder / "templates.o", "-o", folder / "templates")


@pytest.mark.parametrize(
    "build",
    ["g++ -flto", "clang++", "g++ -gsplit-dwarf -gdwarf-4", "clang++ -gsplit-dwarf"],
)
def test_templates(build):
    check(built_once(build_templates, build) / "templates")


def test_rust(tmp_path):
    check(compile_program(tmp_path, "names.rs", "rustc -O -g"))


def test_go(tmp_path):
    run("go", "build", "-o", tmp_path / "library", PROGRAMS / "go/library.go")
    check(tmp_path / "library")
