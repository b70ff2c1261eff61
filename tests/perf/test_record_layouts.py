"""Recordings of other perf versions and other machines, made by hand or from real ones."""

import random
import struct

import perf_data as data
import pytest
from perf_data import Recording, pack, words
from recordings import names, record, samples_of, script
from support import compile_program, run, symbol_address, unspool

pytestmark = pytest.mark.portable

BASE = 0x400000


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("fixed"), "subject.c", "gcc -O0 -no-pie")


@pytest.fixture(scope="module")
def chain(program):
    return [symbol_address(program, name) + 8 for name in ("leaf", "inner", "outer")]


def with_program(program, **options):
    made = Recording(**options)
    made.name("subject")
    made.map(BASE + 0x1000, 0x2000, program, offset=0x1000)
    return made


@pytest.fixture(scope="module")
def real_pipe(tmp_path_factory, subject):
    return record(tmp_path_factory.mktemp("pipe"), subject, "threads", "one", "two", piped=True)


@pytest.mark.parametrize(
    ("version", "ids", "base"),
    [
        ("4.19.0", "    7", BASE),
        ("6.3.10", "    7", BASE),
        ("6.4.1", "    7", 0),
        ("6.12.122", "      7", 0),
        ("", "      7", 0),
    ],
)
def test_columns_and_addresses_follow_the_recorder(tmp_path, program, chain, version, ids, base):
    made = with_program(program, version=version)
    made.sample(chain[0], period=25)
    assert script(made.save(tmp_path)).stdout == (
        f"subject {ids}     1.000003:         25 cycles: \n"
        f"\t{chain[0] - base:16x} leaf+0x8 ({program})\n\n"
    )


def test_each_process_shows_its_own_addresses(tmp_path, program, chain):
    made = with_program(program)
    made.map(0x7F0000001000, 0x2000, program, offset=0x1000, pid=8)
    addresses = {7: chain[0], 8: chain[0] - BASE + 0x7F0000000000}
    for pid in (7, 8, 7):
        made.sample(addresses[pid], pid=pid)
    samples = samples_of(made.save(tmp_path))
    assert [s.frames[0][:2] for s in samples] == [(addresses[pid], "leaf") for pid in (7, 8, 7)]
    assert samples[1].heading.startswith(":8 ")


@pytest.mark.parametrize("size", [64, 96, 136, 400])
@pytest.mark.parametrize("form", ["pipe", "file"])
def test_attributes_of_any_size_and_unknown_records(tmp_path, program, chain, size, form):
    made = with_program(program, attribute_size=size)
    made.records += [pack(kind, bytes(40)) for kind in (55, 99, 32769, 32777)]  # simpleperf's too
    made.sample(*chain)
    path = made.save(tmp_path) if form == "pipe" else made.save_as_file(tmp_path, size)
    assert [names(sample) for sample in samples_of(path)] == [["leaf", "inner", "outer"]]


@pytest.mark.parametrize("wrapper", ["old", "new", "new with a wrong length"])
def test_compressed_records_straddle_their_wrappers(tmp_path, real_pipe, wrapper):
    records = list(data.split(real_pipe.read_bytes()))
    first = next(i for i, (kind, _) in enumerate(records) if kind == data.SAMPLE)
    plain = b"".join(whole for kind, whole in records[first:] if kind != data.ROUND)
    stream = run("zstd", "--no-check", "-c", input=plain, text=False).stdout
    output, chance = [data.PIPE_HEADER, *(whole for _, whole in records[:first])], random.Random(1)
    while stream:
        size = chance.randrange(1, 900)
        piece, stream = stream[:size], stream[size:]
        if wrapper == "old":
            output.append(pack(data.COMPRESSED, piece))
        elif wrapper == "new":
            output.append(
                pack(data.COMPRESSED2, words(len(piece)) + piece + bytes(-len(piece) % 8))
            )
        else:
            output.append(pack(data.COMPRESSED2, words(len(piece) + 16) + piece))
    (tmp_path / "wrapped").write_bytes(b"".join(output))
    assert script(tmp_path / "wrapped").stdout == script(real_pipe).stdout != ""


def test_a_recording_with_no_rounds_is_still_in_time_order(tmp_path, real_pipe):
    records = [whole for kind, whole in data.split(real_pipe.read_bytes()) if kind != data.ROUND]
    (tmp_path / "flat").write_bytes(data.PIPE_HEADER + b"".join(records))
    text = script(tmp_path / "flat", "-F", "time", "--ns").stdout
    times = [float(time.strip(": ")) for time in text.splitlines()]
    assert times == sorted(times)
    assert script(tmp_path / "flat").stdout == script(real_pipe).stdout


def test_a_mapping_stored_a_round_late_still_comes_first(tmp_path, program, chain):
    made = Recording()
    made.sample(*chain, time=2000)
    made.end_round()
    made.map(BASE + 0x1000, 0x2000, program, offset=0x1000, time=1000)
    made.end_round()
    assert names(samples_of(made.save(tmp_path))[0]) == ["leaf", "inner", "outer"]


def test_records_that_are_too_late_are_counted(tmp_path, program, chain):
    made = with_program(program)
    for _ in range(3):
        made.sample(*chain)
        made.end_round()
    made.sample(*chain, time=5)
    done = script(made.save(tmp_path))
    assert done.stdout.count("leaf") == 4
    assert "1 records were stored too late" in done.stderr


def test_a_synthetic_fork_keeps_the_mappings(tmp_path, program, chain):
    made = with_program(program)
    made.task(data.FORK, 7, 1, synthetic=True)
    made.sample(*chain)
    made.task(data.EXIT, 7, 1)
    made.task(data.FORK, 7, 1)  # The pid is used again, by a child of a process with no mappings.
    made.sample(chain[0])
    assert [names(s) for s in samples_of(made.save(tmp_path))] == [
        ["leaf", "inner", "outer"],
        ["[unknown]"],
    ]


def test_a_mapping_in_the_middle_of_another(tmp_path, program, chain):
    made = with_program(program)
    made.map(chain[1] - 4, 8, "/missing/other.so")
    made.sample(*chain)
    [sample] = samples_of(made.save(tmp_path))
    assert [frame[1:] for frame in sample.frames] == [
        ("leaf", str(program)),
        ("[unknown]", "/missing/other.so"),
        ("outer", str(program)),
    ]


def test_deferred_user_frames_join_their_samples(tmp_path, program, chain):
    made = with_program(program)
    for address in (0xFFFFFFFF81000010, 0xFFFFFFFF81000020):
        made.sample(data.KERNEL_CONTEXT, address, data.DEFERRED_CONTEXT, 0xC00C1E)
    made.add(data.DEFERRED, words(0xC00C1E, len(chain), *chain))
    made.sample(data.KERNEL_CONTEXT, 0xFFFFFFFF81000030, data.DEFERRED_CONTEXT, 0xBAD)
    samples = samples_of(made.save(tmp_path))
    assert [[frame.address for frame in sample.frames] for sample in samples] == [
        [0xFFFFFFFF81000010, *chain],
        [0xFFFFFFFF81000020, *chain],
        [0xFFFFFFFF81000030],
    ]


def test_a_hybrid_processors_events_make_one_profile(tmp_path, program, chain):
    made = with_program(program, events=["cpu_atom/cycles/P", "cpu_core/cycles/P", "page-faults"])
    for event, period in ((1, 10), (2, 200), (3, 3000)):
        made.sample(*chain, event=event, period=period)
    path = made.save(tmp_path)
    done = unspool("export", "-i", path, "-o", "-")
    assert done.stdout == "subject;outer;inner;leaf 210\n"
    assert "leaves out 1 samples of page-faults" in done.stderr
    for event, weight in (("cpu_core/cycles/P", 200), ("cycles", 210), ("page-faults", 3000)):
        chosen = unspool("export", "-i", path, "-o", "-", "--event", event)
        assert chosen.stdout == f"subject;outer;inner;leaf {weight}\n"


def test_lost_samples_are_totalled(tmp_path, program, chain):
    made = with_program(program)
    for lost in (2, 1):
        made.add(data.LOST, words(1, lost))
    made.sample(*chain)
    done = script(made.save(tmp_path))
    assert "1 sample, 3 lost (75.0%)" in done.stderr
    assert "mappings may be among them" in done.stderr


TEXT, MODULE, FILTER = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0100000, 0xFFFFFFFFC0900000


def kernel_names(folder, table, *addresses):
    made = Recording()
    made.map(TEXT, 0x1000000, "[kernel.kallsyms]_text", TEXT, pid=-1, misc=data.IN_KERNEL)
    made.map(MODULE, 0x4000, "/lib/modules/6.1/nf-nat.ko.xz", pid=-1, misc=data.IN_KERNEL)
    made.add(data.KSYMBOL, struct.pack("<QIHH", FILTER, 64, 1, 0) + data.padded("bpf_prog_1"), 0)
    made.sample(data.KERNEL_CONTEXT, *addresses, pid=0)
    options = []
    if table is not None:
        (folder / "kallsyms").write_bytes(table.encode())
        options = ["--kallsyms", folder / "kallsyms"]
    done = script(made.save(folder), *options)
    return [line.split()[1] for line in done.stdout.splitlines()[1:-1]], done.stderr


def kallsyms(text):
    return (
        f"{text:x} T _text\n{text + 0x100:x} t first\n{text + 0x180:x} D data\n"
        f"{text + 0x200:x} T second\n{text + 0x900:x} T _etext\n{MODULE + 0x40:x} t nat\t[nf_nat]\n"
    )


ADDRESSES = (FILTER + 2, MODULE + 0x44, TEXT + 0x1C0, TEXT + 0x208, TEXT + 0x5000)
KERNEL_NAMES = ["bpf_prog_1+0x2", "nat+0x4", "first+0xc0", "second+0x8", "[unknown]"]


def test_kernel_modules_and_generated_code(tmp_path):
    assert kernel_names(tmp_path, kallsyms(TEXT), *ADDRESSES)[0] == KERNEL_NAMES


def test_kallsyms_as_an_editor_might_save_it(tmp_path):
    table = "\n" + kallsyms(TEXT).replace("ffff", "FFFF").replace("\n", "\r\n\r\n").strip()
    assert kernel_names(tmp_path, table, *ADDRESSES)[0] == KERNEL_NAMES


def test_kallsyms_of_another_boot_is_rebased_but_names_no_module(tmp_path):
    found, _ = kernel_names(tmp_path, kallsyms(TEXT - 0x7000000), *ADDRESSES)
    assert found == [KERNEL_NAMES[0], "[unknown]", *KERNEL_NAMES[2:]]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("0000000000000000 T _text\n0000000000000000 t first\n", "it lists no addresses"),
        (f"{TEXT:x} T unrelated\n", "it does not list _text"),
        (None, "the running kernel is not known to be the recorded one"),
    ],
)
def test_a_hidden_or_foreign_kallsyms_names_nothing(tmp_path, table, cause):
    found, messages = kernel_names(tmp_path, table, TEXT + 0x108)
    assert found == ["[unknown]"]
    assert cause in messages


def test_a_released_thread_has_the_mappings_of_its_own_process(tmp_path, program, chain):
    made = with_program(program)
    for pid in (7, 8, 7, -1):
        made.sample(chain[0], pid=pid, tid=-1)
    leaves = [names(sample) for sample in samples_of(made.save(tmp_path))]
    assert leaves == [["leaf"], ["[unknown]"], ["leaf"], ["[unknown]"]]


@pytest.mark.parametrize("mode", [4, 5], ids=["kernel", "user"])
def test_a_virtual_machines_address_is_not_its_hosts(tmp_path, program, chain, mode):
    made = with_program(program)
    made.sample(chain[0])
    body = words(1, chain[0]) + struct.pack("<ii", 7, 7) + words(made.tick(), 1, 0)
    made.records.append(pack(data.SAMPLE, body, mode))
    unspool("export", "-i", path := made.save(tmp_path), "-o", stored := tmp_path / "stored.data")
    for each in (path, stored):
        assert [names(sample) for sample in samples_of(each)] == [["leaf"], ["[unknown]"]]
