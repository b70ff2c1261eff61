"""Finding Breakpad's symbol files, in stores and on servers, for every kind of input."""

import gzip
import os
import shutil
import struct
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from perf_data import IN_USER, Recording, padded
from recordings import DWARF, record, samples_of, script, stacks_ending_in
from support import ROOT, compile_program, run, unspool
from symbol_files import (
    BASE,
    CODEVIEW,
    GUID,
    ID,
    MODULES,
    dump_of_stack,
    dump_symbols,
    write_symbols,
)

from symbols import chains
from threads import build_threads, core_of, functions, running, threads_in, threads_of


def without_methods(threads):
    """Where the C library has several names for a function, dump_syms keeps another one."""
    keys = ("address", "function", "file", "line", "inlined")
    return [
        (
            [[f[key] for key in keys] if f["file"] else f["address"] for f in thread["frames"]],
            thread["end"],
        )
        for thread in threads
    ]


def methods_in(threads, module):
    """Those that left a frame in this module."""
    return {
        caller["method"]
        for thread in threads
        for frame, caller in zip(thread["frames"], thread["frames"][1:], strict=False)
        if frame["module"] == module and not frame["inlined"]
    }


def test_breakpads_own_dump(tmp_path):
    with tarfile.open(ROOT / "tests/stored/breakpad.tar.xz") as archive:
        archive.extractall(tmp_path)
    dump, program, store = tmp_path / "crash.dmp", tmp_path / "threads", tmp_path / "store"
    expected = threads_of(dump)
    dump_symbols(store, program)
    program.unlink()
    done = unspool("stack", "--json", "--debug-dir", store, dump)
    found = threads_in(done)
    assert (without_methods(found), done.stderr) == (without_methods(expected), "")
    assert methods_in(found, "threads") == {"breakpad", "signal context"}
    names = {name for thread in found for name in functions(thread)}
    assert None not in names and {"clone3", "__restore_rt"} <= names


def test_a_core_and_a_live_process(tmp_path):
    program = build_threads(tmp_path, "gcc -O2 -no-pie")
    core, store = core_of(tmp_path, program, "write"), tmp_path / "store"
    expected = without_methods(threads_of(core))
    dump_symbols(store, program)
    run("strip", program)
    found = threads_of("--debug-dir", store, core)
    assert (without_methods(found), methods_in(found, "threads")) == (expected, {"eh_frame"})
    with running(program, "wait") as process:
        live = threads_of("--debug-dir", store, "-p", process.pid)
    assert sum(functions(thread).count("descend") for thread in live) == 20
    program.unlink()
    found = threads_of("--debug-dir", store, core)
    assert (without_methods(found), methods_in(found, "threads")) == (expected, {"breakpad"})


@pytest.mark.parametrize("linking", ["-no-pie", "-fuse-ld=lld", "-Wl,-z,noseparate-code"])
def test_a_recording(tmp_path, linking):
    program = compile_program(tmp_path, "subject.c", f"gcc -O2 -g {linking}")
    data = record(tmp_path, program, "plain", options=f"{DWARF} -N")
    expected = stacks_ending_in(samples_of(data))
    dump_symbols(tmp_path / "store", program)
    program.unlink()
    assert stacks_ending_in(samples_of(data, "--debug-dir", tmp_path / "store")) == expected
    assert "no usable file" not in script(data, "--debug-dir", tmp_path / "store").stderr


MMAP2, HAS_BUILD_ID = 10, 1 << 14
LLD, BFD = "<.plt ELF section in app>", "<.fini ELF section in app>"


@pytest.mark.parametrize(
    ("offset", "size", "last", "found"),
    [
        (0x1000, 0x9000, "last", "first"),  # At its offset, however much room is left.
        (0x2000, 0x2000, "last", None),  # Code cannot lie below its offset,
        (0x1000, 0x1000, "last", None),  # and must fit.
        (0, 0x2000, "last", "first"),  # lld's, a page above its offset.
        (0, 0x3000, LLD, "first"),  # The same, with a long .plt,
        (0, 0x3000, BFD, "header"),  # or the whole front of the binary.
        (0, 0x3000, "last", None),  # Nothing says which.
    ],
)
def test_where_code_lies_in_a_recorded_mapping(tmp_path, offset, size, last, found):
    records = f"FUNC 1800 100 0 first\nFUNC 2800 100 0 second\nPUBLIC 2900 0 {last}\n"
    write_symbols(tmp_path / f"app/{ID}/app.sym", records)
    recording = Recording()
    mapping = struct.pack("<2i3QI20s2I", 7, 7, BASE, size, offset, len(GUID), GUID, 5, 2)
    recording.add(MMAP2, mapping + padded("/gone/app"), IN_USER | HAS_BUILD_ID)
    recording.sample(BASE + 0x800)
    recording.sample(BASE + 0x1800)
    samples = samples_of(recording.save(tmp_path), "--debug-dir", tmp_path)
    expected = {"first": ["first", "second"], "header": ["[unknown]", "first"]}
    assert [sample.frames[0].name for sample in samples] == expected.get(found, ["[unknown]"] * 2)


# ---- Which file ----

RECORDS = "FUNC 1000 10 0 crash\n"


def name_of_crash(folder, *options, platform="linux", codeview=None, **run_options):
    dump = dump_of_stack(folder / "a.dmp", platform, "x86_64", BASE + 0x1004, [0], 0, codeview)
    done = unspool("stack", "--json", *options, dump, **run_options)
    return functions(threads_in(done)[0])[0], done.stderr


@pytest.mark.portable
@pytest.mark.parametrize(
    ("platform", "path"),
    [
        ("linux", f"app/{ID}/app.sym"),
        ("linux", f"app/{ID}/app.sym.gz"),
        ("linux", f"soname.so.1/{ID}/soname.so.1.sym.gz"),
        ("linux", "app.sym"),
        ("linux", "any name.sym"),
        ("macos", f"app/{ID}/app.sym"),
        ("windows", f"app.pdb/{ID}/app.sym"),
        ("windows", f"APP.PDB/{ID.lower()}/APP.SYM"),
        ("windows", f"APP.PDB/{ID}/APP.SYM.GZ"),
    ],
)
def test_places_in_a_store(tmp_path, platform, path):
    store = tmp_path / "my symbols"
    file = write_symbols(store / path, RECORDS, MODULES[platform])
    if path.lower().endswith(".gz"):
        file.write_bytes(gzip.compress(file.read_bytes()))
    assert name_of_crash(tmp_path, "--debug-dir", store, platform=platform) == ("crash", "")
    assert name_of_crash(tmp_path, platform=platform)[0] is None


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (ID, ID.replace("F0", "F1", 1), "its id does not match"),
        ("app\n", f"app\nINFO CODE_ID {GUID.hex()}ffffffff\n", "its id does not match"),
        ("Linux", "mac", "its id does not match"),
        ("x86_64", "arm64", "it is for another platform"),
    ],
)
def test_a_wrong_file_in_the_right_place(tmp_path, old, new, cause):
    path = write_symbols(tmp_path / f"app/{ID}/app.sym", RECORDS)
    codeview = CODEVIEW["linux"] + b"more"
    assert name_of_crash(tmp_path, "--debug-dir", tmp_path, codeview=codeview)[0] == "crash"
    path.write_text(path.read_text().replace(old, new))
    name, warning = name_of_crash(tmp_path, "--debug-dir", tmp_path, codeview=codeview)
    assert name is None and warning.count(f"{path} ({cause})") == 1


def test_a_store_with_another_age(tmp_path):
    write_symbols(tmp_path / f"app.pdb/{ID}/app.sym", RECORDS, MODULES["windows"])
    later = CODEVIEW["windows"].replace(GUID + b"\0", GUID + b"\x1a")
    options = {"platform": "windows", "codeview": later}
    name, warning = name_of_crash(tmp_path, "--debug-dir", tmp_path, **options)
    assert name is None and f"tried {tmp_path}/app.pdb/{ID[:32]}1A/app.sym" in warning


@pytest.mark.parametrize(
    ("code_id", "name"), [("00000000100000", "crash"), ("00000001100000", None)]
)
@pytest.mark.parametrize("key", [f"app.exe/{'0' * 33}/app.exe.sym", f"app.pdb/{ID}/app.sym"])
def test_a_pe_with_no_debug_id_is_known_by_its_stamps(tmp_path, key, code_id, name):
    path = tmp_path / key
    write_symbols(path, f"INFO CODE_ID {code_id} app.exe\n{RECORDS}", MODULES["windows"])
    path.write_text(path.read_text().replace(ID, path.parent.name))
    options = {"platform": "windows", "codeview": b""}
    assert name_of_crash(tmp_path, "--debug-dir", tmp_path, **options)[0] == name


def test_real_debug_info_is_preferred(tmp_path):
    program = compile_program(tmp_path, "tiny.c", "gcc -O2 -g")
    store = tmp_path / "store"
    path = dump_symbols(store, program)
    (line,) = [line for line in path.read_text().splitlines() if line.endswith(" main")]
    address = [int(line.split()[1], 16)]
    path.write_text(path.read_text().replace(" main\n", " from_symbol_file\n"))
    assert chains(program, address, "--debug-dir", store)[0][-1].function == "main"
    run("strip", program)
    assert chains(program, address, "--debug-dir", store)[0][-1].function == "from_symbol_file"


# ---- Servers ----


@contextmanager
def serving(folder, status=None):
    """Gives its URL, and the paths that are asked for."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if status:
                self.send_error(status)
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", requests
        finally:
            server.shutdown()


def fetch_name(folder, *urls, **options):
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "no_proxy": "*"}
    words = [word for url in urls for word in ("--symbol-server", url)]
    return name_of_crash(folder, *words, env=environment, **options)


def cached(folder):
    root = folder / "cache/unspool/symbols"
    return [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()]


def test_a_file_is_fetched_once(tmp_path):
    key, served = f"my app#.pdb/{ID}/my app#.sym", tmp_path / "served"
    write_symbols(served / key, RECORDS, MODULES["windows"])
    options = {"platform": "windows", "codeview": CODEVIEW["windows"].replace(b"app", b"my app#")}
    with serving(tmp_path / "empty") as (lacking, _), serving(served) as (url, requests):
        for _ in range(2):
            assert fetch_name(tmp_path, lacking, url, **options) == ("crash", "")
        assert fetch_name(tmp_path, **options)[0] is None
    assert (requests, cached(tmp_path)) == ([f"/{key}".replace(" app#", "%20app%23")], [key])


def test_a_gzipped_store_on_a_server(tmp_path):
    path = write_symbols(tmp_path / f"served/app/{ID}/app.sym", RECORDS)
    run("gzip", path)
    with serving(tmp_path / "served") as (url, _):
        assert fetch_name(tmp_path, url) == ("crash", "")


def test_servers_that_do_not_help(tmp_path):
    served, key = tmp_path / "served", f"app/{ID}/app.sym"
    with serving(served) as (url, requests):
        name, warning = fetch_name(tmp_path, url)
        assert name is None and f"{key} on the symbol servers" in warning
        write_symbols(served / key, "").write_text("<html>Please log in</html>")
        assert f"what it sent for {key} is not a symbol file" in fetch_name(tmp_path, url)[1]
        requests.clear()
        above = CODEVIEW["windows"].replace(b"app.pdb", b"..")
        assert fetch_name(tmp_path, url, platform="windows", codeview=above)[0] is None
        assert requests == []
        shutil.rmtree(served)
    with serving(served, 500) as (url, _):
        warning = fetch_name(tmp_path, url.replace("//", "//me:secret@"))[1]
    assert f"cannot fetch {key}" in warning and "500" in warning and "secret" not in warning
    assert cached(tmp_path) == []
    assert (
        "for a folder, use --debug-dir" in unspool("stack", "--symbol-server=/x", status=2).stderr
    )
