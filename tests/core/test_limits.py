"""One daemon with the usual limit of 1,024 open files, and callers that send too much, too little or too late."""

import json
import resource
import time
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from cellsense.app import transfers
from cellsense.app.crowding import least_needed
from cellsense.app.state import State
from cellsense.app.web import connections
from cellsense.core.commands import NotFound
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from tests.harness import Daemon, free_port, in_background, receive, wait_for
from tests.links.rigs import ask, dial

SOCKET = free_port()
CELL = f"""
http = {{ require_token = true, controllers = ["127.0.0.1"] }}
links.socket.port = {SOCKET}
devices.finger = {{ driver = "biotac", port = "finger" }}
pipelines.force.device = "finger"
"""
HEALTHZ = b"GET /healthz HTTP/1.1\r\nHost: cell\r\n\r\n"


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cell")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with in_background(BioTacEmulator(folder / "finger", touches(0))), Daemon.run(folder, CELL) as cell:
        resource.prlimit(cell.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
        [token] = json.loads((cell.state / "tokens.json").read_text()).values()
        cell.bearer = {"authorization": f"Bearer {token['secret']}"}
        cell.http.headers.update(cell.bearer)
        cell.unfinished = dial(cell.port, "127.0.0.3")  # its deadline passes while the other tests run
        cell.unfinished.sendall(HEALTHZ[:-2])
        yield cell
    assert "Traceback" not in cell.log


def test_the_robot_gets_through_a_flood_of_silent_connections(cell):
    with ExitStack() as stack:
        robot, plc = stack.enter_context(dial(SOCKET)), stack.enter_context(httpx.Client(base_url=cell.url))
        robot.sendall(b"ping\n")
        assert robot.recv(10) == b"(1)\n" and plc.get("/api/v1/results/force").is_success
        for port in [cell.port] * 1100 + [SOCKET] * 100:
            stack.enter_context(dial(port))
        assert httpx.get(f"{cell.url}/api/v1/results/force").is_success and ask(SOCKET, "ping") == [1]
        robot.sendall(b"ping\n")
        assert robot.recv(10) == b"(1)\n" and plc.get("/api/v1/results/force").is_success
        assert psutil.Process(cell.process.pid).num_fds() < 400
    assert cell.log.count("limit of 256 anonymous connections") == cell.log.count("limit of 32 connections") == 1


def test_the_address_with_the_most_connections_loses_an_unused_one():
    robot = SimpleNamespace(address="robot", in_use=False, heard_s=0)
    used, unused = (SimpleNamespace(address="scanner", in_use=in_use, heard_s=2 - in_use) for in_use in (True, False))
    assert least_needed([robot, used, unused]) is unused


def test_one_websocket_past_the_limit_is_refused(cell):
    upgrade = (
        "GET /api/v1/stream?topics= HTTP/1.1\r\nHost: cell\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
        f"Authorization: {cell.bearer['authorization']}\r\n\r\n"
    )
    with ExitStack() as stack:
        for _ in range(connections.MAX_PER_POOL):
            client = stack.enter_context(dial(cell.port))
            client.sendall(upgrade.encode())
            assert client.recv(12) == b"HTTP/1.1 101"
        with pytest.raises(InvalidStatus, match="503"):
            cell.stream(additional_headers=cell.bearer)
    wait_for(lambda: cell.status()["clients"]["connected"] == 0)


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nX: ", HEALTHZ + b"GET / HTTP/1.1\r\nX: "])
def test_an_endless_header_gets_431(cell, start):
    with dial(cell.port) as client:
        client.sendall(start + b"a" * 100_000)
        replies = b""
        while b"32 kB" not in replies:
            replies += (more := client.recv(4096))
            assert more
    assert b"HTTP/1.1 431" in replies
    assert cell.http.get("/healthz", headers={"cookie": "a" * 30_000}).is_success


def test_requests_sent_without_reading_are_cut_off(cell):
    with dial(cell.port) as client, suppress(ConnectionError):
        client.sendall(HEALTHZ * 5000)
        while client.recv(1 << 16):
            pass
    wait_for(lambda: "without waiting for replies" in cell.log)


def test_too_many_keys_are_refused_before_they_are_read(cell):
    path, keys = "pipelines/force/tare", {f"{number:x}": 0 for number in range(85_000)}
    for reply in (cell.post(path, **keys), cell.http.post(f"/api/v1/{path}?{'&'.join(list(keys)[:4000])}")):
        assert reply.status_code == 413 and "past the limit of" in reply.json()["error"]
    with cell.stream(additional_headers=cell.bearer) as stream:
        stream.send(json.dumps({"command": path, "request": keys}))
        assert receive(stream, 1)[0]["code"] == 413


def test_a_command_past_its_deadline_is_not_carried_out(cell):
    reply = cell.http.post("/api/v1/pipelines/force/stop", headers={"cellsense-deadline": str(cell.status()["t_s"])})
    assert reply.status_code == 409 and cell.status()["pipelines"]["force"]["running"]


def test_a_download_leaves_no_scratch_file_however_it_is_asked_for(cell):
    cell.wait_for_result("force")
    cell.call("recordings/start", name="r")
    wait_for(lambda: cell.status()["recording"]["seconds"] > 0.3)
    cell.call("recordings/stop")
    export = {"name": "r", "topic": "force"}
    for wanted, code in [("bytes=99999999-", 416), ("bytes=x", 400), ("bytes=0-5", 206)]:
        assert cell.http.get("/api/v1/recordings/export", params=export, headers={"range": wanted}).status_code == code
    with cell.stream(additional_headers=cell.bearer) as stream:
        stream.send(json.dumps({"command": "recordings/export", "request": export}))
        assert receive(stream, 1)[0]["code"] == 422
    wait_for(lambda: not any((cell.state / ".scratch").iterdir()))


async def test_uploads_go_once_nobody_uses_them(tmp_path):
    async def chunks():
        yield b"data"

    uploads = transfers.Uploads(state := State(tmp_path))
    upload = await uploads.receive("a.csv", chunks())
    await uploads.remove_unused(time.monotonic() + transfers.KEPT_UNUSED_S / 2)
    path = uploads.path(upload)
    await uploads.remove_unused(time.monotonic() + transfers.KEPT_UNUSED_S + 1)
    assert not path.parent.exists()
    with pytest.raises(NotFound):
        uploads.path(upload)
    state.close()


def test_errors_are_in_plain_words_and_name_no_folder_of_the_server(cell, tmp_path):
    assert cell.post("audit/list", limit="x", before=-1).json() == {
        "error": "before: expected at least 0; limit: expected a whole number"
    }
    (tmp_path / "model.zip").write_text("not a zip")
    error = cell.post("models/add", pipeline="force", name="m", upload=cell.upload(tmp_path / "model.zip"))
    assert error.status_code == 422 and str(cell.state) not in error.text


def test_signing_out_closes_that_browsers_streams_and_no_others(cell):
    def sign_in():
        return {"cookie": httpx.post(session, headers=cell.bearer).headers["set-cookie"].partition(";")[0]}

    session = f"{cell.url}/api/v1/session"
    mine, other = sign_in(), sign_in()
    with cell.stream(additional_headers=mine) as tab, cell.stream(additional_headers=other) as elsewhere:
        wait_for(lambda: cell.status()["clients"]["connected"] == 2)
        httpx.delete(session, headers=mine)
        with pytest.raises(ConnectionClosed, match="1008"):
            receive(tab, 1)
        elsewhere.send(json.dumps({"command": "audit/list"}))
        assert "reply" in receive(elsewhere, 1)[0]


def test_a_request_that_never_ends_is_cut_off(cell):
    with cell.unfinished, suppress(ConnectionResetError):
        assert cell.unfinished.recv(1) == b""
    assert "no whole request came in time" in cell.log
