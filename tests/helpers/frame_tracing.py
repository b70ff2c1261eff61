"""Checks the rules of a Mach-O file that cannot be run here, at each instruction.

The frame is traced from the start of each function, through llvm-objdump's listing.
"""

import re
from collections import deque, namedtuple

from control_flow import NUMBER, arm64_step, x86_64_step
from support import run, unspool

# How far below the CFA each lies, or None. `has_link` if the link register has the return address.
Frame = namedtuple("Frame", "sp fp saved_fp ra has_link")
Machine = namedtuple("Machine", "step sp fp at_entry")

ARM64 = Machine(arm64_step, "sp", "x29", Frame(0, None, None, None, True))
X86_64 = Machine(x86_64_step, "rsp", "rbp", Frame(8, None, None, 8, False))


def distance(name, operands, result, base):
    """How far below `base` an instruction puts `result`, if it does."""
    operands = re.sub(r"\[(\w+) ([-+]) (\w+)\]", r"\1, #\2\3", operands).replace("#+", "#")
    found = re.fullmatch(f"{result}, {base}(?:, #({NUMBER}))?", operands)
    if found and name in ("mov", "lea", "add", "sub"):
        return int(found[1] or "0", 16) * (1 if name == "sub" else -1)
    return None


def frame_after(machine, frame, name, operands, step):
    sp, fp, saved_fp, ra, has_link = frame
    sp = None if sp is None or step.lowers is None else sp + step.lowers
    for base, depth in ((machine.fp, fp), (machine.sp, frame.sp)):
        if (
            sp is None
            and depth
            and (below := distance(name, operands, machine.sp, base)) is not None
        ):
            sp = depth + below
    if sp is not None:
        if not saved_fp and machine.fp in step.stored:
            saved_fp = sp - step.stored[machine.fp]
        if not ra and "ra" in step.stored:
            ra = sp - step.stored["ra"]
        if (below := distance(name, operands, machine.fp, machine.sp)) is not None:
            fp = sp + below
        saved_fp, ra = (slot if slot and slot <= sp else None for slot in (saved_fp, ra))
    if name in ("pop", "ldp") and operands.startswith(machine.fp):
        fp = None
    if name in ("bl", "blr") or re.match(r"(ldp \w+, |(?!st)\w+ )[xw]30", f"{name} {operands}"):
        has_link = name in ("ldp", "ldr") and "[sp" in operands
    return Frame(sp, fp, saved_fp, ra, has_link)


def is_true_of(machine, frame, rule):
    cfa = re.search(r"cfa=(\w+)([-+]\d+)?", rule)
    if not cfa or {machine.sp: frame.sp, machine.fp: frame.fp}.get(cfa[1]) != int(cfa[2] or 0):
        return False
    slots = {name: int(below) for name, below in re.findall(r"(\w+)=\[cfa-(\d+)\]", rule)}
    # What has been saved may still be in its register too.
    is_fp_right = slots.get(machine.fp) == frame.saved_fp or not (frame.fp or machine.fp in slots)
    return is_fp_right and (slots["ra"] == frame.ra if "ra" in slots else frame.has_link)


def rules_at(binary, addresses):
    chunks = [addresses[i : i + 50_000] for i in range(0, len(addresses), 50_000)]
    text = "".join(unspool("rules", binary, *map(hex, chunk)).stdout for chunk in chunks)
    return dict(zip(addresses, text.splitlines(), strict=True))


def untrue_rules(binary):
    """The instructions whose rules are wrong, and how many were reached."""
    options = ["-d", "-j", "__text", "--no-show-raw-insn", "--x86-asm-syntax=intel"]
    listing = run("llvm-objdump-19", *options, binary).stdout
    machine = ARM64 if "mach-o arm64" in listing else X86_64
    lines = re.findall(r"^ *(\w+): +\t(\S+)\t?([^;\n]*?) *(?:(?:;|##).*)?$", listing, re.MULTILINE)
    addresses = [int(line[0], 16) for line in lines]
    code = dict(zip(addresses, zip(lines, [*addresses[1:], None], strict=True), strict=True))
    starts = run("llvm-objdump-19", "--macho", "--function-starts", binary).stdout.split()[1:]
    pending = deque((int(start, 16), machine.at_entry) for start in starts)
    frames = {}
    while pending:
        address, frame = pending.popleft()
        if address in frames or address not in code:
            continue
        frames[address] = frame
        (_, name, operands), following = code[address]
        step = machine.step(name, operands)
        after = frame_after(machine, frame, name, operands, step)
        successors = step.targets + [following] * (step.goes_on or name == "nop")
        pending.extendleft((successor, after) for successor in successors)
        # A call may never return. Then padding follows it, or code that has another way in.
        is_padded = name == "call" and following and code[following][0][1] == "nop"
        if name in ("call", "bl", "blr") and not is_padded:
            pending.append((following, after))
    rules = rules_at(binary, list(frames))
    untrue = [at for at in sorted(frames) if not is_true_of(machine, frames[at], rules[at])]
    return [f"{' '.join(code[at][0])}: {rules[at]}, {frames[at]}" for at in untrue], len(frames)
