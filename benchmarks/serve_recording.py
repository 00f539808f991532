"""What recording costs `churngate serve`, on one row of Adult a request.

Two servers take the requests in turn, so that both meet the same noise. Each is then idle for half of the time, which
could hide the writing, so their processor time is compared too.
"""

import http.client
import json
import time
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import psutil

from benchmarks.common import adult, parser, show
from benchmarks.serve import in_scratch_home, save_champion, start
from churngate.config import Settings
from churngate.ledger import Ledger
from churngate.servers.process import HOST


def processor_seconds(port):
    """Return what the server on a port has used, with the small process that guards it."""
    own = [child for child in psutil.Process().children(recursive=True) if str(port) in child.cmdline()]
    return sum(sum(child.cpu_times()[:2]) for child in own)


def milliseconds(connection, body):
    sent = time.perf_counter()
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    answer = connection.getresponse().read()
    taken = 1000 * (time.perf_counter() - sent)
    assert len(json.loads(answer).get("predictions", ())) == 1, answer
    return taken


def compare(retrains, requests):
    rows = adult("adult.test").drop(columns="y").rename_axis("person").reset_index().head(requests)
    bodies = [json.dumps({"dataframe_records": [record]}).encode() for record in rows.to_dict("records")]
    links = save_champion(retrains)
    with ExitStack() as stack:
        serve = ("churngate", "serve", "--name", "adult", "--id", "person")
        ports = [start(stack, *serve, flag) for flag in ("--no-record", "--record")]
        connections = [stack.enter_context(closing(http.client.HTTPConnection(HOST, port))) for port in ports]
        for connection in connections:
            milliseconds(connection, bodies[0])
        before = np.array([processor_seconds(port) for port in ports])
        times = np.array([[milliseconds(connection, body) for connection in connections] for body in bodies])
        # The last requests are written within five seconds.
        time.sleep(6)
        used = np.array([processor_seconds(port) for port in ports]) - before
        assert len(Ledger.of(Settings(name="adult")).read(["id"])) == len(bodies) + 1
    figures = {
        "median, ms": np.median(times, 0),
        "mean, ms": times.mean(0),
        "99th percentile, ms": np.quantile(times, 0.99, 0),
        "processor time, ms": 1000 * used / len(bodies),
    }
    for what, (plain, recording) in figures.items():
        yield {"links": links, "what": what, "plain": plain, "recording": recording, "ratio": recording / plain}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--retrains", type=int, default=1, help="retrains that make the chain; default: 1")
    arguments.add_argument("--requests", type=int, default=3000, help="requests to each server; default: 3000")
    options = arguments.parse_args()
    with in_scratch_home():
        results = pd.DataFrame(compare(options.retrains, options.requests))
    show({"recording in the server": results}, options.json)
