"""The example, the demo, the public headers and the layout."""

import os
import re

import pytest
from recordings import need_sampling
from support import BUILD, ROOT, compile_program, need, run

HEADERS = sorted((ROOT / "include/unspool").glob("*.h"))


def test_the_offline_example():
    lines = run(BUILD / "examples/offline").stdout.splitlines()
    assert [re.split(r"[@.]", line.split()[1])[0] for line in lines] == [
        "save_state",
        "main",
        "__libc_start_call_main",
        "__libc_start_main",
        "_start",
        "root",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("can_sample", [True, False])
@pytest.mark.unsanitized(reason="it runs a build of its own")
def test_the_demo(tmp_path, can_sample):
    if can_sample:
        need_sampling()
    wrapper = [] if can_sample else [compile_program(tmp_path, "no_sampling.c")]
    with_cache = {"CMAKE_C_COMPILER_LAUNCHER": need("ccache")}  # scripts/test has filled it.
    done = run(*wrapper, ROOT / "scripts/demo", env=os.environ | with_cache)
    assert done.stdout.endswith("/build/demo/primes.html\n")
    assert ("refuses to sample" in done.stdout) != can_sample
    assert re.search(r"^primes;_start;.*main;count_primes\S* \d+$", done.stdout, re.MULTILINE)
    assert re.search(r"(100|99\.\d)\S*% of \d+ unwound stacks are whole", done.stderr)


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c11", "g++ -xc++ -std=c++11"])
def test_each_header_stands_alone(compiler):
    for header in HEADERS:
        source = f"#include <unspool/{header.name}>\n"
        flags = ["-Wall", "-Wpedantic", "-Werror", "-fsyntax-only", "-I", ROOT / "include", "-"]
        assert run(*compiler.split(), *flags, input=source).stderr == ""


def test_each_folder_uses_only_those_above_it():
    layers = re.findall(r"^\| `src/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert set(layers) == {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    for rank, layer in enumerate(layers, 1):
        for source in (ROOT / "src" / layer).rglob("*.[ch]"):
            used = set(re.findall(r'#include "(\w+)/', source.read_text()))
            assert used <= set(layers[:rank]), source
