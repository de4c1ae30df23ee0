"""Carries out the Dockerfile's default target without a Docker engine, then uses the result as a container would be.

Its absolute paths move into a temporary folder, and Debian's Python stands in for the base image. Run it as root.
"""

import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

PROJECT = Path(__file__).resolve().parent.parent
PORT = "18000"


def instructions(root):
    stages = {}
    for line in (PROJECT / "Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            parent, _, name = rest.split()
            steps = stages[name] = list(stages.get(parent, []))
        elif word.isupper():
            steps.append((word, re.sub(r"(?<![\w/])/(opt|src|state|config|tmp)\b", rf"{root}/\1", rest)))
    return steps


def copy_context(target):
    target.mkdir()
    for name in re.findall(r"^!(.+)$", (PROJECT / ".dockerignore").read_text(), re.MULTILINE):
        if (PROJECT / name).is_dir():
            shutil.copytree(PROJECT / name, target / name, symlinks=True)
        else:
            shutil.copy(PROJECT / name, target / name)


def build(root):
    image = {"env": {"PATH": "/usr/sbin:/usr/bin:/bin"}}
    for word, rest in instructions(root):
        if word == "RUN" and rest.startswith("useradd"):  # this machine's accounts stay as they are
            continue
        if word == "RUN":
            command = rest.replace("-o cellsense", "-o nobody")
            subprocess.run(command, shell=True, check=True, env=os.environ | image["env"])
        elif word == "ENV":
            key, _, value = rest.partition("=")
            image["env"][key] = value.replace("$PATH", image["env"]["PATH"])
        elif word == "COPY":
            copy_context(Path(rest.split()[1]))
        else:
            image[word] = rest
    return image


def get(path, token=""):
    request = Request(f"http://127.0.0.1:{PORT}{path}", headers={"Host": "cell.example", "Authorization": token})
    try:
        return 200, build_opener(ProxyHandler({})).open(request, timeout=10).read()
    except HTTPError as error:
        return error.code, b""


def wait_for(what, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"{what}: not within a minute"
        time.sleep(0.5)


def use(image):
    assert image["USER"] == "cellsense"
    nobody = pwd.getpwnam("nobody")
    inside = {"env": image["env"], "cwd": image["WORKDIR"], "user": nobody.pw_uid, "group": nobody.pw_gid}
    cellsense, health = json.loads(image["ENTRYPOINT"]), json.loads(image["HEALTHCHECK"].partition("CMD ")[2])

    def run(*command):
        return subprocess.run(command, capture_output=True, text=True, **inside)

    assert run("python3", "-c", "import torch").returncode, "the daemon's image holds torch"
    assert "`train` extra" in run(*cellsense, "train", "force").stderr
    assert run(*health).returncode, "healthy before it has started"
    with subprocess.Popen([*cellsense, "demo", "--port", PORT], **inside) as demo:
        try:
            wait_for("healthy", lambda: run(*health).returncode == 0)
            assert get("/api/v1/status")[0] == 401
            token = f"Bearer {run(*cellsense, 'token').stdout.strip()}"
            assert b"Simulated cell" in get("/", token)[1]
            for topic in ("force", "cursor", "pick", "emg", "emg.generated", "points"):
                wait_for(topic, lambda topic=topic: b'"status":"ok"' in get(f"/api/v1/results/{topic}", token)[1])
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert list(Path(image["VOLUME"]).glob("*/state.sqlite")), "the state is outside the volume"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "tmp").mkdir()
        Path(folder, "tmp").chmod(0o1777)
        use(build(folder))
    print("The Dockerfile's steps give a working daemon.")
