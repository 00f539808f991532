"""What a Prefect server says, over plain HTTP."""

import httpx

from churngate.config.secret import USER, secret_file
from tests.servers.processes import PATIENCE, eventually

FINAL = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")


class HomeLogin(httpx.Auth):
    """The login to a home's own servers. The secret is read at each request, since the home may not be there yet."""

    def __init__(self, home):
        self.home = home

    def auth_flow(self, request):
        return httpx.BasicAuth(USER, secret_file(self.home).read_text()).auth_flow(request)


class PrefectApi:
    def __init__(self, url, login=None):
        # One client, since each new one loads the system's certificates.
        self.url, self.client = url, httpx.Client(auth=login, timeout=PATIENCE, headers={"Connection": "close"})

    def request(self, method, path, body=None):
        """Ask again after a 503, which means that SQLite is busy, as Prefect's own client does."""

        def answered():
            response = self.client.request(method, self.url + path, json=body)
            return response.status_code != 503 and response

        return eventually(answered, f"an answer to {path}")

    def get(self, path):
        return self.request("GET", path).raise_for_status().json()

    def post(self, path, **body):
        return self.request("POST", path, body).raise_for_status().json()

    def deployment(self, flow, name):
        return self.get(f"/deployments/name/{flow}/{name}")

    def start(self, flow, name, checked=True, **parameters):
        """Start a deployment's run, and return its id."""
        path = f"/deployments/{self.deployment(flow, name)['id']}/create_flow_run"
        return self.post(path, parameters=parameters, enforce_parameter_schema=checked)["id"]

    def state(self, run):
        return self.get(f"/flow_runs/{run}")["state"]

    def ended(self, run):
        """Return a run's final state."""
        return eventually(lambda: (state := self.state(run))["type"] in FINAL and state, f"the end of run {run}")

    def runs_of(self, flow, name):
        """Return a deployment's runs, in the order in which they were due."""
        only = {"id": {"any_": [self.deployment(flow, name)["id"]]}}
        return self.post("/flow_runs/filter", deployments=only, sort="EXPECTED_START_TIME_ASC")

    def tasks(self, run):
        return self.post("/task_runs/filter", flow_runs={"id": {"any_": [run]}}, sort="EXPECTED_START_TIME_ASC")

    def artifacts(self, run):
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
        return {artifact["key"]: artifact["data"] for artifact in found}

    def event(self, kind, name, **payload):
        """Wait for an event about a model that has these values in its payload."""
        only = {"event": {"name": [f"churngate.{kind}"]}, "resource": {"id": [f"churngate.model.{name}"]}}

        def found():
            events = self.post("/events/filter", filter=only)["events"]
            return next((event for event in events if payload.items() <= event["payload"].items()), None)

        return eventually(found, f"the event {kind} with {payload}")
