"""Delta tables, and addresses on an S3 server that these tests start on loopback."""

import gzip
import io
import os
from importlib.util import find_spec

import polars as pl
import pytest

from conftest import need
from support.commands import LABELS, assert_accuracy, assert_refused, records

ROWS = pl.DataFrame(
    {"id": [1, 2, 3, 4], "g": ["01", "01", "1", "1"], "y": [1, 0, 1, 0], "p": [1, 0, 0, 0]}
)
MARKS = {
    "Iceberg": "metadata/v1.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "Spark": "_spark_metadata/0",
    "Delta": "_delta_log/0.json",
}


def by_group(done):
    return {row["g"]: (row["n"], row["accuracy"]) for row in records(done)}


@pytest.fixture(params=[None, ["g"]], ids=["plain", "partitioned"])
def delta(request, run):
    """A table whose only wrong row was deleted, and is still in an old file."""
    need("deltalake", find_spec("deltalake"))
    from deltalake import DeltaTable

    ROWS.write_delta("table", delta_write_options={"partition_by": request.param})
    DeltaTable("table").delete("id = 3")
    assert 3 in pl.read_parquet("table/**/*.parquet")["id"]
    return "table"


def test_a_delta_table_gives_its_live_rows(run, delta):
    assert_accuracy(run(f"evaluate {delta} {LABELS}"), 3, 1)
    assert by_group(run(f"evaluate {delta} {LABELS} --by g")) == {"01": (2, 1), "1": (1, 1)}


def test_a_delta_table_as_the_truth(run, delta):
    ROWS.drop("y").write_csv("a.csv")
    assert_accuracy(run(f"evaluate a.csv {LABELS} --truth-from {delta} --on id"), 3, 1, n_missing=1)


@pytest.fixture(scope="module")
def bucket():
    """The address of a bucket. The environment leads every client to it, and nowhere else."""
    for package in ("moto", "flask", "boto3"):
        need(package, find_spec(package))
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(name, value)

        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        try:
            endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            client = boto3.client("s3", endpoint_url=endpoint)
            fill(client)
            client.close()
            yield "s3://bucket"
        finally:
            server.stop()


def fill(client):
    client.create_bucket(Bucket="bucket")
    for ending in ("parquet", "csv"):
        objects = {"all": ROWS, "logs/a": ROWS[:1], "logs/b": ROWS[1:]}
        for (key,), rows in ROWS.group_by("g"):
            objects[f"hive/g={key}/part"] = rows.drop("g")
        for name, rows in objects.items():
            content = io.BytesIO()
            getattr(rows, f"write_{ending}")(content)
            key = f"{ending}/{name}.{ending}"
            client.put_object(Bucket="bucket", Key=key, Body=content.getvalue())
    text, table = ROWS.write_csv().encode(), io.BytesIO()
    ROWS.write_parquet(table)
    others = {
        "mixed/a.csv": text,
        "mixed/b.csv.gz": gzip.compress(text),
        "mixed/p.parquet/part-0.parquet": table.getvalue(),
        "mixed/p.parquet/_temporary/part-0.parquet": table.getvalue(),
        "unknown/a.csv": text,
        "unknown/part-0001": text,
    }
    for kind, mark in MARKS.items():
        others[f"{kind}/t/{mark}"] = b"{}"
        others[f"{kind}/t/data/a.parquet"] = table.getvalue()
    for key, body in others.items():
        client.put_object(Bucket="bucket", Key=key, Body=body)


def test_polars_itself_reads_the_bucket(bucket):
    assert pl.scan_parquet(f"{bucket}/parquet/logs/*.parquet").collect().equals(ROWS)
    assert pl.scan_csv(f"{bucket}/csv/all.csv").collect().height == 4


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize("path", ["all.{}", "logs/*.{}", "hive/**/*.{}"])
def test_objects_and_globs(run, bucket, path, ending):
    done = run(f"evaluate '{bucket}/{ending}/{path.format(ending)}' {LABELS} --by g")
    assert by_group(done) == {"01": (2, 1), "1": (2, 0.5)}


@pytest.mark.parametrize(("ending", "flags"), [("parquet", ""), ("csv", "--input-format csv")])
def test_a_partitioned_prefix(run, bucket, ending, flags):
    done = run(f"evaluate {bucket}/{ending}/hive/ {LABELS} --by g {flags}")
    assert by_group(done) == {"01": (2, 1), "1": (2, 0.5)}


def test_an_object_beside_a_local_file(run, bucket):
    ROWS.write_csv("a.csv")
    assert_accuracy(run(f"evaluate {bucket}/parquet/all.parquet a.csv {LABELS}"), 8, 3 / 4)


@pytest.mark.parametrize("path", ["absent.parquet", "absent.csv", "absent/*.parquet"])
def test_a_missing_key_is_named(run, bucket, path):
    assert_refused(run(f"evaluate '{bucket}/{path}' {LABELS}"), f"{bucket}/{path}")


@pytest.mark.parametrize(
    ("path", "n"), [("mixed", 12), ("mixed/*", 12), ("mixed/p.parquet/", 4), ("mixed/*.parquet", 4)]
)
def test_a_folder_is_read_as_on_disk(run, bucket, path, n):
    assert_accuracy(run(f"evaluate '{bucket}/{path}' {LABELS}"), n, 3 / 4)


def test_an_object_of_no_known_format_is_not_skipped(run, bucket):
    assert_refused(run(f"evaluate {bucket}/unknown {LABELS}"), "part-0001")


@pytest.mark.parametrize("kind", MARKS)
@pytest.mark.parametrize("path", ["", "t", "t/data", "t/data/a.parquet", "**/*.parquet"])
def test_the_files_of_a_table_are_refused(run, bucket, kind, path):
    if kind != "Delta" or path not in ("", "t"):
        assert_refused(run(f"evaluate '{bucket}/{kind}/{path}' {LABELS}"), f"this {kind}")


@pytest.mark.parametrize("path", ["lake", "lake/t"])
def test_a_delta_table_in_a_store(run, bucket, path):
    need("deltalake", find_spec("deltalake"))
    for rows in (ROWS, ROWS[:2]):
        rows.write_delta(f"{bucket}/lake/t", mode="overwrite")
    assert_accuracy(run(f"evaluate {bucket}/{path} {LABELS}"), 2, 1)
