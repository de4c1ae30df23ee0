"""A driver node, an inference node and a sink, joined by ROS 1 or by dora-rs.

`python -m benchmarks.peers.nodes ros|dora graph cell.toml` starts them. It must run in a network namespace that has
only loopback, since dora looks for peers by multicast. The sink sends each result's times to the rig's socket.
"""

import json
import os
import pickle
import socket
import subprocess
import sys
import time
from pathlib import Path

import uvloop

from benchmarks.peers.common import drive, make_stage
from cellsense.app.settings import load_settings

DEBIAN_PACKAGES = "/usr/lib/python3/dist-packages"
ROLES = {"driver": (None, "sample"), "inference": ("sample", "result"), "sink": ("result", None)}
REPORT_EVERY = 20


class Ros:
    def __init__(self, role):
        import rospy
        from std_msgs.msg import UInt8MultiArray

        self.rospy, self.Message, (self.takes, gives) = rospy, UInt8MultiArray, ROLES[role]
        rospy.init_node(role, disable_rosout=True)
        # Without a queue, rospy writes from the calling thread, which is its fastest way.
        self.publisher = gives and rospy.Publisher(gives, self.Message, tcp_nodelay=True)

    def send(self, data):
        self.publisher.publish(self.Message(data=data))

    def receive(self, take):
        self.rospy.Subscriber(self.takes, self.Message, lambda message: take(message.data), tcp_nodelay=True)
        self.rospy.spin()

    @staticmethod
    def launch(command):
        from rosmaster.master import Master

        Master(11311).start()
        for node in [subprocess.Popen(command(role)) for role in ROLES]:
            node.wait()


class Dora:
    def __init__(self, role):
        from dora import Node

        self.node, self.gives = Node(), ROLES[role][1]

    def send(self, data):
        self.node.send_output(self.gives, data)

    def receive(self, take):
        for event in self.node:
            if event["type"] == "INPUT":
                take(event["value"].to_numpy().tobytes())

    @staticmethod
    def launch(command):
        nodes, source = [], None
        for role, (takes, gives) in ROLES.items():
            path, *arguments = command(role)
            inputs = {takes: f"{source}/{takes}"} if takes else {"tick": "dora/timer/secs/3600"}
            outputs = [gives] if gives else []
            nodes.append({"id": role, "path": path, "args": " ".join(arguments), "inputs": inputs, "outputs": outputs})
            source = role
        Path("dataflow.yml").write_text(json.dumps({"nodes": nodes}))
        subprocess.run([Path(sys.executable).with_name("dora"), "run", "dataflow.yml"], check=True)


def infer(link, settings):
    stages = {name: make_stage(name, pipeline) for name, pipeline in settings.pipelines.items()}

    def take(data):
        name, sample = pickle.loads(data)
        link.send(pickle.dumps(stages[name].process(sample)))

    link.receive(take)


def sink(link):
    rig, seen = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), []

    def take(data):
        arrived_s = time.monotonic()
        seen.append((pickle.loads(data), arrived_s))
        if len(seen) >= REPORT_EVERY:  # in batches, so that reporting does not disturb what is measured
            rig.sendto(pickle.dumps(seen), "rig.socket")
            seen.clear()

    link.receive(take)


def main(peer, role, config):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "expected a network namespace with only loopback"
    sys.path.append(DEBIAN_PACKAGES)
    os.environ |= {
        "ROS_MASTER_URI": "http://127.0.0.1:11311",
        "ROS_IP": "127.0.0.1",
        "ROS_HOME": str(Path(config).parent),
    }
    settings, Link = load_settings(Path(config)), {"ros": Ros, "dora": Dora}[peer]
    if role == "graph":
        Link.launch(lambda role: [sys.executable, "-m", __spec__.name, peer, role, config])
    elif role == "driver":
        link = Link(role)
        uvloop.run(drive(settings, lambda name, sample: link.send(pickle.dumps((name, sample)))))
    elif role == "inference":
        infer(Link(role), settings)
    else:
        sink(Link(role))


if __name__ == "__main__":
    main(*sys.argv[1:])
