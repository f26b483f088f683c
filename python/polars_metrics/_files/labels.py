"""Refuses text labels that have two readings. Each function takes the censuses of label columns."""

import shlex
from collections.abc import Callable, Mapping

import polars as pl

from polars_metrics._core.errors import FileError
from polars_metrics._files.census import IS_NUMBER, VALUE
from polars_metrics._files.table import FileTable

Censuses = Mapping[str, pl.DataFrame]
_LIKE_MISSING = ("NA", "N/A", "n/a", "None")
_ALWAYS_MISSING = ("NaN", "nan", "NULL", "null")


def _labels(censuses: Censuses) -> pl.DataFrame:
    """Each distinct `value`, the `name` of a column that has it, and its `raw` spelling."""
    each = (
        census.select("value", raw="raw" if "raw" in census else "value", name=pl.lit(name))
        for name, census in censuses.items()
    )
    nothing = pl.DataFrame(schema=dict.fromkeys(("value", "raw", "name"), pl.String))
    return (
        pl.concat([nothing, *each]).drop_nulls().unique("value", keep="first", maintain_order=True)
    )


def refuse_brackets(table: FileTable, censuses: Censuses) -> None:
    """A list as Python or JSON writes it is neither one class, nor labels between separators."""
    labels = _labels(censuses)
    for value, _, name in labels.filter(VALUE.str.contains(r"^\[(|.*[\s,].*)\]$")).head(1).rows():
        if name in table.untyped:
            raise FileError(
                f"{table.where(name, value)}, which looks like a list of labels. Write it as a|b "
                "for --label-separator, save lists as Parquet or JSON, or pass --text-labels if "
                "it is one class."
            )


def refuse_lists(table: FileTable, censuses: Censuses) -> None:
    """Labels are lists if they are in brackets, or if their pieces recur as labels or in others."""
    refuse_brackets(table, censuses)
    labels = _labels(censuses)
    words = _labels({name: census.filter(~IS_NUMBER) for name, census in censuses.items()})
    for mark in "|;,":
        pieces = VALUE.str.split(mark).list.eval(pl.element().str.strip_chars()).list.sort()
        lists = words.filter(VALUE.str.contains(mark, literal=True)).with_columns(pieces=pieces)
        piece, known = pl.element(), labels["value"]
        if mark != ",":  # Names such as "Lyon, France" share pieces too.
            every = lists["pieces"].explode()
            known = pl.concat([known, every.filter(every.is_duplicated())])
        recurs = pl.col("pieces").list.eval(piece.is_in(known.implode())).list.any()
        found = lists.filter(recurs | pl.col("pieces").is_duplicated())
        if 2 * len(found) > len(lists):
            raise FileError(
                f"{table.where(found['name'][0], found['value'][0])}, which looks like a list of "
                f"labels. Pass --label-separator '{mark}', or --text-labels if it is one class."
            )


def _refuse_pair(table: FileTable, censuses: Censuses, plain: pl.Expr, cause: str) -> None:
    labels = _labels(censuses).with_columns(plain=plain).drop_nulls().sort("plain", "value")
    if pair := labels.filter(pl.col("plain").is_duplicated()).head(2).to_dicts():
        one, other = pair
        cause = "letter case" if one["value"].lower() == other["value"].lower() else cause
        raise FileError(
            f"{table.where(one['name'], one['raw'])}, which differs from the label "
            f"{other['value']!r} only by {cause}. Spell them alike, or pass --text-labels if they "
            "are different classes."
        )


def refuse_lookalikes(table: FileTable, censuses: Censuses) -> None:
    """Two spellings may be one class typed carelessly, or two classes."""
    plain = VALUE.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    plain = plain.str.strip_chars().str.strip_suffix(".")
    _refuse_pair(table, censuses, plain, "spacing, letter width or a full stop")


def refuse_padding(table: FileTable, censuses: Censuses) -> None:
    _refuse_pair(table, censuses, VALUE.str.extract("^0*([0-9]+)$"), "leading zeros")


def check_missing_words(table: FileTable, censuses: Censuses, note: Callable[[str], None]) -> None:
    """Read as a class, a missing value on both sides would count as a right answer."""
    # Orange writes ? for an unknown class, and Weka writes ? or 1:?.
    for word, _, name in _labels(censuses).filter(VALUE.str.contains(r"^([0-9]+:)?\?$")).rows():
        raise _missing_or_class(table, name, word)
    for word in (*_LIKE_MISSING, *_ALWAYS_MISSING):
        names = [name for name, census in censuses.items() if word in census["value"]]
        if not names:
            continue
        is_from_r = word == "NA" and any(part.has_bare_na() for part in table.parts)
        if is_from_r or (word in _ALWAYS_MISSING and len(names) > 1):
            raise _missing_or_class(table, names[0], word)
        note(f"{word!r} is read as a class. If it means missing, pass --missing {word}.")


def _missing_or_class(table: FileTable, name: str, word: str) -> FileError:
    return FileError(
        f"{table.where(name, word)}, which may be a missing value or a class. "
        f"Pass --missing {shlex.quote(word)} or --text-labels."
    )


def refuse_disjoint(table: FileTable, censuses: Censuses) -> None:
    """Predictions that are never a true label are in other words, such as LABEL_0 for negative."""
    (truth, one), (predicted, other) = (
        (name, set(census.filter(~pl.col("missing"))["value"])) for name, census in censuses.items()
    )
    if len(one) > 1 and other and not one & other:
        shown = [
            ", ".join(map(repr, sorted(side)[:5])) + (", ..." if len(side) > 5 else "")
            for side in (one, other)
        ]
        raise FileError(
            f"{table.files[0].name}: the columns {truth!r} ({shown[0]}) and {predicted!r} "
            f"({shown[1]}) have no label in common. Translate one with --column and CASE, or pass "
            "--text-labels if every prediction is truly wrong."
        )
