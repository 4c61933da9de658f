"""One gateway under load from 200 connections, with real results from both kinds of sender."""

import asyncio
import gzip
import json
import time
from itertools import cycle
from pathlib import Path

import psutil
import uvloop

from benchmarks.rig import workload
from convalesce_events.codec import encode
from convalesce_events.gateway_protocol import EVENTS_PATH
from tests.support.gateway import NAMED_TOKEN, OBSERVATIONS_PATH, Gateway, events_body

CONNECTIONS = 200
MAX_MEGABYTES = 256


def gateway(bench):
    """Each request has one result. The published plugin connects anew for each, as it does."""
    plugin_headers = "Content-Encoding: gzip\r\nConnection: close\r\n"
    ours = [_request(EVENTS_PATH, events_body(encode(each))) for each in bench.samples]
    for sender, requests, keep_alive, goal in (
        *(
            (
                f"the published plugin, GX {gx}",
                [_request(OBSERVATIONS_PATH, each, plugin_headers) for each in _posted(bench, gx)],
                False,
                1_000,
            )
            for gx in ("1.x", "0.18")
        ),
        ("our action", ours, True, 3_000),
    ):
        count = bench.size(4 * goal, least=CONNECTIONS)
        with bench.pipeline() as pipeline:
            server = Gateway(pipeline).wait_until_ready()
            process = psutil.Process(server.process.popen.pid)
            cpu_before, started = sum(process.cpu_times()[:2]), time.perf_counter()
            uvloop.run(_load(server.port, requests, count, keep_alive))
            seconds = time.perf_counter() - started
            per_core = count / (sum(process.cpu_times()[:2]) - cpu_before)
            megabytes = peak_megabytes(process.pid)
            assert sum(end for _, end in pipeline.watermarks(pipeline.topic)) >= count
        bench.report(
            f"Gateway, results of {sender}",
            f"{per_core:,.0f} a CPU-second ({count / seconds:,.0f} a second), {megabytes:.0f} MB",
            f"{goal:,} a CPU-second, under {MAX_MEGABYTES} MB",
            per_core >= goal and megabytes < MAX_MEGABYTES,
        )


def peak_megabytes(pid):
    """Reads Linux's record of the peak. Elsewhere it gives the present size."""
    status = Path(f"/proc/{pid}/status")
    if not status.exists():
        return psutil.Process(pid).memory_info().rss / 1e6
    return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _posted(bench, gx):
    """Gives the bodies that the real plugin posts for checkpoints on different data."""
    with bench.pipeline(1) as pipeline:
        workload(pipeline, "published", gx, "small 20")
        bodies = [body for _, body in pipeline.counter.requests]
    assert all(len(json.loads(gzip.decompress(body))["observations"]) == 1 for body in bodies)
    return bodies


def _request(path, body, headers=""):
    # A named token is the dearer case: each event must be labelled.
    headers += f"Host: gateway\r\nAuthorization: Bearer {NAMED_TOKEN}\r\n"
    return f"POST {path} HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


async def _load(port, requests, count, keep_alive):
    work = zip(range(count), cycle(requests))

    async def sender():
        writer = None
        for _, request in work:
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            answer = await reader.readuntil(b"}")
            assert answer.startswith(b"HTTP/1.1 202"), answer
            if not keep_alive:
                writer.close()
                writer = None
        if writer:
            writer.close()

    await asyncio.gather(*(sender() for _ in range(CONNECTIONS)))
