"""The floor: from the port to the socket, with no model and no framework."""

import sys
from pathlib import Path

import uvloop
from websockets.asyncio.server import serve

from benchmarks.peers.common import drive
from cellsense.app.settings import load_settings


async def main(settings):
    clients = set()

    async def attend(client):
        clients.add(client.transport)
        await client.wait_closed()
        clients.remove(client.transport)

    def relay(name, sample):
        text = b'{"topic":"%b","t_s":%r,"status":"ok"}' % (name.encode(), sample.t_s)
        for client in clients:
            client.write(b"\x81%c%b" % (len(text), text))

    async with serve(attend, "127.0.0.1", settings.http.port, compression=None):
        await drive(settings, relay)


if __name__ == "__main__":
    uvloop.run(main(load_settings(Path(sys.argv[1]))))
