"""The settings: one frozen model behind the flags, `churngate.toml` and the Prefect forms."""

import hashlib
import json
import re
from dataclasses import fields
from itertools import pairwise
from typing import Annotated, Literal, Self, TypeVar, get_args
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from churngate.config.hyperparameters import Forest, LightGBM, Linear, Network, Trees, XGBoost
from churngate.config.reading import Reading
from churngate.config.strict import Share, Text, Texts, as_list, by_commas
from churngate.config.urls import holds_password, is_database, is_store, public_url
from churngate.errors import SettingsError, shorten

T = TypeVar("T")

ModelKind = Literal["trees", "linear", "forest", "network", "lightgbm", "xgboost"]
KINDS: tuple[str, ...] = get_args(ModelKind)
Method = Literal["auto", "standalone", "hold", "baseline"]
CalibrationMethod = Literal["auto", "none", "logistic", "beta", "spline", "isotonic", "bayes"]

# The key that holds each flow's schedule, and all the keys that only `churngate up` and `serve` read.
CRON_KEYS = {"retrain": "cron", "monitor": "monitor_cron", "score": "score_cron"}
SCHEDULED_FILES = ("monitor_data", "score_data", "score_output")
UP_KEYS = (
    *CRON_KEYS.values(), *SCHEDULED_FILES, "timezone", "retrain_on_breach", "prefect_port", "mlflow_port", "serve",
    "serve_port", "max_request_mb",
)  # fmt: skip

# The data's fingerprint already covers the choice of columns; a challenger and a population count by their content.
_OUTSIDE_DIGEST = (
    "data", "target", "positive", "name", "id", "time", "drop", "keep", "categorical", "suite", "redraft", "scheduler",
    "population", "champion_scores", "max_drift", "retarget", "catch_up", "weight", "challenger", "unseen", "dry_run",
    "sign_off", "change_policy", "accept", *UP_KEYS,
)  # fmt: skip

TABLE_KEYS = ("data", "population")
_MOST_EDGES = 50
_CONFLICTS = {
    **dict.fromkeys(("bands", "threshold", "offer_cost"), "each says how to decide, so give one of them"),
    **dict.fromkeys(("weight", "prior"), "a list counts rows, so the table must hold them as they come"),
    "max_turnover": "bands have no list, so use max_churn",
}


def _model_name(name: str) -> str:
    if name not in KINDS and not re.fullmatch(r"(.+\.py|[\w.]+):[\w.]+", name):
        raise ValueError(
            f'should be {", ".join(KINDS)}, or your own as FILE.py:NAME or MODULE:NAME (got "{shorten(name)}")'
        )
    return name


def _finding_name(name: str) -> str:
    if not re.fullmatch(r".+:[A-Za-z]+", name):
        raise ValueError(f'should be COLUMN:SIGN, as the refusal\'s hint spells it (got "{shorten(name)}")')
    return name


ModelName = Annotated[str, AfterValidator(_model_name)]
FindingName = Annotated[str, AfterValidator(_finding_name)]


class Settings(Reading):
    """Everything that one project's runs can be told."""

    data: str | None = Field(
        None, description="The table: a file or a Parquet folder, here or at s3://, or a database URL."
    )
    target: Text | None = Field(None, description="The column to predict.")
    positive: Text | None = Field(
        None, description="The label that counts as positive. Inferred for 0/1, true/false and yes/no."
    )
    name: Text | None = Field(None, description="Name in the model registry. Default: the target's name.")
    id: Text | None = Field(None, description="Column that identifies a row; it keeps the row in one split.")
    time: Text | None = Field(None, description="Column that orders the rows in time: the newest ones judge.")
    label_delay: Text | None = Field(
        None, description="How long an outcome takes, as in 90d, 12w or 36h; younger rows count as unlabelled."
    )
    weight: Text | None = Field(None, description="Column that says how many rows each row counts as.")
    drop: Texts = Field((), description="A column to leave out.")
    keep: Texts = Field((), description="A column to use although it looks like an id, free text or a leak.")
    categorical: Texts = Field((), description="A column to read as categories, whatever it holds.")
    suite: str | None = Field(None, description="Suite file. Default: expectations/NAME.json, if it exists.")
    accept: Annotated[tuple[FindingName, ...], BeforeValidator(as_list)] = Field(
        (), description="A finding about the table that is no fault, as its refusal names it. It then only warns."
    )
    redraft: bool = Field(
        False, description="Accept this table as the new normal: skip the champion's suite and the search for damage."
    )
    retarget: bool = Field(
        False, description="Let a model of another target, or of a renamed one, replace the champion."
    )

    model: ModelName = Field(
        "trees",
        description=f"The kind of model: {', '.join(KINDS)}; or your own as FILE.py:NAME or MODULE:NAME, which is run.",
    )
    compare: Annotated[tuple[ModelName, ...], BeforeValidator(as_list)] = Field(
        (), description="Another kind to train; the best on held-out folds is used."
    )
    challenger: str | None = Field(
        None, description="Gate this instead of training: an MLflow URI or folder, whose code is run, or column:NAME."
    )
    unseen: Text | None = Field(None, description="Column that marks the rows that `challenger` was not trained on.")
    calibration: CalibrationMethod = Field("auto", description="The calibrator; `auto` cross-validates.")
    bayes_edges: int = Field(15, ge=3, le=1000, description="Histogram edges of the `bayes` calibrator.")
    prior: Share | None = Field(None, gt=0, lt=1, description="Real positive rate of a table sampled by class.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the fits. The splits do not depend on it.")
    refit: bool = Field(True, description="With `time`, fit the judged recipe again on every row, and serve that.")
    scheduler: str | None = Field(None, description="Address of a Dask scheduler to fit and score on.")

    method: Method = Field("auto", description="How to meet the budget; `baseline` gates the plain retrain.")
    max_churn: Share = Field(
        0.025, ge=0, le=1, description="The budget: the share of decisions that may flip, as 2% or 0.02."
    )
    max_turnover: Share | None = Field(
        None, ge=0, description="Limit on the share of the yes-list that changes. Default with `top`: 10%."
    )
    population: str | None = Field(None, description="Unlabelled rows that will be scored; churn is counted on them.")
    pin: bool = Field(
        False, description="Move a held row's probability to the threshold, for a consumer that ignores `decision`."
    )
    catch_up: bool = Field(
        False, description="With no new data, spend another budget on the champion's held decisions."
    )
    champion_scores: Text | None = Field(None, description="Column of logged scores to stand in for the champion.")

    threshold: Share | None = Field(
        None, gt=0, lt=1, description="A probability from here up is a yes, unless the row is held. Default: 0.5."
    )
    top: Text | None = Field(None, description="Act on a list instead: the top so many rows, as in 500 or 5%.")
    bands: Annotated[tuple[Share, ...], BeforeValidator(by_commas)] = Field(
        (), description="Act by bands of risk instead: their rising edges, separated by commas, as in 0.1,0.3."
    )
    band_names: Annotated[tuple[Text, ...], BeforeValidator(by_commas)] = Field(
        (), description="A name for each band, from the lowest up, separated by commas."
    )
    change_policy: bool = Field(
        False, description="Let the threshold, list or bands differ from the champion's, outside the budget."
    )
    value: Text | None = Field(None, description="What a row is worth: a column, or a multiple as in 12*monthly.")
    offer_cost: Text | None = Field(None, description="What acting costs: a number, a column or a multiple.")
    offer_success: Share = Field(1.0, gt=0, le=1, description="The share of offers that work.")

    max_calibration_error: Share | None = Field(
        None, gt=0, le=1, description="Limit on K. Default: 0.05, adapted to small tables and rare classes."
    )
    max_brier_loss: Share | None = Field(
        None, ge=0, le=1, description="Loss in Brier score that `quality` allows. Default: none, or with `time` noise."
    )
    max_negative_flips: Share | None = Field(
        None, ge=0, le=1, description="Limit on the share of rows whose right decision turns wrong."
    )
    max_ece: Share | None = Field(None, gt=0, le=1, description="Limit on the binned calibration error.")
    min_auc: Share | None = Field(None, gt=0, lt=1, description="Lower limit on the area under the ROC curve.")
    max_error: Share | None = Field(None, gt=0, le=1, description="Limit on the share of wrong decisions.")
    segment: Texts = Field((), description="A column by whose values to report churn and calibration.")
    gate_segments: bool = Field(False, description="Make every segment pass churn and calibration too.")
    max_segment_churn: Share | None = Field(
        None, ge=0, le=1, description="Churn limit within a segment. Default: twice the budget."
    )

    dry_run: bool = Field(False, description="Give the verdict and the report, and register nothing.")
    sign_off: bool = Field(False, description="Register a challenger that passes, and leave the alias for `approve`.")

    cron: str | None = Field(None, description="When `churngate up` retrains, as a cron line.")
    monitor_cron: str | None = Field(None, description="When `churngate up` monitors, as a cron line.")
    monitor_data: str | None = Field(None, description="The fresh rows that a scheduled `monitor` reads.")
    score_cron: str | None = Field(None, description="When `churngate up` scores, as a cron line.")
    score_data: str | None = Field(None, description="The table that a scheduled `score` reads.")
    score_output: str | None = Field(None, description="The file that a scheduled `score` writes, or replaces.")
    timezone: str = Field("UTC", description="Time zone of the cron lines, such as Europe/Paris.")
    max_drift: float = Field(0.25, gt=0, description="Population stability index that `monitor` tolerates.")
    retrain_on_breach: bool = Field(True, description="Under `churngate up`, retrain when `monitor` finds a breach.")
    prefect_port: int = Field(4200, ge=1, le=65535, description="Port of the Prefect server that `up` starts.")
    mlflow_port: int = Field(5000, ge=1, le=65535, description="Port of the MLflow server that `up` starts.")
    serve: bool = Field(True, description="Under `churngate up`, answer for the champion over HTTP.")
    serve_port: int = Field(8400, ge=1, le=65535, description="Port of the model server that `up` starts.")
    max_request_mb: float = Field(16.0, gt=0, le=2000, description="The largest request to the model server, in MB.")

    trees: Trees = Field(default_factory=Trees)
    linear: Linear = Field(default_factory=Linear)
    forest: Forest = Field(default_factory=Forest)
    network: Network = Field(default_factory=Network)
    lightgbm: LightGBM = Field(default_factory=LightGBM)
    xgboost: XGBoost = Field(default_factory=XGBoost)

    @field_validator("data", "population", "suite", "scheduler", "challenger", *SCHEDULED_FILES, mode="before")
    @classmethod
    def _no_password(cls, source: object, field: ValidationInfo) -> object:
        if source is None:
            return None
        text = str(source)
        is_query = field.field_name in TABLE_KEYS and is_database(text)
        if holds_password(text) and not is_store(text):
            raise ValueError("a URL must not hold a password; put it in CHURNGATE_DB_PASSWORD")
        if not is_query and public_url(text) != text:
            raise ValueError("an address must not hold a password, a key or options; put them in the environment")
        return text if hasattr(source, "__fspath__") else source

    @field_serializer(*TABLE_KEYS, when_used="json-unless-none")
    def _no_secret_option(self, source: str) -> str:
        """Whatever stores the settings takes them as JSON: MLflow, Prefect and `churngate.toml`."""
        return public_url(source)

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
            raise ValueError("must be 1 to 100 letters, digits, dots, hyphens or underscores")
        return name

    @field_validator("label_delay")
    @classmethod
    def _valid_delay(cls, delay: str | None) -> str | None:
        if delay is not None and not re.fullmatch(r"\d+(\.\d+)? ?[hdw]?", delay):
            raise ValueError(f'"{delay}" is not a delay; write hours, days or weeks, as in 36h, 90d or 12w')
        return delay

    @field_validator("top")
    @classmethod
    def _valid_top(cls, top: str | None) -> str | None:
        if top is None:
            return None
        size = top.replace(" ", "")
        is_share = re.fullmatch(r"(\d*\.)?\d+%", size, re.ASCII) and 0 < float(size[:-1]) < 100
        if not (is_share or re.fullmatch(r"[1-9]\d{0,11}", size, re.ASCII)):
            raise ValueError(
                f'"{shorten(top)}" is not the size of a list; write a count such as 500, or a share such as 5%'
            )
        return size

    @field_validator("bands")
    @classmethod
    def _rising_edges(cls, edges: tuple[float, ...]) -> tuple[float, ...]:
        if not all(low < high for low, high in pairwise([0, *edges, 1])) or len(edges) > _MOST_EDGES:
            raise ValueError(
                f"needs up to {_MOST_EDGES} edges that rise, between 0 and 1, as in 0.05,0.1,0.5; "
                f"got {shorten(','.join(f'{edge:g}' for edge in edges))}"
            )
        return edges

    @field_validator("monitor_data", "score_data", "score_output")
    @classmethod
    def _no_database(cls, source: str | None) -> str | None:
        if source and is_database(source):
            raise ValueError("must be a file or an s3:// address, since `query` is the training table's")
        return source

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f'"{zone}" is not a time zone; write one like Europe/Paris')
        return zone

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.offer_cost is not None and self.value is None:
            raise ValueError("offer_cost needs value, since the threshold is cost / (value x success)")
        if self.offer_cost is not None and self.threshold is not None:
            raise ValueError("threshold and offer_cost both set the threshold; give one of them")
        if self.gate_segments and not self.segment:
            raise ValueError("gate_segments needs segment")
        if self.champion_scores and self.method == "hold":
            raise ValueError("method hold must run the champion, so it cannot use champion_scores")
        if self.unseen and not self.challenger:
            raise ValueError("unseen needs challenger")
        if self.challenger and (self.compare or self.method == "standalone"):
            raise ValueError("a challenger is not trained, so it cannot go with compare or method standalone")
        if self.monitor_cron and not self.monitor_data:
            raise ValueError("monitor_cron needs monitor_data")
        if self.score_cron and not (self.score_data and self.score_output):
            raise ValueError("score_cron needs score_data and score_output")
        if both := set(self.drop) & set(self.keep):
            raise ValueError(f'"{min(both)}" is in both drop and keep')
        return self

    @model_validator(mode="after")
    def _one_policy(self) -> Self:
        conflicts = {
            "top": ("bands", "threshold", "weight", "prior") if self.top else (),
            "bands": ("offer_cost", "max_turnover") if self.bands else (),
        }
        for key, others in conflicts.items():
            for other in others:
                if getattr(self, other) != Settings.model_fields[other].default:
                    raise ValueError(f"{key} cannot go with {other}: {_CONFLICTS[other]}")
        if self.bands and self.threshold not in (None, *self.bands):
            raise ValueError("with bands, threshold must be one of their edges: the bands from it up are a yes")
        if (names := self.band_names) and not (len(names) == len(set(names) - {""}) == len(self.bands) + 1 > 1):
            raise ValueError("band_names needs bands, and a different name for each band: one more than the edges")
        return self

    def require(self, key: Literal["data", "target"]) -> str:
        """Return a setting without which a command cannot go on."""
        if value := getattr(self, key):
            return value
        flag = "give the table's path" if key == "data" else "add --target COL"
        raise SettingsError(f"no {key} is set", f"{flag}, or set `{key}` in churngate.toml")

    def select(self, options: type[T]) -> T:
        """Return the few settings that a step uses, as the dataclass whose fields have their names."""
        return options(**{field.name: getattr(self, field.name) for field in fields(options)})  # type: ignore[arg-type]

    def digest(self, *leave_out: str) -> str:
        """Return a digest of the settings that shape the model and its gate."""
        ignored = {*Reading.model_fields, *_OUTSIDE_DIGEST, *self._unused(), *leave_out}
        values = self.model_dump(mode="json", exclude=ignored, exclude_defaults=True)
        # Stored digests leave out what was then the default, so these two are written against those defaults.
        for key, stored_default, used in (("pin", True, self.pin), ("threshold", 0.5, self.threshold or 0.5)):
            values.pop(key, None)
            if key not in ignored and used != stored_default:
                values[key] = used
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    def _unused(self) -> set[str]:
        """Return the settings that the others leave with no effect on the model or its gate."""
        trained = () if self.challenger else (self.model, *self.compare)
        is_used = {kind: kind in trained for kind in KINDS} | {
            "model": not self.challenger,
            "refit": not self.challenger,
            "bayes_edges": self.calibration == "bayes",
            "pin": not (self.top or self.bands),
            "offer_success": self.value is not None,
            "max_segment_churn": bool(self.segment),
        }
        return {key for key, used in is_used.items() if not used}

    @property
    def model_name(self) -> str:
        """The registry name: the one given, or else the target's."""
        if not (self.name or self.target):
            raise SettingsError("no model is named", "add --name NAME")
        return self.name or re.sub(r"[^a-z0-9]+", "-", (self.target or "").lower()).strip("-")[:100] or "model"
