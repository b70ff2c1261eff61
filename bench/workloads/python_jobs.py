"""Real libraries at work. For each line of input it does one job, and prints the seconds taken.

Usage: python_jobs.py arrays | server
"""

import http.client
import importlib
import logging
import os
import sys
import threading
import time
from collections.abc import Callable


def arrays() -> Callable[[], None]:
    numpy, etree = map(importlib.import_module, ["numpy", "lxml.etree"])
    document = "<rows>" + "".join(f'<row n="{n}">{n * n}</row>' for n in range(2000)) + "</rows>"

    def job() -> None:
        for _ in range(150):
            values = numpy.array([float(row.text) for row in etree.fromstring(document)])
            numpy.apply_along_axis(numpy.median, 1, values.reshape(100, 20))
            numpy.fft.fft(numpy.sort(numpy.tile(values, 30)))

    return job


def send_requests(port: int) -> None:
    for number in range(700):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", f"/table/{number}")
        assert connection.getresponse().read()
        connection.close()


def server() -> Callable[[], None]:
    """It has a thread for each request. The client is a process of its own."""
    flask, serving = map(importlib.import_module, ["flask", "werkzeug.serving"])
    logging.disable()
    app = flask.Flask("table")
    template = app.jinja_env.from_string("{% for n in rows %}<p>{{ n | string | e }}{% endfor %}")
    app.add_url_rule("/table/<int:n>", "table", lambda n: template.render(rows=range(n, n + 500)))
    listener = serving.make_server("127.0.0.1", 0, app, threaded=True)
    orders, results = os.pipe(), os.pipe()
    if not os.fork():
        os.close(orders[1])
        while os.read(orders[0], 1):
            send_requests(listener.port)
            os.write(results[1], b".")
        os._exit(0)
    threading.Thread(target=listener.serve_forever, daemon=True).start()

    def job() -> None:
        os.write(orders[1], b".")
        os.read(results[0], 1)

    return job


def main() -> None:
    job = {"arrays": arrays, "server": server}[sys.argv[1]]()
    for _ in sys.stdin:
        start = time.perf_counter()
        job()
        print(time.perf_counter() - start, flush=True)


main()
