"""Run a command line in a process of its own, which stops at chosen points until it is resumed or killed.

The points are `before STEP`, `after STEP` (its work is done, but not yet recorded), `retry STEP`, and, inside the
steps, `version created`, `before the alias` and `after the alias`.
"""

import gc
import json
import multiprocessing
import os
import pkgutil
import sys
import time
import uuid
from contextlib import contextmanager

from tests.servers.processes import PATIENCE, descendants, wait_until_gone

# A fork of a process that has done the imports starts in no time.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "churngate.flows.retrain",
        "churngate.flows.operations",
        "churngate.cli.commands",
        "churngate.expectations.validate",
        "matplotlib.backends.backend_agg",
        "mlflow.store.model_registry.sqlalchemy_store",
        "mlflow.store.tracking.sqlalchemy_store",
    ]
)


@contextmanager
def forked(function, arguments, log):
    """Run a command's entry point, named as `module:function`, in a process that need not repeat the imports."""
    process = _forks.Process(target=_call, args=(function, arguments, dict(os.environ), log), daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()


def _call(function, arguments, environment, log):
    _set_up_process(environment, log.parent, log, log)
    pkgutil.resolve_name(function)(arguments)


def _set_up_process(environment, folder, out, err):
    gc.freeze()
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, file in [(1, out), (2, err)]:
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)


class Driven:
    """A running command. `dawdle` is a wait before the alias is set, in which racers with no lock would overtake."""

    def __init__(self, arguments, folder, *, stops=(), environment=None, dawdle=0):
        self.output = folder / f"driven-{uuid.uuid4().hex}"
        self.pipe, theirs = _forks.Pipe()
        environment = os.environ | (environment or {})
        arguments = [str(argument) for argument in arguments]
        self.process = _forks.Process(
            target=_drive, args=(arguments, folder, environment, self.output, theirs, set(stops), dawdle), daemon=True
        )
        self.process.start()
        theirs.close()

    @property
    def err(self):
        return self.output.with_suffix(".err").read_text()

    @property
    def json(self):
        out = self.output.with_suffix(".out").read_text()
        assert out, self.err
        return json.loads(out)

    def reach(self, point):
        assert self.pipe.poll(PATIENCE), self.err
        try:
            assert self.pipe.recv() == point, self.err
        except EOFError:
            raise AssertionError(f"it ended without reaching {point}:\n{self.err}") from None
        return self

    def resume(self):
        self.pipe.send(None)
        return self

    def finish(self):
        """Return the exit code."""
        self.process.join(PATIENCE)
        assert self.process.exitcode is not None, self.err
        return self.process.exitcode

    def kill(self):
        """Send SIGKILL to the command alone, and return the processes that it had started, once they are gone."""
        started = descendants(self.process.pid)
        self.process.kill()
        self.process.join()
        wait_until_gone(started)
        return started


def _drive(arguments, folder, environment, output, pipe, stops, dawdle):
    from mlflow import MlflowClient
    from prefect import task_engine
    from prefect.context import TaskRunContext

    from churngate.cli.main import main

    _set_up_process(environment, folder, output.with_suffix(".out"), output.with_suffix(".err"))
    call, create, alias = (
        task_engine.call_with_parameters,
        MlflowClient.create_model_version,
        MlflowClient.set_registered_model_alias,
    )
    tried = set()

    def at(point):
        if point in stops:
            stops.remove(point)
            pipe.send(point)
            pipe.recv()

    def call_step(function, parameters):
        name = TaskRunContext.get().task.name
        at(f"{'retry' if name in tried else 'before'} {name}")
        tried.add(name)
        result = call(function, parameters)
        at(f"after {name}")
        return result

    def create_version(*args, **kwargs):
        version = create(*args, **kwargs)
        at("version created")
        return version

    def set_alias(client, name, which, version):
        if which == "champion":
            at("before the alias")
            time.sleep(dawdle)
        alias(client, name, which, version)
        if which == "champion":
            at("after the alias")

    task_engine.call_with_parameters = call_step
    MlflowClient.create_model_version = create_version
    MlflowClient.set_registered_model_alias = set_alias
    sys.exit(main(arguments))
