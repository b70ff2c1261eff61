"""Backtraces inside a process. tests/tools/in_process/backtrace_test.c has the finer points."""

import os
import re

import pytest
from recordings import ROOT_FRAMES
from support import BUILD, EMULATOR, PROGRAMS, ROOT, line_of, run

TOOLS = BUILD / "tests/tools/in_process"
RUNTIMES = PROGRAMS / "runtimes"
# The tables of their C libraries are wrong or missing in places, as in x86's memcpy.
IS_CROSS = "UNSPOOL_TARGET" in (BUILD / "CMakeCache.txt").read_text()
LINKS_US = pytest.mark.unsanitized(reason="it links the library without a sanitizer")
HEADERS = ["-D_GNU_SOURCE", "-I", ROOT / "include"]
SHARED = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lunspool"]
STATIC = [BUILD / "src/libunspool.a", "-ldeflate", "-lzstd", "-llzma"]


def plain_name(name):
    return re.sub(r"@.*|\.(constprop|isra|part)\.\d+|_impl$", "", name)


@pytest.mark.portable
def test_the_sampler():
    lines = run(BUILD / "examples/sampler").stdout.splitlines()
    whole = [line for line in lines if not line.startswith("[cut: ")]
    assert all(re.match(r"_start;[^ ]*;main;(work|\w*setitimer)", line) for line in whole), lines
    assert len(whole) >= (50 if IS_CROSS else 100), lines


@pytest.mark.threads
@pytest.mark.portable
def test_walks_from_a_timer_while_code_comes_and_goes():
    """docs/checks.md has the long version."""
    done = run(TOOLS / "stress", "2000" if EMULATOR else "30000")
    exact, short, wrong = map(int, done.stdout.split()[::2])
    assert wrong == 0, done.stderr
    assert short <= (exact // 20 if IS_CROSS else 0), done.stderr


def test_a_jit_at_every_instruction():
    steps, in_jit, faults = map(int, re.findall(r"\d+", run(TOOLS / "tiny_jit", "step").stdout))
    assert faults == 0 and steps > in_jit > 10000


def report_of(*command, **variables):
    lines = run(*command, env={**os.environ, **variables}).stdout.splitlines()
    return [(plain_name(name), int(line), how) for name, line, how in (x.split(",") for x in lines)]


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-static", "-g -fno-asynchronous-unwind-tables"])
@LINKS_US
def test_unregistered_code_in_programs_of_any_build(tmp_path, flags):
    program = tmp_path / "report"
    run(
        "gcc",
        "-O2",
        *flags.split(),
        "-DWITH_MAIN",
        *HEADERS,
        RUNTIMES / "report.c",
        *STATIC,
        "-o",
        program,
    )
    frames = report_of(program)
    assert [name for name, *_ in frames] == ["report", "mapped code", *ROOT_FRAMES, "root"]
    assert frames[2][2] == "frame pointer"
    assert frames[3][2] == ("eh_frame" if flags == "-static" else "debug_frame")
    unaware = report_of(program, NO_REFRESH="1")
    assert [name for name, *_ in unaware] == ["report", "?", *ROOT_FRAMES, "root"]


@pytest.mark.slow
@LINKS_US
def test_a_refresh_finds_libraries_that_the_loader_will_not_report(tmp_path):
    program, plugin = tmp_path / "report", TOOLS / "libplugin_sha1_40.so"
    flags = ["-O2", "-DWITH_MAIN", "-DWITH_BLIND_LOADER", *HEADERS]
    run("gcc", *flags, RUNTIMES / "report.c", *STATIC, "-o", program)
    found = [name for name, *_ in report_of(program, plugin)]
    assert found == ["report", "call_back", *ROOT_FRAMES, "root"]
    assert report_of(program, plugin, NO_REFRESH="1")[1][0] == "?"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mcjit", "orc-lazy"])
@LINKS_US
def test_llvm_through_the_gdb_jit_interface(tmp_path, engine):
    source, library, code = RUNTIMES / "compiled_late.c", tmp_path / "report.so", tmp_path / "a.ll"
    run("gcc", "-O2", "-shared", "-fPIC", *HEADERS, RUNTIMES / "report.c", *SHARED, "-o", library)
    run("clang", "-O2", "-g", "-S", "-emit-llvm", source, "-o", code)
    frames = report_of("lli", f"--jit-kind={engine}", f"--load={library}", code)
    assert frames[1:3] == [
        ("inner", line_of(source, "= report()"), "eh_frame"),
        ("main", line_of(source, "inner(argc)"), "eh_frame"),
    ]
    assert {how for *_, how in frames[3:-1]} == {"eh_frame"}
    assert [name for name, *_ in frames[-4:]] == [*ROOT_FRAMES[1:], "root"]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    # Each wasm function keeps its frame, and the one that spins must see its memory change.
    whole_frames = ["-fno-inline", "-Dinline=inline __attribute__((always_inline))"]
    run("wat2wasm", "--debug-names", RUNTIMES / "guest.wat", "-o", folder / "guest.wasm")
    for name in ("alpha", "beta"):
        run("wasm2c", "-n", name, "guest.wasm", "-o", f"{name}.c", cwd=folder)
        run("gcc", *whole_frames, "-O0" if name == "beta" else "-Og", "-c", f"{name}.c", cwd=folder)
        run("objcopy", "--rename-section", f".text={name}", f"{name}.o", cwd=folder)
    objects = ["alpha.o", "beta.o"]
    flags = ["-O2", "-fno-inline", "-fno-ipa-sra", "-fno-ipa-cp", *HEADERS]
    run("gcc", *flags, RUNTIMES / "stores.c", *objects, *SHARED, "-lm", "-o", "stores", cwd=folder)
    return folder / "stores"


@pytest.mark.slow
@LINKS_US
def test_two_stores_that_share_a_module(stores):
    of_a, of_b, everything = (line.split() for line in run(stores).stdout.splitlines()[:3])

    def guest(store, *path):
        return [f"{store}:{name}" for name in ("w2c_act", *path, "w2c_left", "Z_alphaZ_run")]

    first, second = guest("A"), guest("B", "w2c_left")
    third = guest("A", "w2c_left", "w2c_right")
    assert of_a == third + first
    assert of_b == second
    leaving = ["act_in_host", "unspool_call_host", "Z_hostZ_next"]
    entering = ["enter", "unspool_call_guest", "call_guest"]
    crossings = [name for part in (third, second, first) for name in leaving + part + entering]
    assert everything[:-1] == ["print_stack", *crossings, "run_thread", "start_thread"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@LINKS_US
def test_random_calls_traps_and_signals_in_threads(stores, seed):
    assert int(run(stores, str(seed)).stdout) > 20000
