"""The names of PLT stubs and thunks, from each of Debian's linkers."""

import re

import pytest
from support import PROGRAMS, library, run

from symbols import chains, code_ranges

TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "x86": "i686-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "arm": "arm-linux-gnueabihf",
}
LINKERS = ["bfd", "gold", "lld-14", "lld-19", "mold"]
CALLED = ["first", "taken", "ns::work(int)", "chosen", "last"]
FIXED = "-no-pie"
LAYOUTS = [
    *((arch, linker, "-pie") for arch in TRIPLES for linker in LINKERS),
    *(("x86", linker, FIXED) for linker in ("bfd", "mold")),
    ("x86", "mold", "-pie -z now"),
    *((arch, "bfd", "-pie -z ibtplt") for arch in ("x86_64", "x86")),
    *((arch, "lld-19", "-pie -z force-ibt") for arch in ("x86_64", "x86")),
    *(("x86_64", "lld-19", f"-pie -z retpolineplt -z {binding}") for binding in ("lazy", "now")),
    *(("x86", "lld-14", f"{kind} -z retpolineplt") for kind in ("-pie", FIXED)),
    *(("aarch64", linker, f"{FIXED} -z force-bti -z pac-plt") for linker in ("bfd", "lld-19")),
    ("aarch64", "lld-19", "-pie --pack-dyn-relocs=android"),
    ("arm", "bfd", "-pie --long-plt"),
    ("arm", "lld-19", "-pie --section-start=.got.plt=0x20000000"),
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("stubs"), PROGRAMS / "calls_stubs.c"
    for arch, triple in TRIPLES.items():
        compiler = [f"{triple}-gcc", "-O2", "-fPIC", source]
        run(*compiler, "-c", "-o", folder / f"{arch}.o")
        run(*compiler, "-DLIBRARY", "-shared", "-nostdlib", "-o", folder / f"{arch}.so")
    return folder


def link(output, arch, linker, *arguments):
    program = f"{TRIPLES[arch]}-ld.{linker}" if linker in ("bfd", "gold") else f"ld.{linker}"
    run(program, "-e", "entry", *arguments, "-o", output)
    return output


def stripped(arch, binary):
    output = binary.with_suffix(".stripped")
    run(f"{TRIPLES[arch]}-strip", binary, "-o", output)
    return output


def instructions(arch, binary, *options):
    listing = run(f"{TRIPLES[arch]}-objdump", "--no-show-raw-insn", *options, binary).stdout
    return {int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t(.*)", listing, re.MULTILINE)}


def branch_targets(arch, binary):
    text = "\n".join(instructions(arch, binary, "--disassemble=entry").values())
    found = re.findall(r"^(?:call|jmp|b|bl|blx|b\.w)\s+(\w+) <(?!__x86[\w.]*>)", text, re.MULTILINE)
    return [int(address, 16) for address in found]


def names_in(binary, addresses):
    addresses = list(addresses)
    found = chains(binary, addresses, "-C")
    return {
        at: chain[0].function if chain else None for at, chain in zip(addresses, found, strict=True)
    }


@pytest.mark.parametrize(("arch", "linker", "flags"), LAYOUTS)
def test_each_call_leads_to_a_stub_with_its_name(tmp_path, inputs, arch, linker, flags):
    parts = [inputs / f"{arch}.o", inputs / f"{arch}.so"]
    binary = link(tmp_path / "a", arch, linker, *flags.split(), *parts)
    entries, code = branch_targets(arch, binary), [at for r in code_ranges(binary) for at in r]
    for file in (binary, stripped(arch, binary)):
        names = names_in(file, code)
        # A hidden ifunc's name goes with the symbol table.
        known = [name if file == binary or name != "chosen" else None for name in CALLED]
        expected = [name and f"{name}@plt" for name in known]
        assert {name for name in names.values() if "@plt" in str(name)} == set(expected) - {None}
        if arch == "arm" and linker != "bfd":  # Only GNU ld's stubs can be entered in Thumb mode.
            expected[-1] = "last@thunk"
        for entry, name in zip(entries, expected, strict=True):
            assert {names[entry + offset] for offset in range(6)} == {name}


@pytest.mark.parametrize("arch", ["x86_64", "x86"])
@pytest.mark.parametrize(("linker", "flag"), [("bfd", "ibtplt"), ("lld-19", "force-ibt")])
def test_the_lazy_half_of_an_ibt_stub_has_its_name(tmp_path, inputs, arch, linker, flag):
    parts = [inputs / f"{arch}.o", inputs / f"{arch}.so"]
    binary = link(tmp_path / "a", arch, linker, "-pie", "-z", flag, *parts)
    # It pushes the index of its relocation or, on x86, the offset.
    table = run("readelf", "-rW", binary).stdout.partition(".plt'")[2].splitlines()[2:]
    pushes = instructions(arch, binary, "-dj.plt").items()
    indices = {at: int(t.split("$")[1], 16) for at, t in pushes if re.match(r"push +\$", t)}
    rows = {at: table[index // (8 if arch == "x86" else 1)] for at, index in indices.items()}
    [address] = [at for at, row in rows.items() if "first" in row]
    assert names_in(binary, [address]) == {address: "first@plt"}


@pytest.mark.parametrize("arch", TRIPLES)
@pytest.mark.parametrize("linker", ["bfd", "lld-19"])
def test_stubs_are_found_with_no_section_headers(tmp_path, inputs, arch, linker):
    parts = [inputs / f"{arch}.o", inputs / f"{arch}.so"]
    binary = link(tmp_path / "a", arch, linker, "-pie", *parts)
    first, _, mangled, _, _ = branch_targets(arch, binary)
    run("llvm-objcopy", "--strip-sections", binary)
    assert names_in(binary, [first, mangled]) == {first: "first@plt", mangled: "ns::work(int)@plt"}


def test_a_debug_file_names_the_stubs_of_hidden_ifuncs(tmp_path, inputs):
    binary = link(
        tmp_path / "a", "x86_64", "bfd", "-pie", inputs / "x86_64.o", inputs / "x86_64.so"
    )
    address = branch_targets("x86_64", binary)[CALLED.index("chosen")]
    run("objcopy", "--only-keep-debug", binary, tmp_path / "a.debug")
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/a.debug", binary)
    assert names_in(binary, [address]) == {address: "chosen@plt"}


def test_a_stub_has_no_symbol_version_in_its_name():
    """libc's debug file calls the target `memcpy@@GLIBC_2.14`."""
    libc = library("libc.so.6")
    names = set(names_in(libc, [*instructions("x86_64", libc, "-dj.plt")]).values())
    assert "memcpy@plt" in names
    assert all(name.count("@") == 1 for name in names if name)


ARMV7 = ".syntax unified; .arch armv7-a"
MODES = {"aarch64": ("", ""), "arm": (ARMV7, ".thumb"), "thumb": (f"{ARMV7}; .thumb", ".arm")}
FAR_CALLS = """
    .text
    {}
    .globl entry, _ZN2ns4workEi, other
    .type entry, %function
entry:
    bl _ZN2ns4workEi
    b other
    .size entry, . - entry
    .section .far, "ax"
    .type _ZN2ns4workEi, %function
_ZN2ns4workEi:
    nop
    .size _ZN2ns4workEi, . - _ZN2ns4workEi
    {}
    .type other, %function
other:
    nop
    .size other, . - other
"""


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld-14", "lld-19"])
@pytest.mark.parametrize("kind", ["-pie", FIXED])
@pytest.mark.parametrize("mode", MODES)
def test_thunks_are_named_after_their_targets(tmp_path, inputs, linker, kind, mode):
    arch = "aarch64" if mode == "aarch64" else "arm"
    source = FAR_CALLS.format(*MODES[mode])
    run(f"{TRIPLES[arch]}-as", "-o", tmp_path / "a.o", input=source)
    # A segment for each, or the file would be as large as the distance.
    (tmp_path / "script").write_text(
        "PHDRS { near PT_LOAD; far PT_LOAD; dynamic PT_DYNAMIC; } SECTIONS {"
        " .text 0x100000 : { *(.text) } :near .dynamic : { *(.dynamic) } :near :dynamic"
        " .got : { *(.got*) } :near .far 0x9000000 : { *(.far) } :far }"
    )
    flags = [] if (linker, kind) == ("gold", FIXED) else [kind]
    parts = [tmp_path / "a.o", inputs / f"{arch}.so"]
    binary = link(tmp_path / "a", arch, linker, *flags, "-E", "-T", tmp_path / "script", *parts)
    work, other = branch_targets(arch, binary)
    truth = {work: "ns::work(int)@thunk", work + 4: "ns::work(int)@thunk", other: "other@thunk"}
    assert names_in(binary, truth) == truth
    assert names_in(stripped(arch, binary), truth) == truth
