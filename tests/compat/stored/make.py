"""Write the fixtures of a new stored format: `python -m tests.compat.stored.make`. Old ones are never remade."""

from pathlib import Path

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.config.file import settings_text
from churngate.expectations.draft import draft
from churngate.expectations.suite import suite_text
from churngate.model import store
from tests.support.pipeline import retrain
from tests.support.project import table

SMALL = {"target": "left", "id": "subscriber", "trees": {"max_iter": 8}, "forest": {"n_estimators": 3, "max_depth": 4}}

if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{store.FORMAT}")
    folder.mkdir()
    frame = table(4000).assign(joined=pd.date_range("2015-01-01", periods=4000).strftime("%d/%m/%Y"))
    first = retrain(frame.head(1000), **SMALL, model="linear", calibration="none")
    second = retrain(frame.head(2000), first, **SMALL, calibration="beta", method="hold", max_churn=0.06)
    money = {"value": "12*monthly_charges", "offer_cost": "300", "prior": 0.3}
    models = {
        "linear": first.model,
        "trees": retrain(frame, **SMALL, calibration="spline", **money).model,
        "forest": retrain(frame, **SMALL, model="forest", calibration="isotonic").model,
        "network": retrain(frame, **SMALL, model="network", calibration="bayes", threshold=0.4).model,
        "standalone": retrain(frame, first, **SMALL, model="linear", method="standalone", max_churn=0.01).model,
        "hold": retrain(
            frame, second, **SMALL, model="linear", calibration="logistic", method="hold", max_churn=0.06, pin=False
        ).model,
    }
    for name, policy in {"list": {"top": "20%"}, "bands": {"bands": "0.2,0.5", "band_names": "A,B,C"}}.items():
        options = SMALL | policy | {"model": "linear", "max_churn": 0.05}
        models[name] = retrain(frame, retrain(frame.head(500), **options), **options).model
    models["lightgbm"] = retrain(frame, **SMALL, model="lightgbm", lightgbm={"n_estimators": 5}).model
    assert len(models["list"].links) == len(models["bands"].links) == 2
    assert models["standalone"].links[0].lean
    assert len(models["hold"].links) == 3
    rows = frame.tail(60).reset_index(drop=True)
    rows.loc[:4, ["plan", "usage_hours", "joined"]] = ["unseen", np.nan, None]
    rows.to_csv(folder / "rows.csv", index=False)
    for name, model in models.items():
        store.save(model, folder / name)
        model.predict(rows).to_csv(folder / name / "expected.csv", index=False)
    (folder / "suite.json").write_text(suite_text(draft(first.dataset)))
    (folder / "churngate.toml").write_text(settings_text(Settings(**SMALL, **money, data="rows.csv", cron="0 6 * * 1")))
