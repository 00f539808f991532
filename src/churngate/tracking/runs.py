"""One MLflow run, and what is logged to it."""

import json
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from churngate.config import Settings
from churngate.config.environment import mlflow_ui
from churngate.config.temporary import temporary_folder
from churngate.errors import SettingsError
from churngate.gating.segments import Segment
from churngate.gating.verdict import Verdict, to_json_value
from churngate.tracking.client import artifact_location
from churngate.training.stability.search import Trial
from churngate.training.tuning.outcome import Search, Tuning

FLOW_RUN_TAG = "prefect.flow_run_id"


@dataclass(frozen=True, repr=False)
class Run:
    """A run of the experiment that has the model's name."""

    client: MlflowClient
    id: str
    experiment_id: str
    artifact_uri: str
    ui: str = ""

    @classmethod
    def start(cls, client: MlflowClient, settings: Settings, title: str, tags: dict[str, str]) -> "Run":
        """Start a run, and the experiment if this is its first."""
        info = client.create_run(_experiment(client, settings.model_name), tags=tags, run_name=title).info
        return cls(client, info.run_id, info.experiment_id, info.artifact_uri, mlflow_ui(settings.mlflow_port))

    @property
    def url(self) -> str:
        """The run's page in the MLflow UI."""
        return f"{self.ui}/#/experiments/{self.experiment_id}/runs/{self.id}?workflowType=machine_learning"

    @property
    def model_uri(self) -> str:
        """Where the run's model is."""
        return f"{self.artifact_uri}/model"

    def log_settings(self, settings: Settings) -> None:
        """Log the settings whole as a file, and as parameters but for the hyperparameters, which may yet be tuned."""
        values = settings.model_dump(mode="json")
        self._log_params({key: one for key, one in values.items() if not isinstance(one, dict | None) and one != []})
        self.log_json("settings.json", values)

    def log_hyperparameters(self, settings: Settings, tunings: Sequence[Tuning], searches: Sequence[Search]) -> None:
        """Log those that were used as parameters, and each search's trials as a file and as steps of metrics."""
        used = {kind: getattr(settings, kind).model_dump(exclude_none=True) for kind in settings.built_in_kinds}
        used["best"] = next((one.hyperparameters for one in tunings if one.outcome == "own_search"), {})
        self._log_params({f"{kind}.{key}": value for kind, values in used.items() for key, value in values.items()})
        for search in searches:
            steps = [trial.hyperparameters | {"brier": trial.brier} for trial in search.trials]
            last = {"gain": search.tuning.gain, "standard_error": search.tuning.standard_error}
            prefix = f"tuning/{search.tuning.model}/"
            self.log_values(_under(prefix, last), [_under(prefix, step) for step in steps])
        if searches:
            self.log_json("tuning.json", {one.tuning.model: list(map(asdict, one.trials)) for one in searches})

    def _log_params(self, values: Mapping[str, object]) -> None:
        # A step of a user's pipeline may have any name, and MLflow takes few signs in a key.
        params = [Param(re.sub(r"[^\w.-]", "_", key)[:250], str(value)[:6000]) for key, value in values.items()]
        self.client.log_batch(self.id, params=params)

    def log_tags(self, tags: Mapping[str, object]) -> None:
        """Set tags."""
        self.client.log_batch(self.id, tags=[RunTag(key, str(value)) for key, value in tags.items()])

    def log_json(self, file: str, content: Any) -> None:
        """Log a value as a JSON file."""
        self.client.log_text(self.id, json.dumps(to_json_value(content), indent=2), file)

    def log_folder(self, folder: Path, under: str | None = None) -> None:
        """Log a folder's files."""
        self.client.log_artifacts(self.id, str(folder), under)

    def log_files(self, files: Mapping[str, bytes]) -> None:
        """Log files by name and content."""
        with temporary_folder() as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            self.log_folder(scratch)

    def log_values(self, values: Mapping[str, float], steps: Iterable[Mapping[str, float]] = (), at: int = 0) -> None:
        """Log metrics `at` one step, and others that take a value at each step."""
        now = int(time.time() * 1000)
        points = [(key, value, step) for step, some in [(at, values), *enumerate(steps)] for key, value in some.items()]
        self.client.log_batch(
            self.id,
            [Metric(key, float(value), now, step) for key, value, step in points if math.isfinite(value)],
        )

    def log_metrics(self, verdict: Verdict, trials: Iterable[Trial]) -> None:
        """Log each model's metrics, each check's figures, and the search step by step."""
        values = {
            f"{model}/{key}": value for model, metrics in verdict.metrics.items() for key, value in metrics.items()
        }
        values |= {f"flips/{key}": value for key, value in verdict.churn.items()}
        values |= {f"backlog/{key}": value for key, value in verdict.backlog.items()}
        values |= {f"{key}/{acting}": value for acting, money in verdict.profit.items() for key, value in money.items()}
        # A segment's check has the user's text in its name, which a metric's key would refuse.
        for check in (check for check in verdict.checks if not check.segment):
            values |= {f"check/{check.name}/{key}": getattr(check, key) for key in ("estimate", "bound", "limit")}
        values |= {key: value for key, value in verdict.metrics.get("challenger", {}).items() if "violation" in key}
        steps = [
            {
                "search/multiplier": t.strength,
                "search/churn": t.churn,
                "search/error": t.error,
                "search/brier": t.brier,
            }
            for t in trials
            if t.method != "hold"
        ]
        self.log_values(values, steps)
        self.log_segments(verdict.segments)

    def log_segments(self, segments: Sequence[Segment], prefix: str = "", at: int = 0) -> None:
        """Log the segments as a table, since a metric's key would refuse their names, and their lowest ratios."""
        if not segments:
            return
        table = pd.json_normalize([{k: v for k, v in asdict(one).items() if v is not None} for one in segments])
        self.client.log_table(self.id, table, "segments.json")
        lowest = table.loc[table["is_compared"], ["yes_ratio", "no_ratio"]].min()
        self.log_values({f"{prefix}segments/{key}": value for key, value in lowest.items()}, at=at)

    def end(self, status: str) -> None:
        """Mark the run FINISHED, FAILED or KILLED."""
        # MLflow prints links on stdout, which is for results only.
        with redirect_stdout(StringIO()):
            self.client.set_terminated(self.id, status)


def _under(prefix: str, values: Mapping[str, float | None]) -> dict[str, float]:
    return {prefix + key: value for key, value in values.items() if value is not None}


def _experiment(client: MlflowClient, name: str) -> str:
    if not (found := client.get_experiment_by_name(name)):
        try:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, artifact_location(client), tags)
        except MlflowException:
            # A racing run may have made it.
            if not (found := client.get_experiment_by_name(name)):
                raise
    if found.lifecycle_stage != "active":
        raise SettingsError(
            f'the MLflow experiment "{name}" has been deleted', "restore it in MLflow, or use another --name"
        )
    return found.experiment_id
