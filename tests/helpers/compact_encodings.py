"""Assembly with a function for each set and order of registers that compact unwind can describe.

The assembler picks each encoding. A function that saves the frame pointer also destroys it.
"""

from collections import namedtuple
from itertools import combinations, permutations

# `saved` has the distance of each register below the CFA.
Function = namedtuple("Function", "prologue epilogue cfa saved calls")

X86_64_SAVED = ["rbx", "r12", "r13", "r14", "r15", "rbp"]
ARM64_PAIRS = [(f"x{number}", f"x{number + 1}") for number in range(19, 29, 2)]


def x86_64_function(pushed, room, has_frame=False):
    pushed = ["rbp", *pushed] if has_frame else pushed
    prologue = [f"push %{register}" for register in pushed] + [f"sub ${room}, %rsp"]
    if "rbp" in pushed:
        prologue.insert(*((1, "mov %rsp, %rbp") if has_frame else (99, "xor %ebp, %ebp")))
    epilogue = [f"add ${room}, %rsp"] + [f"pop %{register}" for register in reversed(pushed)]
    cfa = ("rbp", 16) if has_frame else ("rsp", 8 + 8 * len(pushed) + room)
    saved = {register: 16 + 8 * i for i, register in enumerate(pushed)}
    return Function(prologue, epilogue, cfa, saved, "call _leaf")


def arm64_function(pairs, has_frame):
    pairs = [("x30", "x29"), *pairs] if has_frame else pairs
    prologue = [f"stp {low}, {high}, [sp, #-16]!" for high, low in pairs] + ["sub sp, sp, #48"]
    if has_frame:
        prologue.insert(1, "mov x29, sp")
    epilogue = ["add sp, sp, #48"] + [f"ldp {low}, {high}, [sp], #16" for high, low in pairs[::-1]]
    cfa = ("x29", 16) if has_frame else ("sp", 16 * len(pairs) + 48)
    saved = {register: 8 + 8 * i for i, register in enumerate(sum(pairs, ()))}
    return Function(prologue, epilogue, cfa, saved, "bl _leaf" if has_frame else "nop")


def every_choice(choose, items):
    return [list(choice) for count in range(len(items) + 1) for choice in choose(items, count)]


def x86_64_functions():
    return [
        *(x86_64_function(pushed, 24) for pushed in every_choice(permutations, X86_64_SAVED)),
        *(x86_64_function(pushed, 4096) for pushed in every_choice(combinations, X86_64_SAVED)),
        *(x86_64_function(some, 8, True) for some in every_choice(permutations, X86_64_SAVED[:5])),
    ]


def arm64_functions():
    vectors = [[], [("d8", "d9")], [(f"d{n}", f"d{n + 1}") for n in range(8, 16, 2)]]
    return [
        arm64_function(pairs + more, has_frame)
        for pairs in every_choice(combinations, ARM64_PAIRS)
        for more in vectors
        for has_frame in (True, False)
    ]


def assembly_of(arch, functions):
    """Its entry calls them all, and can be left only if they give its frame pointer back."""
    if arch == "arm64":
        entry, call, succeed, mark = arm64_function([], True), "bl", "mov x0, #0", ""
    else:
        entry, call, succeed, mark = x86_64_function([], 8, True), "call", "xor %eax, %eax", "%"
    calls = "\n".join([*(f"{call} _f{i}" for i in range(len(functions))), succeed])
    named = {"entry": entry._replace(calls=calls)} | {f"f{i}": f for i, f in enumerate(functions)}
    lines = [".text", ".p2align 2", ".globl _entry", "_leaf: ret"]
    for name, function in named.items():
        base, offset = function.cfa
        lines += [f"_{name}:", ".cfi_startproc", *function.prologue]
        slots = [f".cfi_offset {mark}{saved}, -{below}" for saved, below in function.saved.items()]
        if base == "rbp":
            lines += [
                ".cfi_def_cfa_offset 16",
                slots[0],
                ".cfi_def_cfa_register %rbp",
                *slots[:0:-1],
            ]
        elif base == "x29":
            lines += [".cfi_def_cfa x29, 16", *slots]
        else:
            lines += [f".cfi_def_cfa_offset {offset}", *(slots if base == "sp" else slots[::-1])]
        lines += [function.calls, *function.epilogue, "ret", ".cfi_endproc"]
    return "\n".join([*lines, ".subsections_via_symbols", ""])


def rule_of(function):
    """The words that `unspool rules` must show for its body."""
    slots = {"ra": 8} if function.cfa[0].startswith("r") else {}
    slots |= {
        name.replace("x30", "ra"): at for name, at in function.saved.items() if name[0] != "d"
    }
    return {"cfa={}+{}".format(*function.cfa), *(f"{r}=[cfa-{at}]" for r, at in slots.items())}
