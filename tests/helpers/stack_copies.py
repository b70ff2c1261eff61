"""Recordings with copies of stacks, written from a program that is run one step at a time."""

import ctypes
import os
import platform
import re
import signal
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from perf_data import (
    IN_KERNEL,
    IN_USER,
    KERNEL_CONTEXT,
    PIPE_HEADER,
    SAMPLE,
    USER_CONTEXT,
    Recording,
    attribute,
    pack,
    split,
    words,
)
from support import unavailable

State = namedtuple("State", "registers stack abi")
Mapping = namedtuple("Mapping", "start size path offset")

# In the order of perf's x86 registers, and of ptrace's.
PERF_REGISTERS = ["ax", "bx", "cx", "dx", "si", "di", "bp", "sp", "ip"]
PTRACE_REGISTERS = dict(zip(PERF_REGISTERS, [10, 5, 11, 12, 13, 14, 4, 19, 16], strict=True))
PTRACE_CS, CS_OF_32_BITS = 17, 0x23
TRACE_ME, SINGLE_STEP, CONTINUE, GET_REGISTERS = 0, 9, 7, 12
REGISTERS_AND_STACK, EXACT_IP, COPY_SIZE = 3 << 12, 1 << 14, 32768
KERNEL_PC = 0xFFFFFFFF81000100
STACK_PIECE = 0x5550


class CopyRecording(Recording):
    """As from `perf record --call-graph dwarf` on x86-64."""

    def __init__(self):
        super().__init__(more_fields=REGISTERS_AND_STACK)
        plain = attribute(more_fields=REGISTERS_AND_STACK)
        sizes = words(2 ** len(PERF_REGISTERS) - 1, COPY_SIZE)
        self.start = self.start.replace(plain, plain[:80] + sizes + plain[96:])

    def piece(self, address, data):
        """A piece of the next sample's stack, as in src/perf/pieces.h."""
        self.records.append(pack(STACK_PIECE, words(self.time + 1000, 0, address) + data))

    def copy(self, state, in_kernel=False, misc=0, user_chain=(), pid=7):
        """With no `state`, the thread has no user registers."""
        chain = [KERNEL_CONTEXT, KERNEL_PC] if in_kernel else []
        chain += [USER_CONTEXT, *user_chain] if user_chain else []
        body = words(1, KERNEL_PC if in_kernel else state.registers["ip"])
        body += struct.pack("<ii", pid, pid) + words(self.tick(), 1, len(chain), *chain)
        if state:
            body += words(state.abi, *(state.registers[name] for name in PERF_REGISTERS))
            room = len(state.stack) // 8 * 8 + 8
            body += words(room) + state.stack.ljust(room, b"\0") + words(len(state.stack))
        else:
            body += words(0, 0)
        self.records.append(pack(SAMPLE, body, misc | (IN_KERNEL if in_kernel else IN_USER)))


def labels_of(path):
    """For each sample of a stored recording: why its walk ended, and its frames' methods."""
    data = path.read_bytes()
    start, size = struct.unpack_from("<QQ", data, 40)
    for kind, record in split(PIPE_HEADER + data[start : start + size]):
        if kind == SAMPLE:
            count = struct.unpack_from("<Q", record, 48)[0]
            end, _, *rest = record[60 + 8 * count :]
            frames = re.findall(rb"(.)[\x80-\xff]*.", bytes(rest), re.DOTALL)[: count - 1]
            yield end, [method[0] & 0x7F for method in frames]


def changed(state, **registers):
    return state._replace(registers=state.registers | registers)


def single_step(program):
    """Its mappings of code, and its state at each step from one `int3` to the next."""
    if platform.machine() != "x86_64":
        unavailable("this needs an x86-64 processor")
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    values, states, code = (ctypes.c_uint64 * 27)(), [], []

    def trace_me():
        ptrace(TRACE_ME, 0, None, None)

    with subprocess.Popen([program], env={}, preexec_fn=trace_me) as child:

        def resume(request, pending=0):
            assert ptrace(request, child.pid, None, pending) == 0
            stop = os.WSTOPSIG(os.waitpid(child.pid, 0)[1])
            return 0 if stop == signal.SIGTRAP else stop

        try:
            os.waitpid(child.pid, 0)
            pending = resume(CONTINUE)
            for line in Path(f"/proc/{child.pid}/maps").read_text().splitlines():
                span, access, offset, *_, path = line.split(maxsplit=5)
                start, end = (int(number, 16) for number in span.split("-"))
                stack_end = end if path == "[stack]" else None
                if stack_end:
                    break
                if "x" in access:
                    code.append(Mapping(start, end - start, path, int(offset, 16)))
            with Path(f"/proc/{child.pid}/mem").open("rb", buffering=0) as memory:
                while True:
                    ptrace(GET_REGISTERS, child.pid, None, values)
                    registers = {name: values[at] for name, at in PTRACE_REGISTERS.items()}
                    abi = 1 if values[PTRACE_CS] == CS_OF_32_BITS else 2
                    sp = registers["sp"]
                    stack = os.pread(memory.fileno(), min(stack_end - sp, COPY_SIZE), sp)
                    if not pending:
                        states.append(State(registers, stack, abi))
                    if os.pread(memory.fileno(), 1, registers["ip"]) == b"\xcc":
                        return code, states
                    pending = resume(SINGLE_STEP, pending)
        finally:
            child.kill()
