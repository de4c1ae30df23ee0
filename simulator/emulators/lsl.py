"""Keeps Lab Streaming Layer's search for streams on this machine. The library's own outlet then stands for a band."""

import os
import socket
from pathlib import Path
from uuid import uuid4

CONFIG = """[ports]
IPv6 = disable
MulticastPort = {port}
PortRange = 0
[multicast]
ResolveScope = machine
MachineAddresses = {{127.0.0.1}}
ListenAddress = 127.0.0.1
[lab]
SessionID = {session}
[log]
level = -2
"""


def keep_on_loopback(folder: Path) -> None:
    """For this process and its children. Call it before pylsl is imported; only one outlet at a time can be found."""
    with socket.socket(type=socket.SOCK_DGRAM) as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    path = folder / "lsl_api.cfg"
    path.write_text(CONFIG.format(port=port, session=uuid4()))
    os.environ["LSLAPICFG"] = str(path)
