"""The communicator of a barrier stage, beside Spark's own calls and libfabric's `fi_pingpong`."""

import subprocess
import time
from pathlib import Path
from statistics import median

from bench import cluster, shaped
from bench.comparison import Comparison
from bench.samples import BenchmarkError, Sample
from bench.tables import SIDE_NAMES, Ratio, Runs, spread, table

TASKS = 4
TRANSPORTS = ("socket", "fabric")
PINGPONG = "pingpong"

# The names are those that RunConversations gives its measurements.
SMALL_TRIP, LARGE_TRIP = "Round trip, 1 KiB", "Round trip, 4 KiB"
COLLECTIVES = ("barrier", "allGather, 1 KiB")


def pingpong(scale: float, log: Path) -> Sample:
    """In a namespace, because its server listens on every address."""
    trips = str(max(100, round(50_000 * scale)))
    command = ["fi_pingpong", "-p", "tcp", "-e", "msg", "-S", "4096", "-I", trips]
    log.parent.mkdir(parents=True, exist_ok=True)
    with (
        shaped.hosts(1, rate=None) as (host,),
        log.open("w") as output,
        subprocess.Popen(host.enter([*command, "-d", "lo"]), stdout=output) as server,
    ):
        try:
            # The client does not wait for the server to listen.
            for _ in range(50):
                time.sleep(0.1)
                asking = host.enter([*command, "-d", "lo", "127.0.0.1"])
                client = subprocess.run(asking, stdout=subprocess.PIPE, stderr=output, text=True)
                if client.returncode == 0:
                    header, *_, values = (line.split() for line in client.stdout.splitlines())
                    one_way = float(values[header.index("usec/xfer")])
                    return Sample(PINGPONG, LARGE_TRIP, {"wall_seconds": 2 * one_way / 1e6})
        finally:
            server.kill()
    raise BenchmarkError(f"fi_pingpong failed. See {log}")


def run(side: str, scale: float, log: Path) -> list[Sample]:
    if side == PINGPONG:
        return [pingpong(scale, log)]
    conf = cluster.SIDES["faro"] | {
        "spark.shuffle.faro.transport": side,
        "spark.shuffle.faro.provider": "tcp",
    }
    command = cluster.submit_class("RunConversations", TASKS, conf)
    samples = cluster.run_plan(side, command, {"calls": max(100, round(20_000 * scale))}, log)
    for sample in samples:
        if sample.figures[f"{side}_share"] != 1:
            raise BenchmarkError(f"{sample.job}: not every message went by {side}: {sample}")
    return samples


def render(runs: Runs) -> tuple[list[str], list[Ratio]]:
    def micros(job: str, side: str) -> list[float]:
        return runs.of(job, side, "wall_seconds", 1e-6)

    def against(job: str, side: str, unit: list[float], what: str, most: float) -> list[str]:
        cost = median(micros(job, side)) / median(unit)
        verdict = f"At most {most:g}: {'met' if cost <= most else '**missed**'}"
        return [job, SIDE_NAMES[side], spread(micros(job, side)), f"**{cost:.2f}** {what}", verdict]

    raw = micros(LARGE_TRIP, PINGPONG)
    rows = [[LARGE_TRIP, SIDE_NAMES[PINGPONG], spread(raw), "", ""]]
    rows += [against(LARGE_TRIP, side, raw, "times that", 2.5) for side in TRANSPORTS]
    rows += [[SMALL_TRIP, SIDE_NAMES[s], spread(micros(SMALL_TRIP, s)), "", ""] for s in TRANSPORTS]
    for job in COLLECTIVES:
        rows += [against(job, s, micros(SMALL_TRIP, s), "round trips", 4) for s in TRANSPORTS]
        sparks = [value for side in TRANSPORTS for value in micros(f"Spark's {job}", side)]
        rows.append([job, "`BarrierTaskContext`", spread(sparks), "", ""])
    note = (
        f"Each is the mean of many calls, from the JVM, in a stage of {TASKS} tasks on {TASKS}"
        " executors. A round trip is a send and a receive between two of them."
    )
    return [note, table(["Call", "Side", "µs", "Cost", "Target"], rows)], []


SUITE = Comparison(
    "The communicator of a barrier stage", "Messages", (*TRANSPORTS, PINGPONG), run, render
)
