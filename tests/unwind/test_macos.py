"""macOS's code, on arm64 and x86-64: every instruction's stack, and its lines from a dSYM."""

import random
import re
import struct
from bisect import bisect_right
from pathlib import Path

import pytest
from compact_encodings import arm64_functions, assembly_of, rule_of, x86_64_functions
from emulation import (
    LEVELS,
    MACOS_ARM64,
    MACOS_ARM64E,
    MACOS_X86_64,
    assert_exact,
    build_parsers,
    build_program,
    compile_object,
    emulate,
    link,
    parsers_input,
)
from frame_tracing import untrue_rules
from mach_o import addresses_of, code_of, section_of
from support import run, unavailable, unspool

from symbols import chains, llvm_chains

TARGETS = {"arm64": MACOS_ARM64, "x86_64": MACOS_X86_64}
FUNCTIONS = {"arm64": arm64_functions, "x86_64": x86_64_functions}
# Frameless, DWARF and frame. Then frame, frameless, frameless with a large size, and DWARF.
MODES = {"arm64": {"2", "3", "4"}, "x86_64": {"1", "2", "3", "4"}}
IMPORTS = ["-undefined", "dynamic_lookup"]


def build_with_system(folder, name, flags, target=None):
    """The awkward frames, then stubs and system calls, with a signal at each instruction."""
    target = target or TARGETS[name]
    system = compile_object(folder, target, f"macos_{name}.s", "-w")
    frames = compile_object(folder, target, "frames.c", *flags.split())
    return link(folder / f"frames{flags}", target, system, frames, "-e", "_system", *IMPORTS)


def unwind_info(*binaries):
    return run("llvm-objdump-19", "--unwind-info", *binaries).stdout


def rules_of(binary, *addresses):
    lines = unspool("rules", binary, *map(hex, addresses)).stdout.splitlines()
    return [line.split(maxsplit=1)[1] for line in lines]


@pytest.fixture(scope="module", params=TARGETS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def small(tmp_path_factory, name):
    return build_with_system(tmp_path_factory.mktemp(name), name, "-O2 -fomit-frame-pointer")


@pytest.fixture(scope="module")
def parsers(tmp_path_factory, name):
    dwarf = "-gdwarf-4" if name == "arm64" else "-gdwarf-5"
    return build_parsers(tmp_path_factory.mktemp(name) / "parsers", TARGETS[name], dwarf)


@pytest.mark.slow
def test_every_instruction_is_exact(tmp_path, name, parsers):
    programs = [build_with_system(tmp_path, name, level) for level in LEVELS]
    modes = re.findall(r"encoding\[\d+\]=0x.([^0])", unwind_info(*programs))
    assert set(modes) == MODES[name]
    reports = [*map(emulate, programs), emulate(parsers, parsers_input(tmp_path))]
    assert assert_exact(*reports).addresses >= 20_000


def test_a_large_frame_after_an_early_return(tmp_path):
    program = build_program(tmp_path, TARGETS["x86_64"], "-O2 -fomit-frame-pointer", "late_frame.c")
    assert re.search(r"encoding\[\d+\]=0x03", unwind_info(program))
    assert assert_exact(emulate(program)).addresses > 20


@pytest.mark.slow
def test_names_and_lines_equal_llvm_symbolizer(parsers):
    run("dsymutil-19", parsers)
    addresses = random.Random(3).sample(code_of(parsers), 30_000)
    ours, theirs = chains(parsers, addresses), llvm_chains(parsers, addresses, "llvm-symbolizer-19")
    ours = [[level._replace(file=level.file or "") for level in chain] for chain in ours]
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    print(f"{len(differing)} of {len(addresses)} differ")
    assert len(differing) <= len(addresses) // 1000, differing[:3]
    assert sum(len(chain) > 1 for chain in ours) > len(addresses) // 10


def test_stubs_system_calls_and_signals_are_exact(small):
    report = emulate(small)
    # Each address is seen up to three times, and once more from each instruction of a handler.
    assert report.steps > 10 * report.addresses
    assert_exact(report)
    stubs = [section_of(small, section).addresses[0] for section in ("__stubs", "__stub_helper")]
    assert all(rule.startswith("instructions  cfa=") for rule in rules_of(small, *stubs))


@pytest.mark.parametrize(
    "flags", ["-Oz", "-O2 -fasynchronous-unwind-tables", "-O2 -fno-unwind-tables"]
)
def test_stripped_code_is_bounded_by_its_function_starts(tmp_path, name, flags):
    program = build_program(tmp_path, TARGETS[name], f"{flags} -fomit-frame-pointer")
    run("llvm-strip-19", program)
    assert "_leaf" not in addresses_of(program)
    assert assert_exact(emulate(program)).addresses > 400


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Oz"])
def test_arm64e_signatures_are_stripped(tmp_path, level):
    flags = f"{level} -fptrauth-returns -fptrauth-auth-traps"
    assert_exact(emulate("--sign", build_with_system(tmp_path, "arm64", flags, MACOS_ARM64E)))


def assemble(folder, name, source):
    (folder / "source.s").write_text(source)
    return build_program(folder, TARGETS[name], "-w", folder / "source.s")


def test_every_encoding_is_exact_in_both_kinds_of_page(tmp_path, name):
    functions = FUNCTIONS[name]()
    program = assemble(tmp_path, name, assembly_of(name, functions))
    rows = re.findall(r"(\w+)-\w+  compact unwind  (.*)", unspool("rules", program).stdout)
    rules, starts = [(int(at, 16), set(words.split())) for at, words in rows], addresses_of(program)
    for i, function in enumerate(functions):
        entry = bisect_right(rules, starts[f"_f{i}"], key=lambda rule: rule[0]) - 1
        assert rules[entry][1] == rule_of(function)
    assert_exact(emulate(program))

    listing = unwind_info(program)
    if name == "x86_64":  # lld makes a page regular if it has too many encodings to number.
        assert ", encoding=" in listing
    else:
        common = int(re.search(r"Common encodings: \(count = (\d+)", listing)[1])
        assert max(map(int, re.findall(r", encoding\[(\d+)\]=", listing))) >= common


def test_the_code_overrules_a_miscounted_push(tmp_path):
    """As clang -Oz writes it: the table is read in order, so the push before the jump stays."""
    source = """.globl _entry
        _leaf: ret
        _entry: .cfi_startproc
            mov $2, %ecx
        1:  dec %ecx
            jz 2f
            push $0; .cfi_adjust_cfa_offset 8
            jmp 3f
        2:  call _leaf
            push $0; .cfi_adjust_cfa_offset 8
        3:  pop %rax; .cfi_adjust_cfa_offset -8
            test %ecx, %ecx
            jnz 1b
            ret
            .cfi_escape 0
            .cfi_endproc"""
    program = assemble(tmp_path, "x86_64", source)
    assert "eh_frame  cfa=rsp+24" in unspool("rules", program).stdout
    assert_exact(emulate(program))


def test_a_leaf_that_is_its_own_caller_ends_the_walk(tmp_path):
    """For one instruction the link register holds the pc, and its true value cannot be found."""
    source = """.globl _entry
        .p2align 2
        _entry: .cfi_startproc
            fmov d0, x30
            adr x30, 1f
        1:  fmov x30, d0
            mov x0, #0
            ret
            .cfi_endproc"""
    program = assemble(tmp_path, "arm64", source)
    stall = f"{addresses_of(program)['_entry'] + 8:x}"
    assert [fault[:2] for fault in emulate(program).faults] == [("short", stall)]


def test_an_x86_64_frame_of_no_size_is_not_believed(tmp_path):
    program = assemble(tmp_path, "x86_64", assembly_of("x86_64", x86_64_functions()[:1]))
    image, encoding = program.read_bytes(), struct.pack("<I", 0x02040000)
    assert image.count(encoding) == 1
    program.write_bytes(image.replace(encoding, struct.pack("<I", 0x02000000)))
    assert_exact(emulate(program))


@pytest.mark.parametrize(("folder", "is_root"), [("/usr/lib/system", True), ("/opt", False)])
def test_threads_begin_in_the_system(tmp_path, name, folder, is_root):
    roots = ["start", "thread_start", "start_wqthread"]
    (tmp_path / "roots.c").write_text("".join(f"void {root}(void) {{}}" for root in roots))
    code = compile_object(tmp_path, TARGETS[name], tmp_path / "roots.c")
    library = link(tmp_path / "lib", TARGETS[name], code, "-dylib", "-install_name", f"{folder}/a")
    rules = rules_of(library, *(addresses_of(library)[f"_{root}"] for root in roots))
    assert [rule.endswith("end: root") for rule in rules] == [is_root] * 3


@pytest.mark.slow
def test_code_from_apples_compiler_agrees_with_its_rules(tmp_path, name):
    """Go ships ThreadSanitizer as an object for macOS. It has no tables, and cannot be run."""
    arch = name.replace("x86_64", "amd64")
    sanitizer = Path(f"/usr/share/go-1.19/src/runtime/race/race_darwin_{arch}.syso")
    if not sanitizer.exists():
        unavailable("golang-1.19-src is not installed")
    untrue, checked = untrue_rules(
        link(tmp_path / "a", TARGETS[name], sanitizer, "-dylib", *IMPORTS)
    )
    print(checked)
    assert (untrue, checked > 60_000) == ([], True)


def test_a_damaged_page_is_named_and_gives_no_rule(tmp_path, small):
    image, table = bytearray(small.read_bytes()), section_of(small, "__unwind_info").offset
    [index] = struct.unpack_from("<I", image, table + 20)
    [page] = struct.unpack_from("<I", image, table + index + 4)
    image[table + page] = 9
    damaged = tmp_path / "damaged"
    damaged.write_bytes(image)
    done = unspool("rules", damaged)
    assert done.stderr.endswith(f"{damaged}: page 0 of __unwind_info is damaged\n")
    assert "eh_frame" in done.stdout
    assert rules_of(damaged, addresses_of(small)["_with_alloca"]) == ["no rule"]

    image[table] = 2
    damaged.write_bytes(image)
    done = unspool("rules", damaged, hex(addresses_of(small)["_with_alloca"]))
    assert f"{damaged}: __unwind_info is damaged, or of an unknown version" in done.stderr
    assert " instructions " in done.stdout


def test_any_bytes_are_safe(tmp_path, small):
    sound, chance, mutant = small.read_bytes(), random.Random(7), tmp_path / "mutant"
    table, code = section_of(small, "__unwind_info"), section_of(small, "__text")
    places = [range(1600), range(len(sound) - 1500, len(sound))]
    places += [range(part.offset, part.offset + len(part.addresses)) for part in (table, code)]
    for turn in range(40):
        image = bytearray(sound)
        for _ in range(12):
            image[chance.choice(places[turn % 4])] = chance.choice([0, 255, chance.randrange(256)])
        mutant.write_bytes(image)
        addresses = map(hex, code.addresses[::12]) if turn % 8 > 3 else []
        done = unspool("rules", mutant, *addresses, status=None, timeout=20)
        assert done.returncode == 0 or (done.returncode == 1 and str(mutant) in done.stderr)
