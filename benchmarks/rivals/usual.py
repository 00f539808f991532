"""The usual job as a plain script: validate, fit, calibrate, log the model and set an alias, in a flow."""

import sys

import great_expectations as gx
import mlflow
import pandas as pd
from prefect import flow, task
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder


@task
def validate(frame):
    source = gx.get_context(mode="ephemeral").data_sources.add_pandas("table").add_dataframe_asset("rows")
    suite = gx.ExpectationSuite("usual", [gx.expectations.ExpectColumnValuesToNotBeNull(column=name) for name in frame])
    assert source.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame}).validate(suite).success


@task
def train(frame):
    train, held = train_test_split(frame, random_state=0)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough")
    model = make_pipeline(columns, HistGradientBoostingClassifier()).fit(train.drop(columns="y"), train["y"])
    return CalibratedClassifierCV(FrozenEstimator(model)).fit(held.drop(columns="y"), held["y"])


@task
def release(model):
    mlflow.set_tracking_uri("sqlite:///usual.db")
    with mlflow.start_run():
        logged = mlflow.sklearn.log_model(
            model, name="model", registered_model_name="usual", serialization_format="cloudpickle"
        )
    mlflow.MlflowClient().set_registered_model_alias("usual", "champion", logged.registered_model_version)


@flow
def usual(file):
    frame = pd.read_csv(file)
    validate(frame)
    release(train(frame))


if __name__ == "__main__":
    usual(sys.argv[1])
