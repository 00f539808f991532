"""What can be known of the compose file with no engine. `test_servers.py` runs its commands."""

import json

import pytest

from tests.servers.compose import DOCKER, NEEDED, SECRETS, config, filled

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("secret", NEEDED)
def test_no_password_has_a_default(tmp_path, secret):
    done = config({key: value for key, value in filled(tmp_path, "subs").items() if key != secret})
    assert done.returncode != 0
    assert secret in done.stderr


def test_ports_are_on_loopback_state_is_in_volumes_and_no_command_holds_a_password(tmp_path):
    values = filled(tmp_path, "subs")
    services = json.loads(config(values).stdout)["services"]
    assert set(services) == {"postgres", "mlflow", "prefect", "deployments", "model"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    for name, service in services.items():
        visible = json.dumps([service.get("command"), service["healthcheck"]["test"]])
        assert not any(values[secret] in visible for secret in SECRETS)
        assert name == "model" or any(volume["type"] == "volume" for volume in service["volumes"])


def test_the_cluster_is_optional_publishes_no_port_and_sees_the_tables_where_a_run_does(tmp_path):
    values = filled(tmp_path, "subs") | {"CHURNGATE_WORKERS": "3"}
    services = json.loads(config(values, "--profile", "cluster").stdout)["services"]
    cluster = [services["scheduler"], services["worker"]]
    assert not any("ports" in service or "network_mode" in service for service in cluster)
    assert not any(values[secret] in json.dumps(cluster) for secret in SECRETS)
    (tables,) = services["worker"]["volumes"]
    assert tables.pop("read_only") and tables in services["deployments"]["volumes"]
    assert services["worker"]["deploy"]["replicas"] == 3


def test_the_image_is_built_from_files_that_exist_and_reach_the_engine():
    lines = [line.split() for line in (DOCKER / "Dockerfile").read_text().splitlines()]
    copied = {source for line in lines if line[:1] == ["COPY"] for source in line[1:-1]}
    allowed = {line[1:] for line in (DOCKER.parent / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert copied == allowed
    assert all((DOCKER.parent / source).exists() for source in copied)
    assert [line[1] for line in lines if line[:1] == ["USER"]] == ["1000"]
