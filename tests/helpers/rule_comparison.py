"""Compares the rules of two builds of the same code, at every instruction."""

import re
from collections import namedtuple

from support import run, unspool

Instruction = namedtuple("Instruction", "address function text")
Comparison = namedtuple("Comparison", "same short wrong")
ADDRESSES_PER_RUN = 40000
PADDING = re.compile(r"(nop|udf|int3|bmi\s.*imm = #-88$|mov\s+r8, r8|xchgw|data16|cs\b)")


def instructions_of(binary, functions=None):
    """Those of .text, or of a comma-separated list of functions, without data or padding."""
    part = f"--disassemble-symbols={functions}" if functions else "--section=.text"
    listing = run("llvm-objdump", "-d", "--no-show-raw-insn", part, binary).stdout
    found, function = [], None
    for line in listing.splitlines():
        if label := re.fullmatch(r"[0-9a-f]+ <([^$].*)>:", line):
            function = label[1]
        elif (code := re.fullmatch(r" *([0-9a-f]+): +\t([a-z].*)", line)) and not PADDING.match(
            code[2]
        ):
            found.append(Instruction(int(code[1], 16), function, code[2]))
    return found


def rules_at(binary, instructions):
    """For each, a dictionary such as {"cfa": "sp+16", "ra": "[cfa-8]"}. Empty if it has no rule."""
    rules = []
    for first in range(0, len(instructions), ADDRESSES_PER_RUN):
        addresses = [hex(each.address) for each in instructions[first : first + ADDRESSES_PER_RUN]]
        for line in unspool("rules", binary, *addresses).stdout.splitlines():
            rule = dict(re.findall(r"(\w+)=(\S+)", line))
            rules.append({"end": "root"} if line.endswith("end: root") else rule)
    return rules


def contradicts(rule, truth):
    """A register may be both saved and still unchanged, and sp and fp may both give the CFA."""
    if "end" in rule or "end" in truth:
        return rule != truth and truth.get("ra") != "undefined" != rule.get("ra")
    bases = [re.match(r"\w*", each["cfa"])[0] for each in (rule, truth)]
    if bases[0] == bases[1] and rule["cfa"] != truth["cfa"]:
        return True
    slots = [each.get("ra", "") for each in (rule, truth)]
    return all(slot.startswith("[cfa") for slot in slots) and slots[0] != slots[1]


def compare_rules(binary, reference):
    """Lists the instructions at which `binary` has the reference's rule, none, or another."""
    instructions = instructions_of(reference)
    result = Comparison([], [], [])
    rules = zip(rules_at(binary, instructions), rules_at(reference, instructions), strict=True)
    for instruction, (rule, truth) in zip(instructions, rules, strict=True):
        if truth:
            kind = result.wrong if rule and contradicts(rule, truth) else result.same
            (kind if rule else result.short).append((instruction, rule, truth))
    return result
