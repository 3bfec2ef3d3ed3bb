"""The fetch suites: blocks from one JVM to another, by Spark's Netty and by Faro's transports."""

import json
import os
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import median

from bench import disk
from bench.checkout import YARN_JAR, jar, runtimes, spark_home
from bench.comparison import Comparison
from bench.samples import Sample, collect
from bench.tables import GB, KIB, MIB, SIDE_NAMES, Ratio, Runs, spread, table


@dataclass(frozen=True)
class Case:
    name: str
    block_size: int
    maps: int
    reducers: int
    # How many times better than Netty each of Faro's sides should be.
    targets: dict[str, float]
    latency: bool = False


@dataclass(frozen=True)
class Suite:
    title: str
    cases: list[Case]
    sides: tuple[str, ...] = ("netty", "socket", "fabric")
    encrypt: bool = False
    peers: int = 1
    # Whether the files leave the page cache before each pass, and whether their disk seeks.
    cold: bool = False
    seeks: bool = False
    # Whether Faro's server is a node's daemon, and not an executor's engine.
    service: bool = False


NO_SLOWER = {"socket": 1.0, "fabric": 1.0}
TWICE = {"socket": 2.0, "fabric": 2.0}

SUITES = {
    "fetch": Suite(
        "Block fetch",
        [
            Case("1 KiB blocks, 256 × 512", KIB, 256, 512, {"socket": 30, "fabric": 25}),
            Case("16 KiB blocks, 256 × 64", 16 * KIB, 256, 64, {"socket": 6, "fabric": 4}),
            Case("256 KiB blocks, 64 × 32", 256 * KIB, 64, 32, {"socket": 2, "fabric": 1.2}),
            Case("4 MiB blocks, 16 × 8", 4096 * KIB, 16, 8, {"socket": 1.15, "fabric": 0.8}),
            Case("One 1 KiB fetch", KIB, 1, 512, {"socket": 3, "fabric": 2.5}, latency=True),
        ],
        sides=("netty", "netty-read", "socket", "fabric"),
    ),
    "encrypted": Suite(
        "Encrypted fetch",
        [
            Case("16 KiB blocks encrypted, 256 × 16", 16 * KIB, 256, 16, TWICE),
            Case("4 MiB blocks encrypted, 16 × 4", 4096 * KIB, 16, 4, TWICE),
        ],
        encrypt=True,
    ),
    "peers": Suite(
        "Fetch from 16 peers",
        [Case("16 KiB blocks from 16 peers, 256 × 64", 16 * KIB, 256, 64, NO_SLOWER)],
        peers=16,
    ),
    "cold": Suite(
        "Fetch from a cold page cache",
        [Case("100 KB blocks cold, 64 × 32", 100_000, 64, 32, NO_SLOWER)],
        cold=True,
    ),
    "seeks": Suite(
        "Fetch from a disk that seeks",
        [Case("100 KB blocks with seeks, 16 × 24", 100_000, 16, 24, NO_SLOWER)],
        cold=True,
        seeks=True,
    ),
}


@cache
def scratch(name: str) -> tempfile.TemporaryDirectory[str]:
    """Holds a suite's files, which every side and round shares, until the benchmarks end."""
    return tempfile.TemporaryDirectory(prefix=f"faro-bench-{name}-")


def run(name: str, suite: Suite, side: str, scale: float, log: Path) -> list[Sample]:
    directory = Path(scratch(name).name)
    cases = [replace(case, maps=max(suite.peers, round(case.maps * scale))) for case in suite.cases]
    plan_file, results = directory / "plan.json", directory / "results.jsonl"
    # Through spark-submit, for the JVM options that Netty has in a job. It starts no cluster.
    command: list[str | Path] = [spark_home() / "bin" / "spark-submit", "--master", "local"]
    command += ["--driver-class-path", f"{jar('bench')}:{jar('spark')}:{YARN_JAR}"]
    command += ["--class", "org.apache.spark.shuffle.faro.bench.fetch.RunFetches", jar("bench")]
    env = os.environ | {"SPARK_HOME": str(spark_home()), "SPARK_LOCAL_IP": "127.0.0.1"} | runtimes()
    with disk.seeking(directory) if suite.seeks else nullcontext(directory) as served:
        plan = asdict(replace(suite, cases=cases)) | {
            "directory": str(directory),
            "served": str(served),
            "seconds": 2 * min(1, scale),
            "prepare": [sys.executable, disk.__file__, "evict", str(served)] if suite.cold else [],
        }
        plan_file.write_text(json.dumps(plan))
        return collect(side, [*command, side, plan_file, results], results, log, env)


def render(suite: Suite, runs: Runs) -> tuple[list[str], list[Ratio]]:
    rows, ratios = [], []
    for case in suite.cases:

        def per(side: str, top: str, bottom: str, unit: float, job: str = case.name) -> list[float]:
            pairs = zip(runs.of(job, side, top), runs.of(job, side, bottom), strict=True)
            return [above / below / unit for above, below in pairs]

        for side in suite.sides:
            if case.latency:
                micros = runs.of(case.name, side, "latency_micros")
                speed = median(runs.of(case.name, "netty", "latency_micros")) / median(micros)
                cells = [f"{spread(micros)} µs", ""]
            else:
                rates = per(side, "bytes", "wall_seconds", 1e6)
                speed = median(rates) / median(per("netty", "bytes", "wall_seconds", 1e6))
                cells = [f"{spread(rates)} MB/s", spread(per(side, "cpu_seconds", "bytes", 1 / GB))]
            cells.append(spread(runs.of(case.name, side, "peak_bytes", MIB)))
            if side == "netty":
                rows.append([case.name, SIDE_NAMES[side], *cells, "", ""])
            elif side not in case.targets:
                rows.append(["", SIDE_NAMES[side], *cells, f"{speed:.2f}x", ""])
            else:
                ratio = Ratio(f"{case.name.split(',')[0]}, {side}", speed, case.targets[side])
                ratios.append(ratio)
                rows.append(["", SIDE_NAMES[side], *cells, f"**{speed:.2f}x**", ratio.verdict()])
    header = ["Fetch", "Side", "Rate or latency", "CPU s per GB", "Peak MiB", "Speed", "Target"]
    return [table(header, rows)], ratios


def comparison(name: str) -> Comparison:
    suite, panel = SUITES[name], "Fetches, against Netty"
    return Comparison(
        suite.title, panel, suite.sides, partial(run, name, suite), partial(render, suite)
    )
