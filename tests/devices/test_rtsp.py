"""Network cameras, played by FFmpeg through a real RTSP server on loopback."""

import asyncio
import hashlib
import json
import shutil
import socket
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.devices.rig import Rig
from tests.harness import free_port, wait_for

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("mediamtx", "ffmpeg", "openssl"))), reason="needs mediamtx, ffmpeg and openssl"
)

PASSWORD = "se#sa/me@ ?%41+"
LOGIN = {"username": "admin", "password": PASSWORD}
FPS = 20
H264 = ["-pix_fmt", "yuv420p", "-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-qp", "20"]
STREAMS = {  # each of one still picture, without any noise
    "still": [*H264, "-g", "5"],
    "rare-keyframes": [*H264, "-g", str(4 * FPS)],
    "frozen": ["-pix_fmt", "yuvj420p", "-c:v", "mjpeg", "-q:v", "5", "-huffman", "0", "-force_duplicated_matrix", "1"],
}


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port, tls_port = tmp_path_factory.mktemp("rtsp"), free_port(), free_port()
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=camera", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*certify.split(), *names], cwd=folder, check=True, capture_output=True)
    hashed = "sha256:" + b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "logLevel": "error",
        "rtspTransports": ["tcp"],
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspsAddress": f"127.0.0.1:{tls_port}",
        "rtspEncryption": "optional",
        "rtspServerKey": "key.pem",
        "rtspServerCert": "cert.pem",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": hashed, "permissions": [{"action": "read"}]},
        ],
        "paths": {name: {} for name in STREAMS},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    url, play = f"rtsp://127.0.0.1:{port}", f"ffmpeg -v error -re -f lavfi -i smptebars=s=64x48:r={FPS}".split()
    for name, codec in STREAMS.items():
        play += [*codec, "-f", "rtsp", "-rtsp_transport", "tcp", f"{url}/{name}"]
    with running("mediamtx", "mediamtx.yml", cwd=folder):
        wait_for(lambda: listens(port))
        with running(*play):
            yield SimpleNamespace(url=url, tls_url=f"rtsps://127.0.0.1:{tls_port}", certificate=folder / "cert.pem")


async def test_a_still_scene_over_h264_stays_live_and_a_hard_password_gets_in_and_never_shows(server, caplog, capfd):
    async with Rig("camera", source=f"{server.url}/still", timeout_s=2, **LOGIN) as rig:
        await rig.more(3 * FPS)
    assert rig.driver.connections == 1
    shown = [json.dumps(rig.driver.health()), repr(rig.driver.settings), rig.driver.settings.model_dump_json()]
    for part in ("se#sa", "se%23sa"):
        assert part not in "".join([*shown, caplog.text, *capfd.readouterr()])


async def test_joining_waits_for_a_keyframe_longer_than_for_any_other_picture(server):
    async with Rig("camera", source=f"{server.url}/rare-keyframes", **LOGIN) as first:
        await first.more()  # a keyframe has just passed
    async with Rig("camera", source=f"{server.url}/rare-keyframes", **LOGIN) as second:
        await second.more()
        assert not second.errors


async def test_a_frozen_mjpeg_stream_never_gives_a_picture(server):
    async with Rig("camera", source=f"{server.url}/frozen", **LOGIN) as rig:
        await rig.fault("is frozen")
    assert not rig.samples


async def test_tls_trusts_the_cameras_own_certificate_or_the_systems_authorities(server, monkeypatch):
    async with Rig("camera", source=f"{server.tls_url}/still", ca_file=server.certificate, **LOGIN) as rig:
        await rig.more()
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    async with Rig("camera", source=f"{server.tls_url}/still", **LOGIN) as rig:
        await rig.more()


async def test_each_failure_to_open_names_its_own_cause(server):
    async def fails(words, source, **settings):
        async with Rig("camera", source=f"{source}/still", **settings) as rig:
            await rig.fault(words)
        assert not rig.samples

    await asyncio.gather(
        fails("certificate is not trusted (self", server.tls_url, **LOGIN),
        fails("mismatch", server.tls_url.replace("127.0.0.1", "localhost"), ca_file=server.certificate, **LOGIN),
        fails("check the username, the password", server.url, username="admin", password="wrong"),
        fails("refuse every password with a colon", server.url, username="admin", password="se:same"),
        fails("Connection refused", f"rtsp://127.0.0.1:{free_port()}"),
        fails("use the username and password keys", "rtsp://127.0.0.1:se#same@127.0.0.1"),
    )
