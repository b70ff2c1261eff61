"""Debug info as it is really shipped, and as it is damaged."""

import os
import random
import re
import select
import shutil
import socket
import struct
import subprocess
import tempfile

import pytest
from line_programs import IN_MAIN, IN_OTHER, SOURCES, build, marked, simplified
from support import compile_program, need, run, symbol_address, unspool
from waiting import LONGER_AND_LONGER, wait_until

from symbols import answers, chain_of, chains, differences, every_address


def describe(binary, *options, **run_options):
    return chains(binary, every_address(binary), *options, **run_options)


def misses(binary, *options):
    found, warnings = answers(binary, [symbol_address(binary, "physical")], *options)
    return found[0]["miss"], warnings


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build(tmp_path_factory.mktemp("original"))


@pytest.fixture
def program(tmp_path, original):
    return shutil.copy(original, tmp_path / "program")


@pytest.mark.parametrize(
    "flags",
    [
        *(
            f"{compiler} -O2 -gdwarf-{version}"
            for compiler in ("gcc", "clang")
            for version in (2, 3, 4, 5)
        ),
        *(
            f"{compiler} -O2 -gdwarf-{version} -gdwarf64"
            for compiler in ("gcc", "clang")
            for version in (4, 5)
        ),
        "gcc -O0",
        "gcc -O2 -no-pie -ffunction-sections -fdebug-types-section",
        "clang -O2 -ffunction-sections -fuse-ld=lld",
        "gcc -O2 -gz=zlib-gnu",
    ],
)
def test_versions_and_compilers(tmp_path, flags):
    binary = build(tmp_path, flags)
    assert {IN_MAIN, IN_OTHER} <= simplified(describe(binary))
    assert differences(binary, every_address(binary))[0] == []


@pytest.mark.parametrize("flags", ["gcc -O2 -flto", "clang -O2 -flto -fuse-ld=lld"])
def test_references_across_units(tmp_path, flags):
    found = simplified(describe(build(tmp_path, flags)))
    assert (*IN_OTHER, ("main", "main.c", marked("main.c", "MAIN")[1] + 1)) in found


@pytest.mark.parametrize(
    ("compiler", "version", "packer"),
    [
        *((compiler, version, None) for compiler in ("gcc", "clang") for version in (4, 5)),
        ("gcc", 4, "dwp"),
        ("clang", 4, "llvm-dwp"),
        ("clang", 5, "llvm-dwp"),
    ],
)
def test_split_dwarf(tmp_path, compiler, version, packer):
    flags = f"{compiler} -O2 -gdwarf-{version} -ffunction-sections"
    whole = describe(build(tmp_path, flags, "whole"))
    binary = build(tmp_path, f"{flags} -gsplit-dwarf")
    if packer:
        run(packer, "-e", binary, "-o", f"{binary}.dwp", cwd=tmp_path)
        for unit in tmp_path.glob("*.dwo"):
            unit.unlink()
    assert describe(binary) == whole
    assert IN_OTHER in simplified(whole)


def test_a_split_unit_that_is_missing_or_stale_leaves_lines_and_symbols(tmp_path):
    binary = build(tmp_path, "gcc -O2 -gsplit-dwarf")
    first, second = sorted(tmp_path.glob("*.dwo"))
    second.replace(first)
    found, warnings = answers(
        binary, [symbol_address(binary, name) for name in ("physical", "other_half")]
    )
    assert [answer["miss"] for answer in found] == ["wrong build id", "no file"]
    assert [chain_of(answer)[0].function for answer in found] == ["physical", "other_half"]
    assert all(chain_of(answer)[0].line for answer in found)
    assert "inline frames are missing" in warnings


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]])
def test_dwz(tmp_path, program, original, options):
    twin = shutil.copy(program, tmp_path / "twin")
    run("dwz", *options, "-m", tmp_path / "common.debug", "-r", program, twin)
    assert describe(program) == describe(original)
    (tmp_path / "common.debug").unlink()
    found, warnings = answers(program, every_address(program))
    assert warnings.count("some names are missing") == 1
    assert any(answer["frames"] and answer["frames"][0]["line"] for answer in found)


def split_off(program, debug_file, link=True):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", program, debug_file)
    run("objcopy", "--strip-debug", *[f"--add-gnu-debuglink={debug_file}"] * link, program)


def build_id(binary):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[1]


def test_a_build_id_folder(tmp_path, program, original):
    name = build_id(program)
    split_off(
        program, tmp_path / "my symbols/.build-id" / name[:2] / f"{name[2:]}.debug", link=False
    )
    assert misses(program) == ("no debug info", "")
    assert describe(program, "--debug-dir", tmp_path / "my symbols") == describe(original)


def test_a_debug_link_is_checked_and_the_search_goes_on(tmp_path, program, original):
    right, wrong = tmp_path / ".debug/program.dbg", tmp_path / "program.dbg"
    split_off(program, right)
    assert describe(program) == describe(original)
    wrong.write_bytes(right.read_bytes() + b"changed")
    assert misses(program) == (
        None,
        f"unspool: warning: {wrong}: not used: its checksum does not match\n",
    )
    right.unlink()
    assert misses(program)[0] == "wrong build id"
    wrong.unlink()
    assert misses(program) == ("no file", "")


def section(binary, name):
    """Its offset in the file, and its size."""
    found = re.search(rf"{name} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", binary).stdout)
    return int(found[1], 16), int(found[2], 16)


def patch(binary, offset, data):
    with open(binary, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_zstd_in_one_frame_or_many(program, original):
    run("objcopy", "--compress-debug-sections=zstd", program)
    assert describe(program) == describe(original)

    offset, size = section(original, ".debug_info")
    plain = original.read_bytes()[offset : offset + size]
    frames = [run("zstd", input=plain[i : i + 200], text=False).stdout for i in range(0, size, 200)]
    packed = struct.pack("<IIQQ", 2, 0, size, 1) + b"".join(frames)
    image = program.read_bytes()
    header = image.rindex(struct.pack("<QQ", *section(program, ".debug_info")))
    patch(program, len(image), packed)
    patch(program, header, struct.pack("<QQ", len(image), len(packed)))
    assert describe(program) == describe(original)

    patch(program, len(image) + 24, b"not zstd")
    miss, warnings = misses(program)
    assert miss == "damaged"
    assert "cannot read .debug_info" in warnings


def test_mini_debug_info(tmp_path, program):
    address = symbol_address(program, "physical")
    run("objcopy", "--only-keep-debug", program, tmp_path / "mini")
    run("objcopy", "--strip-debug", tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", program)
    assert unspool("addr2line", "-fe", program, hex(address)).stdout == "physical\n??:?\n"


@pytest.mark.parametrize(
    "flags", ["gcc -gdwarf-4", "gcc", "gcc -fuse-ld=lld", "clang -fuse-ld=lld"]
)
def test_code_that_the_linker_removed(tmp_path, flags):
    body = "".join(f"    sink += {number};\n" for number in range(900))
    source = (
        f"volatile int sink;\nvoid dead(void) {{\n{body}}}\nint main(void) {{ return sink; }}\n"
    )
    (tmp_path / "dead.c").write_text(source)
    run(
        *flags.split(),
        "-O1",
        "-g",
        "-ffunction-sections",
        "-Wl,--gc-sections",
        "dead.c",
        cwd=tmp_path,
    )
    found = {level[::2] for chain in describe(tmp_path / "a.out") for level in chain}
    assert {level for level in found if level[1] or level[0] == "dead"} == {("main", 904)}


def test_units_with_no_aranges_no_ranges_or_no_functions(tmp_path):
    objects = []
    for compiler, source in (("gcc", "main.c"), ("clang", "other.c"), ("gcc", "bare.S")):
        objects.append(tmp_path / f"{source}.o")
        run(compiler, "-O2", "-gdwarf-4", "-c", SOURCES / source, "-o", objects[-1])
    binary = tmp_path / "mixed"
    run("gcc", *objects, "-o", binary)
    found = describe(binary)
    assert {IN_MAIN, IN_OTHER, (("bare", *marked("bare.S", "BARE")),)} <= simplified(found)

    run("objcopy", "--remove-section=.debug_aranges", binary)
    assert describe(binary) == found
    # The assembly's unit has a line table, low_pc and high_pc. Make the last two a byte size.
    offset, _ = section(binary, ".debug_abbrev")
    start = binary.read_bytes().index(b"\x10\x17\x11\x01\x12", offset)
    patch(binary, start + 2, b"\x0b\x01\x0b")
    assert describe(binary) == found


@pytest.mark.parametrize(
    "flags", ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"]
)
def test_a_relative_folder_is_not_doubled(tmp_path, flags):
    shutil.copytree(SOURCES, tmp_path, dirs_exist_ok=True)
    run(
        *flags.split(),
        "-O2",
        f"-fdebug-prefix-map={tmp_path}=rel",
        "main.c",
        "other.c",
        cwd=tmp_path,
    )
    files = {
        os.path.normpath(level.file)
        for chain in describe(tmp_path / "a.out")
        for level in chain
        if level.file
    }
    assert files == {"rel/main.c", "rel/other.c", "rel/shared.h"}


def test_line_zero_is_kept(tmp_path):
    binary = build(tmp_path, "clang -O2")
    assert any(chain and chain[0].file and chain[0].line == 0 for chain in describe(binary))


def test_without_linkage_names_the_symbol_gives_the_outer_name(tmp_path):
    binary = compile_program(tmp_path, "names.cpp", "clang++ -O2 -g1")
    outer = {chain[-1].function for chain in describe(binary, "-C") if chain and chain[0].file}
    assert outer == {"main", "shapes::Grid<int, 3>::fill(int, char const*)"}


def test_stripped_code_does_not_take_its_neighbours_name(tmp_path):
    binary = compile_program(tmp_path, "lines/other.c", "gcc -O0 -shared -fPIC")
    hidden, exported = symbol_address(binary, "rarely"), symbol_address(binary, "other_half")
    run("strip", binary)
    after = [address for address in every_address(binary) if address > exported][-1]
    assert [[f.function for f in chain] for chain in chains(binary, [hidden, exported, after])] == [
        [],
        ["other_half"],
        [],
    ]


def test_folded_functions_get_one_name(tmp_path):
    source = "".join(
        f"int {name}(int x) {{ return x * 77; }}\n"
        for name in ("b", "the_longest", "__a_longer_one")
    )
    (tmp_path / "same.c").write_text(source)
    run(
        "clang",
        "-O1",
        "-shared",
        "-ffunction-sections",
        "-fuse-ld=lld",
        "-Wl,--icf=all",
        "-fvisibility=hidden",
        "same.c",
        cwd=tmp_path,
    )
    binary = tmp_path / "a.out"
    assert chains(binary, [symbol_address(binary, "b")])[0][0].function == "the_longest"


def test_an_object_file_by_section(tmp_path):
    for target in ("x86_64", "i386", "aarch64", "armv7"):
        binary = tmp_path / f"{target}.o"
        run(
            "clang",
            f"--target={target}-linux",
            "-O1",
            "-g",
            "-ffunction-sections",
            "-c",
            SOURCES / "other.c",
            "-o",
            binary,
        )
        assert IN_OTHER in simplified(chains(binary, range(200), "-j", ".text.other_half"))


def test_damaged_functions_cost_no_lines_and_no_other_unit(program, original):
    dump = run("readelf", "--debug-dump=info", program).stdout
    entry = re.search(r"<1><(\w+)>: Abbrev Number: \d+ \(DW_TAG_subprogram", dump)
    patch(program, section(program, ".debug_info")[0] + int(entry[1], 16), b"\x7f")
    addresses = "".join(f"{address:x}\n" for address in every_address(program))
    lines = unspool("addr2line", "-e", program, input=addresses)
    assert (lines.stdout, lines.stderr) == (
        unspool("addr2line", "-e", original, input=addresses).stdout,
        "",
    )

    found, warnings = answers(program, every_address(program))
    assert warnings == f"unspool: warning: {program}: the unit at offset 0 has damaged entries\n"
    assert simplified(map(chain_of, found)) & {IN_MAIN, IN_OTHER} == {IN_OTHER}
    assert misses(program)[0] == "damaged"


@pytest.mark.parametrize(
    ("name", "offset", "data"),
    [
        (".debug_info", 0, b"\xf0\xff\xff\x7f"),
        (".debug_info", 0, b"\x40\x00"),
        (".debug_info", 4, b"\x63"),
        (".debug_line", 4, b"\x63"),
    ],
)
def test_a_damaged_header_costs_only_its_unit(program, name, offset, data):
    patch(program, section(program, name)[0] + offset, data)
    found, warnings = answers(program, every_address(program))
    assert simplified(map(chain_of, found)) & {IN_MAIN, IN_OTHER} == {IN_OTHER}
    assert warnings.count("\n") == 1


@pytest.mark.parametrize(
    "flags", ["gcc -O2", "clang -O2 -ffunction-sections", "gcc -O2 -gdwarf-3 -flto"]
)
def test_any_damage_leaves_one_answer_for_each_address(tmp_path, flags):
    binary = build(tmp_path, flags)
    image, addresses, chance = binary.read_bytes(), every_address(binary)[::3], random.Random(4)
    spans = [
        section(binary, name)
        for name in set(re.findall(r"\.debug_\w+", run("readelf", "-SW", binary).stdout))
    ]
    for _ in range(100):
        binary.write_bytes(image)
        for offset, size in chance.choices(sorted(spans), k=chance.choice([1, 3, 20])):
            patch(
                binary,
                offset + chance.randrange(size),
                chance.choice([b"\xff" * 4, b"\0", chance.randbytes(2)]),
            )
        assert len(answers(binary, addresses, timeout=20)[0]) == len(addresses)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def with_server(tmp_path, port):
    return {
        **os.environ,
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "no_proxy": "127.0.0.1",
    }


@pytest.mark.slow
def test_debuginfod_is_asked_only_on_request_and_for_a_limited_time(tmp_path, program, listener):
    run("objcopy", "--strip-debug", program)
    environment = with_server(tmp_path, listener.getsockname()[1])
    address = [symbol_address(program, "physical")]
    answers(program, address, env=environment)
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()

    # This server never answers.
    for seconds in LONGER_AND_LONGER:
        limit = f"--debuginfod={seconds}"
        found, _ = answers(program, address, limit, env=environment, timeout=seconds + 60)
        assert chain_of(found[0])[0].function == "physical"
        if select.select([listener], [], [], 0)[0]:
            break
    listener.accept()[0].close()


@pytest.mark.slow
def test_a_real_debuginfod_and_its_cache(tmp_path, program, original, listener):
    split_off(program, tmp_path / "served/program.debug", link=False)
    port = listener.getsockname()[1]
    listener.close()
    environment = with_server(tmp_path, port)
    command = [need("debuginfod"), "-F", "-p", str(port), "-d", ":memory:", tmp_path / "served"]

    def has_indexed_the_file():
        # A client remembers a miss, so each try has a cache of its own.
        probe = {**environment, "XDG_CACHE_HOME": tempfile.mkdtemp(dir=tmp_path)}
        done = run("debuginfod-find", "debuginfo", build_id(program), env=probe, status=None)
        return done.returncode == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(has_indexed_the_file)
            assert describe(program, "--debuginfod=200", env=environment) == describe(original)
        finally:
            server.kill()
    assert (tmp_path / "cache/debuginfod_client" / build_id(program) / "debuginfo").exists()
    assert describe(program, "--debuginfod", env=environment) == describe(original)
