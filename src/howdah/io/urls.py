"""Remote storage through fsspec. Credentials are redacted from every name and message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

lazy import fsspec

from howdah.core.errors import DataError, HowdahError, UsageError, create_missing_extra_error
from howdah.io.databases.connections import is_database_url, redact_database_url
lazy from howdah.io.hdfs import LiteralHdfsFileSystem

type FileSystem = fsspec.AbstractFileSystem

_URL = re.compile(r"[a-z][a-z0-9]+://.*", re.DOTALL | re.IGNORECASE)
_URL_QUERY = re.compile(r"(https?://[^\s?]*\?)[^\s\"'<>]+", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("SECRET|TOKEN|PASSWORD|ACCESS_KEY")
_MIN_SECRET_LENGTH = 6
_STORAGE_PACKAGES = ("fsspec", "s3fs", "botocore", "aiobotocore", "aiohttp", "hdfs_native")
# fsspec clears its instance cache in a forked child, where finalizing an HDFS client hangs.
# Starting Spark's JVM forks, so this set keeps a second reference to each file system.
_open_filesystems: set[FileSystem] = set()


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text)) or is_database_url(text)


def is_http_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def strip_file_scheme(text: str) -> str:
    return re.sub("^file:(?://)?(?=/)", "", text)


def _extract_userinfo(url: str) -> str:
    """Return the `user:password@` part of `url`. Only the password may contain slashes."""
    match = re.match(r"\w+://([^/@]*@|[^/@:]*:(?!\d+/)[^@]*@)", url)
    return match[1] if match else ""


def redact_url(text: str) -> str:
    """Remove a URL's userinfo and, for HTTP, its query. A local path is returned unchanged."""
    if is_database_url(text):
        return redact_database_url(text)
    if not is_url(text):
        return text
    text = text.replace(_extract_userinfo(text), "", 1)
    return re.split("[?#]", text)[0] if is_http_url(text) else text


def redact_secrets(message: str, url: str = "") -> str:
    """Mask the values of secret environment variables, the userinfo of `url`, and any query."""
    secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    for secret in (*secrets, _extract_userinfo(url), url.partition("?")[2]):
        if len(secret) >= _MIN_SECRET_LENGTH:
            message = message.replace(secret, "***")
    return _URL_QUERY.sub(r"\1***", message)  # a library may quote a query in its own way


def check_no_credentials(url: str) -> None:
    if _extract_userinfo(url):
        name = redact_url(url)
        raise UsageError(
            f"{name}: remove the credentials from the URL, where other users can see them. For S3, "
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use ~/.aws/credentials.",
            source=name,
        )


@contextmanager
def open_filesystem(
    url: str, error_type: type[HowdahError] = DataError
) -> Iterator[tuple[FileSystem, str]]:
    """Yield the file system and path of `url`. Storage errors in the block become `error_type`."""
    name = redact_url(url)
    check_no_credentials(url)
    try:
        if url.startswith("hdfs:"):  # fsspec's default implementation needs libhdfs and a JVM
            fsspec.register_implementation("hdfs", LiteralHdfsFileSystem, clobber=True)
        storage_options = {"use_listings_cache": False} if url.startswith("s3") else {}
        filesystem, path = fsspec.url_to_fs(re.sub("^s3[an]:", "s3:", url), **storage_options)
        _open_filesystems.add(filesystem)
    except ImportError as error:
        raise create_missing_extra_error(name, "remote") from error
    except (ValueError, RuntimeError, OSError) as error:
        raise error_type(f"{name}: {redact_secrets(str(error), url)}", source=name) from None
    try:
        yield filesystem, path
    except Exception as error:
        is_storage_error = type(error).__module__.partition(".")[0] in _STORAGE_PACKAGES
        if not (is_storage_error or isinstance(error, OSError) or type(error) is RuntimeError):
            raise
        cause = "no such file or directory" if isinstance(error, FileNotFoundError) else str(error)
        cause = cause.strip().partition("\n")[0].rstrip(".")
        raise error_type(f"{name}: {redact_secrets(cause, url)}.", source=name) from None
