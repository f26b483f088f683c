"""Reads text as numbers and Booleans, with a decimal point or a decimal comma."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from polars_metrics._errors import FileError
from polars_metrics._files.scanning import Part

_MISSING = r"(?i)^(na|n/a|#n/a|<na>|null|none|\\n)$"
_BOOLEAN = "(?i)^(true|false)$"
_SIGN = "[-+\u2212]?"
_SPACE = "[ '\u00a0\u202f\u2019]"


def _pattern(mark: str, grouping: str) -> str:
    digits = rf"([0-9]+|[1-9][0-9]{{0,2}}(({grouping}|{_SPACE})[0-9]{{3}})+)"
    number = rf"({digits}({mark}[0-9]*)?|{mark}[0-9]+)(e{_SIGN}[0-9]+)?"
    return rf"(?i)^{_SIGN}({number}|inf|infinity|nan)$"


_WITH = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_GROUPING = {"point": ",", "comma": "."}


class Profile(NamedTuple):
    """How many of a column's values are of each kind."""

    booleans: int
    numbers: int
    whole: int
    floats: int
    integers: int
    """Numbers that Polars can cast as they are."""
    others: int
    padded: int
    """Numbers with a leading zero, such as 01."""
    point: int
    comma: int
    """Numbers that can only have that decimal mark."""
    either_point: int
    either_comma: int
    """Numbers such as 1.234 and 1,234, whose one mark may be decimal or for thousands."""


@dataclass(frozen=True, eq=False)
class Text:
    """One column of text in one file."""

    name: str
    decimal: str | None

    @property
    def value(self) -> pl.Expr:
        return pl.when(~pl.col(self.name).str.contains(_MISSING)).then(pl.col(self.name))

    def fits(self, mark: str) -> pl.Expr:
        return self.value.str.contains(_WITH[mark]) & (self.decimal in (None, mark))

    def is_either(self, character: str) -> pl.Expr:
        has_it = self.value.str.contains(character, literal=True)
        return self.fits("point") & self.fits("comma") & has_it

    @property
    def is_other(self) -> pl.Expr:
        return ~(self.value.str.contains(_BOOLEAN) | self.fits("point") | self.fits("comma"))

    def profile(self, rows: pl.DataFrame) -> Profile:
        """Patterns are slow, so they see each distinct value once, and long decimals as one."""
        text = pl.col(self.name)
        if self.decimal != "comma":
            number = text.cast(pl.Float64, strict=False)
            is_long = (text.str.len_bytes() > 8) & (number % 1 > 0) & number.is_finite()
            text = pl.when(is_long).then(pl.lit("0.5")).otherwise(text)
        distinct = rows.lazy().group_by(text.alias(self.name)).len("\1rows")
        point, comma = self.fits("point"), self.fits("comma")
        kinds = {
            "booleans": self.value.str.contains(_BOOLEAN),
            "numbers": point | comma,
            "whole": self.value.str.contains(rf"^{_SIGN}[0-9]{{1,19}}([.,]0{{0,2}})?$"),
            "floats": self.value.cast(pl.Float64, strict=False).is_not_null(),
            "integers": self.value.cast(pl.Int64, strict=False).is_not_null(),
            "others": self.is_other,
            "padded": self.value.str.contains("^0[0-9]+$"),
            "point": point & ~comma,
            "comma": comma & ~point,
            "either_point": self.is_either("."),
            "either_comma": self.is_either(","),
        }
        size = pl.col("\1rows").cast(pl.Int64)
        counts = {kind: (size * is_it).sum() for kind, is_it in kinds.items()}
        return Profile(**distinct.select(**counts).collect().row(0, named=True))

    def as_boolean(self) -> pl.Expr:
        return self.value.str.to_lowercase() == "true"

    def as_number(self, mark: str, profile: Profile, *, whole: bool) -> pl.Expr:
        """`mark` is for the values that could have either."""

        if (
            profile.numbers == (profile.integers if whole else profile.floats)
            and not profile.booleans
            and (mark == "point" or whole)
        ):
            return pl.col(self.name).cast(pl.Int64 if whole else pl.Float64, strict=False)

        def plain(mark: str) -> pl.Expr:
            text = self.value.str.replace_all(f"[{_GROUPING[mark]}]|{_SPACE}", "")
            return text.str.replace_many({",": ".", "\u2212": "-"})

        other = "comma" if mark == "point" else "point"
        text = plain(mark)
        if getattr(profile, other):
            text = pl.when(self.fits(mark)).then(text).otherwise(plain(other))
        if profile.booleans:
            text = text.str.to_lowercase().replace({"true": "1", "false": "0"})
        # Whole numbers do not go through floats, which would merge large ones.
        return text.str.replace(r"\.0*$", "").cast(pl.Int128) if whole else text.cast(pl.Float64)


def profiles(part: Part, names: Collection[str], decimal: str | None) -> dict[str, Profile]:
    found: dict[str, list[Profile]] = {name: [] for name in names}
    if names:
        for batch in part.rows.select(names).collect_batches(chunk_size=2**19):
            for name in names:
                found[name].append(Text(name, decimal).profile(batch))
    return {name: summed(each) for name, each in found.items()}


def summed(each: Sequence[Profile]) -> Profile:
    return Profile(*(sum(getattr(p, kind) for p in each) for kind in Profile._fields))


def decimal_mark(part: Part, numeric: Sequence[tuple[str, Profile]], decimal: str | None) -> str:
    """What the mark is in a value such as 1,234: what the file's other numbers show it to be."""
    shown = [mark for mark in _WITH if any(getattr(profile, mark) for _, profile in numeric)]
    if decimal is not None or len(shown) == 1:
        return decimal or shown[0]
    for name, profile in numeric:
        # Semicolons are what spreadsheets write where the decimal mark is a comma.
        doubt = profile.either_point and (shown or part.delimiter == ";")
        if profile.either_comma or doubt:
            condition = Text(name, None).is_either("," if profile.either_comma else ".")
            raise FileError(
                f"{part.where(condition, name)}, which may have decimals or thousands. "
                "Say which mark is decimal, with --decimal comma or --decimal point."
            )
    return "point"
