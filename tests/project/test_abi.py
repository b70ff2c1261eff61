"""The library against the record of the last release, in abi/."""

import re
import shutil
import subprocess

import pytest
from support import BUILD, PROGRAMS, ROOT, run, unspool

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized(reason="it checks what is shipped")]


def breaks(headers, folder):
    run(ROOT / "scripts/record-abi", BUILD / "src/libunspool.so", headers, folder)
    checks = [
        run("abidiff", "--no-added-syms", ROOT / "abi" / name, folder / name, status=None)
        for name in ("symbols.abi", "types.abi")
    ]
    return [done.stdout + done.stderr for done in checks if done.returncode]


def test_nothing_that_was_released_has_changed(tmp_path):
    assert breaks(ROOT / "include", tmp_path) == []


@pytest.mark.parametrize("version", ["1.0.0"])
def test_a_program_that_was_built_against_a_release_runs(tmp_path, version):
    run("tar", "-xf", ROOT / f"tests/stored/headers-{version}.tar.xz", "-C", tmp_path)
    run("tar", "-xf", ROOT / "examples/demo/recording.tar.xz", "-C", tmp_path)
    program, recording = tmp_path / "older_caller", tmp_path / "perf.data"
    linking = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lunspool"]
    run("gcc", f"-I{tmp_path}/include", PROGRAMS / "older_caller.c", *linking, "-o", program)
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as target:
        target.stdin.write(b".")
        target.stdout.read(1)  # Its exec is over.
        *stacks, samples, thread = run(program, recording, tmp_path, target.pid).stdout.splitlines()
    expected = unspool("export", "-i", recording, "--symfs", tmp_path, "--weight=count", "-o-")
    assert stacks == expected.stdout.splitlines() and "main;count_primes" in expected.stdout
    assert samples == f"{sum(int(line.split()[-1]) for line in stacks)} samples"
    assert thread == f"thread {target.pid}"


def test_no_function_joins_a_version_that_was_released():
    recorded = re.findall(
        r"symbol name='(\w+)' version='(.*?)'", (ROOT / "abi/symbols.abi").read_text()
    )
    released = {version for _, version in recorded}
    built = re.findall(
        r"(\w+)@@(\S+)", run("nm", "-D", "--defined-only", BUILD / "src/libunspool.so").stdout
    )
    assert recorded and {symbol for symbol in built if symbol[1] in released} == set(recorded)


@pytest.mark.parametrize(
    "target", ["x86_64", "i686", "aarch64", "armv7-linux-gnueabihf", "i686-windows"]
)
def test_no_struct_with_a_size_ends_in_padding(target):
    """A field that was added there would leave the size as it is."""
    headers = "".join(path.read_text() for path in (ROOT / "include/unspool").iterdir())
    sized = re.findall(
        r"struct (\w+) \{\s+size_t size;.*?\W(\w+)(?:\[\w+\])?;[^;]*?\n\} \1;", headers, re.DOTALL
    )
    assert len(sized) == len(re.findall(r"\{\s+size_t size;", headers)) > 10
    source = "".join(
        f"#include <unspool/{path.name}>\n" for path in (ROOT / "include/unspool").iterdir()
    )
    for name, last in sized:
        end = f"offsetof({name}, {last}) + sizeof((({name} *)0)->{last})"
        source += f'_Static_assert({end} == sizeof({name}), "{name}");\n'
    run(
        "clang",
        f"--target={target}",
        "-ffreestanding",
        "-fsyntax-only",
        f"-I{ROOT}/include",
        "-xc",
        "-",
        input=source,
    )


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
