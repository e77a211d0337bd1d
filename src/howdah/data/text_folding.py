"""Removing the differences between spellings of one word."""

import polars as pl

# Letters that Unicode does not decompose, with their usual ASCII spellings.
_LETTERS = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "\u0131": "i",
    "ς": "\u03c3",
}
# The marks of other scripts, such as Thai vowels and Japanese voicing, distinguish words.
_ACCENTS_AND_APOSTROPHES = r"[\u0300-\u036f'`\u2018\u2019\u02bc]"


def fold_texts(texts: pl.Series) -> pl.Series:
    """Remove letter case, accents and apostrophes, so that `miserables` equals `Misérables`."""
    is_ascii = (texts.str.len_bytes() == texts.str.len_chars()).fill_null(True)
    folded = texts.str.to_lowercase().str.replace_many(["'", "`"], [""])
    indices = (~is_ascii).arg_true()  # normalization is slow, and changes no ASCII text
    return folded.scatter(indices, _fold_unicode(texts.gather(indices))) if len(indices) else folded


def _fold_unicode(texts: pl.Series) -> pl.Series:
    # NFKD would turn an acute accent, typed as an apostrophe, into a space.
    decomposed = texts.str.replace_all("\u00b4", "", literal=True).str.normalize("NFKD")
    folded = decomposed.str.to_lowercase().str.replace_all(_ACCENTS_AND_APOSTROPHES, "")
    return folded.str.replace_many(_LETTERS).str.normalize("NFC")
