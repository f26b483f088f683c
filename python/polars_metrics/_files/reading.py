"""Reads many files as one table, and gives each column of text the type that its role needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_metrics._errors import FileError
from polars_metrics._files.numbers import Profile, Text, decimal_mark, profiles, summed
from polars_metrics._files.scanning import Part
from polars_metrics._inputs.columns import is_number, is_text

_NEVER_A_CLASS = ("#N/A", "<NA>", "\\N")
_LIST = r"^\[(|.*[\s,].*)\]$"


@dataclass(frozen=True)
class Reading:
    """The roles of the columns, and what the user said of their values. Keys stay as written."""

    labels: Collection[str]
    """Numbers, Booleans or text, as their values show."""
    numbers: Collection[str]
    missing: Collection[str] = ()
    decimal: str | None = None
    text_labels: bool = False


def typed_parts(parts: Sequence[Part], reading: Reading) -> list[Part]:
    """The files' rows, each column in a dtype that merges with the other files'."""
    parts = _with_same_columns(parts)
    inputs = [name for name in _names(parts[0]) if name in (*reading.labels, *reading.numbers)]
    parts = [_without_missing(part, inputs, reading.missing) for part in parts]
    untyped = [name for name in inputs if name in parts[0].untyped]
    guessed = [name for name in untyped if name in reading.numbers or not reading.text_labels]
    found = [profiles(part, guessed, reading.decimal) for part in parts]
    totals = {n: summed([own[n] for own in found]) for n in guessed}
    numeric = [name for name in guessed if _is_numeric(name, totals[name], parts, found, reading)]
    labels = [name for name in guessed if name not in reading.numbers]
    if set(labels) - set(numeric):  # Beside text labels, a column of nothing but NA is text too.
        numeric = [n for n in numeric if n not in labels or any(totals[n])]
    # An accent can be saved in two ways.
    texts = pl.col([name for name in untyped if name not in numeric]).str.normalize("NFC")
    if not reading.text_labels:
        texts = texts.replace(list(_NEVER_A_CLASS), None)
    parts = [replace(part, rows=part.rows.with_columns(texts)) for part in parts]
    _refuse_lookalikes(parts, [n for n in labels if n not in numeric], numeric=False)
    if any(totals[name].padded for name in labels if name in numeric):
        _refuse_lookalikes(parts, [name for name in labels if name in numeric], numeric=True)

    def typed(part: Part, own: dict[str, Profile]) -> Part:
        mark = decimal_mark(part, [(name, own[name]) for name in numeric], reading.decimal)
        columns = {}
        for name in numeric:
            text, total = Text(name, reading.decimal), totals[name]
            if total.numbers:
                columns[name] = text.as_number(mark, own[name], whole=total.whole == total.numbers)
            else:
                columns[name] = text.as_boolean() if total.booleans else pl.lit(None)
        return replace(part, rows=part.rows.with_columns(**columns).select(_names(parts[0])))

    return [typed(part, own) for part, own in zip(parts, found, strict=True)]


def _names(part: Part) -> list[str]:
    return [name for name in part.rows.collect_schema() if not name.startswith("\1")]


def _with_same_columns(parts: Sequence[Part]) -> list[Part]:
    """A column that is text in one file and not in another is read as untyped text in all."""
    first, schemas = parts[0], [part.rows.collect_schema() for part in parts]
    for part in parts:
        if differing := sorted(set(_names(part)) ^ set(_names(first))):
            raise FileError(
                f"{part.path} and {first.path}: only one has the column {differing[0]!r}. "
                "Tallies made with different options cannot be merged."
            )
    untyped = []
    for name in _names(first):
        dtypes = {schema[name] for schema in schemas} - {pl.Null}
        texts = {is_text(dtype) for dtype in dtypes}
        if len(texts) > 1 or any(name in part.untyped for part in parts):
            untyped.append(name)
    as_text = [pl.col(name).cast(pl.String) for name in untyped]
    return [replace(p, rows=p.rows.with_columns(as_text), untyped=untyped) for p in parts]


def _without_missing(part: Part, inputs: Sequence[str], missing: Collection[str]) -> Part:
    schema, columns = part.rows.collect_schema(), {}
    for name in inputs:
        value = pl.col(name)
        if missing and (is_text(schema[name]) or is_number(schema[name])):
            text = value.cast(pl.String)
            spellings = text, text.str.replace("^(-?[0-9]+)[.,]00?$", "$1")  # -999.0 is -999.
            value = pl.when(~pl.any_horizontal(s.is_in(list(missing)) for s in spellings)).then(
                value
            )
        columns[name] = value
    return replace(part, rows=part.rows.with_columns(**columns))


def _is_numeric(
    name: str,
    total: Profile,
    parts: Sequence[Part],
    found: Sequence[dict[str, Profile]],
    reading: Reading,
) -> bool:
    if not total.others:
        return True
    is_label = name not in reading.numbers
    if is_label and total.others > total.numbers + total.booleans:
        return False
    part = next(part for part, own in zip(parts, found, strict=True) if own[name].others)
    raise FileError(
        f"{part.where(Text(name, reading.decimal).is_other, name)}, which is not a number"
        + " or Boolean like most of its values" * is_label
        + ". Mend it, or pass it to --missing"
        + ", or pass --text-labels if it is a class" * is_label
        + "."
    )


def _refuse_lookalikes(parts: Sequence[Part], names: Sequence[str], *, numeric: bool) -> None:
    """Two spellings may be one class typed carelessly, or two classes."""
    if not names:
        return

    def where(found: dict[str, Any]) -> str:
        part: Part = parts[found["part"]]
        return part.where(pl.col(found["name"]) == found["label"], found["name"])

    distinct = pl.concat(
        part.rows.select(label=name).unique().with_columns(part=pl.lit(place), name=pl.lit(name))
        for place, part in enumerate(parts)
        for name in names
    )
    label, seen = pl.col("label"), distinct.collect()
    for first in seen.filter(label.str.contains(_LIST)).head(1).to_dicts():
        raise FileError(
            f"{where(first)}, which looks like a list of labels. Save lists as Parquet or JSON "
            "Lines, or pass --text-labels if it is one class."
        )
    plain = label.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    plain = label.str.extract("^0*([0-9]+)$") if numeric else plain.str.strip_suffix(".")
    pairs = (
        seen.with_columns(plain=plain)
        .drop_nulls()
        .sort("plain", "label")
        .unique("label", keep="first", maintain_order=True)
    )
    pair = pairs.filter(pl.col("plain").is_duplicated()).head(2).to_dicts()
    if pair:
        one, other = pair
        cause = "leading zeros" if numeric else "spacing, letter width or a full stop"
        if one["label"].lower() == other["label"].lower():
            cause = "letter case"
        raise FileError(
            f"{where(one)}, which differs from the label {other['label']!r} only by "
            f"{cause}. Spell them alike, or pass "
            "--text-labels if they are different classes."
        )
