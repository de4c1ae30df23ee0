"""Print live results; needs `pip install websockets`:  python examples/stream.py [URL] [TOPICS]"""

import json
import os
import sys

from websockets.sync.client import connect

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
TOPICS = sys.argv[2] if len(sys.argv) > 2 else "force,cursor"
HEADERS = {"Authorization": f"Bearer {os.environ.get('CELLSENSE_TOKEN', '')}"}

with connect(f"{URL.replace('http', 'ws', 1)}/api/v1/stream?topics={TOPICS}", additional_headers=HEADERS) as stream:
    for message in stream:
        result = json.loads(message)
        if result["status"] == "ok":
            print(result, flush=True)
        else:
            print(f"{result['topic']} is {result['status']}: {result['detail']}", flush=True)
