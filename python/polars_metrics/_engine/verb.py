"""Gives verbs their typing: lazy in, lazy out; anything else in, a DataFrame out."""

from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, cast, overload

import polars as pl

from polars_metrics._engine.call import Frame, Source
from polars_metrics._metrics.docstrings import documented

P = ParamSpec("P")

VERBS: dict[str, Callable[..., Frame]] = {}


class Verb(Protocol[P]):
    @overload
    def __call__(self, frame: pl.LazyFrame, *args: P.args, **kwargs: P.kwargs) -> pl.LazyFrame: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, frame: Source, *args: P.args, **kwargs: P.kwargs) -> pl.DataFrame: ...


def verb(function: Callable[Concatenate[Source, P], Frame]) -> Verb[P]:
    VERBS[function.__name__] = documented()(function)
    return cast(Verb[P], function)
