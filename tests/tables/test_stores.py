"""Tables and MLflow's artifacts on a real S3 server, on a loopback port."""

import gzip
import io
import json

import pandas as pd
import pytest

from churngate.config import Reading, Settings
from churngate.config.outputs import check_output
from churngate.errors import ChurngateError, DataError, SettingsError
from churngate.ledger import Ledger
from churngate.ledger.lock import locked
from churngate.tables import read_batches, read_table, write_table
from tests.support.ledger import entries, keys, record
from tests.support.needs import free_port
from tests.support.project import SUBSCRIBERS, table

pytestmark = pytest.mark.slow
FRAME = pd.DataFrame({"id": ["007", "008"], "town": ["Zürich", "Bern"]})
SECRET = "a-secret-of-the-store"


@pytest.fixture(scope="module")
def s3():
    """A client of a server that has the bucket `tables`, with the usual variables pointing to it."""
    port = free_port()
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        client = boto3.Session().client("s3")
        client.create_bucket(Bucket="tables")
        yield client
        server.stop()


def put(s3, key, content):
    s3.put_object(Bucket="tables", Key=key, Body=content)
    return f"s3://tables/{key}"


def get(s3, key):
    return s3.get_object(Bucket="tables", Key=key)["Body"].read()


@pytest.mark.parametrize("name", ["a b+c%20é.csv", "t.tsv.gz", "t.parquet", "t.xlsx"])
def test_what_is_written_reads_back(s3, name):
    assert write_table([FRAME[:1], FRAME[1:]], f"s3://tables/out/{name}") == 2
    assert get(s3, f"out/{name}")
    assert read_table(f"s3://tables/out/{name}", Reading(), ["id"]).frame.to_dict("list") == FRAME.to_dict("list")


@pytest.mark.parametrize("url", ["s3://tables/parts", "s3://tables/parts/"])
def test_a_partitioned_folder(s3, url):
    for year in ("2023", "2024"):
        put(s3, f"parts/year={year}/0.parquet", FRAME.to_parquet())
    put(s3, "parts/_SUCCESS", b"")
    assert read_table(url, Reading()).frame["year"].tolist() == ["2023", "2023", "2024", "2024"]


def test_a_fault_names_the_address(s3):
    with pytest.raises(DataError, match=r"^s3://tables/absent\.csv does not exist"):
        read_table("s3://tables/absent.csv", Reading())
    with pytest.raises(DataError, match=r"^s3://tables/cut\.csv\.gz is a gzip file that is cut short"):
        read_table(put(s3, "cut.csv.gz", gzip.compress(b"a,b\n1,2\n")[:-12]), Reading())
    with pytest.raises(SettingsError, match="bucket of s3://absent/"):
        write_table([FRAME], "s3://absent/t.csv")
    for source in ("s3://tables/in/t.csv", "s3://tables/in/"):
        with pytest.raises(SettingsError, match="over or inside the input"):
            check_output("s3://tables/in/t.csv", inputs=[source])


def test_an_input_that_changes_leaves_the_old_output(s3):
    source, output = put(s3, "moving.csv", b"a,b\n1,2\n"), put(s3, "kept.csv", b"old")

    def frames():
        for batch in read_batches(source, Reading()):
            put(s3, "moving.csv", b"a,b\n")
            yield batch.frame

    with pytest.raises(DataError, match="changed while it was being read"):
        write_table(frames(), output)
    assert get(s3, "kept.csv") == b"old"


@pytest.mark.exhaustive
def test_train_and_predict_with_tables_and_artifacts_in_s3(s3, project):
    from churngate.tracking.client import connect

    connect().create_experiment(project.name, artifact_location="s3://tables/artifacts")
    data = put(s3, "train.csv", table(1_500).to_csv(index=False).encode())
    project.promote(data, "--model", "linear", columns=SUBSCRIBERS)
    result = project.command("predict", data, "--output", "s3://tables/scores.csv")
    assert result.code == 0, result.err
    assert get(s3, "scores.csv").count(b"\n") == 1_501
    stored = [item["Key"] for item in s3.list_objects_v2(Bucket="tables", Prefix="artifacts")["Contents"]]
    assert any(key.endswith("MLmodel") for key in stored)
    assert [key for key in stored if SECRET.encode() in get(s3, key)] == []


def test_a_login_that_is_limited_to_a_prefix_writes_there_and_nowhere_else(s3, monkeypatch):
    import boto3
    from moto import settings

    iam = boto3.Session().client("iam")
    iam.create_user(UserName="team")
    rule = {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::tables/team/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    iam.put_user_policy(UserName="team", PolicyName="prefix", PolicyDocument=policy)
    key = iam.create_access_key(UserName="team")["AccessKey"]
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", key["AccessKeyId"])
        patch.setenv("AWS_SECRET_ACCESS_KEY", key["SecretAccessKey"])
        # The server applies policies from now on.
        patch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
        write_table([FRAME], "s3://tables/team/scores.csv")
        with pytest.raises(ChurngateError, match="cannot write s3://tables/others/"):
            write_table([FRAME], "s3://tables/others/scores.csv")
    assert b"Bern" in get(s3, "team/scores.csv")


def test_a_ledger_is_recorded_replaced_locked_and_erased(s3):
    ledger = Ledger.of(Settings(name="m", ledger="s3://tables/led ger/"))
    assert ledger.read().empty and not ledger.exists()
    record(ledger, ["a", "b"], 10, 0.9)
    record(ledger, ["b"], 10, 0.1)
    ledger.append(entries(["a"], 11, 0.1))
    with ledger.recording(), pytest.raises(TimeoutError), locked(ledger.folder, 0):
        pass
    assert ledger.last_before(keys("a", "b"), 11)["decision"].tolist() == [1, 0]
    assert ledger.erase(keys("a")) == 2
    (left,) = [
        one["Key"] for one in s3.list_objects(Bucket="tables", Prefix="led ger/m/")["Contents"] if one["Key"][-1] != "/"
    ]
    assert pd.read_parquet(io.BytesIO(get(s3, left)))["id"].tolist() == ["b"]
    with pytest.raises(SettingsError, match="bucket"):
        record(Ledger.of(Settings(name="m", ledger="s3://absent/ledger")), ["a"], 1, 0.9)
