"""Walking with Breakpad's symbol files alone."""

import os

import pytest
from emulation import (
    MACOS_ARM64,
    MACOS_X86_64,
    WINDOWS_ARM64,
    WINDOWS_X86,
    WINDOWS_X86_64,
    build_program,
    count,
    emulate,
)
from stepping import STEPPER, step_through
from support import compile_program, library, unspool
from symbol_files import BASE, ID, STACK, dump_of_stack, dump_symbols, write_symbols

from threads import threads_of

# ---- Every instruction ----

# GCC's start-up code has no table, and only the binary's instructions show its frames.
WITHOUT_TABLES = {"_init", "_fini", "frame_dummy", "register_tm_clones", "deregister_tm_clones"}
WITHOUT_TABLES |= {"__do_global_dtors_aux"}


def only_symbols(store, code_around_pc):
    return os.environ | {"SYMBOL_STORE": str(store), "CODE_AROUND_PC": str(code_around_pc)}


@pytest.mark.slow
@pytest.mark.unsanitized(reason="the other systems' programs stand for it")
def test_every_instruction_on_linux(tmp_path):
    """lld's code does not lie at its offset in the file, and libc's file has only its exports."""
    program = compile_program(tmp_path, "awkward.c", "gcc -O2 -g -fuse-ld=lld")
    dump_symbols(tmp_path / "store", program)
    dump_symbols(tmp_path / "store", library("libc.so.6"))
    report = step_through(STEPPER, program, env=only_symbols(tmp_path / "store", 0))
    counts = count(report)
    print(counts)
    assert counts.wrong == 0 and counts.exact > 0.98 * counts.addresses > 9000
    own = {fault.symbol for fault in report.faults if fault.path == str(program)}
    assert "eh_frame" not in {fault.method for fault in report.faults}
    assert own <= WITHOUT_TABLES | {"?"}  # And the stubs that bind a function at its first call.


# The least share of addresses that are exact, with none of the code and with a minidump's.
SYSTEMS = {
    "macos arm64": (MACOS_ARM64, 0.8, 0.9),
    "macos x86-64": (MACOS_X86_64, 0.7, 0.9),
    "windows x86-64": (WINDOWS_X86_64, 0.7, 0.9),
    "windows arm64": (WINDOWS_ARM64, 0.7, 0.75),
    "windows x86": (WINDOWS_X86, 0.75, 0.85),
}


@pytest.mark.parametrize("level", ["-O2 -fomit-frame-pointer", "-O0 -fno-omit-frame-pointer"])
@pytest.mark.parametrize("system", SYSTEMS)
def test_every_instruction_elsewhere(tmp_path, system, level):
    """These files describe only functions' bodies. What that gets wrong must be labelled."""
    target, *least_shares = SYSTEMS[system]
    program = build_program(tmp_path, target, level + " -msse2" * (target == WINDOWS_X86))
    dump_symbols(tmp_path / "store", program)
    for code_around_pc, least in zip((0, 128), least_shares, strict=True):
        report = emulate(program, env=only_symbols(tmp_path / "store", code_around_pc))
        counts = count(report)
        print(code_around_pc, counts)
        assert [fault for fault in report.faults if fault.verdict == "wrong"] == []
        assert counts.exact >= least * counts.addresses and counts.addresses > 500


# ---- Records ----


def rules(path, *addresses):
    return unspool("rules", path, *map(hex, addresses)).stdout.splitlines()


def walk(folder, module, records, *thread, **options):
    """Each frame's function and method, and the end."""
    write_symbols(folder / f"app/{ID}/app.sym", records, module)
    system, processor = module.lower().replace("mac", "macos").split()
    dump = dump_of_stack(folder / "a.dmp", system, processor, *thread, **options)
    (found,) = threads_of("--debug-dir", folder, dump)
    return [f"{frame['function']}: {frame['method']}" for frame in found["frames"]], found["end"]


@pytest.mark.portable
def test_rules_in_words(tmp_path):
    records = """
        STACK CFI INIT 1000 20 .cfa: $rsp 8 + .ra: .cfa -8 + ^
        STACK CFI 1001 .cfa: $rsp 16 + $rbp: .cfa 16 - ^ $xmm6: .cfa -32 + ^
        STACK CFI 1004 .cfa: $rbp 16 + $rbx: $r12 $r13: .undef
        STACK CFI 101f .cfa: $rsp 8 + $rbx: $rbx
        STACK CFI INIT 2000 8 .cfa: $rbp 8 - ^ 16 @ .ra: .cfa -8 + ^
        STACK CFI INIT 3000 8 .cfa: $rsp 8 +
        STACK CFI INIT 4000 8 .cfa: + .ra: .cfa -8 + ^
    """
    path = write_symbols(tmp_path / "app.sym", records)
    done = unspool("rules", path)
    assert done.stdout.splitlines() == [
        "0x1000-0x1001  breakpad  cfa=rsp+8 ra=[cfa-8]",
        "0x1001-0x1004  breakpad  cfa=rsp+16 rbp=[cfa-16] ra=[cfa-8]",
        "0x1004-0x101f  breakpad  cfa=rbp+16 rbx=r12 rbp=[cfa-16] r13=undefined ra=[cfa-8]",
        "0x101f-0x1020  breakpad  cfa=rsp+8 r13=undefined ra=[cfa-8]",
        "0x2000-0x2008  breakpad  cfa=expr($rbp 8 - ^ 16 @) ra=[cfa-8]",
        "0x3000-0x3008  breakpad  cfa=rsp+8 ra=undefined",
    ]
    assert "STACK CFI is damaged in 1 of its functions" in done.stderr
    assert rules(path, 0x1003, 0x1020) == [done.stdout.splitlines()[1], "0x1020  no rule"]


def test_an_expression_is_run(tmp_path):
    records = """
        FUNC 1000 10 0 realigned
        FUNC 2000 10 0 _start
        STACK CFI INIT 1000 10 .cfa: $rbp 8 - ^ 16 @ 2 4 * + .ra: .cfa 4 - 4 - ^
    """
    stack = [STACK + 47, 0, 0, 0, BASE + 0x2005]
    assert walk(tmp_path, "Linux x86_64", records, BASE + 0x1004, stack, fp=STACK + 8) == (
        ["realigned: registers", "_start: breakpad"],
        "root",
    )


def test_the_link_register_is_the_default_only_for_a_pc(tmp_path):
    records = """
        FUNC 1000 10 0 saves
        FUNC 2000 10 0 says_nothing
        STACK CFI INIT 1000 10 .cfa: sp 0 +
        STACK CFI 1004 .cfa: sp 16 + x29: .cfa -16 + ^ .ra: .cfa -8 + ^
        STACK CFI 100c .cfa: sp 0 +
        STACK CFI INIT 2000 10 .cfa: sp 16 +
    """
    stack = [0, BASE + 0x2008] * 8
    assert walk(tmp_path, "Linux arm64", records, BASE + 0x1008, stack) == (
        ["saves: registers", "says_nothing: breakpad"],
        "no rule",
    )
    assert rules(tmp_path / f"app/{ID}/app.sym", 0x1000, 0x100C) == [
        "0x1000-0x1004  breakpad  cfa=sp",
        "0x100c-0x1010  breakpad  cfa=sp",
    ]


def test_a_rule_that_makes_no_progress(tmp_path):
    records = "FUNC 1000 10 0 loops\nSTACK CFI INIT 1000 10 .cfa: $rsp .ra: .cfa ^\n"
    assert walk(tmp_path, "Linux x86_64", records, BASE + 0x1004, [BASE + 0x1004]) == (
        ["loops: registers"],
        "no progress",
    )


BY_SEARCH = "1 $T0 .raSearch = $eip $T0 ^ = $esp $T0 4 + ="
STACK_WIN = f"""
    FUNC 1000 20 0 callee
    FUNC 2000 20 0 frameless
    FUNC 3000 20 0 old
    FUNC 4000 20 0 aligned
    FUNC 5000 20 0 framed
    FUNC 6000 20 0 outermost
    STACK WIN 4 1000 20 2 0 8 0 0 0 {BY_SEARCH}
    STACK WIN 4 1001 1e 1 0 8 4 0 0 {BY_SEARCH}
    STACK WIN 4 2000 20 0 0 4 0 8 0 {BY_SEARCH}
    STACK WIN 0 3000 20 0 0 0 0 4 0 0 0
    STACK WIN 4 4000 20 0 0 0 4 40 0 1 $T1 .raSearch = $T0 $T1 4 - 8 @ = $ebp $T1 4 - ^ = \
$eip $T1 ^ = $esp $T1 4 + =
    STACK WIN 4 5000 20 0 0 0 0 0 0 1 $T0 $ebp = $eip $T0 4 + ^ = $ebp $T0 ^ = $esp $T0 8 + =
"""


def test_stack_win(tmp_path):
    """Every word that is passed over looks like a return address too."""
    stale = BASE + 0x6008
    stack = [stale, BASE + 0x2020]  # The innermost record has a saved register.
    stack += [stale] * 4 + [BASE + 0x3010]  # STACK WIN's two arguments, and two locals.
    stack += [stale] * 2 + [BASE + 0x4010]
    fp = STACK + 4 * len(stack) + 8
    stack += [stale, stale, fp + 12, BASE + 0x5010, stale, 0, BASE + 0x6010]
    assert walk(tmp_path, "windows x86", STACK_WIN, BASE + 0x1010, stack, fp=fp) == (
        [
            "callee: registers",
            "frameless: breakpad, unsure",
            "old: breakpad, unsure",
            "aligned: breakpad, unsure",
            "framed: breakpad, unsure",
            "outermost: breakpad",
        ],
        "no rule",
    )
    assert rules(tmp_path / f"app/{ID}/app.sym")[:3] == [
        "0x1000-0x1001  breakpad  cfa=esp+4 ra=[cfa-4]",
        "0x1001-0x101f  breakpad  cfa=esp+8 ra=[cfa-4]",
        "0x101f-0x1020  breakpad  cfa=esp+4 ra=[cfa-4]",
    ]


def test_an_unsure_caller_must_lie_in_a_function(tmp_path):
    assert walk(tmp_path, "windows x86", STACK_WIN, BASE + 0x1010, [0, BASE + 0x9000]) == (
        ["callee: registers"],
        "no rule",
    )


def test_a_windows_leaf_needs_no_rule(tmp_path):
    records = "FUNC 2000 20 0 waits\nPUBLIC 1000 0 NtWait\nSTACK CFI INIT 2000 20 .cfa: $rsp 8 +\n"
    assert walk(tmp_path, "windows x86_64", records, BASE + 0x1004, [BASE + 0x200A]) == (
        ["NtWait: registers", "waits: breakpad"],
        "root",
    )


def test_the_caller_of_a_stack_probe_has_no_frame_yet(tmp_path):
    records = """
        FUNC 1000 20 0 __chkstk
        FUNC 2000 20 0 large
        FUNC 3000 20 0 stale
        STACK CFI INIT 2000 20 .cfa: $rsp 24 + .ra: .cfa 8 - ^
    """
    frames, _ = walk(
        tmp_path, "windows x86_64", records, BASE + 0x1004, [BASE + 0x200A, 0, 0, BASE + 0x3008]
    )
    assert frames[1:] == ["large: breakpad, unsure", "stale: breakpad, unsure"]
