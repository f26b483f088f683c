"""What `pm.report` returns."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from polars_metrics._core.files import write_atomically
from polars_metrics._gates.verdict import Verdict


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """A page that a notebook displays, with the verdict and the tables behind it."""

    title: str
    verdict: Verdict | None = field(repr=False)
    """It has `passed`, the failures as `messages`, and `notes`. None if no gate was set."""
    groups: pl.DataFrame = field(repr=False)
    """The result of `evaluate`, for each model and group."""
    comparison: pl.DataFrame | None = field(repr=False)
    """The result of `compare`, if there is a baseline."""
    weak_spots: pl.DataFrame = field(repr=False)
    """The groups and slices that are significantly worse than the rest, the gravest first."""
    _body: str = field(repr=False)

    @property
    def html(self) -> str:
        """The whole page."""
        from polars_metrics._report.markup import Html, document

        return document(self.title, Html(self._body))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page in UTF-8. A file that is there already is replaced atomically."""
        write_atomically(Path(path), self.html.encode())

    def _repr_html_(self) -> str:
        from polars_metrics._report.markup import Html, fragment

        return fragment(Html(self._body))
