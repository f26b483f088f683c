"""Generated prediction tables: keys `g`, truth `y`, predictions `p` and weights `w`."""

import polars as pl
from hypothesis import strategies as st

NAMES = ["ant", "bee", "cat", "dog"]
ENUM = pl.Enum([*NAMES, "unused"])
TEXT = [pl.String, pl.Categorical, ENUM]
NUMBERS = [pl.Int8, pl.UInt16, pl.Int64, pl.UInt64, pl.Float32, pl.Float64, pl.Decimal(5, 1)]
WEIGHTS = st.sampled_from([0.0, 0.1, 0.3, 1.0, 1.0, 2.5, 700.7, None])


def sometimes_null(values):
    return st.one_of(values, values, values, values, values, st.none())


@st.composite
def tables(draw, truth, predicted, schema, weights=WEIGHTS, max_rows=30):
    size = draw(st.integers(1, max_rows))
    values = {
        "g": st.sampled_from(["a", "a", "b", None]),
        "y": sometimes_null(truth),
        "p": sometimes_null(predicted),
        "w": weights,
    }
    columns = {k: draw(st.lists(v, min_size=size, max_size=size)) for k, v in values.items()}
    return pl.DataFrame(columns, {"g": pl.String, "y": schema[0], "p": schema[1], "w": pl.Float64})


def label_tables(classes, **options):
    """Labels are the integers below `classes`."""
    labels = st.integers(0, classes - 1)
    return tables(labels, labels, (pl.Int64, pl.Int64), **options)


def dtype_pairs(classes):
    numbers = st.sampled_from([*NUMBERS, *[pl.Boolean] * (3 if classes == 2 else 0)])
    text = st.sampled_from(TEXT)
    return st.one_of(
        st.tuples(numbers, numbers),
        st.tuples(text, text),
        st.one_of(numbers, text).map(lambda dtype: (dtype, dtype)),
    )


def recast(frame, dtypes):
    """The same labels in other dtypes. As text, 0 is "ant", 1 is "bee" and so on."""

    def cast(name, dtype):
        column = pl.col(name)
        if dtype in TEXT:
            column = column.replace_strict(dict(enumerate(NAMES)), return_dtype=pl.String)
        return column.cast(dtype)

    return frame.with_columns(cast("y", dtypes[0]), cast("p", dtypes[1]))


def per_group(frame, weighted, reference):
    """Call `reference(y, p, w)` on the complete rows of each group. No rows give null."""
    results = {}
    for (g,), part in frame.group_by("g"):
        rows = part.drop_nulls(["y", "p", "w"] if weighted else ["y", "p"])
        weights = rows["w"].to_numpy() if weighted else None
        empty = rows.is_empty() or (weighted and weights.sum() == 0)
        results[g] = (
            None if empty else reference(rows["y"].to_numpy(), rows["p"].to_numpy(), weights)
        )
    return results


PROBABILITIES = st.one_of(
    st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.7, 1.0]), st.floats(0, 1, width=16)
)


def score_tables(scores=PROBABILITIES, dtype=pl.Float64, **options):
    """Two classes, and scores with many ties."""
    return tables(st.integers(0, 1), scores, (pl.Int64, dtype), **options)


def amount_tables(**options):
    amounts = st.one_of(
        st.sampled_from([0.0, 0.1, 3.0]), st.integers(-9, 900).map(lambda x: x / 10)
    )
    weights = st.sampled_from([0.0, 0.25, 1.0, 1.0, 2.5, 700.0, None])
    return tables(amounts, amounts, (pl.Float64, pl.Float64), **{"weights": weights, **options})
