"""Taking wasm files apart, and putting them together."""

from collections import namedtuple

MODULE_HEADER, COMPONENT_HEADER = b"\0asm\1\0\0\0", b"\0asm\x0d\0\1\0"
CUSTOM, CODE = 0, 10

Section = namedtuple("Section", "id name start contents")


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def sized(data):
    return number(len(data)) + data


def read_number(data, at):
    """Its value, and where it ends."""
    if data[at] < 128:
        return data[at], at + 1
    rest, end = read_number(data, at + 1)
    return data[at] & 127 | rest << 7, end


def read_sized(data, at):
    size, start = read_number(data, at)
    return range(start, start + size)


def sections(module):
    at = len(MODULE_HEADER)
    while at < len(module):
        span = read_sized(module, at + 1)
        name = read_sized(module, span.start) if module[at] == CUSTOM else range(0)
        text = module[name.start : name.stop].decode()
        yield Section(module[at], text, span.start, module[span.start : span.stop])
        at = span.stop


def code_start(module):
    return next(section.start for section in sections(module) if section.id == CODE)


def bodies(module):
    """The file offsets of each function."""
    count, at = read_number(module, code_start(module))
    found = []
    for _ in range(count):
        found.append(read_sized(module, at))
        at = found[-1].stop
    return found


def without(module, *prefixes):
    """The module less the custom sections whose names begin so."""
    kept = [section for section in sections(module) if not section.name.startswith(prefixes)]
    return MODULE_HEADER + b"".join(bytes([s.id]) + sized(s.contents) for s in kept)


def custom(name, contents):
    return bytes([CUSTOM]) + sized(sized(name.encode()) + contents)


def component(*parts):
    """Of core modules and other components."""
    ids = [b"\1" if part.startswith(MODULE_HEADER) else b"\4" for part in parts]
    return COMPONENT_HEADER + b"".join(i + sized(p) for i, p in zip(ids, parts, strict=True))
