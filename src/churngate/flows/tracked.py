"""Tie a Prefect run to an MLflow run, and close both for runs that died."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from prefect import get_client, get_run_logger
from prefect.artifacts import create_link_artifact
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from churngate.config import Settings
from churngate.config.environment import home, prefect_ui
from churngate.progress import heard_by, running
from churngate.tasks.step import step
from churngate.tracking.client import connect
from churngate.tracking.moves import current_user
from churngate.tracking.reports import settle_drafts
from churngate.tracking.runs import FLOW_RUN_TAG, Run


@contextmanager
def alive() -> Iterator[None]:
    """Mark this flow run as alive with a file lock, which the system drops if the process dies.

    Between its tasks, the heartbeat goes to its own log.
    """
    close_dead_flow_runs()
    marker = home(create=True) / "running" / str(flow_run.id)
    lock = marker.with_suffix(".lock")
    with FileLock(lock), heard_by(get_run_logger().log), running(str(flow_run.flow_name)):
        marker.touch()
        yield
        # After an error the marker stays, since the run may be unable to report how it ended.
        marker.unlink(missing_ok=True)
    lock.unlink(missing_ok=True)


@contextmanager
def tracked(settings: Settings, title: str) -> Iterator[Run]:
    """Run the body as an MLflow run."""
    with alive():
        run = open_run(settings, title)
        try:
            yield run
        except BaseException as error:
            # If MLflow is what failed, the next run closes this one.
            with suppress(MlflowException):
                run.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        close_run(run)


@step
def close_run(run: Run) -> None:
    """Mark the MLflow run finished, or failed where its data was invalid."""
    invalid = run.client.get_run(run.id).data.tags.get("outcome") == "invalid_data"
    run.end("FAILED" if invalid else "FINISHED")


@step
def open_run(settings: Settings, title: str) -> Run:
    """Start the MLflow run, and link the two runs to each other."""
    client, url = connect(), f"{prefect_ui(settings.prefect_port)}/runs/flow-run/{flow_run.id}"
    tags = {
        FLOW_RUN_TAG: str(flow_run.id),
        "prefect.url": url,
        "mlflow.user": current_user(),
        "mlflow.note.content": f"[The run in Prefect]({url})",
    }
    run = Run.start(client, settings, title, tags)
    close_dead_mlflow_runs(client, run.experiment_id)
    run.log_settings(settings)
    create_link_artifact(run.url, "The run in MLflow", key="churngate-mlflow-run", description="MLflow")
    return run


def close_dead_flow_runs() -> None:
    """Mark as crashed each of this home's flow runs whose process is gone."""
    for marker in home().glob("running/*"):
        lock = marker.with_suffix(".lock")
        if marker == lock:
            continue
        # A run that this Prefect server does not know is left for the one that does.
        with (
            suppress(Timeout, ObjectNotFound),
            FileLock(lock, timeout=0),
            get_client(sync_client=True) as client,
        ):
            state = client.read_flow_run(UUID(marker.name)).state
            if marker.exists() and not (state and state.is_final()):
                crashed: Any = Crashed(message="Its process died.")
                client.set_flow_run_state(marker.name, crashed, force=True)
                _close_task_runs(client, UUID(marker.name), crashed)
            marker.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def close_dead_mlflow_runs(client: MlflowClient, experiment_id: str) -> None:
    """Mark as killed each MLflow run that is still open although its flow run has ended, and finish its report."""
    with get_client(sync_client=True) as prefect:
        for run in client.search_runs([experiment_id], "attributes.status = 'RUNNING'"):
            with suppress(KeyError, ObjectNotFound):
                state = prefect.read_flow_run(UUID(run.data.tags[FLOW_RUN_TAG])).state
                # A run that ended well did so after it closed its MLflow run, so that is looked at again.
                if state and state.is_final() and client.get_run(run.info.run_id).info.status == "RUNNING":
                    Run(client, run.info.run_id, experiment_id, run.info.artifact_uri).end("KILLED")
    settle_drafts(client)


def _close_task_runs(client: Any, flow_run_id: UUID, crashed: Any) -> None:
    for task_run in client.read_task_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=[flow_run_id]))):
        if not (task_run.state and task_run.state.is_final()):
            client.set_task_run_state(task_run.id, crashed, force=True)
