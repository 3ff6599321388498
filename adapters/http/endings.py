"""What it means when libcurl ends a transfer with an error."""

import re
from collections.abc import Mapping
from typing import Final

import httpx
import pycurl

_REMEDIES: Final = {
    pycurl.E_SSL_CACERT_BADFILE: ". SSL_CERT_FILE must name a PEM file.",
    pycurl.E_PEER_FAILED_VERIFICATION: ". SSL_CERT_FILE can name another authority to trust.",
}
_WRONG_NAME: Final = ". The certificate must have that name in its subjectAltName."
_NO_CLOSE_NOTIFY: Final = re.compile("unexpected.* eof", re.I)
_SHOWS_ITS_END: Final = re.compile("json|event-stream", re.I)


class NoAddressError(httpx.ConnectError):
    """The transfer needs a new connection, and libcurl has no address for the host."""


def error_before_sending(code: int, message: str) -> httpx.TransportError:
    if code == pycurl.E_ABORTED_BY_CALLBACK:
        return NoAddressError(message)
    remedy = _WRONG_NAME if "subject name" in message else _REMEDIES.get(code, "")
    return httpx.ConnectError(message + remedy)


def error_before_head(code: int, message: str) -> httpx.TransportError:
    if code in (pycurl.E_ABORTED_BY_CALLBACK, pycurl.E_SEND_FAIL_REWIND):
        return httpx.ReadError("it was closed without an answer")
    return httpx.ReadError(message)


def error_in_body(message: str, headers: Mapping[str, str]) -> httpx.TransportError | None:
    """Many servers end a body by closing, and skip TLS's own ending.

    A cut looks the same, so that passes only for a body whose content would show it.
    """
    is_framed = "content-length" in headers or "transfer-encoding" in headers
    shows_its_end = _SHOWS_ITS_END.search(headers.get("content-type", ""))
    if _NO_CLOSE_NOTIFY.search(message) and not is_framed and shows_its_end:
        return None
    return httpx.ReadError(f"it broke in mid-answer ({message})")
