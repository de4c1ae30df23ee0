"""One pick over REST, with only the standard library:  python examples/pick.py [URL]"""

import json
import os
import random
import sys
from urllib.request import Request, urlopen

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
HEADERS = {"Authorization": f"Bearer {os.environ.get('CELLSENSE_TOKEN', '')}"}


def call(command, **request):
    message = Request(f"{URL}/api/v1/pipelines/pick/{command}", json.dumps(request).encode(), HEADERS)
    with urlopen(message, timeout=10) as reply:
        return json.load(reply)


pick = call("next", request_id=random.randrange(2**31))
if pick["status"] != "ok":
    sys.exit(f"no pick: {pick['status']}. {pick['detail']}")
print("pick {pick_id} at x {x_mm}, y {y_mm}, from z {z_start_mm} down to {z_limit_mm} (score {score})".format(**pick))

# A robot would move here, and report success or fail. Nothing was tried, so this pick must teach nothing.
print(call("outcome", pick_id=pick["pick_id"], result="aborted"))
