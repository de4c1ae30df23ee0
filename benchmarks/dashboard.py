"""The overview's frame rate, CPU and memory in Chromium without a GPU, beside the demo.

python -m benchmarks.dashboard [SECONDS]

Chromium is driven over its own protocol, because Playwright would have it report every WebSocket message.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
from websockets.sync.client import connect

from tests.browser.fixtures import FLAGS, MONITOR
from tests.harness import Daemon, free_port, wait_for

WARM_UP_S = 20
COUNT_FRAMES = """
var drawn = {}, losses = 0;
const reset = CanvasRenderingContext2D.prototype.reset;
CanvasRenderingContext2D.prototype.reset = function () {
  const panel = this.canvas.closest(".panel");
  const name = panel?.dataset.pipeline;
  if (panel?.querySelector("canvas") === this.canvas) drawn[name] = (drawn[name] ?? 0) + 1;
  reset.call(this);
};
const countLoss = () => (losses += document.body.dataset.connection === "lost");
new MutationObserver(countLoss).observe(document.body, { attributes: true });
"""


@contextmanager
def chromium(profile):
    """Gives its process, and the function that sends a command to its one page."""
    port = free_port()
    options = ["--headless", "--no-sandbox", f"--user-data-dir={profile}", f"--remote-debugging-port={port}"]
    with psutil.Popen(["chromium", *FLAGS, *options, "about:blank"], stderr=subprocess.DEVNULL) as browser:
        try:
            with connect(wait_for(lambda: page_address(port)), proxy=None) as socket:

                def send(method, **parameters):
                    socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
                    return json.loads(socket.recv())["result"]

                yield browser, send
        finally:
            browser.terminate()


def page_address(port):
    try:
        targets = httpx.get(f"http://127.0.0.1:{port}/json", trust_env=False).json()
    except httpx.TransportError:
        return None
    return next((target["webSocketDebuggerUrl"] for target in targets if target["type"] == "page"), None)


def cpu_s(browser):
    return sum(sum(process.cpu_times()[:4]) for process in [browser, *browser.children(recursive=True)])


def memory(browser, send):
    send("HeapProfiler.collectGarbage")
    shares = [process.memory_full_info().pss for process in [browser, *browser.children(recursive=True)]]
    return {
        "heap_mb": round(send("Runtime.getHeapUsage")["usedSize"] / 2**20, 2),
        "nodes": send("Memory.getDOMCounters")["nodes"],
        "browser_mb": round(sum(shares) / 2**20),
    }


def measure(url, profile, seconds):
    with chromium(profile) as (browser, send):

        def evaluate(expression):
            return send("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

        send("Emulation.setDeviceMetricsOverride", **MONITOR, deviceScaleFactor=1, mobile=False)
        send("Page.navigate", url=url)
        wait_for(lambda: evaluate("document.body?.dataset.connection === 'live'"))
        time.sleep(WARM_UP_S)
        before = memory(browser, send)
        evaluate(COUNT_FRAMES)
        started_s, used_s = time.monotonic(), cpu_s(browser)
        time.sleep(seconds)
        frames, elapsed_s = evaluate("drawn"), time.monotonic() - started_s
        return {
            "seconds": seconds,
            "frames_per_s": {name: round(count / elapsed_s, 1) for name, count in frames.items()},
            "browser_cores": round((cpu_s(browser) - used_s) / elapsed_s, 2),
            "connections_lost": evaluate("losses"),
            "before": before,
            "after": memory(browser, send),
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        demo = Daemon.demo(folder).start()
        try:
            print(json.dumps(measure(demo.url, Path(folder, "browser"), float(sys.argv[1]) if sys.argv[1:] else 300)))
        finally:
            demo.stop()
