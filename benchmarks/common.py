"""What the benchmarks share: the public tables, and printing a table or JSON."""

import argparse
import json
import os
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.generated import DRIFTS, stream
from churngate.config import Settings

ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation",
    "relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "y",
]  # fmt: skip
TABLES = ("adult", "telco", "bank", "credit", "shoppers", "magic")
STREAMS = ("bank", "hotel", "retail", "flights", *DRIFTS)
# What a stream needs beside its target `y` and its time `t`.
STREAM_SETTINGS = {"retail": {"id": "customer", "label_delay": "56d"}}
_LIST = {"top": "10%", "max_turnover": 0.05}
# Each policy's settings, and its budget.
POLICIES = {
    "threshold": ({"max_churn": 0.01}, 0.01),
    "list": (_LIST, 0.05),
    "list, given the population": (_LIST, 0.05),
    "bands": ({"bands": "0.05,0.1,0.2,0.5", "max_churn": 0.05}, 0.05),
}


def data_file(relative):
    if "CHURNGATE_DATA" not in os.environ:
        sys.exit("set CHURNGATE_DATA to the folder of public tables: see docs/benchmarks.md")
    return Path(os.environ["CHURNGATE_DATA"]).resolve() / relative


def adult(file="adult.data"):
    frame = pd.read_csv(data_file(f"adult/{file}"), names=ADULT_COLUMNS, skipinitialspace=True, comment="|")
    return frame.assign(y=frame["y"].str.startswith(">50K").astype(int))


def load(name):
    """Return a public table's features, with its 0/1 target in the column `y`."""
    if name == "adult":
        return pd.concat([adult(), adult("adult.test")], ignore_index=True)
    if name == "telco":
        frame = pd.read_csv(data_file("telco/Telco-Customer-Churn.csv"), na_values=[" "], index_col=0)
        positive = frame.pop("Churn") == "Yes"
    elif name == "bank":
        frame = pd.read_csv(data_file("bank_marketing/bank-full.csv"), sep=";").drop(columns="duration")
        positive = frame.pop("y") == "yes"
    elif name == "credit":
        file = data_file("credit_default/default of credit card clients.xlsx")
        frame = pd.read_excel(file, header=1, index_col=0, engine="calamine")
        positive = frame.pop("default payment next month") == 1
    elif name == "shoppers":
        frame = pd.read_csv(data_file("online_shoppers/online_shoppers_intention.csv"))
        positive = frame.pop("Revenue")
    elif name == "german":
        frame = pd.read_csv(data_file("german_credit/german.data"), sep=" ", header=None).add_prefix("x")
        positive = frame.pop("x20") == 2
    else:
        frame = pd.read_csv(data_file("magic/magic04.data"), header=None).add_prefix("x")
        positive = frame.pop("x10") == "g"
    return frame.assign(y=positive.astype(int)).reset_index(drop=True)


def hotel(seed):
    """Return 40,000 bookings by arrival, without the columns that leak or that spell out the date."""
    frame = pd.read_csv(data_file("hotel_bookings/hotel_bookings.csv.zip")).sample(40_000, random_state=seed)
    parts = frame[["arrival_date_year", "arrival_date_month", "arrival_date_day_of_month"]].astype(str)
    arrival = pd.to_datetime(parts.agg(" ".join, axis=1), format="%Y %B %d")
    unknown = [name for name in frame if name.startswith(("arrival_date", "reservation_status", "assigned_room"))]
    frame = frame.drop(columns=unknown).rename(columns={"is_canceled": "y"}).assign(t=arrival)
    return frame.sort_values("t", kind="stable", ignore_index=True)


def retail(seed):
    """Return the fortnightly snapshots of a seed's half of the shop's customers. The newest have no label yet."""
    frame = pd.read_csv(data_file("online_retail/snapshots.csv.gz"), parse_dates=["date"])
    customers = frame["customer"].drop_duplicates().sample(frac=0.5, random_state=seed)
    frame = frame[frame["customer"].isin(customers)].rename(columns={"date": "t", "lapsed": "y"})
    return frame.sort_values("t", kind="stable", ignore_index=True)


def flights(seed):
    """Return 40,000 flights that took off, with what is known beforehand. A positive arrives over 15 minutes late."""
    frame = pd.read_csv(data_file("flights/flights.csv.zip")).dropna(subset="arr_delay")
    frame = frame.sample(40_000, random_state=seed)
    planned = frame[["sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance"]]
    time = pd.to_datetime(frame["time_hour"], utc=True).dt.tz_convert("America/New_York").dt.tz_localize(None)
    frame = planned.assign(weekday=time.dt.weekday, t=time, y=(frame["arr_delay"] > 15).astype(int))
    return frame.sort_values("t", kind="stable", ignore_index=True)


def in_time(name, seed):
    """Return one of the `STREAMS`, in the order of its time column `t`."""
    if name == "bank":
        return load(name).rename_axis("t").reset_index()
    return (
        stream(name, 20_000, seed)
        if name in DRIFTS
        else {"hotel": hotel, "retail": retail, "flights": flights}[name](seed)
    )


def retrain(frame, champion=None, *, runtime=None, population=None, **settings):
    """Run the pipeline. `champion` is an earlier result, whose candidate is taken as the champion."""
    # Some benchmarks need only the tables, and must not wait for the pipeline's libraries.
    from churngate.pipeline import retrain as pipeline

    release = champion and champion.numbered((champion.verdict.judged_against or 0) + 1)
    return pipeline.retrain(frame, Settings(**settings), release, runtime and runtime.get(), population)


class SharedFits:
    """Lets retrains that differ only in their policy make each fit once."""

    def __init__(self):
        self.fits = {}

    def get(self):
        from churngate.pipeline.runtime import Runtime
        from churngate.training.fits import submit_locally

        def submit(*arguments):
            return self.fits.setdefault(joblib.hash(arguments), cache(submit_locally(*arguments)))

        runtime = Runtime()
        runtime.fits = lambda: nullcontext(submit)
        return runtime


def moved(policy, old, new):
    """Return what one of the `POLICIES` has a budget on: a list's turnover, or else the share of rows that flip."""
    return (
        (new.decision > old.decision).sum() / old.decision.sum() if "list" in policy else new.differs_from(old).mean()
    )


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--json", action="store_true", help="print JSON instead of tables")
    return arguments


def each(function, cases):
    """Call a function with each case's arguments, one process to a core, and return the results in order."""
    return joblib.Parallel(n_jobs=-1, verbose=10)(joblib.delayed(function)(*case) for case in cases)


def by_side(held, key):
    """Compare held rows' probabilities with their labels, on each side of the threshold: by `key`, and for all."""
    sides = pd.concat([held, held.assign(**{key: "all"})]).groupby([key, "held as yes"])
    return sides.agg(rows=("y", "size"), predicted=("p", "mean"), observed=("y", "mean")).reset_index()


def show(tables, as_json):
    """Print named DataFrames."""
    if as_json:
        print(json.dumps({name: json.loads(t.to_json(orient="records")) for name, t in tables.items()}))
        return
    for name, table in tables.items():
        print(f"\n{name}\n{table.to_string(index=False, float_format=lambda value: f'{value:.4f}')}")


def shuffled(name, seed):
    """Return a table in a seed's order, with ids that give each seed splits of its own."""
    frame = load(name).sample(frac=1, random_state=seed, ignore_index=True)
    return frame.assign(id=[f"{seed}-{number}" for number in range(len(frame))])
