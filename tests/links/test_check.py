import asyncio
import shutil
import socket

import aiomqtt

from cellsense.core.assets import MODELS
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.signal import touches
from cellsense.simulator.ros import MockRosbridge
from tests.harness import Daemon, cellsense, free_port, in_background
from tests.links.rigs import Broker


def check_links(folder, broker_port, ros_port, modbus_port):
    (folder / "cell.toml").write_text(f"""
        state = "state"
        http.port = {free_port()}
        links.mqtt = {{ host = "127.0.0.1", port = {broker_port} }}
        links.ros.url = "ws://127.0.0.1:{ros_port}"
        links.modbus.port = {modbus_port}
    """)
    findings = cellsense("check", "--seconds", 1, cwd=folder, check=False).lines
    return {each["check"]: (each["ok"], each["detail"]) for each in findings if each["check"].startswith("links")}


def test_check_tries_each_link_and_leaves_no_trace(tmp_path):
    with Broker(tmp_path) as broker, in_background(MockRosbridge.serve()) as ros:
        found = check_links(tmp_path, broker.port, ros.port, free_port())
        assert [works for works, _ in found.values()] == [True] * 3
        assert not ros.advertised and not (tmp_path / "state").exists()
        assert not asyncio.run(retained_on(broker))


async def retained_on(broker):
    async with aiomqtt.Client("127.0.0.1", broker.port) as client:
        await client.subscribe("#")
        await client.publish("end")  # it comes after all that was retained
        return (await anext(client.messages)).topic.value != "end"


def test_check_names_a_taken_port_a_refusing_broker_and_an_absent_bridge(tmp_path):
    with Broker(tmp_path, "allow_anonymous false") as broker, socket.create_server(("127.0.0.1", 0)) as taken:
        found = check_links(tmp_path, broker.port, free_port(), taken.getsockname()[1])
    assert [works for works, _ in found.values()] == [False] * 3
    assert "already in use" in found["links.modbus"][1]
    assert "Not authorized" in found["links.mqtt"][1]
    assert "rosbridge at" in found["links.ros"][1]


def test_check_tries_the_model_that_run_would_load_also_beside_the_daemon(tmp_path):
    def check():
        done = cellsense("check", "--state", daemon.state, "--seconds", 1, cwd=tmp_path, check=False)
        return done.returncode, next(each["detail"] for each in done.lines if each["check"] == "pipelines.force")

    with in_background(BioTacEmulator(tmp_path / "finger", touches(0))) as finger:
        toml = f"""
            http.port = {free_port()}
            devices.finger = {{ driver = "biotac", port = "{finger.path}" }}
            pipelines.force.device = "finger"
        """
        with Daemon.run(tmp_path, toml) as daemon:
            shutil.copytree(MODELS / "force/biotac", daemon.state / "models/force/mine")
            daemon.call("models/activate", pipeline="force", name="mine")
            assert check() == (0, "the model mine opens")
            (daemon.state / "models/force/mine/direction.onnx").write_text("rot")
            beside_the_daemon = check()
            assert daemon.wait_for_result("force")["model"] == "mine"
        for code, detail in (beside_the_daemon, check()):
            assert code == 1
            assert "mine/direction.onnx" in detail
