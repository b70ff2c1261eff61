"""What the program's help lists. Man pages and completion are made from that."""

import re

from support import unspool


def commands_in_help():
    return re.findall(r"^  (\w+)", unspool("--help").stdout, re.MULTILINE)


def options_in_help(command):
    terms = re.findall(r"^ {2,6}(-.*?)(?:  |$)", unspool(command, "--help").stdout, re.MULTILINE)
    return set(re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", " ".join(terms)))
