"""The guests, each booted once. scripts/test-guests fetches and builds what they are made of."""

import os
import shutil
from contextlib import ExitStack

import pytest
from guests import MACHINES, STEADY_CLOCK, TWO_PROCESSORS, booted
from pythons import DEBIAN, python
from support import PROGRAMS, ROOT, compile_program, library, run

# For 64-bit programs, and for 32-bit ones. On Arm, those have unwind tables only if asked.
COMPILERS = {
    "amd64": ("gcc", "i686-linux-gnu-gcc"),
    "arm64": (
        "aarch64-linux-gnu-gcc -mbranch-protection=standard",
        "arm-linux-gnueabihf-gcc -funwind-tables",
    ),
}


def pytest_generate_tests(metafunc):
    """A test runs on both architectures, unless it chooses its own guests."""
    chosen = metafunc.definition.get_closest_marker("guests")
    for fixture in {"guest", "steady_guest"} & set(metafunc.fixturenames):
        guests = [
            pytest.param(name, marks=pytest.mark.xdist_group(f"{fixture}-{name}"))
            for name in (chosen.args if chosen else COMPILERS)
        ]
        metafunc.parametrize(fixture, guests, indirect=True)


def copy_python(folder):
    """Just enough of ours to run a line with -S."""
    shutil.copy(python(), folder / "python3")
    shutil.copy(library("libexpat.so.1"), folder / "libexpat.so.1")
    shutil.copytree(f"/usr/lib/python{DEBIAN}/encodings", folder / f"lib/python{DEBIAN}/encodings")


def make_programs(folder, architecture):
    """Most are static, so that the C library's inner functions have names."""
    native, narrow = COMPILERS[architecture]
    compile_program(folder, "brief_work.c", f"{native} -O2 -static")
    compile_program(folder, "brief_work.c", f"{narrow} -O2 -static", "narrow_work")
    compile_program(folder, "large_stacks.c", f"{native} -O2 -static")
    compile_program(folder, "large_stacks.c", f"{native} -O2", "dynamic_stacks")
    compile_program(folder, "large_stacks.c", f"{narrow} -O2 -static", "narrow_stacks")
    compile_program(folder, "waits.c", f"{native} -O2 -static -pthread")
    for_go = {"GOROOT": "", "GOARCH": architecture, "CGO_ENABLED": "1", "CC": native.split()[0]}
    for name in ["switches", "allocate"]:
        run("go", "build", "-o", folder / name, PROGRAMS / f"go/{name}.go", env=os.environ | for_go)
    if architecture == "amd64":
        copy_python(folder)
    build = ROOT / f"build/guest-{architecture}"
    shutil.copy(build / "unspool-clang-14", folder / "unspool")
    shutil.copy(build / "unspool-clang-19", folder)


@pytest.fixture(scope="session")
def boot(tmp_path_factory):
    """Gives the running guest of a name and a mode."""
    running = {}
    with ExitStack() as stack:

        def guest_of(name, mode):
            if (name, mode) not in running:
                programs = tmp_path_factory.mktemp("programs")
                make_programs(programs, MACHINES[name].architecture)
                guest = booted(name, tmp_path_factory.mktemp(name), programs, mode)
                running[name, mode] = stack.enter_context(guest)
            return running[name, mode]

        yield guest_of


@pytest.fixture
def guest(request, boot):
    """It has two processors, and its clock is the host's: samples may be few and late."""
    return boot(request.param, TWO_PROCESSORS)


@pytest.fixture
def steady_guest(request, boot):
    """It has one processor, and a clock by which shares of time can be judged."""
    return boot(request.param, STEADY_CLOCK)
