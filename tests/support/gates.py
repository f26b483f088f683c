"""What `pm.check` says, without the exception."""

import pickle

import polars as pl

import polars_metrics as pm


def failures(result, *rules, **options):
    """The table of failures, which is empty for a pass. The error must survive a pickle."""
    try:
        pm.check(result, *rules, **options)
    except pm.GateError as error:
        return pickle.loads(pickle.dumps(error)).failures
    return pl.DataFrame(schema={"rule": pl.String, "value": pl.Float64, "reason": pl.String})


def reasons(result, *rules, **options):
    return failures(result, *rules, **options)["reason"].to_list()
