# Written from the metrics' declarations by tests/support/stub.py. Do not edit it.

from collections.abc import Iterable
from typing import Literal, Protocol

from polars import Expr

from polars_metrics._core.columns import IntoColumn
from polars_metrics._core.options import Label, Threshold, Unanswered
from polars_metrics._families.metric import Metric
from polars_metrics._metrics.signatures import Declared

class _Precision(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, positive: Label | None = None, threshold: Threshold | None = None, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'samples'] = 'binary', labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'samples'] = 'binary') -> Metric: ...

precision: _Precision
"""The share of predicted positives that are right. Also: positive predictive value."""
recall: _Precision
"""The share of positive rows that are found. Also: sensitivity, true positive rate."""
specificity: _Precision
"""The share of negative rows that are left alone. Also: true negative rate."""
npv: _Precision
"""Negative predictive value: the share of predicted negatives that are right."""
fpr: _Precision
"""False positive rate: the share of negative rows that raise a false alarm."""
fnr: _Precision
"""False negative rate: the share of positive rows that are missed."""
fdr: _Precision
"""False discovery rate: the share of predicted positives that are wrong."""
false_omission_rate: _Precision
"""The share of predicted negatives that are wrong."""
f1: _Precision
"""The harmonic mean of precision and recall."""
jaccard: _Precision
"""The overlap of the true and the predicted positives: intersection over union."""
informedness: _Precision
"""Recall plus specificity, less one. Also: Youden's J."""
markedness: _Precision
"""Precision plus negative predictive value, less one."""

class _Fbeta(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, beta: float, positive: Label | None = None, threshold: Threshold | None = None, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'samples'] = 'binary', labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'samples'] = 'binary', *, beta: float) -> Metric: ...

fbeta: _Fbeta
"""The harmonic mean of precision and recall, tilted towards recall by `beta`."""

class _Prevalence(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, positive: Label | None = None, threshold: Threshold | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self) -> Metric: ...

prevalence: _Prevalence
"""The share of rows that are truly positive. A row needs no prediction to count."""
selection_rate: _Prevalence
"""The share of rows that are predicted positive. A row needs no truth to count."""
positive_likelihood_ratio: _Prevalence
"""How much a positive prediction multiplies the odds of a positive row."""
negative_likelihood_ratio: _Prevalence
"""How much a negative prediction multiplies the odds of a positive row."""
diagnostic_odds_ratio: _Prevalence
"""The odds of a positive prediction for positive rows, over those for negative rows."""

class _Cost(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, fp_cost: Threshold, fn_cost: Threshold, positive: Label | None = None, threshold: Threshold | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self, *, fp_cost: Threshold, fn_cost: Threshold) -> Metric: ...

cost: _Cost
"""The mean cost of a row, given what a false alarm and a miss cost."""
accuracy: _Prevalence
"""The share of rows whose prediction equals the truth. Lists of labels must match as sets."""
balanced_accuracy: _Prevalence
"""Accuracy as if every true class were equally common."""

class _Mcc(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, positive: Label | None = None, threshold: Threshold | None = None, labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self) -> Metric: ...

mcc: _Mcc
"""Matthews' correlation between the true and the predicted classes."""

class _Kappa(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, weighting: Literal['linear', 'quadratic'] | None = None, positive: Label | None = None, threshold: Threshold | None = None, labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self, *, weighting: Literal['linear', 'quadratic'] | None = None) -> Metric: ...

kappa: _Kappa
"""Cohen's kappa: agreement beyond what chance would give."""

class _HammingLoss(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self) -> Metric: ...

hamming_loss: _HammingLoss
"""For lists of labels: the share of the classes in `labels=` that a row gets wrong."""

class _RocAuc(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, positive: Label | None = None, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'ovo'] = 'binary', labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best', 'ovo'] = 'binary') -> Metric: ...

roc_auc: _RocAuc
"""The area under the ROC curve: the chance that a positive row outranks a negative one."""

class _Gini(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, positive: Label | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self) -> Metric: ...

gini: _Gini
"""The Gini coefficient of credit scoring: the AUC, on a scale where chance is 0."""

class _AveragePrecision(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, positive: Label | None = None, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best'] = 'binary', labels: Iterable[Label] | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, average: Literal['binary', 'macro', 'micro', 'weighted', 'worst', 'best'] = 'binary') -> Metric: ...

average_precision: _AveragePrecision
"""The area under the precision-recall curve, in steps, with no interpolation."""
ks: _Gini
"""The Kolmogorov-Smirnov distance between the scores of the two classes."""

class _LogLoss(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, positive: Label | None = None, labels: Iterable[Label] | None = None, weight: IntoColumn | None = None) -> Expr: ...
    def using(self) -> Metric: ...

log_loss: _LogLoss
"""Cross-entropy. As in scikit-learn, a probability of 0 counts as 2.2e-16."""
brier: _LogLoss
"""The mean squared error of the probabilities. For two classes it is at most 1."""

class _CalibrationError(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, bins: int = 10, positive: Label | None = None, weight: IntoColumn | None = None) -> Expr: ...
    def using(self) -> Metric: ...

calibration_error: _CalibrationError
"""Expected calibration error, over `bins=10` bins of equal width."""

class _TopKAccuracy(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, k: int, labels: Iterable[Label] | None = None, weight: IntoColumn | None = None) -> Expr: ...
    def using(self, *, k: int) -> Metric: ...

top_k_accuracy: _TopKAccuracy
"""Accuracy with `k` guesses. As in scikit-learn, a tie goes to the label that sorts last."""

class _RecallAtFpr(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, fpr: float, positive: Label | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, fpr: float) -> Metric: ...

recall_at_fpr: _RecallAtFpr
"""The recall of `best_threshold` with `max_fpr=`."""

class _RecallAtPrecision(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, precision: float, positive: Label | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, precision: float) -> Metric: ...

recall_at_precision: _RecallAtPrecision
"""The recall of `best_threshold` with `min_precision=`."""

class _PrecisionAtRecall(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, recall: float, positive: Label | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, recall: float) -> Metric: ...

precision_at_recall: _PrecisionAtRecall
"""The precision of `best_threshold` with `min_recall=`."""

class _PrecisionAt(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, k: float, positive: Label | None = None, weight: IntoColumn | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, k: float) -> Metric: ...

precision_at: _PrecisionAt
"""The share of the top `k` that is positive. It divides by `k`, even with fewer rows."""
recall_at: _PrecisionAt
"""The share of the positive rows that are in the top `k`."""
lift_at: _PrecisionAt
"""How many times more positive rows the top `k` holds than as many random rows would."""

class _Ndcg(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, k: int | None = None, positive: Label | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, k: int | None = None) -> Metric: ...

ndcg: _Ndcg
"""Normalized discounted cumulative gain. The truth is a relevance of 0 or more."""

class _AveragePrecisionAt(Declared, Protocol):
    def __call__(self, truth: IntoColumn, score: IntoColumn, *, k: int, positive: Label | None = None, unanswered: Unanswered = 'drop') -> Expr: ...
    def using(self, *, k: int) -> Metric: ...

average_precision_at: _AveragePrecisionAt
"""Average precision of the top `k`. Its mean over queries is trec_eval's `map_cut`."""
reciprocal_rank: _Ndcg
"""One over the rank of the first positive row. Its mean over queries is the MRR."""

class _Mse(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, weight: IntoColumn | None = None) -> Expr: ...
    def using(self) -> Metric: ...

mse: _Mse
"""Mean squared error."""
rmse: _Mse
"""Root mean squared error, in the units of the truth."""
mae: _Mse
"""Mean absolute error: how far a prediction is from the truth, on average."""
r2: _Mse
"""The share of the truth's variance that the predictions explain."""

class _AdjustedR2(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, n_features: int, weight: IntoColumn | None = None) -> Expr: ...
    def using(self, *, n_features: int) -> Metric: ...

adjusted_r2: _AdjustedR2
"""R², with a penalty for each feature. With weights too, n counts rows."""
explained_variance: _Mse
"""R², without the penalty for a constant bias."""
mape: _Mse
"""Mean absolute percentage error, as a fraction."""
wape: _Mse
"""Weighted absolute percentage error, as a fraction. Unlike `mape`, it allows zeros."""
smape: _Mse
"""Symmetric mean absolute percentage error, as a fraction. 0 against 0 counts as 0."""
msle: _Mse
"""Mean squared logarithmic error. A value of -1 or less is an error."""
rmsle: _Mse
"""Root mean squared logarithmic error. A value of -1 or less is an error."""
mean_error: _Mse
"""Bias: above 0 when the predictions are too high, and below 0 when they are too low."""
max_error: _Mse
"""The largest absolute error. With weights, among the rows that have any."""
median_absolute_error: _Mse
"""The typical error, which outliers do not move."""

class _Pinball(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, quantile: float, weight: IntoColumn | None = None) -> Expr: ...
    def using(self, *, quantile: float) -> Metric: ...

pinball: _Pinball
"""The loss of a predicted quantile."""
poisson_deviance: _Mse
"""For counts. The truth must be 0 or more, and predictions above 0."""
gamma_deviance: _Mse
"""For amounts whose errors grow with them. Both sides must be above 0."""

class _TweedieDeviance(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn, *, power: float, weight: IntoColumn | None = None) -> Expr: ...
    def using(self, *, power: float) -> Metric: ...

tweedie_deviance: _TweedieDeviance
"""`mse` at a power of 0, Poisson's deviance at 1, and the gamma deviance at 2."""

class _Mean(Declared, Protocol):
    def __call__(self, predicted: IntoColumn, *, weight: IntoColumn | None = None) -> Expr: ...
    def using(self) -> Metric: ...

mean: _Mean
"""The mean of one column, such as a judge's rating. It needs no truth."""

class _PassAt(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn | None = None, *, k: int, positive: Label | None = None, threshold: Threshold | None = None, count: IntoColumn | None = None, unanswered: Unanswered = 'drop', zero_division: float | None = None) -> Expr: ...
    def using(self, *, k: int) -> Metric: ...

pass_at: _PassAt
"""The chance that one of `k` attempts is right, as Chen and others (2021) estimate it."""
pearson: _Mse
"""Pearson's correlation between the truth and the predictions."""

class _Spearman(Declared, Protocol):
    def __call__(self, truth: IntoColumn, predicted: IntoColumn) -> Expr: ...
    def using(self) -> Metric: ...

spearman: _Spearman
"""Spearman's correlation: how well the predictions put the rows in the truth's order."""
