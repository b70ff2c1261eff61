"""perf's copy of kallsyms is searched in place, and must give what a whole reading gives."""

import bisect
import random
import struct

import perf_data as data
import pytest
from recordings import script

pytestmark = pytest.mark.portable

TEXT, MODULE = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000
BUILD_ID = bytes(range(20))


def kernel_table():
    """Has aliases, data among and after the code, and an anchor that is far from its start."""
    chance, address = random.Random(1), TEXT
    table = [(8 * n, "A", f"per_cpu_{n}") for n in range(200)]
    table += [(TEXT - 0x1000 + n, "t", f"early_{n}") for n in range(200)] + [(TEXT, "T", "_text")]
    for letters in ("tTW", "ttd", "d", "t", "b"):
        for _ in range(400):
            address += chance.choice((0, 2, 16))
            name = f"f{len(table)}" + "x" * chance.choice((0, 9, 200))
            table.append((address, chance.choice(letters), name))
    return table


def names_from_cache(folder, monkeypatch, lines, addresses):
    cache = folder / ".build-id" / BUILD_ID[:1].hex() / BUILD_ID[1:].hex()
    cache.mkdir(parents=True)
    (cache / "kallsyms").write_text("".join(lines))
    monkeypatch.setenv("PERF_BUILDID_DIR", str(folder))
    made = data.Recording()
    identity = struct.pack("<i24s", -1, BUILD_ID) + data.padded("[kernel.kallsyms]") + bytes(4)
    made.records.append(data.pack(data.BUILD_ID, identity, data.IN_KERNEL))
    made.map(TEXT, 0x1000000, "[kernel.kallsyms]_text", TEXT, pid=-1, misc=data.IN_KERNEL)
    made.map(MODULE, 0x4000, "[nf_nat]", pid=-1, misc=data.IN_KERNEL)
    for address in addresses:
        made.sample(data.KERNEL_CONTEXT, address, pid=0)
    return script(made.save(folder), "-F", "ip,sym").stdout.split()[1::2]


def test_every_address_of_the_kernel_and_a_module(tmp_path, monkeypatch):
    table = kernel_table()
    lines = [f"{address:016x} {letter} {name}\n" for address, letter, name in table]
    in_module = random.Random(1).sample(range(300), 300)
    lines += [f"{MODULE + 16 * n:x} t m{n}\t[nf_nat]\n" for n in in_module]
    starts, names = zip(*((at, name) for at, letter, name in table if letter in "tTW"), strict=True)
    expected = {
        address: names[bisect.bisect(starts, address) - 1] if address <= starts[-1] else "[unknown]"
        for start, _, _ in table
        for address in (start, start + 1)
        if address >= TEXT
    }
    expected |= {MODULE + 16 * n + 3: f"m{n}" for n in in_module}
    assert names_from_cache(tmp_path, monkeypatch, lines, expected) == list(expected.values())


def test_a_copy_with_hidden_addresses_names_nothing(tmp_path, monkeypatch):
    lines = [f"{0:016x} {letter} {name}\n" for _, letter, name in kernel_table()]
    assert names_from_cache(tmp_path, monkeypatch, lines, [TEXT + 8]) == ["[unknown]"]
