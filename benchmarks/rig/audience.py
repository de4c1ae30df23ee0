"""WebSocket clients in a process of their own: `audience PORT TOPICS READING STALLED`.

Each line on standard input is answered with the messages of each topic and the gaps in `seq` so far.
"""

import asyncio
import json
import sys
from collections import Counter

import orjson
import uvloop

from benchmarks.rig.client import Client


async def main(port, topics, reading, stalled):
    counts = Counter()

    def reader():
        last = {}

        def take(text, arrived_s):
            found = orjson.loads(text)
            for message in found if isinstance(found, list) else [found]:
                topic, seq = message["topic"], message.get("seq")
                counts[topic] += message.get("status", "ok") == "ok"
                counts["gaps"] += bool(seq) and last.get(topic, seq - 1) != seq - 1
                last[topic] = seq

        return take

    clients = [await Client.connect(port, topics, reader()) for _ in range(reading)]
    clients += [await Client.connect(port, topics, lambda *_: None) for _ in range(stalled)]
    await asyncio.sleep(0.5)
    for client in clients[reading:]:
        client.transport.pause_reading()
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(counts), flush=True)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2].split(","), int(sys.argv[3]), int(sys.argv[4])))
