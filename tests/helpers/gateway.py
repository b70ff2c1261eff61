"""A server on loopback that stands before a Collector, and fails as a test tells it to."""

import ssl
import threading
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROTOBUF = {"Content-Type": "application/x-protobuf"}
PASS, HANG, DISCONNECT = "pass", "hang", "disconnect"

Reply = namedtuple("Reply", "status headers body", defaults=[{}, b""])
Request = namedtuple("Request", "time path headers body")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        gateway = self.server
        size = int(self.headers["Content-Length"])
        request = Request(time.monotonic(), self.path, self.headers, self.rfile.read(size))
        if len(request.body) < size:
            return  # The agent has given up on it.
        reply = gateway.replies.pop(0) if gateway.replies else gateway.otherwise
        reply = reply(request) if callable(reply) else reply
        if reply == PASS:
            status, body = gateway.collector.post(request.body)
            reply = Reply(status, PROTOBUF, body)
        gateway.requests.append(request)
        if reply == HANG:
            with suppress(OSError):
                self.rfile.read()
        if reply in (HANG, DISCONNECT):
            self.close_connection = True
            return
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


class Gateway(ThreadingHTTPServer):
    """It holds its port from the start, but refuses connections until it is opened.

    It gives its `replies` in turn, and then `otherwise`. A reply may be a function of the request.
    """

    def __init__(self, collector):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.socket.bind(self.server_address)
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        self.url = f"http://{self.address}"
        self.collector, self.requests, self.replies, self.otherwise = collector, [], [], PASS
        self.thread = threading.Thread(target=self.serve_forever, args=[0.02])

    def open(self, *replies):
        self.replies = list(replies)
        self.server_activate()
        self.thread.start()

    def use_tls(self, certificate, key):
        """It wants the same certificate of a client."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        context.load_cert_chain(certificate, key)
        context.verify_mode = ssl.CERT_REQUIRED
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://{self.address}"


@contextmanager
def gateway_to(collector):
    with Gateway(collector) as gateway:
        try:
            yield gateway
        finally:
            if gateway.thread.is_alive():
                gateway.shutdown()
