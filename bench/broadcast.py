"""A Spark broadcast, with the driver and each executor in a network namespace of its own."""

import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from bench import cluster, shaped
from bench.checkout import java
from bench.comparison import Comparison
from bench.samples import BenchmarkError, Sample
from bench.tables import MIB, Ratio, Runs, spread, table

EXECUTORS = 8
# Each is a size in MiB, and how many executors read the value.
HEADLINE = (64, EXECUTORS)
CASES = [*((size, readers) for readers in (2, 4, 8) for size in (0.25, 1, 4, 16)), HEADLINE]
SIDES = {
    "stock": {},
    # Every case is multicast, since these figures are what the thresholds are chosen from.
    "faro": cluster.SIDES["faro"]
    | {
        "spark.shuffle.faro.broadcast.minSize": "64k",
        "spark.shuffle.faro.broadcast.minExecutors": "2",
        "spark.shuffle.io.connectionCreationTimeout": "60s",
    },
}


def name(size: float, readers: int, rate: str | None) -> str:
    return f"{size:g} MiB to {readers} executors, {'200 Mbit/s' if rate else 'unshaped'}"


def moving_java(home: Path, hosts: list[shaped.Host]) -> Path:
    """A Java home whose `java` starts a local cluster's executor N on host N."""
    places = " ".join(f"{host.holder}@{host.address}" for host in hosts)
    script = home / "bin" / "java"
    script.parent.mkdir()
    script.write_text(
        f"""#!/usr/bin/env bash
places=({places}) arguments=("$@")
for i in "${{!arguments[@]}}"; do
  [[ ${{arguments[i]}} == --executor-id ]] && place=${{places[arguments[i + 1]]}}
  [[ ${{arguments[i]}} == --hostname ]] && hostname=$((i + 1))
done
export SPARK_LOCAL_IP=${{place#*@}}
arguments[hostname]=$SPARK_LOCAL_IP
exec nsenter --target="${{place%@*}}" --net '{java()}' "${{arguments[@]}}"
"""
    )
    script.chmod(0o755)
    return home


def run(rate: str | None, side: str, scale: float, log: Path) -> list[Sample]:
    plan = [
        {
            "name": name(size, readers, rate),
            "bytes": max(round(size * MIB * scale), MIB // 8),
            "readers": readers,
            "repeats": 1 if rate and size >= 16 else 5,
        }
        for size, readers in CASES
    ]
    with shaped.hosts(EXECUTORS + 1, rate) as hosts, tempfile.TemporaryDirectory() as home:
        driver, *others = hosts
        conf = SIDES[side] | {
            "spark.executorEnv.JAVA_HOME": str(moving_java(Path(home), others)),
            "spark.driver.memory": "2g",
        }
        command = driver.enter(cluster.submit_class("RunBroadcasts", EXECUTORS, conf))
        samples = cluster.run_plan(side, command, plan, log, address=driver.address)
    for sample in samples:
        if side == "faro" and (sample.figures["torrent"] > 0 or sample.figures["multicast"] < 1):
            raise BenchmarkError(f"{sample.job}: not all was multicast: {sample.figures}")
    return samples


def render(rate: str | None, runs: Runs) -> tuple[list[str], list[Ratio]]:
    rows, ratios = [], []
    for case in CASES:
        job = name(*case, rate)
        stock, faro = (runs.of(job, side, "wall_seconds", 1e-3) for side in SIDES)
        ratio = Ratio(job, median(stock) / median(faro), 2)
        if has_target := bool(rate) and case == HEADLINE:
            ratios.append(ratio)
        verdict = ratio.verdict() if has_target else ""
        rows.append([job, spread(stock), spread(faro), f"**{ratio.value:.2f}x**", verdict])
    note = (
        "From `sc.broadcast` of random bytes until a task on each executor has read the value."
        " Faro's thresholds are lowered so that every case is multicast."
    )
    return [note, table(["Broadcast", "Stock ms", "Faro ms", "Speed", "Target"], rows)], ratios


def comparison(title: str, rate: str | None) -> Comparison:
    panel = "Broadcasts, against Spark's torrent"
    return Comparison(title, panel, tuple(SIDES), partial(run, rate), partial(render, rate))


SHAPED = comparison("Spark broadcast on links of 200 Mbit/s", shaped.RATE)
UNSHAPED = comparison("Spark broadcast on unshaped links", None)
