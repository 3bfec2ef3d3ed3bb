"""The service suite: Faro's daemon against Spark's shuffle service, in fetches and a whole job."""

import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from bench import cluster, fetch, shaped, suites, tables
from bench.checkout import YARN_JAR, spark_home
from bench.comparison import Comparison
from bench.samples import BenchmarkError, Sample
from bench.tables import Ratio, Runs

FETCHES = replace(
    fetch.SUITES["fetch"],
    cases=[replace(case, name=f"Service: {case.name}") for case in fetch.SUITES["fetch"].cases],
    sides=("netty", "socket", "fabric"),
    service=True,
)
JOB = replace(suites.repartition(20, 16, 200), name="Service: 20 M rows, 16 × 200")

# For the sides that run the job: what Spark is set up as, and the service's main class.
SETUPS = {
    "netty": ("stock", "org.apache.spark.deploy.ExternalShuffleService"),
    "socket": ("faro", "faro.yarn.StandaloneShuffleService"),
}
PORT = 7337


@contextmanager
def beside_service(
    main: str, log: Path, submit: cluster.Command, env: Mapping[str, str]
) -> Iterator[cluster.Command]:
    """Spark's service listens on every address, so it and the job get a host of their own."""
    with shaped.hosts(1, rate=None) as (host,), log.open("w") as output:
        command = host.enter([spark_home() / "bin" / "spark-class", main])
        own = {**env, "SPARK_DIST_CLASSPATH": str(YARN_JAR)}
        with subprocess.Popen(command, env=own, stdout=output, stderr=output) as service:
            try:
                sockets = list(Path(f"/proc/{host.holder}/net").glob("tcp*"))
                while not any(f":{PORT:04X} " in listing.read_text() for listing in sockets):
                    if service.poll() is not None:
                        raise BenchmarkError(f"The shuffle service did not start. See {log}")
                    time.sleep(0.1)
                enabled = ["--conf", "spark.shuffle.service.enabled=true"]
                yield host.enter([submit[0], *enabled, *submit[1:]])
            finally:
                service.terminate()


def run(side: str, scale: float, log: Path) -> list[Sample]:
    samples = fetch.run("service", FETCHES, side, scale, log)
    if side in SETUPS:
        spark, main = SETUPS[side]
        around = partial(beside_service, main, log.with_stem(f"{log.stem}-service"))
        job_log = log.with_stem(f"{log.stem}-job")
        (job,) = cluster.run(spark, [[JOB.scaled(scale)]], True, job_log, around)
        if spark == "faro" and job.figures["service.bytes"] != job.figures["socket.bytes"]:
            raise BenchmarkError(f"The daemon did not serve every remote block: {job.figures}")
        samples.append(replace(job, side=side))
    return samples


def render(runs: Runs) -> tuple[list[str], list[Ratio]]:
    paragraphs, ratios = fetch.render(FETCHES, runs)
    stock, faro = (runs.of(JOB.name, side, "wall_seconds") for side in SETUPS)
    whole = Ratio("Service: a whole job", median(stock) / median(faro), 1)
    row = [JOB.name, tables.spread(stock), tables.spread(faro), f"**{whole.value:.2f}x**"]
    about = (
        "Netty is Spark's shuffle service, and Faro is `faro serve` under its supervisor, each in"
        " a process of its own. The whole job runs on stock Spark with the standalone service, and"
        " on Faro with the daemon beside that service."
    )
    job = tables.table(["Job", "Stock, wall s", "Faro, wall s", "Speed"], [row])
    return [about, *paragraphs, job], [*ratios, whole]


SUITE = Comparison(
    "The shuffle service", "The daemon, against Spark's service", FETCHES.sides, run, render
)
