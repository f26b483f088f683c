"""Real predictions to try things on: two models' verdicts on 569 breast tumours.

The diagnoses and measurements are the Breast Cancer Wisconsin (Diagnostic) data of Wolberg, Street
and Mangasarian, as bundled with scikit-learn. The scores are cross-validated: `v1` is naive Bayes
and `v2` is logistic regression. `segment` and `texture` split the mean radius and the mean texture
at their medians.
"""

from pathlib import Path

import polars as pl

PATH = Path(__file__).with_name("predictions.csv")


def load() -> pl.DataFrame:
    """One row for each tumour and model. `flagged` is `score >= 0.5`."""
    return pl.read_csv(PATH, glob=False)
