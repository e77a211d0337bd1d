"""Reading an HTTP URL as one sequential download. No message contains the URL's query."""

import io
import string
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from urllib.parse import quote
lazy import http.client
lazy import urllib.error
lazy import urllib.request

from howdah.core.errors import DataError
from howdah.io import urls

TIMEOUT_SECONDS = 60


class HttpStream(io.RawIOBase):
    """A response body. `size` is 0 if the server does not state it."""

    def __init__(self, url: str, response: http.client.HTTPResponse) -> None:
        self._url, self._response, self.size = url, response, response.length or 0
        self.validators = response.getheader("ETag"), response.getheader("Last-Modified")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        with _translate_errors(self._url):
            size = self._response.readinto(buffer)
            if not size and self._response.length:  # http.client does not report this
                raise http.client.IncompleteRead(b"")
        return size


@contextmanager
def open_http_stream(url: str) -> Iterator[HttpStream]:
    urls.check_no_credentials(url)
    with _translate_errors(url):
        # Existing escapes stay unchanged, since a signature covers them.
        request = urllib.request.Request(
            quote(url, safe=string.punctuation), headers={"User-Agent": "howdah"}
        )
        response = urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS)
    with response:
        yield HttpStream(url, response)


@contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, http.client.HTTPException) as error:
        name = urls.redact_url(url)
        raise DataError(f"{name}: {_describe_error(error)}.", source=name) from None


def _describe_error(error: object) -> str:
    """An exception's own text may quote the URL, a redirect's URL or the server's reply."""
    match error:
        case urllib.error.HTTPError(code=code):
            error.close()
            return f"the server answered HTTP {code} {http.client.responses.get(code, '')}".strip()
        case urllib.error.URLError(reason=OSError() as reason):
            return _describe_error(reason)
        case TimeoutError():
            return f"the server sent nothing for {TIMEOUT_SECONDS} seconds"
        case http.client.IncompleteRead() | http.client.RemoteDisconnected():
            return "the connection closed before the end of the file"
        case OSError(strerror=str() as cause):
            return cause
        case urllib.error.URLError() | http.client.InvalidURL() | ValueError():
            return "the URL is invalid"
        case _:
            return "the server's reply is not valid HTTP"
