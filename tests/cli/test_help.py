"""The help names every command and option that the source has, and no other."""

import re

import pytest
from help_text import commands_in_help, options_in_help
from support import ROOT, run, unspool

pytestmark = pytest.mark.unsanitized(reason="it only reads fixed text")

SOURCES = {
    name: path
    for path in sorted((ROOT / "cli/commands").rglob("*.c"))
    for name in re.findall(r"^const struct command (\w+)_command = ", path.read_text(), re.M)
}


def options_in_source(path):
    """Those of the tables for getopt_long(). A long option that gives '?' is refused."""
    includes = [f"-I{ROOT}/include", f"-I{ROOT}/cli"]
    text = run("gcc", "-E", "-P", "-D_GNU_SOURCE", *includes, path).stdout
    long = re.findall(r"""\{"([a-z-]+)",\s*[012]\s*,[^,]*,\s*+(?!'\?')""", text)
    [short] = re.findall(r'"\+?:h[\w:]*"(?:\s*"[\w:]+")*', text)
    return {f"--{name}" for name in long} | {f"-{letter}" for letter in short if letter.isalpha()}


def test_every_command_is_listed():
    assert sorted(commands_in_help()) == sorted(SOURCES)


@pytest.mark.parametrize("command", SOURCES)
def test_every_option_is_listed(command):
    assert unspool(command, "--help").stdout.startswith(f"Usage: unspool {command} ")
    assert options_in_help(command) == options_in_source(SOURCES[command])
