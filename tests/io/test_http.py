"""HTTP sources, against a loopback server that supports neither ranges nor HEAD."""

import io
import threading
import traceback
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import polars as pl
import pytest

import howdah
from howdah.io import urls

from helpers.inputs import RATINGS
from helpers.results import read_rows

QUERY = "?X-Amz-Credential=key%2F2024&X-Amz-Signature=s3cret%2Fa.zip/b%3D"


def create_contents():
    parquet, archive = io.BytesIO(), io.BytesIO()
    pl.read_csv(RATINGS, infer_schema=False).write_parquet(parquet)
    with zipfile.ZipFile(archive, "w") as writer:
        writer.write(RATINGS, "a.csv")
        writer.writestr("b.csv", "1,2\n")
    contents = dict.fromkeys(("csv", "unsized", "truncated", "r%C3%A9%20e"), RATINGS.read_bytes())
    return contents | {"parquet": parquet.getvalue(), "logs.zip": archive.getvalue()}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/").removesuffix(QUERY)
        if name.isdigit():
            self.send_error(int(name), self.path)
        elif name == "garbage":
            self.wfile.write(f"{self.path}\r\n".encode())
        elif name in ("redirect", "loop"):
            self.send_response(302)
            self.send_header("Location", f"/csv{QUERY}" if name == "redirect" else self.path)
            self.end_headers()
        else:
            data = self.server.contents[name]
            self.send_response(200)
            if name != "unsized":
                self.send_header("Content-Length", str(len(data) + (name == "truncated")))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def base_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.contents, server.handle_error = create_contents(), lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    "name", ["csv", "unsized", "parquet", "logs.zip/a.csv", "redirect", "ré e"]
)
def test_download_needs_no_ranges(name, base_url):
    assert read_rows(f"{base_url}/{name}{QUERY}") == read_rows(RATINGS)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("403", "HTTP 403 Forbidden"),
        ("404", "HTTP 404 Not Found"),
        ("500", "HTTP 500 Internal Server Error"),
        ("loop", "HTTP 302"),
        ("truncated", "closed before the end"),
        ("garbage", "not valid HTTP"),
    ],
)
def test_error_names_the_cause_and_not_the_signature(name, cause, base_url):
    url = f"{base_url}/{name}{QUERY}"
    with pytest.raises(howdah.DataError, match=cause) as raised:
        howdah.read(url)
    assert raised.value.source == f"{base_url}/{name}"
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


def test_http_output_is_refused(base_url, cli):
    stderr = cli("fit", RATINGS, f"-o {base_url}/model{QUERY}", status=1).err
    assert "read-only" in stderr
    assert "s3cret" not in stderr


def test_requoted_query_is_redacted():
    message = "403, url='https://host/log?Signature=a/b'"
    assert urls.redact_secrets(message) == "403, url='https://host/log?***'"
