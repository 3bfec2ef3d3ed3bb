"""The MapReduce suite: Hadoop's shuffle plugin and handler against Faro's.

It runs on the integration tests' cluster, in a network namespace.
"""

import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from bench.checkout import ROOT, java, shell, spark_home, spark_minor
from bench.comparison import Comparison
from bench.samples import Sample, collect
from bench.tables import KIB, SIDE_NAMES, Ratio, Runs, spread, table

SIDES = ("stock", "faro")


@dataclass(frozen=True)
class Case:
    name: str
    # "warm" and "fresh" time the copy phase, in one JVM or a new one for each reducer.
    kind: str
    maps: int
    reducers: int
    segment_bytes: int
    target: float


CASES = [
    Case("Copy, 200 × 50 of 16 KiB, warm JVM", "warm", 200, 50, 16 * KIB, 2),
    Case("Copy, 200 × 50 of 16 KiB, fresh JVMs", "fresh", 200, 50, 16 * KIB, 2),
    Case("Copy, 16 × 4 of 8 MiB, warm JVM", "warm", 16, 4, 8192 * KIB, 1),
    Case("Copy, 16 × 4 of 8 MiB, fresh JVMs", "fresh", 16, 4, 8192 * KIB, 1),
    Case("Whole sort, 8 × 2 of 4 MiB", "job", 8, 2, 4096 * KIB, 1),
]
NOTE = (
    "The copy phase runs from before a reducer's plugin is loaded until it has every segment and"
    " has stopped its engine. The warm rows add up all the reducers, run one after another in one"
    " JVM. In a real job each reducer is a fresh JVM, which must also unpack and load the library:"
    " those rows are the mean of 20 such reducers, against a warm handler. The whole sort runs on"
    " one NodeManager, and is mostly the starting of containers. Within a round the sides"
    " alternate, after each fresh reducer or whole job."
)


@cache
def java_of_tests() -> list[str]:
    shell("sbt/sbt integration/writeTestArguments >&2")
    return [java(), f"@{ROOT}/build/integration-{spark_minor()}.args"]


def run(side: str, scale: float, log: Path) -> list[Sample]:
    cases = [
        f"{it.name}|{it.kind}|{max(2, round(it.maps * scale))}|{it.reducers}|{it.segment_bytes}"
        for it in CASES
    ]
    main = "org.apache.spark.shuffle.faro.integration.mapreduce.MapReduceBench"
    env = os.environ | {"SPARK_HOME": str(spark_home()), "LC_ALL": "C.UTF-8"}
    with tempfile.TemporaryDirectory(prefix="faro-bench-mapreduce-") as directory:
        results = Path(directory) / "results.jsonl"
        return collect(side, [*java_of_tests(), main, results, *cases], results, log, env)


def render(runs: Runs) -> tuple[list[str], list[Ratio]]:
    rows, ratios = [], []
    for case in CASES:
        stock, faro = (runs.of(case.name, side, "wall_seconds") for side in SIDES)
        ratio = Ratio(case.name, median(stock) / median(faro), case.target)
        ratios.append(ratio)
        rows.append(
            [case.name, spread(stock), spread(faro), f"**{ratio.value:.2f}x**", ratio.verdict()]
        )
    header = ["Maps × reducers", *(f"{SIDE_NAMES[side]} s" for side in SIDES), "Speed", "Target"]
    return [table(header, rows), NOTE], ratios


# One process alternates the two sides.
SUITE = Comparison("MapReduce", "MapReduce, against Hadoop's shuffle", ("both",), run, render)
