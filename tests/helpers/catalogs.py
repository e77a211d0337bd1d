"""Loading a catalog without a log."""

import polars as pl

from howdah.core.option_schema import Signature
from howdah.core.options import CatalogOptions, ReadOptions
from howdah.data.catalog_reader import load_catalog


def read_catalog(source, item_ids=("1", "2"), *, keep_new_items=False, base=None, **options):
    parsed = Signature(CatalogOptions, ReadOptions).parse_options({"catalog": source, **options})
    return load_catalog(parsed, pl.Series(item_ids), keep_new_items=keep_new_items, base=base)
