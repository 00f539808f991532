"""A record of any length is kept in tags that an MLflow 2 server takes."""

import json
from dataclasses import asdict

import pytest

from churngate.gating.result import CheckResult
from churngate.tracking.registry import Record


@pytest.mark.parametrize("count", [4, 30, 400])
def test_a_record_fits_and_reads_back(project_without_prefect, count):
    project = project_without_prefect
    checks = [asdict(CheckResult(f"check {n}", "fail", n / 7, n / 3, 1 / 9)) for n in range(count)]
    record = Record(gate="rejected", reason="Zürich fails. " * count, checks=checks, judged_against=3)
    registry = project.registry
    number = registry.register("0" * 32, str(project.folder), record)
    stored = registry.client.get_model_version(project.name, number)
    assert max(map(len, [*stored.tags.values(), stored.description])) <= 5000
    assert json.loads(stored.tags["churngate.record"])["gate"] == "rejected"
    assert registry.version(number).record == registry.versions()[0].record == record
