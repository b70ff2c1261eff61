"""Mach-O files: slices, names, the search for a dSYM, and Go's programs."""

import os
import shutil
import struct

import pytest
from emulation import MACOS_ARM64, MACOS_X86_64, assert_exact, compile_object, emulate, link
from go_runtime import OLD_GO
from mach_o import addresses_of, code_of, section_of
from support import PROGRAMS, line_of, run, unspool

from symbols import answers, chains, comparable

SOURCE = PROGRAMS / "freestanding/frames.c"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the programs arm64, x86_64 and fat. Their dSYMs are in its `symbols`."""
    folder = tmp_path_factory.mktemp("macho")
    for name, target in {"arm64": MACOS_ARM64, "x86_64": MACOS_X86_64}.items():
        (folder / f"{name}.objects").mkdir()
        link(
            folder / name,
            target,
            compile_object(folder / f"{name}.objects", target, SOURCE, "-O2", "-g"),
        )
        run("dsymutil-19", folder / name, "-o", folder / f"symbols/{name}.dSYM")
    run("llvm-lipo-19", "-create", folder / "x86_64", folder / "arm64", "-output", folder / "fat")
    return folder


def names_at(binary, addresses, *options):
    return [chain[-1].function if chain else None for chain in chains(binary, addresses, *options)]


def entry_of(binary, thin, *options):
    """The place of `entry`, as far as it is known, and the warnings."""
    [answer], warnings = answers(binary, [addresses_of(thin)["_entry"]], *options)
    [frame] = answer["frames"]
    assert frame["function"] == "entry"
    return frame["line"], warnings


ENTRY_LINE = line_of(SOURCE, "int entry(") + 1


@pytest.mark.parametrize("wide", [[], ["-fat64"]])
def test_a_slice_is_chosen_by_name(tmp_path, built, wide):
    fat = tmp_path / "fat"
    run("llvm-lipo-19", "-create", *wide, built / "x86_64", built / "arm64", "-output", fat)
    for spelling, name in {"arm64": "arm64", "AArch64": "arm64", "x86_64": "x86_64"}.items():
        done = unspool("rules", "--arch", spelling, fat)
        assert (done.stdout, done.stderr) == (unspool("rules", built / name).stdout, "")
        assert "compact unwind" in done.stdout
        assert entry_of(fat, built / name, "--arch", spelling) == (None, "")


def test_with_no_name_arm64_is_chosen_aloud(built):
    done = unspool("rules", built / "fat")
    assert done.stdout == unspool("rules", built / "arm64").stdout
    assert "it has x86_64, arm64; using arm64" in done.stderr


@pytest.mark.parametrize(("file", "has"), [("fat", "x86_64, arm64"), ("arm64", "arm64")])
def test_an_absent_architecture_is_refused(built, file, has):
    said = unspool("rules", "--arch", "arm64e", built / file, status=1).stderr
    assert said == f"unspool: {built / file}: it has no architecture 'arm64e', only {has}\n"


def test_a_cut_file_keeps_what_is_readable(tmp_path, built):
    cut, whole = tmp_path / "cut", (built / "arm64").read_bytes()
    cut.write_bytes(whole[:100])
    assert f"{cut}: its Mach-O header is cut short" in unspool("rules", cut, status=1).stderr
    cut.write_bytes(whole[:-1000])
    done = unspool("rules", cut)
    assert f"{cut}: its sections are cut short" in done.stderr
    assert done.stdout == unspool("rules", built / "arm64").stdout
    cut.write_bytes((built / "fat").read_bytes()[: -len(whole)])
    assert f"{cut}: its arm64 slice is cut short" in unspool("rules", cut, status=1).stderr
    assert entry_of(cut, built / "x86_64", "--arch", "x86_64")[0] is None


def test_32_bits_and_java_are_refused(tmp_path, built):
    file = tmp_path / "file"
    file.write_bytes(b"\xce" + (built / "arm64").read_bytes()[1:])
    assert "32-bit Mach-O is not supported" in unspool("rules", file, status=1).stderr
    file.write_bytes(bytes.fromhex("cafebabe00000041") + bytes(4000))
    assert "slice" not in unspool("rules", file, status=1).stderr


@pytest.mark.parametrize("name", ["arm64", "x86_64"])
def test_a_symbol_names_only_its_own_function(tmp_path, built, name):
    addresses = code_of(built / name)
    starts = {at: symbol[1:] for symbol, at in addresses_of(built / name).items()}
    truth = [starts[max(start for start in starts if start <= at)] for at in addresses]
    assert names_at(built / name, addresses) == truth
    run("llvm-strip-19", "-x", built / name, "-o", tmp_path / "stripped")
    exported = [function if function == "entry" else None for function in truth]
    assert names_at(tmp_path / "stripped", addresses) == exported


def test_stubs_are_named_and_cpp_is_demangled(tmp_path):
    (tmp_path / "a.cpp").write_text('extern "C" void a(), b(); void both(int) { a(); b(); }')
    code = compile_object(tmp_path, MACOS_ARM64, tmp_path / "a.cpp")
    library = link(
        tmp_path / "a.dylib", MACOS_ARM64, code, "-dylib", "-undefined", "dynamic_lookup"
    )
    assert sorted(names_at(library, section_of(library, "__stubs").addresses[::12])) == [
        "a@stub",
        "b@stub",
    ]
    assert names_at(library, code_of(library)[:1], "-C") == ["both(int)"]


@pytest.mark.parametrize(
    ("binary", "bundle", "debug_dir"),
    [
        ("tool", "tool.dSYM", None),
        ("tool", "any name.DSYM", None),
        ("My.app/Contents/MacOS/My", "My.app.dSYM", None),
        ("bin/tool", "store/other.dSYM", "store"),
        ("bin/tool", "store/other.dSYM", "store/other.dSYM"),
    ],
)
def test_a_dsym_is_found_by_its_uuid(tmp_path, built, binary, bundle, debug_dir):
    (tmp_path / binary).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(built / "arm64", tmp_path / binary)
    shutil.copytree(built / "symbols/arm64.dSYM", tmp_path / bundle)
    shutil.copytree(built / "symbols/x86_64.dSYM", (tmp_path / bundle).with_name("a.dSYM"))
    options = ["--debug-dir", tmp_path / debug_dir] if debug_dir else []
    assert entry_of(tmp_path / binary, built / "arm64", *options) == (ENTRY_LINE, "")


def test_another_builds_dsym_is_passed_over_aloud(tmp_path, built):
    shutil.copy(built / "arm64", tmp_path / "tool")
    shutil.copytree(built / "symbols/x86_64.dSYM", tmp_path / "tool.dSYM")
    line, warnings = entry_of(tmp_path / "tool", built / "arm64")
    assert line is None
    assert f"{tmp_path}/tool.dSYM/Contents/Resources/DWARF/x86_64" in warnings
    options = ["--debug-dir", built / "symbols"]
    assert entry_of(tmp_path / "tool", built / "arm64", *options)[0] == ENTRY_LINE


@pytest.mark.parametrize("name", ["arm64", "x86_64"])
def test_a_fat_dsym_serves_each_slice_and_can_stand_alone(tmp_path, built, name):
    inside = tmp_path / "tool.dSYM/Contents/Resources/DWARF"
    inside.mkdir(parents=True)
    slices = built.glob("symbols/*/Contents/Resources/DWARF/*")
    run("llvm-lipo-19", "-create", *slices, "-output", inside / "tool")
    run("llvm-strip-19", built / name, "-o", tmp_path / "tool")
    assert entry_of(tmp_path / "tool", built / name) == (ENTRY_LINE, "")
    assert entry_of(tmp_path / "tool.dSYM", built / name, "--arch", name) == (ENTRY_LINE, "")


def begin_at(program, address):
    """Go's linker names the entry point as LC_MAIN does, or gives a thread's registers."""
    image, command = bytearray(program.read_bytes()), 32
    while (header := struct.unpack_from("<2I", image, command))[0] not in (0x80000028, 5):
        command += header[1]
    if header[0] == 5:
        struct.pack_into("<Q", image, command + 16 + 16 * 8, address)
    else:
        struct.pack_into("<Q", image, command + 8, address - (1 << 32))
    program.write_bytes(image)


@pytest.mark.slow
@pytest.mark.parametrize(("go", "arch"), [("go", "arm64"), (OLD_GO, "amd64")])
def test_go_is_read_by_its_own_table_and_its_dwarf(tmp_path, go, arch):
    program, stripped = tmp_path / "program", tmp_path / "stripped"
    settings = {**os.environ, "GOOS": "darwin", "GOARCH": arch, "GOROOT": ""}
    source = PROGRAMS / "go/emulated.go"
    run(go, "build", "-o", program, source, env=settings)
    run(go, "build", "-ldflags=-s -w", "-o", stripped, source, env=settings)
    assert b"__unwind_info" not in program.read_bytes()[:4096]

    addresses = code_of(program)[::200]
    pairs = zip(chains(program, addresses), chains(stripped, addresses), strict=True)
    pairs = [[[level[1:] for level in comparable(chain)] for chain in pair] for pair in pairs]
    assert sum(len(ours) > 1 for _, ours in pairs) > 200
    assert sum(theirs != ours for theirs, ours in pairs if ours) < len(pairs) / 100

    entry = addresses_of(program)["_main.entry"]
    assert names_at(stripped, [entry]) == ["main.entry"]
    program.write_bytes(program.read_bytes().replace(b"__gopclntab", b"__forgotten"))
    for binary, table in {stripped: "gopclntab", program: "debug_frame"}.items():
        assert f"  {table}  " in unspool("rules", binary).stdout
        begin_at(binary, entry)
        assert assert_exact(emulate(binary)).addresses > 60
