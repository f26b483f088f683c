"""Finds a label that the user named, but that the data spells slightly differently.

Such a label would be read as an absent class, and its rows as some other class.
"""

from collections.abc import Sequence

import polars as pl

from polars_metrics._core.checks import GroupCheck
from polars_metrics._core.wording import advice, as_given, option

_CAUSE = "only in letter case, surrounding spaces or Unicode form"


def _folded(text: pl.Expr) -> pl.Expr:
    """The text without the differences that make a near miss."""
    return text.str.normalize("NFKC").str.strip_chars().str.to_uppercase().str.to_lowercase()


def _by_folded(names: Sequence[str] | pl.Series) -> pl.DataFrame:
    frame = pl.DataFrame({"name": names}).cast(pl.String)
    return frame.with_columns(folded=_folded(pl.col("name")))


def spelling_hint(named: str | int, known: Sequence[str | int]) -> str:
    """A sentence that names the near miss among the known labels, or nothing if there is none."""
    if not isinstance(named, str):
        return ""
    wanted = _by_folded([named])["folded"].item()
    near = _by_folded([str(label) for label in known]).filter(folded=wanted)["name"]
    return f" It differs from {near[0]!r} {_CAUSE}." if len(near) else ""


def misspelt_positive(positive: str, seen: pl.Expr, other: pl.Expr, where: str) -> GroupCheck:
    """`seen` is whether a group has the positive label, and `other` is another label of it."""
    near = _folded(other) == _by_folded([positive])["folded"].item()
    message = (
        f"{as_given('positive', positive)} does not occur in a group of {where}, but a label "
        f"does that differs from it {_CAUSE}. Spell {option('positive')} as the data does, "
        + advice("or clean the labels.", "or clean the labels with --column.")
    )
    return GroupCheck(near & ~seen, message, pl.format("'{}'", other))


def misspelt_labels(listed: pl.Series, unlisted: pl.Expr, where: str) -> GroupCheck:
    """A check of each group. `unlisted` is a row's label, or null if `labels=` has it."""
    return misspelt(listed, near_miss(listed, unlisted).min(), where)


def near_miss(listed: pl.Series, unlisted: pl.Expr) -> pl.Expr:
    """The unlisted label if it is a near miss of a listed one, and otherwise null."""
    return pl.when(_folded(unlisted).is_in(_by_folded(listed)["folded"].implode())).then(unlisted)


def misspelt(listed: pl.Series, found: pl.Expr, where: str) -> GroupCheck:
    """`found` is one of a group's near misses, if it has any."""
    known = _by_folded(listed).unique("folded", keep="first", maintain_order=True)
    named = _folded(pl.element()).replace_strict(known["folded"], known["name"], default=None)
    both = pl.format("'{}', where " + option("labels") + " has '{}'", pl.element(), named)
    message = (
        f"{where} holds a label that differs from one in {option('labels')} {_CAUSE}. Spell "
        f"{option('labels')} as the data does, "
        + advice("or clean the labels.", "or clean the labels with --column.")
        + " If they are two classes, list both."
    )
    return GroupCheck(found.is_not_null(), message, pl.list(found).list.eval(both).list.first())
