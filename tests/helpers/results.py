"""Converting Howdah's results to plain values that tests can compare."""

from pathlib import Path

import howdah


def read_rows(source, **options):
    """Return the log as sorted (user, item[, value]) tuples."""
    return sorted(howdah.read(source, **options).to_frame().drop("time", strict=False).rows())


def group_lists(frame):
    """Return the items of each list, by its key."""
    key, item = frame.columns[:2]
    return dict(frame.group_by(key, maintain_order=True).agg(item).rows())


def read_part_files(directory):
    assert Path(directory, "_SUCCESS").exists()
    return "".join(part.read_text() for part in sorted(Path(directory).glob("part-*")))
