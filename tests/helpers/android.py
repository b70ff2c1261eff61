"""Packing a library as Android ships it."""

import zipfile

from support import run

MEMBER = "lib/abi/libsubject.so"


def keep_only_mini_debug_info(library):
    """A stripped copy, whose symbols and .debug_frame are compressed into .gnu_debugdata."""
    mini, stripped = library.with_suffix(".mini"), library.with_suffix(".stripped")
    run("llvm-objcopy", "--only-keep-debug", library, mini)
    run("llvm-objcopy", "--strip-debug", "--keep-section=.debug_frame", mini)
    run("xz", mini)
    run("llvm-objcopy", "--strip-all", library, stripped)
    run("llvm-objcopy", f"--add-section=.gnu_debugdata={mini}.xz", stripped)
    return stripped


def make_apk(library):
    """Gives its path, and the offset of the library, which is stored plain and starts a page."""
    path, contents = library.parent / "base.apk", library.read_bytes()
    with zipfile.ZipFile(path, "w") as apk:
        apk.writestr("classes.dex", bytes(range(256)) * 100, zipfile.ZIP_DEFLATED)
        member = zipfile.ZipInfo(MEMBER)
        member.extra = bytes(-(apk.fp.tell() + 30 + len(MEMBER)) % 4096)
        apk.writestr(member, contents)
    return path, path.read_bytes().index(contents)
