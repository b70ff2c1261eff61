"""Tells which tests record a live program, so that none has to be marked by hand."""

import inspect

from support import ROOT

TESTS = str(ROOT / "tests")
known = {}


def can_record(code, scope):
    """Whether it asks for sampling or names the command `record`, or calls what does."""
    nested = [constant for constant in code.co_consts if inspect.iscode(constant)]
    return (
        "need_sampling" in code.co_names
        or "record" in code.co_consts
        or any(can_record(inner, scope) for inner in nested)
        or any(records(scope[name]) for name in code.co_names if callable(scope.get(name)))
    )


def records(function):
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or not function.__code__.co_filename.startswith(TESTS):
        return False
    if function not in known:
        known[function] = False  # For functions that call themselves.
        known[function] = can_record(function.__code__, function.__globals__)
    return known[function]


def is_live(test):
    fixtures = test._fixtureinfo.name2fixturedefs.values()
    return records(test.function) or any(records(each[-1].func) for each in fixtures)
