"""The floor: import the libraries, and run an empty flow on Prefect's stock temporary server."""

import great_expectations  # noqa: F401
import matplotlib.figure  # noqa: F401
import mlflow.pyfunc  # noqa: F401
import pandas  # noqa: F401
import sklearn.ensemble  # noqa: F401
import skops.io  # noqa: F401
from prefect import flow


@flow
def empty():
    pass


if __name__ == "__main__":
    empty()
