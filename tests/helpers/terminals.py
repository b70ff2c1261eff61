"""Running the program on pseudo-terminals: a bare one, or one that tmux emulates."""

import fcntl
import os
import pty
import shlex
import struct
import subprocess
import termios
import unicodedata
from contextlib import contextmanager, suppress

from support import UNSPOOL, need, run
from waiting import wait_until


def width_of(text):
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def on_terminal(*arguments, columns=80, rows=24, streams=("stdout",), **options):
    """The lines that a command writes to a terminal of this size."""
    terminal, side = pty.openpty()
    fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    ends = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | dict.fromkeys(
        streams, side
    )
    shown = b""
    with subprocess.Popen([UNSPOOL, *map(str, arguments)], **ends, **options) as process:
        os.close(side)
        with suppress(OSError):  # The end of a terminal's output is an error.
            while more := os.read(terminal, 1 << 16):
                shown += more
    os.close(terminal)
    assert process.returncode == 0, shown
    return shown.decode().splitlines()


class Terminal:
    """An interactive shell in a tmux server of its own."""

    def __init__(self, folder):
        self.command = [need("tmux"), "-u", "-f", os.devnull, "-S", folder / "tmux"]

    def tmux(self, *words):
        return run(*self.command, *words).stdout

    def value(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, *arguments, before=""):
        self.press(f"{before} {shlex.join(map(str, [UNSPOOL, *arguments]))}", "Enter")

    def lines(self):
        return self.tmux("capture-pane", "-p").splitlines()

    def wait_for(self, condition):
        """Gives the lines of the first screen that has this text, or that meets this condition."""
        holds = condition if callable(condition) else lambda lines: condition in "\n".join(lines)
        try:
            return wait_until(lambda: holds(lines := self.lines()) and lines)
        except AssertionError as failure:
            raise AssertionError("\n".join(["the screen stayed so:", *self.lines()])) from failure

    def state(self):
        """What a full-screen program changes, and must change back."""
        descriptor = os.open(self.value("pane_tty"), os.O_RDONLY | os.O_NOCTTY)
        modes = termios.tcgetattr(descriptor)
        os.close(descriptor)
        return modes, [self.value(name) for name in ("alternate_on", "cursor_flag", "keypad_flag")]


@contextmanager
def shell_in_terminal(folder, columns=100, rows=30):
    """dash leaves the terminal's modes alone, so it cannot mend what a program has left."""
    terminal = Terminal(folder)
    shell = ["env", "PS1=ready>", "TERM=screen", need("dash"), "-i"]
    terminal.tmux("new-session", "-d", "-x", columns, "-y", rows, "-c", folder, *shell)
    try:
        terminal.wait_for("ready>")
        yield terminal
    finally:
        terminal.tmux("kill-server")
