"""Read a Parquet folder and fit XGBoost on a Dask cluster, with churngate's settings and on as many rows."""

import sys

import dask.dataframe as dd
import pandas as pd
import xgboost.dask
from distributed import Client

folder, scheduler, rounds = sys.argv[1:]
names = pd.CategoricalDtype([f"name {code}" for code in range(40)])
options = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 4, "learning_rate": 0.05, "lambda": 5}
with Client(scheduler) as client:
    table = dd.read_parquet(folder, split_row_groups=True).astype(dict.fromkeys(["c0", "c1", "c2"], names))
    table = table[table["id"] % 5 > 0].persist()
    rows = xgboost.dask.DaskQuantileDMatrix(
        client, table.drop(columns=["id", "y"]), table["y"], enable_categorical=True
    )
    del table
    print("read", file=sys.stderr, flush=True)
    xgboost.dask.train(client, options, rows, int(rounds))
    print("fitted", file=sys.stderr, flush=True)
