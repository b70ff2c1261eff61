"""Unwinding by Windows' function tables, on x86-64 and arm64."""

import random
import re
import struct
from pathlib import Path

import distlib
import pytest
from control_flow import contradictions
from emulation import (
    LEVELS,
    WINDOWS_ARM64,
    WINDOWS_X86_64,
    assert_exact,
    build_parsers,
    build_program,
    emulate,
    parsers_input,
)
from support import PROGRAMS, run, symbol_address, unavailable, unspool
from wine import MINGW, WINE_DLLS

TARGETS = {"x86_64": WINDOWS_X86_64, "arm64": WINDOWS_ARM64}
SIGNED = "-mbranch-protection=pac-ret"

# As objdump and llvm-readobj show them.
X86_64_ENCODINGS = [
    "push rbx",
    "alloc small area",
    "alloc large area: rsp = rsp - 0x200\n",
    "alloc large area: rsp = rsp - 0x110008",
    "FPReg: r13",
    "save rbx at",
    "save r13 at rsp + 0x90000",
    "save xmm6 at",
    "save xmm7 at",
    "interrupt entry",
    "UNW_FLAG_CHAININFO",
    "shares information with",
    "v2 epilog",
]
ARM64_FIELDS = ["CR: 0", "CR: 1", "CR: 2", "CR: 3", "Fragment: Yes", "HomedParameters: Yes"]
# The lowest first byte of each kind of code, and the end of the last.
ARM64_OPCODES = [0, 0x20, 0x40, 0x80, 0xC0, 0xC8, 0xCC, 0xD0, 0xD4, 0xD6, 0xD8, 0xDA, 0xDC, 0xDE]
ARM64_OPCODES += [*range(0xE0, 0xED), 0xFC]


@pytest.fixture(scope="module")
def handwritten(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handwritten")
    sources = {name: f"windows_{name}.s" for name in TARGETS}
    return {name: build_program(folder, TARGETS[name], "-w", sources[name]) for name in TARGETS}


def rules_of(binary, *addresses):
    lines = unspool("rules", binary, *map(hex, addresses)).stdout.splitlines()
    return [line.split(maxsplit=1)[1].removeprefix("pdata  ") for line in lines]


def test_every_x86_64_encoding_is_exact(handwritten):
    listing = run("x86_64-w64-mingw32-objdump", "-p", handwritten["x86_64"]).stdout
    assert [words for words in X86_64_ENCODINGS if words not in listing] == []
    assert assert_exact(emulate(handwritten["x86_64"])).addresses > 190


def test_every_arm64_encoding_is_exact(tmp_path, handwritten):
    programs = [handwritten["arm64"], build_program(tmp_path, WINDOWS_ARM64, f"-O2 {SIGNED}")]
    listing = run("llvm-readobj-19", "--unwind", *programs).stdout
    assert [words for words in ARM64_FIELDS if words not in listing] == []
    first_bytes = [int(byte, 16) for byte in re.findall(r"0x(\w\w)\w* +;", listing)]
    kinds = {max(kind for kind in ARM64_OPCODES if kind <= byte) for byte in first_bytes}
    assert sorted(kinds) == ARM64_OPCODES
    assert assert_exact(*(emulate("--sign", program) for program in programs)).addresses > 600


def test_machine_frames_hold_the_interrupted_pc_and_sp(handwritten):
    interrupted = "rsp=[cfa+24] ra=[cfa+0] signal"
    assert rules_of(handwritten["x86_64"])[-4:] == [
        f"cfa=rsp+8 {interrupted}",
        f"cfa=rsp+16 rbx=[cfa-16] {interrupted}",
        f"cfa=rsp+8 {interrupted}",
        f"cfa=rsp {interrupted}",
    ]
    rules = [re.sub(r" x([01]?\d|2[0-8])=\S+", "", rule) for rule in rules_of(handwritten["arm64"])]
    assert rules[-9::2] == [
        "cfa=sp+16 sp=[cfa+0] ra=[cfa+8] signal",
        "cfa=sp+16 x29=[cfa+240] x30=[cfa+248] sp=[cfa+256] ra=[cfa+264] signal",
        "cfa=sp+16 x29=[cfa+320] x30=[cfa+312] sp=[cfa+152] ra=[cfa+328] signal",
        "cfa=sp+16 x29=[cfa+160] x30=[cfa+288] sp=[cfa+152] ra=[cfa+248] signal",
        "cfa=sp+16 signal",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", TARGETS)
def test_every_instruction_is_exact(tmp_path, name):
    target = TARGETS[name]
    reports = [emulate(build_program(tmp_path, target, level)) for level in LEVELS]
    reports.append(emulate(build_parsers(tmp_path / "parsers", target), parsers_input(tmp_path)))
    assert assert_exact(*reports).addresses >= 20_000


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
def test_gcc_and_its_stack_probe_are_exact(tmp_path, level):
    program = tmp_path / "frames.exe"
    build = [MINGW, level, "-s", "-nostdlib", "-eentry", PROGRAMS / "freestanding/frames.c"]
    run(*build, "-lgcc", "-o", program)
    assert assert_exact(emulate(program)).addresses > 400


def built_by_msvc(name):
    return Path(distlib.__file__).with_name(name)


@pytest.mark.slow
def test_msvc_code_agrees_with_its_rules():
    found, checked = contradictions(built_by_msvc("t64.exe"))
    assert (found, checked > 15_000) == ([], True)
    found, checked = contradictions(built_by_msvc("t64-arm.exe"))
    # The two functions that push and pop the security cookie move their caller's sp. Then data.
    assert [words.split()[1] for words in found] == ["str", "b.ne", "mov", "cpyfe"]
    assert checked > 25_000


@pytest.mark.slow
def test_wine_agrees_with_its_rules():
    if not WINE_DLLS.is_dir():
        unavailable("wine64 is not installed")
    found, checked = contradictions(WINE_DLLS / "kernel32.dll")
    assert (found, checked > 25_000) == ([], True)
    for name in ("ntdll", "kernelbase", "ucrtbase", "user32", "dbghelp"):
        done = unspool("rules", WINE_DLLS / f"{name}.dll")
        assert (done.stderr, done.stdout.count(" pdata ") > 3000) == ("", True)


@pytest.mark.parametrize("name", ["RtlUserThreadStart", "LdrInitializeThunk"])
def test_a_thread_begins_in_ntdll(name):
    ntdll = WINE_DLLS / "ntdll.dll"
    if not ntdll.exists():
        unavailable("wine64 is not installed")
    assert rules_of(ntdll, symbol_address(ntdll, name) + 9)[0].endswith("end: root")


def test_arm64ec_code_is_not_taken_for_x86_64(tmp_path):
    hybrid = build_program(tmp_path, WINDOWS_X86_64, "-w", "windows_arm64ec.s")
    listing = run("llvm-readobj-19", "--coff-load-config", hybrid).stdout
    assert re.search(r"0x1000 - 0x1010  ARM64EC\s+0x1010 - 0x1020  X64", listing)
    assert rules_of(hybrid, 0x140001000, 0x140001010) == ["no rule", "cfa=rsp+8 ra=[cfa-8]"]


def test_data_is_no_leaf(handwritten):
    assert rules_of(handwritten["arm64"], 0x140002000, 0x140000000, 1) == ["no rule"] * 3


def function_table(image):
    """Where it lies in the file."""
    size, _, _, offset = struct.unpack_from("<4I", image, image.index(b".pdata\0\0") + 8)
    return range(offset, offset + size)


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_entry_costs_only_its_own_function(tmp_path, handwritten, name):
    image = bytearray(handwritten[name].read_bytes())
    struct.pack_into("<I", image, function_table(image)[8 if name == "x86_64" else 4], 1 << 30)
    damaged = tmp_path / "damaged.exe"
    damaged.write_bytes(image)
    done = unspool("rules", damaged)
    assert done.stderr.endswith(f"{damaged}: its .pdata entry for 0x140001000 is damaged\n")
    assert rules_of(damaged, 0x140001004) == ["no rule"]
    sound = unspool("rules", handwritten[name]).stdout
    assert sound.endswith(done.stdout)
    assert 0 < sound.count("\n") - done.stdout.count("\n") < 8


@pytest.mark.parametrize(("name", "entry_size"), [("x86_64", 12), ("arm64", 8)])
def test_an_entry_of_zeros_covers_nothing(tmp_path, handwritten, name, entry_size):
    image = bytearray(handwritten[name].read_bytes())
    start = function_table(image).start
    image[start : start + entry_size] = bytes(entry_size)
    padded = tmp_path / "padded.exe"
    padded.write_bytes(image)
    assert unspool("rules", padded).stderr == ""
    assert "pdata" not in unspool("rules", padded, "0x140001000").stdout


@pytest.mark.parametrize("name", TARGETS)
def test_any_bytes_are_safe(tmp_path, handwritten, name):
    sound, chance = handwritten[name].read_bytes(), random.Random(7)
    mutant = tmp_path / "mutant.exe"
    for _ in range(40):
        image = bytearray(sound)
        for _ in range(60):
            image[chance.randrange(len(image))] = chance.choice([0, 255, chance.randrange(256)])
        mutant.write_bytes(image)
        done = unspool("rules", mutant, status=None, timeout=20)
        assert done.returncode == 0 or (done.returncode == 1 and str(mutant) in done.stderr)
