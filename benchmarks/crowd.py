"""Many callers of one server at once, who check every answer.

Like Python's usual clients, each sends its whole request before it reads. It obeys Retry-After.
"""

import asyncio
import http.client
import json
import re
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice

import pandas as pd

from churngate.servers.process import HOST


class Request:
    """A request as bytes, and its `right` answer."""

    def __init__(self, path, body, form, right):
        media_type = {"csv": "text/csv", "json": "application/json"}[form]
        head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: {media_type}\r\nContent-Length: {len(body)}"
        self.message, self.right, self._checked = f"{head}\r\n\r\n".encode() + body, right, None

    def check(self, answer):
        # Decoding a large answer holds up the other callers, so the same bytes are not decoded again.
        assert answer == self._checked or json.loads(answer) == self.right, answer[:300]
        self._checked = answer


async def exchange(connection, message):
    """Return a response's status, header and body."""
    loop, received = asyncio.get_running_loop(), bytearray()

    async def receive():
        piece = await loop.sock_recv(connection, 262_144)
        assert piece, "the server closed the connection"
        received.extend(piece)

    await loop.sock_sendall(connection, message)
    while (end := received.find(b"\r\n\r\n")) < 0:
        await receive()
    head = received[:end].decode().lower()
    while len(received) < end + 4 + int(re.search(r"content-length: (\d+)", head)[1]):
        await receive()
    return int(head.split()[1]), head, received[end + 4 :]


async def caller(port, kind, requests, until, calls):
    with socket.socket() as connection:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (HOST, port))
        while (sent := time.monotonic()) < until:
            request = next(requests)
            status, head, body = await exchange(connection, request.message)
            rows = len(request.right["predictions"]) if status == 200 else 0
            calls.append({"kind": kind, "status": status, "seconds": time.monotonic() - sent, "rows": rows})
            if status == 503:
                await asyncio.sleep(int(re.search(r"retry-after: (\d+)", head)[1]))
            else:
                assert status == 200, (head, body[:300])
                request.check(body)


def health_checks(port, is_over):
    """Return how long each check took, on a connection of its own."""
    times = []
    while not is_over.wait(0.2):
        sent = time.monotonic()
        with closing(http.client.HTTPConnection(HOST, port)) as connection:
            connection.request("GET", "/health")
            assert connection.getresponse().status == 200
        times.append(time.monotonic() - sent)
    return times


def crowd(port, kinds, seconds):
    """Have each kind's number of callers send its requests for a time. Return the calls, and health checks' times."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    calls, is_over, until = [], threading.Event(), time.monotonic() + seconds

    async def call():
        async with asyncio.TaskGroup() as callers:
            for kind, (count, requests) in kinds.items():
                for first in range(count):
                    callers.create_task(caller(port, kind, islice(cycle(requests), first, None), until, calls))

    with ThreadPoolExecutor(1) as thread:
        checks = thread.submit(health_checks, port, is_over)
        try:
            asyncio.run(call())
        finally:
            is_over.set()
    return pd.DataFrame(calls), checks.result()
