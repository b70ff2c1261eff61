"""component.py FILE: calls the export `run` of a component, with Wasmtime's jitdump on."""

import sys

from wasmtime import Config, Engine, Store
from wasmtime.component import Component, Linker

config = Config()
config.profiler = "jitdump"
engine = Engine(config)
store = Store(engine)
instance = Linker(engine).instantiate(store, Component.from_file(engine, sys.argv[1]))
instance.get_func(store, "run")(store)
