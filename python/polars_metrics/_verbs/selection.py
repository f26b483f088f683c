"""Which metrics a call asks for, and whether each of its options has something to apply to."""

from collections.abc import Iterable, Mapping

from polars_metrics._errors import OptionError
from polars_metrics._formulas.registry import Request, parse
from polars_metrics._inputs.options import AVERAGES, Options, one_of


def many_class_defaults(average: str) -> list[str]:
    averaged = [f"{name}_{average}" for name in ("precision", "recall", "f1")]
    return ["accuracy", "balanced_accuracy", *averaged, "mcc", "kappa"]


def named_requests(
    metrics: str | Iterable[str], average: str | None, keywords: Mapping[str, object]
) -> list[Request]:
    one_of("average", average, (None, *AVERAGES))
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError('metrics= must list one or more names, such as ["recall", "f1_macro"].')
    requests = [parse(name, average, keywords) for name in names]
    outputs = [request.name for request in requests]
    for name in outputs:
        if outputs.count(name) > 1:
            raise OptionError(f"metrics= asks for {name!r} twice. List it once.")
    return requests


def refuse_unused(
    requests: list[Request], options: Options, average: str | None, keywords: Mapping[str, object]
) -> None:
    """An option that no requested metric reads is an error, never ignored."""
    parameters = {name for request in requests for name in request.parameters}
    unused = {
        name: value is not None and name not in parameters for name, value in keywords.items()
    }
    unused["average"] = average is not None and not any(
        r.metric.takes_average and r.average == average for r in requests
    )
    unused["labels"] = options.labels is not None and not any(r.uses_labels for r in requests)
    for name, is_unused in unused.items():
        if is_unused:
            asked = ", ".join(request.name for request in requests)
            raise OptionError(f"{name}= cannot apply to any metric asked for ({asked}). Drop it.")
    if all(request.average != "binary" for request in requests):
        options.refuse_lone_positive("an average")
