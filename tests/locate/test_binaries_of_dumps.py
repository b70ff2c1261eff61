"""Which file is taken for a binary of a core, a minidump, a live process or this process."""

import shutil

import pytest
from binaries import WHOLE, build, build_id, debug_file, loader_of, patched, shifted, stripped
from minidump import Minidump
from support import BUILD, ROOT, compile_program, run, symbol_address, unspool

from symbols import answers, chain_of
from threads import core_of, functions, running, threads_of

REARRANGED = {"patchelf": ("-no-pie", patched), "a PIE": ("-pie", shifted)}


def stack_of(*arguments):
    [thread] = threads_of("--no-lines", *arguments)
    return [name and name.split("@")[0].removesuffix("_impl") for name in functions(thread)]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("built"))


@pytest.fixture(scope="module", params=REARRANGED)
def rearranged(request, tmp_path_factory):
    """A build, and the core of a copy that has another layout and is gone."""
    folder = tmp_path_factory.mktemp("rearranged")
    flags, rearrange = REARRANGED[request.param]
    built = build(folder / "built", flags)
    shipped = rearrange(built, folder / "shipped/program")
    core = core_of(folder, shipped, "crash")
    shipped.unlink()
    return built, core


def test_a_core_and_a_binary_of_another_layout(rearranged):
    built, core = rearranged
    assert stack_of(core, "--symfs", built.parent) == WHOLE


@pytest.mark.parametrize("option", ["--symfs", "--debug-dir"])
def test_a_core_and_a_debug_file_of_another_layout(tmp_path, rearranged, option):
    built, core = rearranged
    debug_file(built, tmp_path / ("program" if option == "--symfs" else "any name"))
    assert stack_of(core, option, tmp_path) == WHOLE


def test_a_minidump_and_a_binary_of_another_layout(tmp_path):
    built = build(tmp_path, "-no-pie")
    dump = Minidump()
    dump.set_system("linux", "x86_64")
    codeview = b"LEpB" + bytes.fromhex(build_id(built))
    dump.add_module("/opt/program", 0x400000 - 4096, 1 << 16, codeview)  # As patchelf leaves it.
    dump.add_thread(1, 0x7FFF0000, [symbol_address(built, "hot")])
    assert stack_of(dump.save(tmp_path / "dump"))[0] == "hot"


def test_the_32_bit_vdso_of_another_kernel_is_not_ours(tmp_path):
    dump = Minidump()
    dump.set_system("linux", "x86")
    dump.add_module("linux-gate.so", 0xF7F00000, 8192, b"LEpB" + bytes(range(20)))
    dump.add_thread(1, 0xFFF00000, [0xF7F00560])
    assert "vdso is not in the dump" in unspool("stack", dump.save(tmp_path / "dump")).stderr


def test_a_live_process_and_a_binary_of_another_layout(tmp_path, program):
    with running(shifted(program, tmp_path / "program"), "wait") as process:
        assert stack_of("-p", process.pid, "--symfs", program.parent)[1:] == WHOLE


@pytest.mark.parametrize("make", [shutil.copy, debug_file])
def test_a_debug_folder_may_use_any_names(tmp_path, program, make):
    shipped = stripped(program, tmp_path / "shipped/program")
    folder = tmp_path / "symbols"
    build(folder, "-DHOT=other", "a")
    (folder / "b").write_text("not a binary")
    stripped(program, folder / "c")
    run("objcopy", "--strip-debug", program, folder / "d")
    make(program, folder / "e")
    found, warnings = answers(shipped, [symbol_address(program, "hot")], "--debug-dir", folder)
    [frame] = chain_of(found[0])
    assert (frame.function, frame.line > 0, warnings) == ("hot", True, "")


def test_a_debug_file_with_other_addresses_is_refused(tmp_path, program):
    moved = tmp_path / "moved"
    run("objcopy", "--change-addresses", "4096", stripped(program, moved))
    identity = build_id(program)
    debug_file(program, tmp_path / ".build-id" / identity[:2] / f"{identity[2:]}.debug")
    address = symbol_address(program, "hot") + 4096
    found, warnings = answers(moved, [address], "--debug-dir", tmp_path)
    assert [frame.function for frame in chain_of(found[0]) if frame.function] == []
    assert "not used: its addresses do not match" in warnings


def test_a_stripped_copy_does_not_hide_the_binary(tmp_path, program):
    stripped(program, tmp_path / "root/program")
    assert stack_of(core_of(tmp_path, program, "crash"), "--symfs", tmp_path / "root") == WHOLE


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_a_program_that_was_started_by_its_loader(tmp_path, flags):
    program = build(tmp_path, flags)
    with running(loader_of(program), program, "wait") as process:
        assert stack_of("-p", process.pid)[1:] == WHOLE
    assert stack_of(core_of(tmp_path, loader_of(program), program, "crash")) == WHOLE


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none", "-no-pie"])
@pytest.mark.unsanitized(reason="gcc links the program with no sanitizer")
def test_a_program_that_was_started_by_its_loader_names_itself(tmp_path, flags):
    link = f"-I{ROOT}/include -Wl,--no-as-needed -L{BUILD}/src -lunspool -Wl,-rpath,{BUILD}/src"
    program = compile_program(tmp_path, "names_itself.c", f"gcc -g {flags} {link}")
    direct = run(program).stdout
    assert direct.startswith("print_frames:")
    assert run(loader_of(program), "./names_itself", cwd=tmp_path).stdout == direct
