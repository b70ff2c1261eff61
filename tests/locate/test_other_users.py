"""As root, unspool follows a path only with the rights of whoever chose it, and never waits on it.

The recordings are made up, so each has just the sample that its test needs.
"""

import os
import shutil
import struct
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import perf_data as data
import pytest
from binaries import build, build_id, debug_file, stripped
from live_targets import IN_USER_CODE, as_user, need_root, public_folder, waiting
from minidump import LINUX_STATUS, Minidump
from perf_data import Recording, pack, padded, words
from profiles import TOOLS, parse_profiles
from recordings import need_sampling, parse
from support import (
    BUILD,
    PROGRAMS,
    ROOT,
    UNSPOOL,
    compile_program,
    run,
    symbol_address,
    unavailable,
    unspool,
)

NOBODY, OTHER, GONE = 65534, 65533, 5_000_000
BASE, HOSTNAME = 0x400000, 3
ENABLE_ON_EXEC, USE_CLOCK, MONOTONIC, HAS_BUILD_ID = 1 << 12, 1 << 25, 1, 1 << 14
REFUSED = "the user who led us to it may not read it"
OF_A_STRANGER = "it belongs to another user"
UNKNOWN = "[unknown]"
AS_NOBODY = pytest.mark.unsanitized(reason="another user cannot write a sanitizer's reports")


class Here(Recording):
    """Of this machine. Through a pipe it counts as being made now."""

    def __init__(self, pid=GONE, flags=0):
        super().__init__(events=())
        self.pid = pid
        attribute = bytearray(data.attribute())
        struct.pack_into("<Q", attribute, 40, data.SAMPLE_ID_ALL | USE_CLOCK | flags)
        struct.pack_into("<I", attribute, 92, MONOTONIC)
        self.start = data.PIPE_HEADER + pack(data.ATTR, attribute + words(1))
        system = os.uname()
        features = {data.ARCH: "x86_64", data.OS_RELEASE: system.release, HOSTNAME: system.nodename}
        for feature, text in features.items():
            string = struct.pack("<I", len(padded(text))) + padded(text) + bytes(4)
            self.start += pack(data.FEATURE, words(feature) + string)

    def in_binary(self, path, like, inode=0):
        """Adds a sample in `hot`. With no inode, the mapping has the build id of `like`."""
        body = struct.pack("<ii", self.pid, self.pid) + words(BASE + 0x1000, 0x8000, 0x1000)
        if inode:
            body += words(0, inode, 0)
        else:
            body += struct.pack("<I20s", 20, bytes.fromhex(build_id(like)))
        body += struct.pack("<II", 5, 2) + padded(str(path))
        self.add(data.MMAP2, body, data.IN_USER | (0 if inode else HAS_BUILD_ID), pid=self.pid)
        self.sample(symbol_address(like, "hot") + 1, pid=self.pid)
        return self

    def in_generated_code(self):
        self.map(address_in(self.pid), 0x1000, "//anon", pid=self.pid)
        self.sample(address_in(self.pid), pid=self.pid)
        return self

    def pipe_to(self, *command):
        done = run(*command, input=self.start + b"".join(self.records), text=False)
        return done.stdout.decode(), done.stderr.decode().removesuffix("unspool: 1 sample\n")

    def read(self, *options, under=()):
        """The name of the last sample's function, and the warnings."""
        text, warnings = self.pipe_to(*under, UNSPOOL, "script", "-i-", "--no-inline", *options)
        return parse(text)[-1].frames[0].name, warnings

    def read_on_a_budget(self, *options):
        command = [TOOLS / "print_profiles", "-b1000000", *options, "/dev/stdin"]
        text, warnings = self.pipe_to(*command)
        return parse_profiles(text)[0].functions[0].name, warnings

    def page(self):
        return self.pipe_to(UNSPOOL, "export", "-i-", "-o-", "--format=html")[0]


def address_in(pid):
    """One that the process has, which shows that its pid has not been given to another."""
    return 0x7000 if pid == GONE else int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)


def entry(pid, name):
    return f"{address_in(pid):x} 100 {name}\n"


def private(path, contents=None):
    if contents is not None:
        path.write_text(contents)
    path.chmod(0o600)
    return path


def given(path, uid=NOBODY):
    os.chown(path, uid, uid, follow_symlinks=False)
    return path


def link(path, target, uid=NOBODY):
    path.symlink_to(target)
    return given(path, uid)


@contextmanager
def process(*setup, uid=NOBODY):
    """One of that user, with mounts of its own if there are commands to make them."""
    steps = "; ".join([*setup, 'exec "$@"'])
    contained = ["unshare", "--mount", "sh", "-ec", steps, "sh"] if setup else []
    with waiting(*contained, *as_user(uid), "sh", "-c", "echo; read _") as started:
        yield started.pid


def need_mounts():
    if run("unshare", "--mount", "true", status=None).returncode:
        unavailable("no mount namespace can be made here")


@pytest.fixture
def folder():
    """One that every user may look into."""
    need_root()
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)
    os.umask(mask)


@pytest.fixture
def program(folder):
    return build(folder, "-no-pie")


# ---- Perf maps ----


def test_a_users_own_private_perf_map_is_read(folder):
    with process() as pid:
        given(private(folder / f"perf-{pid}.map", entry(pid, "own")))
        assert Here(pid).in_generated_code().read("--symfs", folder) == ("own", "")


@pytest.mark.parametrize("hiding", ["its mode", "its folder"])
def test_a_link_leads_only_where_its_owner_may_go(folder, hiding):
    secret = folder / "inner" / "secret"
    secret.parent.mkdir()
    secret.write_text(entry(GONE, "secret"))
    log = link(folder / f"perf-{GONE}.map", secret)
    recording = Here().in_generated_code()
    assert recording.read("--symfs", folder) == ("secret", "")
    (secret if hiding == "its mode" else secret.parent).chmod(0o700)
    name, warnings = recording.read("--symfs", folder)
    assert name == UNKNOWN and f"{log}: {REFUSED}" in warnings
    given(log, 0)
    assert recording.read("--symfs", folder) == ("secret", "")


def test_a_hard_link_in_a_shared_folder(folder):
    os.link(private(folder / "secret", entry(GONE, "secret")), folder / f"perf-{GONE}.map")
    assert Here().in_generated_code().read("--symfs", folder) == ("secret", "")
    folder.chmod(0o1777)
    name, warnings = Here().in_generated_code().read("--symfs", folder)
    assert name == UNKNOWN and REFUSED in warnings


def test_a_perf_map_that_another_user_planted(folder):
    with process() as pid:
        log = folder / f"perf-{pid}.map"
        log.write_text(entry(pid, "false"))
        given(log, OTHER)
        name, warnings = Here(pid).in_generated_code().read("--symfs", folder)
    assert name == UNKNOWN and f"{log}: it belongs to another user than the process" in warnings


@pytest.fixture
def shared():
    """A folder like /tmp, with a copy of unspool."""
    with public_folder() as folder:
        folder.chmod(0o1777)
        yield folder


def log_of(uid, folder, pid, name):
    log = folder / f"perf-{pid}.map"
    log.unlink(missing_ok=True)
    log.write_text(entry(pid, name))
    log.chmod(0o644)
    return given(log, uid)


def read_by_nobody(shared, recording, *options, owner=NOBODY):
    """As Here.read(), for a recording that is saved in `shared`."""
    path = shared / "perf.data"
    path.write_bytes(recording.start + b"".join(recording.records))
    given(path, owner).chmod(0o644)
    done = run(*as_user(NOBODY), shared / "unspool", "script", "-i", path, *options)
    return parse(done.stdout)[-1].frames[0].name, done.stderr.removesuffix("unspool: 1 sample\n")


@AS_NOBODY
def test_an_ordinary_user_takes_no_strangers_map_from_a_shared_folder(shared):
    recording = Here().in_generated_code()
    for uid in (NOBODY, 0):
        log_of(uid, shared, GONE, "true")
        assert read_by_nobody(shared, recording) == ("true", "")
    log_of(OTHER, shared, GONE, "theirs")
    name, warnings = read_by_nobody(shared, recording)
    assert name == UNKNOWN and f"perf-{GONE}.map: {OF_A_STRANGER}" in warnings

    assert read_by_nobody(shared, recording, owner=OTHER) == ("theirs", "")
    shared.chmod(0o755)
    assert read_by_nobody(shared, recording) == ("theirs", "")


@AS_NOBODY
def test_an_ordinary_user_takes_the_map_of_the_user_that_runs_the_process(shared):
    with process(uid=OTHER) as pid:
        log_of(OTHER, shared, pid, "theirs")
        assert read_by_nobody(shared, Here(pid).in_generated_code()) == ("theirs", "")


@AS_NOBODY
def test_a_strangers_map_does_not_hide_the_one_beside_the_recording(shared):
    with process() as pid:
        log_of(NOBODY, shared, pid, "copied")
        stale = log_of(OTHER, Path("/tmp"), pid, "false")
        try:
            assert read_by_nobody(shared, Here(pid).in_generated_code()) == ("copied", "")
        finally:
            stale.unlink()


@AS_NOBODY
def test_a_strangers_map_beside_a_dump(shared):
    dump = Minidump()
    dump.set_system("linux", "x86_64")
    dump.streams[LINUX_STATUS] = f"Tgid:\t{GONE}\n".encode()
    dump.add_thread(1, 0x100000, [address_in(GONE)])
    path = dump.save(shared / "a.dmp")
    path.chmod(0o644)
    log_of(OTHER, shared, GONE, "theirs")
    command = [shared / "unspool", "stack", path]
    refused = run(*as_user(NOBODY), *command)
    assert "theirs" not in refused.stdout and OF_A_STRANGER in refused.stderr
    assert "theirs" in run(*command).stdout
    given(path, OTHER)
    assert "theirs" in run(*as_user(NOBODY), *command).stdout


@pytest.mark.unsanitized(reason="gcc links the program with no sanitizer")
def test_a_process_takes_no_strangers_map_for_its_own(folder):
    link = f"-I{ROOT}/include -Wl,--no-as-needed -L{BUILD}/src -lunspool -Wl,-rpath,{BUILD}/src"
    done = run(compile_program(folder, "names_itself.c", f"gcc -g {link}"), OTHER)
    assert done.stdout.endswith("registered:7\n:0\n") and OF_A_STRANGER in done.stderr


def test_a_file_that_is_mounted_over_a_perf_map(folder):
    need_mounts()
    secret = folder / "secret"
    secret.touch()
    setup = [f"exec 3<{secret}", "mount -t tmpfs none /tmp", "touch /tmp/perf-$$.map"]
    with process(*setup, "mount --no-canonicalize --bind /dev/fd/3 /tmp/perf-$$.map") as pid:
        secret.write_text(entry(pid, "secret"))
        assert Here(pid).in_generated_code().read() == ("secret", "")
        private(secret)
        name, warnings = Here(pid).in_generated_code().read()
    assert name == UNKNOWN and REFUSED in warnings


@pytest.mark.parametrize("start", ["", "../../../../../../.."])
def test_a_containers_links_stay_inside_it(folder, start):
    """Even those of its root user."""
    root = folder / "root"
    inside = root / folder.relative_to("/") / "log"
    for needed in (inside.parent, root / "tmp"):
        needed.mkdir(parents=True, exist_ok=True)
    enter = "import os, sys; os.chroot(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with waiting(sys.executable, "-Sc", enter, root) as contained:
        pid = contained.pid
        inside.write_text(entry(pid, "inside"))
        (folder / "log").write_text(entry(pid, "outside"))
        link(root / "tmp" / f"perf-{pid}.map", f"{start}{folder}/log", uid=0)
        assert Here(pid).in_generated_code().read() == ("inside", "")


@pytest.mark.parametrize("trap", ["FIFO", "loop", "holes"])
def test_a_perf_map_that_is_a_trap(folder, trap):
    log = folder / f"perf-{GONE}.map"
    if trap == "FIFO":
        os.mkfifo(log)
    elif trap == "loop":
        link(log, log)
    else:
        log.write_text(entry(GONE, "first"))
        os.truncate(log, 100 << 20)
    name, warnings = Here().in_generated_code().read("--symfs", folder)
    cause = {"FIFO": "not a regular file", "loop": "no such perf map", "holes": "mostly holes"}
    assert name == UNKNOWN and cause[trap] in warnings


@pytest.mark.parametrize("filler", ["1 1\n" * 70_000, "x" * (17 << 20)], ids=["many", "long"])
def test_a_log_that_needs_too_much_memory_gives_no_names(folder, filler):
    """Not even its first, as a later entry may have replaced it."""
    log = folder / f"perf-{GONE}.map"
    log.write_text(entry(GONE, "first"))
    given(log)
    assert Here().in_generated_code().read_on_a_budget("-s", folder) == ("first", "")
    log.write_text(entry(GONE, "first") + filler)
    name, warnings = Here().in_generated_code().read_on_a_budget("-s", folder)
    assert name != "first" and f"{log}: it needs too much memory" in warnings


def test_a_process_with_endless_jitdumps(folder):
    recording = Here()
    for number in range(70):
        (folder / f"jit-{number}.dump").touch()
        recording.map(0x10000 * (number + 1), 0x1000, folder / f"jit-{number}.dump", pid=GONE)
    assert "further jitdumps are left out" in recording.in_generated_code().read()[1]


# ---- Binaries and their debug files ----


def test_a_binary_that_was_swapped_for_a_link(folder, program):
    path = link(folder / "swapped", program)
    assert Here().in_binary(path, program).read() == ("hot", "")
    name, warnings = Here().in_binary(path, private(program)).read()
    assert name == UNKNOWN and REFUSED in warnings


def test_a_private_binary_that_only_has_the_same_path(folder):
    """The process had mounts of its own, so it mapped another inode."""
    program = private(build(folder, "-no-pie -Wl,--build-id=none"))
    inode = program.stat().st_ino
    assert Here().in_binary(program, program, inode).read() == ("hot", "")
    name, warnings = Here().in_binary(program, program, inode + 1).read()
    assert name == UNKNOWN and "it is not the file that was mapped" in warnings


def with_debug_link(program):
    debug = private(debug_file(program, program.parent / "secret"))
    path = stripped(program, program.parent / "stripped")
    run("objcopy", f"--add-gnu-debuglink={debug}", path)
    return path


def test_a_debug_link_has_the_rights_of_its_binarys_owner(program):
    path = with_debug_link(program)
    assert Here().in_binary(path, program).read() == ("hot", "")
    assert Here().in_binary(given(path), program).read()[0] == UNKNOWN
    given(path.with_name("secret"))
    assert Here().in_binary(path, program).read() == ("hot", "")


def test_a_debug_link_has_the_rights_of_its_process(program):
    with process() as pid:
        assert Here(pid).in_binary(with_debug_link(program), program).read()[0] == UNKNOWN


def test_our_own_debug_folders_serve_every_user(folder, program):
    path = given(with_debug_link(program))
    (folder / "debug").mkdir(0o700)
    (folder / "secret").rename(folder / "debug" / "secret")
    assert Here().in_binary(path, program).read("--debug-dir", folder / "debug") == ("hot", "")


def test_another_users_dangling_link_does_not_choose_where_root_writes(folder):
    output = link(folder / "out.svg", folder / "chosen")
    Here().in_generated_code().pipe_to(UNSPOOL, "export", "-i-", "-o", output)
    assert (os.listdir(folder), output.is_symlink()) == (["out.svg"], False)


def test_a_closed_cache_gets_one_warning(folder, program):
    (folder / "home").mkdir(0o700)
    recording = Here()
    for copy in (program, build(folder, "-no-pie -DOTHER -O1", "other")):
        recording.in_binary(stripped(copy, folder / f"{copy.name}-stripped"), copy)
    user = ["env", f"HOME={folder}/home", *as_user(NOBODY)]
    command = [shutil.copy(UNSPOOL, folder), "script", "-i-"]
    warnings = recording.pipe_to(*user, *command)[1]
    assert [line for line in warnings.splitlines() if "/.debug" in line] == [
        f"unspool: warning: {folder}/home/.debug: perf's cache of binaries cannot be searched: "
        "Permission denied"
    ]


def test_split_dwarf_has_the_rights_of_its_binarys_owner(folder):
    program = build(folder, "-no-pie -gsplit-dwarf")
    private(*folder.glob("*.dwo"))
    command = [UNSPOOL, "script", "-i-", "--inline"]
    assert Here().in_binary(program, program).pipe_to(*command)[1] == ""
    assert REFUSED in Here().in_binary(given(program), program).pipe_to(*command)[1]


def test_a_cached_copy_does_not_become_roots(folder, program, private_home):
    need_sampling()
    unspool("record", *IN_USER_CODE, "-o", folder / "perf.data", given(program), 100)
    [copy] = private_home.glob(f".debug{program}/*/elf")
    assert copy.stat().st_uid == NOBODY


def test_a_section_that_unpacks_to_too_much(folder, program):
    """Here it is the section with the only symbols."""
    symbols = debug_file(program, folder / "symbols")
    path = folder / "stripped"
    for padding, is_read in ((0, True), (33 << 20, False)):
        with symbols.open("ab") as file:
            file.write(os.urandom(padding >> 9) + bytes(padding))  # Within the limit on the ratio.
        run("xz", "-0kf", symbols)
        section = f"--add-section=.gnu_debugdata={symbols}.xz"
        run("objcopy", section, stripped(program, path))
        name, warnings = Here().in_binary(path, program).read_on_a_budget()
        assert (name == "hot", "past the limit" not in warnings) == (is_read, is_read)


# ---- Source lines ----


def test_a_page_has_only_lines_that_the_binarys_owner_may_read(folder):
    secret = private(folder / "hot_and_cold.c", "a secret line\n" * 100)
    program = build(folder, f"-no-pie -fdebug-prefix-map={PROGRAMS}={folder}")
    assert "a secret line" in Here().in_binary(program, program).page()
    assert "a secret line" not in Here().in_binary(given(program), program).page()
    given(secret)
    assert "a secret line" in Here().in_binary(program, program).page()


@pytest.mark.parametrize(
    ("flags", "folder_mode", "file_mode", "is_shown"),
    [
        (0, 0o755, 0o644, True),
        (0, 0o700, 0o644, False),
        (ENABLE_ON_EXEC, 0o700, 0o644, True),
        (ENABLE_ON_EXEC, 0o700, 0o600, False),
    ],
)
def test_the_lines_that_a_runtime_names(folder, flags, folder_mode, file_mode, is_shown):
    def record(kind, body):
        return struct.pack("<IIQ", kind, 16 + len(body), 1) + body

    secret, dump, start = folder / "script.js", folder / "jit-1.dump", address_in(GONE)
    secret.write_text("a secret line\n")
    secret.chmod(file_mode)
    folder.chmod(folder_mode)
    lines = words(start, 1, start) + struct.pack("<II", 1, 0) + bytes(secret) + b"\0"
    load = words(0, start, start, 8, 0) + b"generated\0" + bytes(8)
    header = struct.pack("<10I", 0x4A695444, 1, 40, 62, *[0] * 6)
    dump.write_bytes(header + record(2, lines) + record(0, load))
    recording = Here(flags=flags)
    recording.map(0x10000, 0x1000, dump, pid=GONE)
    assert ("a secret line" in recording.in_generated_code().page()) == is_shown


# ---- Mounts ----


def served(manner, program):
    """The start of a command that runs with the program at every name in the folder "mount"."""
    need_mounts()
    if not os.access("/dev/fuse", os.W_OK):
        unavailable("there is no FUSE here")
    mount = program.parent / "mount"
    mount.mkdir()
    return [
        "unshare",
        "-m",
        sys.executable,
        "-S",
        PROGRAMS / "fuse_server.py",
        manner,
        program,
        mount,
    ]


def test_a_binary_on_fuse_is_read(folder, program):
    recording = Here().in_binary(folder / "mount" / "program", program)
    assert recording.read(under=served("good", program)) == ("hot", "")


@pytest.mark.slow
@pytest.mark.parametrize("manner", ["mute", "no-reads"])
@pytest.mark.unsanitized(reason="LeakSanitizer would wait at exit for the thread that is stuck")
def test_a_mount_that_does_not_answer(folder, program, manner):
    """It is waited for only once: the timeout would not suffice for every file."""
    recording = Here()
    for number in range(200):
        recording.map(BASE + 0x1000, 0x8000, folder / "mount" / f"{number}", 0x1000, pid=GONE)
        recording.sample(BASE + 0x1000, pid=GONE)
    name, warnings = recording.in_binary(program, program).read(under=served(manner, program))
    assert name == "hot" and f"{folder}/mount/199 (its file system does not answer)" in warnings
