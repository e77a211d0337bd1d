"""hdfs-native's file system, which needs neither libhdfs nor a JVM, with literal paths."""

import re

from hdfs_native.fsspec import HdfsFileSystem


class LiteralHdfsFileSystem(HdfsFileSystem):  # type: ignore[misc]
    """The base class parses each path as a URL, which truncates it at a `#` or `?`."""

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return re.sub("^hdfs://[^/]*", "", path) or "/"
