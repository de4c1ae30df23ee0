"""Finds out why a camera could not be opened. OpenCV says only that it failed."""

import socket
import ssl
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cellsense.drivers.camera.source import SCHEMES, Source

STEP_S = 1.0
DIAGNOSIS_S = 2 * STEP_S  # connecting, and the TLS handshake
TLS_SCHEMES = ("rtsps", "https")
NOT_A_VIDEO = "it is not a video that FFmpeg can read"
BAD_ADDRESS = "the address is malformed; if its password holds # / or ?, use the username and password keys"
REFUSED = "it can be reached, but gives no stream; check the username, the password and the stream's path"
COLON = ". Some servers, such as MediaMTX, refuse every password with a colon in it"


def diagnose(source: Source) -> str:
    if source.kind == "network":
        return _diagnose_network(source)
    if not Path(source.address).exists():
        return "it does not exist; `cellsense devices` lists the cameras"
    if source.kind == "file":
        return NOT_A_VIDEO
    return "another program may be using it; `cellsense devices` lists the cameras"


def _diagnose_network(source: Source) -> str:
    """Repeats the steps of opening, up to the login. No message quotes the address, which may hold a password."""
    try:
        url = urlsplit(source.address)
        host, port = url.hostname, url.port or SCHEMES[url.scheme]
    except ValueError:
        return BAD_ADDRESS
    if not host or (":" in url.netloc and "@" not in url.netloc and "@" in url.fragment):
        return BAD_ADDRESS
    try:
        with socket.create_connection((host, port), STEP_S) as connection:
            if url.scheme in TLS_SCHEMES:
                context = ssl.create_default_context(cafile=source.ca_file)
                context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        cause = error.verify_message.rstrip(".")
        return f"its TLS certificate is not trusted ({cause}); ca_file must hold that certificate or its authority's"
    except ssl.SSLError as error:
        return f"TLS failed ({error.reason}); check that this port uses TLS, and that any ca_file is a PEM file"
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "no answer"
        return f"it cannot be reached ({cause}); check its address, and that it is switched on"
    return REFUSED + (COLON if ":" in unquote(url.password or "") else "")
