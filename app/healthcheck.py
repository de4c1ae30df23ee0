"""The container's health check. It runs every few seconds, so it imports next to nothing."""

import os
import ssl
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

if __name__ == "__main__":
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the certificate names the machine, not 127.0.0.1
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    url = Path(os.environ["CELLSENSE_URL_FILE"]).read_text()
    build_opener(ProxyHandler({}), HTTPSHandler(context=unverified)).open(f"{url}/healthz", timeout=4)
