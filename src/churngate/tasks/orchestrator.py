"""Prefect as the workflows' orchestrator: their steps become tasks, and what they show becomes artifacts."""

from collections.abc import Callable
from typing import Any

from prefect import task
from prefect.artifacts import create_link_artifact, create_markdown_artifact, create_table_artifact
from prefect.cache_policies import NO_CACHE

from churngate.pipeline.cluster.connection import Sealed
from churngate.tasks import events
from churngate.tasks.step import is_transient, step
from churngate.workflows.orchestrator import Orchestrator


@task(cache_policy=NO_CACHE, persist_result=False)
def _wait(result: Callable[[], Any]) -> Sealed:
    return Sealed(result())


class _Prefect(Orchestrator):
    step = staticmethod(step)
    retries = staticmethod(is_transient)
    announce = staticmethod(events.announce)
    is_unattended = staticmethod(events.is_unattended)
    breach_starts_retrain = staticmethod(events.breach_starts_retrain)

    def wait(self, name: str, result: Callable[[], Any]) -> Any:
        # The task only waits, in this process. On a worker, Prefect's clients would stay bound to the first server
        # that they met, and an embedded server ends with its run.
        return _wait.with_options(name=name)(result).value

    def show(self, title: str, content: str | list[dict[str, Any]]) -> None:
        create: Any = create_markdown_artifact if isinstance(content, str) else create_table_artifact
        create(content, key=f"churngate-{title.lower()}", description=title)

    def link(self, title: str, text: str, url: str) -> None:
        create_link_artifact(url, text, key=f"churngate-{title.lower()}", description=title)


PREFECT = _Prefect()
