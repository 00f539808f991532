"""The settings: one frozen model behind the flags, `churngate.toml` and the Prefect forms."""

import codecs
import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from churngate.errors import SettingsError, nearest

ModelKind = Literal["trees", "linear", "forest", "network"]
Method = Literal["auto", "standalone", "hold", "baseline"]
CalibrationMethod = Literal["auto", "none", "logistic", "beta", "spline", "isotonic", "bayes"]

# The choice of columns is not in the digest because the data's fingerprint already covers it.
_OUTSIDE_DIGEST = (
    "data", "target", "positive", "name", "id", "time", "drop", "keep", "categorical", "suite", "redraft", "scheduler",
    "population", "champion_scores", "cron", "timezone", "max_drift", "retrain_on_breach", "prefect_port",
    "mlflow_port",
)  # fmt: skip


def holds_password(source: str) -> bool:
    """Tell whether a URL has a password in it."""
    return bool(re.search(r"://[^/@:]*:.*@|://.*[?&;](password|passwd|pwd)\b", source, re.IGNORECASE))


def _as_text(value: object) -> object:
    # `positive = 1` and `positive = true` are how people write labels in TOML.
    return str(value) if isinstance(value, int | float) else value


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Strict(BaseModel):
    """A frozen model that refuses an unknown key and names the nearest right one."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                match = nearest(str(key), cls.model_fields)
                raise ValueError(f'unknown key "{key}"' + (f'; did you mean "{match}"?' if match else ""))
        return values


class Trees(Strict):
    """Histogram gradient boosting."""

    max_iter: int = Field(300, ge=1, description="Most trees; boosting stops when held-back rows stop gaining.")
    learning_rate: float = Field(0.1, gt=0, description="Weight of each tree.")
    max_leaf_nodes: int = Field(16, ge=2, description="Most leaves in a tree.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(20, ge=1, description="Fewest rows in a leaf.")
    l2_regularization: float = Field(5.0, ge=0, description="Penalty on leaf values.")


class Linear(Strict):
    """Logistic regression."""

    C: float = Field(1.0, gt=0, description="Inverse strength of the L2 penalty.")
    max_iter: int = Field(300, ge=1, description="Most solver steps.")


class Forest(Strict):
    """A random forest."""

    n_estimators: int = Field(100, ge=1, description="Number of trees.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(5, ge=1, description="Fewest rows in a leaf.")


class Network(Strict):
    """A neural network with one hidden layer."""

    hidden_units: int = Field(10, ge=1, description="ReLU units in the hidden layer.")
    alpha: float = Field(10.0, ge=0, description="Strength of the L2 penalty.")
    max_iter: int = Field(150, ge=1, description="Most solver steps.")


class Reading(Strict):
    """How to read a table, where the file cannot say."""

    query: str | None = Field(None, description="SQL to run, when the data is a database URL.")
    sheet: Text | None = Field(None, description="Name of the Excel sheet to read.")
    separator: str | None = Field(None, description="One character, `tab` or `space`. Default: detected.")
    encoding: str = Field("utf-8", description="Text encoding of the file, such as cp1252 or utf-16.")
    columns: Texts = Field((), description="Column names, separated by commas, for a file with no header.")
    skip_rows: int | None = Field(None, ge=0, description="Lines above the header. Default: detected.")
    skip_footer: int | None = Field(None, ge=0, description="Rows to leave off the end, such as a total.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark. Default: a point.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(None, description="The thousands separator.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="How to read 01/02/2024.")
    missing: Texts = Field((), description="A further text that marks a missing value.")

    @field_validator("columns")
    @classmethod
    def _split_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name.strip() for name in names[0].split(",")) if len(names) == 1 else names

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError("must be one ASCII character, `tab` or `space`")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f'"{encoding}" is not a text encoding; try cp1252 or utf-16') from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different marks")
        return self


class Settings(Reading):
    """Everything that one project's runs can be told."""

    data: str | None = Field(None, description="The table: a file, a Parquet folder or a database URL.")
    target: Text | None = Field(None, description="The column to predict.")
    positive: Text | None = Field(
        None, description="The label that counts as positive. Inferred for 0/1, true/false and yes/no."
    )
    name: Text | None = Field(None, description="Name in the model registry. Default: the target's name.")
    id: Text | None = Field(None, description="Column that identifies a row; it keeps the row in one split.")
    time: Text | None = Field(None, description="Column to split by: oldest rows train, newest rows gate.")
    drop: Texts = Field((), description="A column to leave out.")
    keep: Texts = Field((), description="A column to use although it looks like an id, free text or a leak.")
    categorical: Texts = Field((), description="A column to read as categories, whatever it holds.")
    suite: str | None = Field(None, description="Suite file. Default: expectations/NAME.json, if it exists.")
    redraft: bool = Field(False, description="Accept this table as the new normal: skip the champion's suite.")

    model: ModelKind = Field("trees", description="The kind of model.")
    compare: Annotated[tuple[ModelKind, ...], BeforeValidator(_as_list)] = Field(
        (), description="Another kind to train; the best on the calibration split is used."
    )
    calibration: CalibrationMethod = Field("auto", description="The calibrator; `auto` cross-validates.")
    bayes_edges: int = Field(15, ge=3, le=1000, description="Histogram edges of the `bayes` calibrator.")
    prior: float | None = Field(None, gt=0, lt=1, description="Real positive rate of a table sampled by class.")
    seed: int = Field(0, ge=0, lt=2**32, description="Seed of the fits. The splits do not depend on it.")
    scheduler: str | None = Field(None, description="Address of a Dask scheduler to fit and score on.")

    method: Method = Field("auto", description="How to meet the budget; `baseline` gates the plain retrain.")
    max_churn: float = Field(0.025, ge=0, le=1, description="The budget: the share of decisions that may flip.")
    population: str | None = Field(None, description="Unlabelled rows on which the budget must hold too.")
    champion_scores: Text | None = Field(None, description="Column of logged scores to stand in for the champion.")

    threshold: float = Field(0.5, gt=0, lt=1, description="The decision is probability >= threshold.")
    value: Text | None = Field(None, description="What a row is worth: a column, or a multiple as in 12*monthly.")
    offer_cost: Text | None = Field(None, description="What acting costs: a number, a column or a multiple.")
    offer_success: float = Field(1.0, gt=0, le=1, description="The share of offers that work.")

    max_calibration_error: float | None = Field(
        None, gt=0, le=1, description="Limit on K. Default: 0.05, adapted to small tables and rare classes."
    )
    max_brier_loss: float = Field(0.0, ge=0, le=1, description="Loss in Brier score that `quality` allows.")
    max_negative_flips: float | None = Field(None, ge=0, le=1, description="Limit on right decisions made wrong.")
    max_ece: float | None = Field(None, gt=0, le=1, description="Limit on the binned calibration error.")
    min_auc: float | None = Field(None, gt=0, lt=1, description="Lower limit on the area under the ROC curve.")
    max_error: float | None = Field(None, gt=0, le=1, description="Limit on the share of wrong decisions.")
    segment: Texts = Field((), description="A column by whose values to report churn and calibration.")
    gate_segments: bool = Field(False, description="Make every segment pass churn and calibration too.")
    max_segment_churn: float | None = Field(
        None, ge=0, le=1, description="Churn limit within a segment. Default: twice the budget."
    )

    cron: str | None = Field(None, description="When `churngate up` retrains, as a cron line.")
    timezone: str = Field("UTC", description="Time zone of the cron line, such as Europe/Paris.")
    max_drift: float = Field(0.25, gt=0, description="Population stability index that `monitor` tolerates.")
    retrain_on_breach: bool = Field(True, description="Under `churngate up`, retrain when `monitor` finds a breach.")
    prefect_port: int = Field(4200, ge=1, le=65535, description="Port of the Prefect server that `up` starts.")
    mlflow_port: int = Field(5000, ge=1, le=65535, description="Port of the MLflow server that `up` starts.")

    trees: Trees = Field(default_factory=Trees)
    linear: Linear = Field(default_factory=Linear)
    forest: Forest = Field(default_factory=Forest)
    network: Network = Field(default_factory=Network)

    @field_validator("data", "population", "suite", "scheduler", mode="before")
    @classmethod
    def _no_password(cls, source: object) -> object:
        if source is None:
            return None
        if holds_password(str(source)):
            raise ValueError("a URL must not hold a password; put it in CHURNGATE_DB_PASSWORD")
        return str(source) if hasattr(source, "__fspath__") else source

    @field_validator("name")
    @classmethod
    def _plain_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
            raise ValueError("must be 1 to 100 letters, digits, dots, hyphens or underscores")
        return name

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, cron: str | None) -> str | None:
        if cron:
            from cronsim import CronSim, CronSimError

            try:
                CronSim(cron, datetime.now(UTC))
            except CronSimError as error:
                raise ValueError(f'"{cron}" is not a cron line ({error}); Mondays at 6 is "0 6 * * 1"') from None
        return cron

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
        if self.offer_cost is not None and self.threshold != 0.5:
            raise ValueError("threshold and offer_cost both set the threshold; give one of them")
        if self.gate_segments and not self.segment:
            raise ValueError("gate_segments needs segment")
        if self.champion_scores and self.method == "hold":
            raise ValueError("method hold must run the champion, so it cannot use champion_scores")
        if both := set(self.drop) & set(self.keep):
            raise ValueError(f'"{min(both)}" is in both drop and keep')
        return self

    def require(self, key: Literal["data", "target"]) -> str:
        """Return a setting without which a command cannot go on."""
        if value := getattr(self, key):
            return value
        flag = "give the table's path" if key == "data" else "add --target COL"
        raise SettingsError(f"no {key} is set", f"{flag}, or set `{key}` in churngate.toml")

    def digest(self) -> str:
        """Return a digest of the settings that shape the model and its gate."""
        values = self.model_dump(mode="json", exclude={*Reading.model_fields, *_OUTSIDE_DIGEST}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def model_name(self) -> str:
        """The registry name: the one given, or else the target's."""
        if not (self.name or self.target):
            raise SettingsError("no model is named", "add --name NAME")
        return self.name or re.sub(r"[^a-z0-9]+", "-", (self.target or "").lower()).strip("-")[:100] or "model"
