"""A disk that fills: a small one, in memory, that only this test's processes see."""

import subprocess

import pytest

from tests.servers.processes import PATIENCE, with_scripts
from tests.servers.truths import ROWS, easy
from tests.support.project import SUBSCRIBERS, table

pytestmark = pytest.mark.exhaustive

# Fills the disk once the run has said $WHEN, and then lets it go on.
SCRIPT = """
mount -t tmpfs -o size=40m none disk || exit 99
touch err
if [ -z "$WHEN" ]; then cat /dev/zero > disk/filler 2> /dev/null; fi
churngate "$@" 2> err &
until [ -z "$WHEN" ] || grep -q -e "$WHEN" -e error: err; do sleep 0.05; done
cat /dev/zero >> disk/filler 2> /dev/null
wait $!
"""


@pytest.mark.parametrize("when", ["", "split it"], ids=["before the run", "during it"])
def test_a_full_disk_is_one_error_and_a_hint(tmp_path, when):
    if subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"], check=False).returncode:
        pytest.skip("needs Linux's user namespaces")
    (tmp_path / "disk").mkdir()
    table(ROWS).to_csv(tmp_path / "subs.csv", index=False)
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh", "run", "subs.csv", *SUBSCRIBERS]
    environment = with_scripts({"CHURNGATE_HOME": str(tmp_path / "disk" / "home"), "WHEN": when})
    run = subprocess.run([*command, *map(str, easy())], cwd=tmp_path, env=environment, timeout=PATIENCE, check=False)
    err = (tmp_path / "err").read_text()
    error, hint = err.splitlines()[-2:]
    assert run.returncode == 1 and error.startswith("error: the disk that holds") and hint.startswith("hint: free"), err
    assert "Traceback" not in err and "Error" not in err, err
