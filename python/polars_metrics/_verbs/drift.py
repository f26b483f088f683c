"""The verb `drift`."""

import polars as pl

from polars_metrics._core.arrays import Array, np, sum_by
from polars_metrics._core.checks import RowCheck
from polars_metrics._core.columns import Column, IntoColumn, to_expr
from polars_metrics._core.errors import DataError, DtypeError, OptionError
from polars_metrics._core.groups import Groups, ranked
from polars_metrics._core.limits import require_few_periods
from polars_metrics._core.options import Options
from polars_metrics._core.wording import advice, as_given, option, setting
from polars_metrics._engine.call import Call, Source
from polars_metrics._engine.counts_as_rows import refuse_counts
from polars_metrics._engine.opening import By, open_call
from polars_metrics._engine.result import Result
from polars_metrics._engine.verb import Plan, verb
from polars_metrics._families.outcomes import as_column
from polars_metrics._inference import shifts
from polars_metrics._inference.tests import holm
from polars_metrics._inputs.bins import holds_one_score, stored_bin
from polars_metrics._inputs.numbers import read_score
from polars_metrics._inputs.observations import Observations
from polars_metrics._inputs.rows import read_label
from polars_metrics._tally.tally import Spec, row_measures


@verb
def drift(
    frame: Source,
    column: IntoColumn,
    *,
    period: IntoColumn,
    baseline: object,
    by: By = None,
    count: IntoColumn | None = None,
) -> Plan:
    """One row for each group and period: how far its scores or labels are from the baseline's.

    The columns are the keys, the period, `n, n_baseline, psi, distance, p_value, p_adjusted,
    n_missing, missing_share`. For scores, `distance` and its test are Kolmogorov-Smirnov's, and
    `psi` uses the baseline's deciles. For labels they are total variation and chi-squared, and
    `psi` uses the classes. A bin that one side lacks counts half a row. `p_adjusted` is Holm's.

    A tally's scores are in bins, so each figure gets a `<figure>_max_error` at the end.

    Examples
    --------
    >>> df = pl.DataFrame({"day": [1, 1, 2, 2], "p": ["cat", "dog", "dog", "dog"]})
    >>> pm.drift(df, "p", period="day", baseline=1).select("day", "n", "distance").rows()
    [(2, 2, 0.5)]
    """
    read, sides = to_expr(column, "column"), [to_expr(period, "period")]
    options = Options.of(count=count)
    call = open_call(frame, None, read, by, options, sides=sides, needs_truth=False, or_tally=True)
    if len(call.sides) != 1 or call.models is not None:
        raise OptionError(
            f"drift takes one column, and one {option('period')}. Put other keys in {option('by')}."
        )
    name = read.meta.output_name() if read.meta.is_column() else None
    kind, value, checks = _read(call.observations, name)
    spec = Spec({kind: value}, row_measures(None, squares=False), checks)
    return Plan(call, lambda call: _drift(call, spec, baseline), groups_are_apart=False)


def _read(observations: Observations, name: str | None) -> tuple[str, Column, list[RowCheck]]:
    """Whether the column holds a `score`, a `bin` or a `label`, and how to read it."""
    if observations.is_stored:
        if name == "score":
            index, check = stored_bin(observations.column("score"), observations.column("bins"))
            return "bin", Column(index, pl.Int32(), "the tally's score"), [check]
        if name not in ("truth", "predicted"):
            raise OptionError(
                "the input looks like a tally, of which drift reads score, predicted or truth. "
                f"To read another column with its counts, pass {setting('count', 'count')}."
            )
        return "label", *read_label(observations.column(name))
    column = observations.columns["predicted"]
    dtype = column.dtype
    if dtype.is_float() or (isinstance(dtype, pl.Decimal) and dtype.scale):
        return "score", *read_score(column)
    if dtype.is_nested() or dtype == pl.Object:
        raise DtypeError(
            f"{column.name} is {dtype}, but drift needs one score or label in each row. "
            + advice("Select one field, or explode it.", "Derive one with --column.")
        )
    return "label", column, []


def _drift(call: Call, spec: Spec, baseline: object) -> Result:
    (key,), (kind,), others = call.sides, spec.dimensions, call.groups.without(*call.sides)
    tally = call.count(spec, f"the drift of its {'scores' if kind == 'bin' else 'labels'}")
    if kind == "label" and call.unused_counts is not None:
        refuse_counts(tally, call.unused_counts, [kind])
    cells = tally.frame
    groups, group = others.numbered(cells)
    periods, period = Groups((key,)).numbered(cells)
    require_few_periods(len(groups), len(periods), call.names[key])
    base = _place_of_baseline(call, periods, baseline)

    # Every group has a sample in every period, even if it has no rows there.
    size, sample = len(groups) * len(periods), group * len(periods) + period
    own_group, own_period = np.divmod(np.arange(size), max(len(periods), 1))
    rows = sum_by(sample, cells["count"].to_numpy(), size)
    known = cells.select("count", value=kind, sample=pl.Series(sample)).drop_nulls("value")
    if kind == "label":
        known = known.with_columns(value=pl.Series(ranked(known["value"])[0]))
    known = known.cast({"value": pl.Float64}).sort("sample", "value")
    arrays = {column.name: column.to_numpy() for column in known}
    samples = shifts.Samples(**arrays, baseline=own_group * len(periods) + base)

    kept = np.flatnonzero(own_period != base)
    figures = _figures(samples, kind, known["value"], kept)
    errors = {name: figures.pop(name) for name in list(figures) if name.endswith("_max_error")}
    n, share = samples.n, (rows - samples.n) / rows
    columns = {"n": pl.Series(n[kept]), "n_baseline": pl.Series(n[samples.baseline][kept])}
    columns |= figures | {"n_missing": pl.Series((rows - n)[kept])}
    columns["missing_share"] = as_column(np.fmax(share, share[samples.baseline])[kept])
    keys = [*(k.gather(own_group[kept]) for k in groups), periods[key].gather(own_period[kept])]
    return call.result("drift", call.table(pl.DataFrame(keys), columns | errors))


def _place_of_baseline(call: Call, periods: pl.DataFrame, baseline: object) -> int:
    (key,) = periods.columns
    places = periods.select(call.is_value(key, "baseline", baseline).arg_true()).to_series()
    if len(periods) and not len(places):
        shown = periods[key].drop_nulls().head(3).cast(pl.String).to_list()
        raise DataError(
            f"{as_given('baseline', baseline)} is no value of {call.names[key]!r}. "
            f"Its first values are: {', '.join(shown) or 'null'}."
        )
    return int(places[0]) if len(places) else 0


def _figures(
    samples: shifts.Samples, kind: str, values: pl.Series, kept: Array
) -> dict[str, pl.Series]:
    if kind == "label":
        psi, distance, p = shifts.of_classes(samples)
    else:
        psi, distance = shifts.psi_of_deciles(samples), shifts.kolmogorov_smirnov(samples)
        p = shifts.kolmogorov_smirnov_p(samples, distance)
    found = {"psi": psi[kept], "distance": distance[kept], "p_value": p[kept]}
    found["p_adjusted"] = holm(p[kept])
    if kind == "bin":
        is_tied = pl.select(holds_one_score(pl.lit(values))).to_series().to_numpy()
        farthest = shifts.most_kolmogorov_smirnov(samples, is_tied)
        least_p = shifts.kolmogorov_smirnov_p(samples, farthest)[kept]
        least_psi, most_psi = shifts.psi_range(samples)
        found |= {
            "psi_max_error": np.maximum(most_psi - psi, psi - least_psi)[kept],
            "distance_max_error": (farthest - distance)[kept],
            "p_value_max_error": (found["p_value"] - least_p).clip(0),
            "p_adjusted_max_error": (found["p_adjusted"] - holm(least_p)).clip(0),
        }
    return {name: as_column(figure) for name, figure in found.items()}
