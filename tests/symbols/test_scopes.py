"""The scopes of C++ functions that have no linkage name."""

import shutil

import pytest
from support import PROGRAMS, compile_program, line_of, run, symbol_address

from symbols import chains, every_address

SOURCE = PROGRAMS / "scopes.cpp"


def lambda_at(mark):
    line = line_of(SOURCE, mark)
    column = SOURCE.read_text().splitlines()[line - 1].index("]") + 1
    return f"outer::Host::run::{{lambda at {line}:{column}}}::operator()"


INLINED = {
    "(anonymous namespace)::Either::step",
    "(anonymous namespace)::Parser::State::State",
    "(anonymous namespace)::Parser::State::~State",
    "(anonymous namespace)::Parser::step",
    "(anonymous namespace)::Printer::step",
    "of_c",
    "outer::Box<(anonymous namespace)::Parser>::step",
    "outer::Host::run()",
    "outer::Host::run::Local::step",
    lambda_at("FIRST"),
    lambda_at("SECOND"),
    "outer::call<outer::Host::run()::<lambda()> >",
    "outer::v1::step",
    "step",
}


def inlined_names(binary, *options):
    found = chains(binary, every_address(binary), *options)
    return {level.function for chain in found for level in chain[:-1]}


@pytest.mark.parametrize(
    "flags", ["", "-flto", "-gsplit-dwarf", "-gdwarf-4 -fdebug-types-section", "-gdwarf64"]
)
def test_inlined_functions_keep_their_scopes(tmp_path, flags):
    program = compile_program(tmp_path, "scopes.cpp", f"g++ -O2 -g {flags}")
    assert inlined_names(program, "-C") == INLINED


def test_scopes_are_found_in_a_supplement(tmp_path):
    program = compile_program(tmp_path, "scopes.cpp", "g++ -O2 -g")
    shutil.copy(program, tmp_path / "twin")
    run("dwz", "-m", tmp_path / "common", program, tmp_path / "twin")
    assert inlined_names(program, "-C") == INLINED


def test_raw_names_stay_as_they_are_stored(tmp_path):
    names = inlined_names(compile_program(tmp_path, "scopes.cpp", "g++ -O2 -g"))
    assert {"step", "operator()", "_ZN5outer4Host3runEv"} < names


def test_a_function_that_has_lost_its_symbol_keeps_its_scopes(tmp_path):
    source, program = tmp_path / "a.cpp", tmp_path / "a"
    source.write_text("namespace a { static int f() { return 0; } } int main() { return a::f(); }")
    run("g++", "-g", source, "-o", program)
    address = symbol_address(program, "_ZN1aL1fEv")
    assert chains(program, [address], "-C")[0][0].function == "a::f()"
    run("objcopy", "--strip-symbol=_ZN1aL1fEv", program)
    assert chains(program, [address], "-C")[0][0].function == "a::f"
