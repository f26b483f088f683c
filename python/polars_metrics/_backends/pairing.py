"""Pairs two models' rows by their ids, in Polars."""

import polars as pl

from polars_metrics._core.checks import collect
from polars_metrics._core.groups import Groups
from polars_metrics._inputs.observations import BASELINE

_SLOTS_PER_ROW = 4


def paired_by_id(
    rows: pl.DataFrame, groups: Groups, id_: str, is_baseline: pl.Expr
) -> pl.LazyFrame | None:
    """As `Backend.paired`. Where ids are close integers, a table by id takes the place of a join.

    It gives None unless each id is there at most once for each model, whatever its group.
    """
    if rows.is_empty() or rows.schema[id_] not in (pl.Int32, pl.UInt32, pl.Int64):
        return None
    *keys, model = groups.keys
    models = rows.select(pl.col(model).unique()).with_row_index("place")
    baseline = models.filter(is_baseline)
    low, high = rows.select(low=pl.col(id_).min(), high=pl.col(id_).max()).row(0)
    offset, size = pl.col(id_).cast(pl.Int64) - low, high - low + 1
    if len(baseline) != 1 or size * len(models) > _SLOTS_PER_ROW * len(rows):
        return None
    place = pl.col(model).replace_strict(models[model], models["place"], return_dtype=pl.Int64)
    slots = collect(rows.lazy().select(place * size + offset)).to_series()
    table = pl.Series(dtype=pl.get_index_type()).extend_constant(None, size * len(models))
    table.scatter(slots, rows.select(pl.row_index()).to_series())
    if table.count() < len(rows):
        return None
    candidates = rows.filter(~is_baseline)
    partner = table.gather(candidates.select(offset + size * baseline["place"].item()).to_series())
    # A gather from one chunk is several times as fast as from many.
    others = rows.select(pl.exclude(model, id_).name.suffix(BASELINE))
    partners = [column.rechunk().gather(partner) for column in others]
    same_group = (pl.col(key).eq_missing(pl.col(key + BASELINE)) for key in keys)
    pairs = candidates.hstack([*partners, partner.alias("partner")]).lazy()
    pairs = pairs.filter(pl.col("partner").is_not_null(), *same_group).drop("partner")
    known = {id_: pl.col(id_), model: pl.lit(baseline[model]).first()}
    return pairs.with_columns(**{name + BASELINE: value for name, value in known.items()})
