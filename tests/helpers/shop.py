"""The synthetic shop of docs/shop.md."""

import runpy
from pathlib import Path

from helpers.inputs import ROOT

_GENERATOR = runpy.run_path(str(ROOT / "examples/make_shop.py"))
SKUS = _GENERATOR["SKUS"]


def write_shop(directory=Path()):
    """Write orders.csv, products.csv and results.txt."""
    _GENERATOR["main"](directory)
