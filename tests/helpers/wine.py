"""Building programs for Windows with MinGW-w64, and running them under Wine."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support import need, run, unavailable

MINGW = "x86_64-w64-mingw32-gcc"
WINE_DLLS = Path("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")


def clang_for_windows():
    """A compiler that writes a PDB too, if it is given `-gcodeview -Wl,--pdb=FILE`."""
    libgcc = Path(run(MINGW, "-print-libgcc-file-name").stdout.strip()).parent
    return f"clang-19 --target=x86_64-w64-mingw32 -fuse-ld=lld -L{libgcc}"


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@contextmanager
def wine_session(prefix):
    """Gives a function like support.run(). Check its output: Wine can fail with status 0."""
    need("wine")
    if not WINE_DLLS.is_dir():
        unavailable("wine64 is not installed")
    # Links serve as well as the 700 MB that Wine would take ten seconds to copy.
    system = prefix / "drive_c/windows/system32"
    system.mkdir(parents=True)
    for library in WINE_DLLS.iterdir():
        (system / library.name).symlink_to(library)
    (prefix / ".update-timestamp").write_text("disable\n")
    settings = {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}

    def start(*command, env=None, **options):
        return run(*command, env=os.environ | settings | (env or {}), **options)

    # What stays in the background would keep a pipe open.
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start("wineserver", "--persistent=600", **quiet)
    try:
        start("wine", "cmd", "/c", "exit", **quiet)
        yield lambda *command, **options: start("wine", *command, **options)
    finally:
        start("wineserver", "--kill", status=None)
