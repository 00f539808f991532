"""The settings for watching and serving a champion."""

from zoneinfo import available_timezones

from pydantic import field_validator

from churngate.config.strict import Group, setting
from churngate.config.urls import is_database

# The key that holds each flow's schedule.
CRON_KEYS = {"retrain": "cron", "monitor": "monitor_cron", "score": "score_cron", "audit": "audit_cron"}
SCHEDULED_FILES = ("monitor_data", "score_data", "score_output")


class MonitorSettings(Group):
    """What `monitor` tolerates."""

    heading, in_digest = "Monitoring", False

    max_drift: float = setting(0.25, "Population stability index that `monitor` tolerates.", gt=0)


class ServerSettings(Group):
    """What only `churngate up` and `serve` read."""

    heading, in_digest = "Schedules and servers", False

    cron: str | None = setting(None, "When `churngate up` retrains, as a cron line.")
    monitor_cron: str | None = setting(None, "When `churngate up` monitors, as a cron line.")
    monitor_data: str | None = setting(
        None, "The fresh rows that a scheduled `monitor` reads. Default: the ledger's newest.", "FILE"
    )
    score_cron: str | None = setting(
        None, "When `churngate up` scores, as a cron line.", needs=("score_data", "score_output")
    )
    score_data: str | None = setting(
        None, "The table that a scheduled `score` reads, and a retrain counts flips on.", "FILE"
    )
    score_output: str | None = setting(None, "The file that a scheduled `score` writes, or replaces.", "FILE")
    audit_cron: str | None = setting(None, "When `churngate up` audits the ledger against `data`, as a cron line.")
    timezone: str = setting("UTC", "Time zone of the cron lines, such as Europe/Paris.")
    retrain_on_breach: bool = setting(True, "Under `churngate up`, retrain when `monitor` finds a breach.")
    prefect_port: int = setting(4200, "Port of the Prefect server that `up` starts.", ge=1, le=65535)
    mlflow_port: int = setting(5000, "Port of the MLflow server that `up` starts.", ge=1, le=65535)
    serve: bool = setting(True, "Under `churngate up`, answer for the champion over HTTP.")
    serve_port: int = setting(8400, "Port of the model server that `up` starts.", ge=1, le=65535)
    max_request_mb: float = setting(16.0, "The largest request to the model server, in MB.", gt=0, le=2000)
    workers: int = setting(
        1, "Processes of the model server. Each loads the model, and uses about a core.", ge=1, le=256
    )

    @field_validator(*SCHEDULED_FILES)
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
