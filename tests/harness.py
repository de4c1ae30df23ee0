"""A real daemon in a process of its own, reached as users reach it."""

import asyncio
import atexit
import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from websockets.sync.client import connect

CELLSENSE = str(Path(sys.executable).with_name("cellsense"))
PATIENCE_S = 60


def free_port():
    """A port for a server that starts later. It stays bound here, or the kernel would lend it to another connection."""
    placeholder = socket.socket()
    atexit.register(placeholder.close)
    placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # lets the server bind it too
    placeholder.bind(("127.0.0.1", 0))
    return placeholder.getsockname()[1]


def wait_for(condition, timeout_s=PATIENCE_S):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        time.sleep(0.05)
    return value


def cellsense(*arguments, check=True, **options):
    """Run the command. Its `lines` are standard output as JSON."""
    done = subprocess.run([CELLSENSE, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    done.lines = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    return done


@contextmanager
def in_background(emulator):
    """Keep an async context manager, such as an emulator, open on an event loop in another thread."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(emulator.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(emulator.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


class Daemon:
    def __init__(self, folder, *arguments):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "state"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.arguments = [CELLSENSE, *map(str, arguments), "--port", str(self.port), "--state", str(self.state)]
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE_S, trust_env=False)
        self.process = None

    @classmethod
    def run(cls, folder, toml, *arguments):
        daemon = cls(folder, "run", "--config", Path(folder) / "cell.toml", *arguments)
        (daemon.folder / "cell.toml").write_text(toml, encoding="utf-8")
        return daemon

    @classmethod
    def demo(cls, folder, *arguments):
        return cls(folder, "demo", *arguments)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.http.close()
        print(self.log)  # pytest shows it if the test failed

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    def start(self):
        with (self.folder / "daemon.log").open("a") as log:
            # Linux shares the cores by session, so another test cannot starve this daemon's low-priority workers.
            self.process = subprocess.Popen(
                self.arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_for(self._answers)
        except BaseException:
            self.kill()
            raise
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log
        with suppress(httpx.TransportError):
            return self.http.get("/healthz").is_success

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.stop(signal.SIGKILL)

    def children(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def post(self, path, /, **request):
        return self.http.post(f"/api/v1/{path}", json=request)

    def call(self, path, /, **request):
        """The reply to a command that must succeed, such as `call("pipelines/force/tare")`."""
        return _json(self.post(path, **request))

    def status(self):
        return _json(self.http.get("/api/v1/status"))

    def result(self, topic):
        return _json(self.http.get(f"/api/v1/results/{topic}"))

    def wait_for_result(self, topic, status="ok"):
        return wait_for(lambda: (result := self.result(topic))["status"] == status and result)

    def upload(self, path):
        return _json(self.http.post("/api/v1/uploads", params={"name": path.name}, content=path.read_bytes()))["upload"]

    def stream(self, *topics, **options):
        """A WebSocket, to use in a `with`."""
        url = f"{self.url.replace('http', 'ws')}/api/v1/stream?topics={','.join(topics)}"
        return connect(url, proxy=None, max_size=None, **options)


def receive(websocket, count):
    return [json.loads(websocket.recv(PATIENCE_S)) for _ in range(count)]


def _json(response):
    assert response.is_success, response.text
    return response.json()
