"""Running `unspool agent`, and waiting for what it does."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager

import sanitizers
from recordings import need_sampling
from support import UNSPOOL
from waiting import wait_until


def intervals_in(folder):
    return sorted(folder.glob("*.interval"))


class Agent:
    def __init__(self, process, folder):
        self.process, self.folder, self.log = process, folder, ""
        self.reader = threading.Thread(target=self.read_log)
        self.reader.start()

    def read_log(self):
        for line in self.process.stderr:
            self.log += line

    def until(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_until(holds)

    def await_log(self, text):
        self.until(lambda: text in self.log)

    def end_interval(self):
        before = intervals_in(self.folder)[-1:]
        self.process.send_signal(signal.SIGUSR1)
        self.until(lambda: intervals_in(self.folder)[-1:] != before)

    def wait(self, status=0):
        actual = self.process.wait()
        self.reader.join()
        assert actual == status, self.log
        return self.log

    def stop(self, status=0):
        self.process.terminate()
        return self.wait(status)


@contextmanager
def running_agent(folder, pid, *options, prefix=(), env=None, program=UNSPOOL):
    """No interval ends by the clock, and nothing is shed. At the end it gets SIGKILL."""
    need_sampling()
    command = [*prefix, program, "agent", f"-p{pid}", f"--dir={folder}", "--source=perf"]
    command += ["--interval=36500d", "--max-cpu=100", "--max-memory=8G", *options]
    env = env or {name: value for name, value in os.environ.items() if "OTEL_" not in name}
    pipes = {"stderr": subprocess.PIPE, "text": True, "env": sanitizers.watched(env)}
    with subprocess.Popen(command, **pipes) as process:
        agent = Agent(process, folder)
        try:
            agent.await_log("writing intervals")
            yield agent
        finally:
            process.kill()
            agent.reader.join()
