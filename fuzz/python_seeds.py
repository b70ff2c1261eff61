"""Seeds for fuzz/python.c: for each version, a tiny binary, and a thread that runs two frames."""

import struct
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUNTIME, CODE_TYPE = 0x20000, 0x1F000
# Where each struct lies, from RUNTIME on. A CFrame or an entry frame must lie on the stack.
INTERPRETER, THREAD, ROOT_CFRAME, INNER_CALL, OUTER_CALL = 0x400, 0x2400, 0x2500, 0x2900, 0x2B00
INNER, OUTER, CODE, NAME, LINES, END = 0x3000, 0x3100, 0x3200, 0x3400, 0x3500, 0x3600

SOURCE = """
__attribute__((section(".types"))) long PyCode_Type;
__attribute__((section(".PyRuntime"))) char _PyRuntime[] = {%s};
const long Py_NewRef = 0, %s = 0x30%x00f0;
"""


def tiny_binary(real: Path, minor: int, folder: Path) -> bytes:
    """It has the real one's description of itself."""
    section = folder / "section"
    subprocess.run(["objcopy", "-Obinary", "-j.PyRuntime", real, section], check=True)
    description = ",".join(map(str, section.read_bytes()[:1024]))
    source = SOURCE % (description, "Py_Version" if minor > 10 else "other", minor)
    places = f"-Wl,-N,--section-start=.types={CODE_TYPE:x},--section-start=.PyRuntime={RUNTIME:x}"
    command = f"gcc -w -xc - -shared -nostdlib -s {places},-Ttext-segment=0x1e000 -o tiny"
    subprocess.run(command.split(), input=source.encode(), cwd=folder, check=True)
    return (folder / "tiny").read_bytes()


def memory_of(at: dict[str, int]) -> bytes:
    memory = bytearray(END)

    def put(start: int, **values: int) -> None:
        for field, value in values.items():
            struct.pack_into("<Q", memory, start + at[field], value)

    def link(start: int, **targets: int) -> None:
        put(start, **{field: RUNTIME + target for field, target in targets.items()})

    link(0, runtime_interpreters=INTERPRETER)
    link(INTERPRETER, interpreter_threads=THREAD)
    if at["thread_frame"]:
        link(THREAD, thread_frame=INNER)
    if at["thread_cframe"]:
        link(THREAD, thread_cframe=INNER_CALL)
        link(INNER_CALL, cframe_frame=INNER, cframe_previous=OUTER_CALL)
        link(OUTER_CALL, cframe_frame=OUTER, cframe_previous=ROOT_CFRAME)
    for frame in INNER, OUTER:
        link(frame, frame_code=CODE)
        if at["code_bytecode"]:
            link(frame, frame_instruction=CODE + at["code_bytecode"] + 2)
    link(INNER, frame_previous=OUTER)
    if at["frame_owner"]:
        link(OUTER, frame_previous=OUTER_CALL)
        put(OUTER_CALL, frame_previous=0, frame_owner=3)
    put(CODE, object_type=CODE_TYPE, object_length=8, code_first_line=5)
    link(CODE, code_name=NAME, code_file=NAME, code_lines=LINES)
    put(NAME, object_length=4, string_state=0x19 << at["string_kind_shift"], ascii_data=0x6B726F77)
    put(LINES, object_length=8, bytes_data=0x0102_04E8_0100_D802)
    return bytes(memory)


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    trace = struct.pack("<QQQIB??x", RUNTIME, 0, 0, 2, 1, False, True)
    trace += struct.pack("<QIiQIi", RUNTIME + CODE, 0, 2, RUNTIME + INNER_CALL, 0, -(1 << 30))
    tool = ROOT / "build/release/tests/tools/python_layout/python_layout"
    pythons = [Path("/usr/bin/python3"), *ROOT.glob("build/tools/cpython-*/bin/python3")]
    for number, real in enumerate(pythons):
        lines = subprocess.run([tool, real], capture_output=True, text=True, check=True).stdout
        at = {field: int(value) for field, value in map(str.split, lines.splitlines())}
        with tempfile.TemporaryDirectory() as work:
            parts = [tiny_binary(real, at["minor"], Path(work)), trace, memory_of(at)]
        (folder / f"version-{number}").write_bytes(b"<part>".join(parts))
