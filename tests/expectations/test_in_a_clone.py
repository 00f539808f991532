"""In a clone of churngate, the root's `expectations` is a link into the package."""

import json
import shutil
from pathlib import Path

import churngate.expectations
from churngate.expectations.suite import users_suite
from tests.support.project import SUBSCRIBERS, table


def test_init_writes_its_suite_outside_the_package_and_a_run_finds_it(project_without_prefect):
    project = project_without_prefect
    package = Path(shutil.copytree(Path(churngate.expectations.__file__).parent, "src/churngate/expectations"))
    Path("expectations").symlink_to(package)
    before = sorted(package.iterdir())
    assert project.command("init", project.file(table(500)), *SUBSCRIBERS).code == 0
    assert sorted(package.iterdir()) == before
    suite = Path("suites", f"{project.name}.json")
    assert users_suite(None, project.name) == (drafted := json.loads(suite.read_text()))

    suite.rename(package / suite.name)
    assert users_suite(None, project.name) == drafted
