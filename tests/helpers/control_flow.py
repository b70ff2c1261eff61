"""Checks the rules of code that cannot be run here against llvm-objdump's reading of it.

Where an instruction leads to another, their rules must differ by just what it does to the stack.
"""

import re
from bisect import bisect_right
from collections import namedtuple

from support import run, unspool

Rule = namedtuple("Rule", "base offset slots")
Step = namedtuple("Step", "lowers stored targets goes_on returns")

NUMBER = r"-?0x[0-9a-f]+"


def parse_rule(words):
    cfa = re.match(r"cfa=(\w+)([-+]\d+)?", words)
    slots = re.findall(r"(\w+)=\[cfa([-+]\d+)\]", words)
    return Rule(cfa[1], int(cfa[2] or 0), {name: int(offset) for name, offset in slots})


def table_of(binary):
    """A function from an address to its Rule, or to None where no table has one."""
    done = unspool("rules", binary)
    assert done.stderr == ""
    rows = re.findall(r"^(\w+)-(\w+) +pdata +(.*)", done.stdout, re.MULTILINE)
    rules = {words: parse_rule(words) for words in {words for _, _, words in rows}}
    rows = [(int(start, 16), int(end, 16), rules[words]) for start, end, words in rows]
    starts = [start for start, _, _ in rows]

    def rule_at(address):
        start, end, rule = rows[bisect_right(starts, address) - 1]
        return rule if start <= address < end else None

    return rule_at


def x86_64_step(name, operands):
    """`lowers` is how far sp falls, or None if unknown. `stored` counts from the new sp."""
    lowers, stored = {"push": 8, "pushfq": 8, "pop": -8, "popfq": -8}.get(name, 0), {}
    if name == "push":
        stored = {operands: 0}
    elif amount := name in ("add", "sub") and re.fullmatch(f"rsp, ({NUMBER})", operands):
        lowers = int(amount[1], 16) * (1 if name == "sub" else -1)
    elif name == "leave" or (operands.startswith("rsp,") and name not in ("cmp", "test")):
        lowers = None
    target = name.startswith("j") and re.match(NUMBER, operands)
    goes_on = name not in ("jmp", "ret", "iretq", "call", "int3", "int", "ud2", "nop")
    return Step(lowers, stored, [int(target[0], 16)] if target else [], goes_on, name == "ret")


def arm64_step(name, operands):
    lowers, stored = 0, {}
    if access := re.fullmatch(rf"(.*), \[sp(?:, #({NUMBER}))?\](!)?(?:, #({NUMBER}))?", operands):
        offset = int(access[2] or "0", 16)
        lowers = -offset if access[3] else -int(access[4] or "0", 16)
        registers = access[1].replace("x30", "ra").split(", ") if name.startswith("st") else []
        stored = {register: offset + lowers + 8 * i for i, register in enumerate(registers)}
    elif amount := re.match(f"sp, sp, #({NUMBER})(, lsl #12)?", operands):
        lowers = int(amount[1], 16) * (1 if name == "sub" else -1) << (12 if amount[2] else 0)
    elif operands.startswith("sp,") and name != "cmp":
        lowers = None
    target = re.fullmatch(r"b|b\..*|[ct]bn?z", name) and re.search(f"({NUMBER}) <", operands)
    goes_on = name not in ("b", "br", "bl", "blr", "ret", "brk", "svc", "udf", "nop")
    return Step(lowers, stored, [int(target[1], 16)] if target else [], goes_on, name == "ret")


def agree(step, before, after):
    if before.base == after.base and before.base not in ("rsp", "sp"):
        return before.offset == after.offset
    if before.base != after.base or step.lowers is None:
        return True
    saved_now = step.stored.keys() & after.slots.keys() - before.slots.keys()
    return after.offset == before.offset + step.lowers and all(
        after.offset + after.slots[name] == step.stored[name] for name in saved_now
    )


def contradictions(binary):
    """The instructions whose rules cannot be right, and how many have a rule."""
    rule_at = table_of(binary)
    listing = run(
        "llvm-objdump-19", "-d", "-z", "--no-show-raw-insn", "--x86-asm-syntax=intel", binary
    ).stdout
    is_arm64 = "file format coff-arm64" in listing
    read_step, at_entry = (arm64_step, ("sp", 0)) if is_arm64 else (x86_64_step, ("rsp", 8))
    lines = re.findall(r"^ *(\w+): +\t(?:rep\s+)?(\S+)\t?(.*)", listing, re.MULTILINE)
    found, count = [], 0
    for (address, name, operands), (following, _, _) in zip(lines, lines[1:], strict=False):
        if rule := rule_at(int(address, 16)):
            count += 1
            step = read_step(name, operands)
            successors = map(rule_at, step.targets + [int(following, 16)] * step.goes_on)
            if (step.returns and rule[:2] != at_entry) or not all(
                agree(step, rule, after) for after in successors if after
            ):
                found.append(f"{address} {name} {operands}")
    return found, count
