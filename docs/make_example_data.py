"""Writes the example table: cross-validated predictions on scikit-learn's breast cancer data."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TARGET = Path(__file__).parents[1] / "python/polars_metrics/example/predictions.csv"
MODELS = {"v1": GaussianNB(), "v2": make_pipeline(StandardScaler(), LogisticRegression())}


def main() -> None:
    data = load_breast_cancer()
    feature = dict(zip(data.feature_names, data.data.T, strict=True))
    malignant = data.target_names[data.target] == "malignant"
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def halves(name: str, low: str, high: str) -> np.ndarray:
        return np.where(feature[name] < np.median(feature[name]), low, high)

    tables = []
    for version, model in MODELS.items():
        score = cross_val_predict(model, data.data, malignant, cv=folds, method="predict_proba")
        columns = {
            "example_id": range(len(malignant)),
            "model_version": version,
            "segment": halves("mean radius", "small", "large"),
            "texture": halves("mean texture", "even", "uneven"),
            "malignant": malignant,
            "score": score[:, 1].round(6),
        }
        tables.append(pl.DataFrame(columns).with_columns(flagged=pl.col("score") >= 0.5))
    pl.concat(tables).write_csv(TARGET, float_precision=6)


if __name__ == "__main__":
    main()
