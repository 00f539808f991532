"""The bare estimator: `bare.py fit TABLE MODEL HYPERPARAMETERS`, or `bare.py predict TABLE MODEL OUTPUT`."""

import json
import pickle
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier


def encoded(frame, names):
    return frame.assign(**{name: pd.Categorical(frame[name], values).codes for name, values in names.items()})


if __name__ == "__main__":
    command, table, file, last = sys.argv[1:]
    started = time.perf_counter()
    frame = pd.read_csv(table)
    ids, labels = frame.pop("id"), frame.pop("y")
    if command == "fit":
        names = {name: frame[name].dropna().unique() for name in frame.select_dtypes(exclude=["number", "bool"])}
        model = HistGradientBoostingClassifier(**json.loads(last), random_state=0).fit(encoded(frame, names), labels)
        print(time.perf_counter() - started)
        Path(file).write_bytes(pickle.dumps((model, names)))
    else:
        model, names = pickle.loads(Path(file).read_bytes())
        probability = model.predict_proba(encoded(frame, names))[:, 1]
        results = {"id": ids, "probability": probability, "decision": (probability >= 0.5).astype(int)}
        pd.DataFrame(results).to_csv(last, index=False)
