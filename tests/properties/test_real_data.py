"""Real prediction tables, beside their sources' published figures and scikit-learn."""

import json

import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer

import polars_metrics as pm
from polars_metrics._families.labels.metric import LabelMetric
from polars_metrics._metrics.catalogue import METRICS
from support.running import assert_same

pytestmark = pytest.mark.large

LABELS = {
    "two_class_example.csv": ("truth", "predicted"),
    "hpc_cv.csv": ("obs", "pred"),
    "pathology.csv": ("pathology", "scan"),
    "gpt_detectors.csv": ("kind", ".pred_class"),
}
RENAMED = {
    "ppv": ("precision", {}),
    "f0.5": ("fbeta", {"beta": 0.5}),
    "tn_fp_fn_tp": ("binary_report", {}),
}


def kind_of(metric):
    if isinstance(metric, LabelMetric):
        return "labels"
    return "scores" if metric.family.reads_scores else "regression"


def published(data, kinds):
    for figure in json.loads((data / "published.json").read_text()):
        name, options = RENAMED.get(figure["metric"], (figure["metric"], {}))
        kind = kind_of(METRICS[name]) if name in METRICS else name
        if kind in kinds:
            frame, args = (
                pl.read_csv(data / figure["file"], infer_schema_length=None),
                figure["args"],
            )
            for key, value in args.get("group", {}).items():
                frame = frame.filter(pl.col(key).eq_missing(value))
            options = options | {k: args[k] for k in ("positive", "average", "labels") if k in args}
            yield (
                figure,
                frame,
                name,
                options | {"weight": "weight" if args.get("weighted") else None},
            )


def test_published_label_figures(data):
    figures = list(published(data, {"labels", "binary_report"}))
    assert len(figures) > 70
    for figure, frame, name, options in figures:
        truth, predicted = LABELS[figure["file"]]
        predicted = figure["args"].get("pred", predicted)
        weighting = {"weighting": figure["args"].get("kappa_weights")} if name == "kappa" else {}
        expr = getattr(pm, name)(truth, predicted, **options, **weighting)
        options = {key: value for key, value in options.items() if key not in ("beta", "average")}
        if name == "binary_report":
            verb = pm.evaluate(frame, truth, predicted, **options).row(0, named=True)
            values = [
                [r[c] for c in ("tn", "fp", "fn", "tp")] for r in (frame.select(expr).item(), verb)
            ]
        else:
            verb = pm.evaluate(
                frame, truth, predicted, metrics=[expr.meta.output_name()], **options
            )
            values = [frame.select(expr).item(), verb[0, -1]]
        for value in values:
            assert value == pytest.approx(figure["published"], abs=figure["tolerance"], rel=0), (
                figure
            )


def test_a_thousand_classes(data):
    frame = pl.read_parquet(data / "imagenet_val.parquet")
    y, p = frame["truth"].to_numpy(), frame["pred"].to_numpy()
    precision, recall, f1, support = sk.precision_recall_fscore_support(y, p)
    expected = [
        sk.accuracy_score(y, p),
        sk.balanced_accuracy_score(y, p),
        precision.mean(),
        recall.mean(),
    ]
    expected += [f1.mean(), sk.matthews_corrcoef(y, p), sk.cohen_kappa_score(y, p)]
    assert_same(pm.evaluate(frame, "truth", "pred", average="macro").row(0)[2:], expected)
    exprs = (
        pm.f1("truth", "pred", average="macro"),
        pm.mcc("truth", "pred"),
        pm.kappa("truth", "pred"),
    )
    assert_same(frame.select(exprs).row(0), expected[4:])

    report = frame.select(pm.class_report("truth", "pred")).item().struct.unnest()
    assert report.equals(pm.per_class(frame, "truth", "pred").select(report.columns))
    assert_same(report["f1"].to_list(), list(f1))
    assert report["support"].to_list() == list(support)

    cells, matrix = pm.confusion(frame, "truth", "pred"), sk.confusion_matrix(y, p)
    assert cells["count"].to_list() == list(matrix[matrix > 0])
    assert cells.equals(frame.select(pm.confusion_matrix("truth", "pred")).item().struct.unnest())


def test_published_score_and_regression_figures(data):
    kinds = {"scores", "regression"}
    figures = list(published(data, kinds))
    assert len(figures) >= 36
    for figure, frame, name, options in figures:
        if options.get("average") == "hand_till":
            options["average"] = "ovo"
        if figure["args"].get("filter") == "Fold06..Fold10":
            frame = frame.filter(pl.col("Resample") >= "Fold06")
        elif figure["args"].get("filter"):
            frame = frame.sql(f"SELECT * FROM self WHERE {figure['args']['filter']}")
        truth, predicted = {
            "two_class_example.csv": ("truth", "Class1"),
            "hpc_cv.csv": ("obs", pl.struct("VF", "F", "M", "L")),
            "soybean.csv": ("truth", pl.struct(frame.columns[1:-1])),
            "solubility_test.csv": ("solubility", "prediction"),
        }[figure["file"]]
        expr = getattr(pm, name.removesuffix("_halved"))(truth, predicted, **options)
        options.pop("average", None)
        verb = pm.evaluate(frame, truth, predicted, metrics=[expr.meta.output_name()], **options)
        for value in (frame.select(expr).item(), verb[0, -1]):
            value /= 2 if name.endswith("_halved") else 1
            assert value == pytest.approx(figure["published"], abs=figure["tolerance"], rel=0), (
                figure
            )


def test_the_figures_of_trec_eval(data):
    expected = {"average_precision": 0.1785, "reciprocal_rank": 0.4064, "precision_at_10": 0.3}
    expected |= {"recall_at_100": 0.4980, "ndcg": 0.4021, "ndcg_10": 0.3016}
    frame, options = pl.read_csv(data / "trec.csv"), {"per": "query", "metrics": list(expected)}
    result = pm.evaluate(frame, "relevance", "score", unanswered="wrong", **options)
    assert result.row(0) == pytest.approx((3, 0, *expected.values(), 0), abs=1e-4)
    dropped = pm.evaluate(frame, "relevance", "score", **options)
    assert dropped.row(0)[:3] == pytest.approx((3, 430, 0.315), abs=1e-3)


def test_multilabel_audio(data):
    frame = pl.read_parquet(data / "audioset_multilabel.parquet")
    labels = list(range(527))
    binarizer = MultiLabelBinarizer(classes=labels, sparse_output=True)
    y, p = (binarizer.fit_transform(frame[name].to_list()) for name in ("truth", "pred"))
    expected = {"accuracy": sk.accuracy_score(y, p), "hamming_loss": sk.hamming_loss(y, p)}
    for name in ("precision", "recall", "f1", "jaccard"):
        for average in ("macro", "micro", "weighted", "samples"):
            value = getattr(sk, f"{name}_score")(y, p, average=average, zero_division=0)
            expected[f"{name}_{average}"] = value
            expr = getattr(pm, name)("truth", "pred", average=average, labels=labels)
            assert_same(frame.select(expr).item(), float(value))
    result = pm.evaluate(frame, "truth", "pred", labels=labels, metrics=list(expected))
    assert_same(result.row(0)[2:], [float(value) for value in expected.values()])
    report = pm.per_class(frame, "truth", "pred", labels=labels).select("tn", "fp", "fn", "tp")
    assert (report.to_numpy() == sk.multilabel_confusion_matrix(y, p).reshape(-1, 4)).all()
