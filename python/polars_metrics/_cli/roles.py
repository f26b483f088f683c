"""Which columns a command reads, and in which role."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass

from polars_metrics._core.errors import OptionError
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._files.header import folded
from polars_metrics._files.parts import Sought
from polars_metrics._files.sql import names_in
from polars_metrics._tally import stored


def given(args: Namespace, *options: str) -> list[str]:
    """The column names that these options hold."""
    values = [getattr(args, option, None) for option in options]
    listed = [value if isinstance(value, list) else [value] for value in values]
    return list(dict.fromkeys(name for names in listed for name in names if isinstance(name, str)))


def has_model_columns(args: Namespace) -> bool:
    """Whether `--predicted` or `--score` is repeated, to give a column for each model."""
    return any(isinstance(vars(args).get(option), list) for option in ("predicted", "score"))


def result_keys(args: Namespace) -> list[str]:
    """The keys that lead the result, without the flags of totals."""
    has_model_key = has_model_columns(args) and args.command != "compare"
    return [*["model"] * has_model_key, *given(args, "by", "group")]


@dataclass(frozen=True)
class Roles:
    labels: list[str]
    """The truth and the predictions, which may be labels or amounts."""
    numbers: list[str]
    keys: list[str]
    is_tally: bool

    @classmethod
    def of(cls, args: Namespace) -> "Roles":
        keys = given(args, "by", "model", "on", "features", "group", "cluster", "per")
        if not given(args, "truth", "predicted", "score", "class_score"):
            return cls(["truth", "predicted"], ["score", "bins", *stored.AMOUNTS], keys, True)
        if args.truth is None or not given(args, "predicted", "score", "class_score"):
            raise OptionError("name both --truth and --predicted, or neither to read a tally.")
        numbers = given(args, "score", "weight", "threshold")
        if getattr(args, "threshold", None) is not None:
            numbers += given(args, "predicted")
        return cls(given(args, "truth", "predicted"), numbers, keys, False)

    def sums(self, columns: Sequence[str]) -> list[str]:
        """Those of these columns that are named like the sums of a tally."""
        others = [name for name in columns if name not in self.keys]
        return stored.sum_columns(others) if self.is_tally else []


def sought(args: Namespace, roles: Roles) -> Sought:
    """Every name that could be a column which the command reads."""
    names = {*roles.labels, *roles.numbers, *roles.keys}
    names |= {*stored.COLUMNS} if roles.is_tally else set()
    # A verb must see a count beside columns called truth and predicted, to refuse a tally as rows.
    names |= {"count", "bins"} if "truth" in roles.labels else set()
    for text in given(args, "class_score"):
        names |= {text, text.rpartition("=")[2]}
    for sql in [*dict(args.column).values(), *args.where]:
        names |= {*names_in(sql)}
    if not roles.is_tally:
        return Sought(names)
    return Sought(names, lambda found: [*roles.sums(found), *stored.columns_of_totals(found)])


def reads_only_labels(args: Namespace) -> bool:
    """Whether the command needs no more of the rows than how often each pair of labels occurs."""
    names = [*(vars(args).get("metrics") or []), *(rule.column for rule in args.require)]
    names += given(args, "metric")
    metrics = [args.defined.named(re.sub("_(low|high|max_error)$", "", name)) for name in names]
    others = [vars(args).get(option) for option in ("on", "bins", "label_separator")]
    return not any(others) and all(m is None or isinstance(m, LabelMetric) for m in metrics)


def refuse_a_column_against_itself(args: Namespace) -> None:
    """It would be right on every row. Only a metric that reads one side has a use for that."""
    others = [folded(name) for name in given(args, "predicted", "score")]
    if args.truth is None or args.truth_from or folded(args.truth) not in others:
        return
    metrics = [args.defined.named(name) for name in getattr(args, "metrics", None) or [""]]
    if not all(isinstance(metric, LabelMetric) and metric.reads != "both" for metric in metrics):
        raise OptionError(
            f"the truth and the predictions are both the column {args.truth!r}. If the truth is in "
            "a file of its own, name that file with --truth-from, and the id with --on."
        )
