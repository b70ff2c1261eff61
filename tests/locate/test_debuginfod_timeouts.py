"""A server that is slow once must be asked again."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from binaries import build, build_id, stripped
from minidump import Minidump
from support import symbol_address, unspool
from waiting import LONGER_AND_LONGER

from threads import functions, threads_of


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        contents = self.server.files.get(self.path.split("/")[2])
        if contents is None:
            self.server.is_done.wait()
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(contents)))
        self.end_headers()
        self.wfile.write(contents)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """It serves its `files`, by build id, and is silent about all others."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.is_done = {}, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        server.environment = {**os.environ, "DEBUGINFOD_URLS": url, "no_proxy": "127.0.0.1"}
        for name in ("XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH"):
            server.environment.pop(name, None)
        yield server
        server.is_done.set()
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["HOME", "XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH"])
def test_a_timeout_is_not_cached_as_a_miss(tmp_path, server, variable):
    program = build(tmp_path)
    words = ["-f", "-e", stripped(program, tmp_path / "shipped")]
    words.append(hex(symbol_address(program, "hot")))
    environment = {**server.environment, variable: str(tmp_path)}
    assert "took too long" in unspool("addr2line", "--debuginfod=1", *words, env=environment).stderr
    server.files[build_id(program)] = program.read_bytes()
    done = unspool("addr2line", "--debuginfod=200", *words, env=environment)
    assert done.stdout.split()[0] == "hot"


@pytest.mark.slow
def test_one_slow_file_does_not_cost_the_others(tmp_path, server):
    program = build(tmp_path / "built")
    server.files[build_id(program)] = program.read_bytes()
    dump = Minidump()
    dump.set_system("linux", "x86_64")
    for number, identity in enumerate(["ab" * 20, build_id(program)], 1):
        dump.add_module(f"/gone/{number}", number << 32, 1 << 16, b"LEpB" + bytes.fromhex(identity))
        dump.add_thread(number, number << 40, [(number << 32) + symbol_address(program, "hot")])
    path = dump.save(tmp_path / "dump")

    def leaves(seconds):
        (home := tmp_path / f"home{seconds}").mkdir()
        environment = {**server.environment, "HOME": str(home)}
        threads = threads_of(f"--debuginfod={seconds}", path, env=environment)
        return [functions(thread)[0] for thread in threads]

    assert [None, "hot"] in map(leaves, LONGER_AND_LONGER)
