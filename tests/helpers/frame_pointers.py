"""A second opinion on the very same samples: what the kernel would find by frame pointers.

The kernel's own chains cannot serve. perf asks for them only in place of a copy of the stack, so
they come from other moments, and whether a rare chain is among them is chance.
"""

import re
import struct

from perf_data import ATTR, PIPE_HEADER, SAMPLE, USER_CONTEXT, pack, split, words
from support import run

IP, TID, TIME, ADDRESS, CHAIN, ID, PERIOD = 1, 2, 4, 8, 32, 64, 256
REGISTERS, STACK, DATA_SOURCE = 1 << 12, 1 << 13, 1 << 15
LEADING_FIELDS = IP | TID | TIME | ADDRESS | ID | PERIOD
EXCLUDE_USER_CHAIN = 1 << 22
REGISTER_COUNT, BP, SP, PC = 20, 6, 7, 8  # Those that perf records on x86-64.


def follow(registers, stack):
    yield registers[PC]
    offset = registers[BP] - registers[SP]
    while 0 <= offset <= len(stack) - 16:
        frame, return_address = struct.unpack_from("<QQ", stack, offset)
        yield return_address
        offset = frame - registers[SP] if frame - registers[SP] > offset else -1


def with_chain(sample, leading_size):
    at = 8 + leading_size
    kernel_frames, _, *registers, size = struct.unpack_from(f"<{REGISTER_COUNT + 3}Q", sample, at)
    assert kernel_frames == 0
    at += 8 * (REGISTER_COUNT + 3)
    used = struct.unpack_from("<Q", sample, at + size)[0] if size else 0
    chain = [USER_CONTEXT, *follow(registers, sample[at : at + used])]
    misc = struct.unpack_from("<H", sample, 4)[0]
    return pack(SAMPLE, sample[8 : 8 + leading_size] + words(len(chain), *chain), misc)


def by_frame_pointers(path):
    """From a pipe that was recorded with `--call-graph dwarf`, what `-g` would have given."""
    records = [PIPE_HEADER]
    for kind, record in split(path.read_bytes()):
        if kind == ATTR:
            fields, read_format, flags = struct.unpack_from("<3Q", record, 32)
            assert fields & ~LEADING_FIELDS == CHAIN | REGISTERS | STACK | DATA_SOURCE
            leading = fields & LEADING_FIELDS
            changed = words(leading | CHAIN, read_format, flags & ~EXCLUDE_USER_CHAIN)
            record = record[:32] + changed + record[56:]
        records.append(with_chain(record, 8 * leading.bit_count()) if kind == SAMPLE else record)
    output = path.with_name("frame_pointers.data")
    output.write_bytes(b"".join(records))
    return output


def with_a_frame_record(samples, program, function="leaf"):
    """Drops the samples at the edges of a function, where the frame pointer skips its caller."""
    code = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", program).stdout
    edges = re.findall(r"(\w+):\t(?:endbr64|push +%rbp|mov +%rsp,%rbp|ret)", code)
    in_page = {int(address, 16) % 4096 for address in edges}
    return [s for s in samples if s.frames and s.frames[0].address % 4096 not in in_page]
