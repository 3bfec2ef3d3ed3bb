"""Runs jobs through spark-submit, on a local cluster of two executors."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench import tpch
from bench.checkout import ROOT, build, jar, runtimes, shell, spark_home, spark_versions
from bench.samples import Sample, check_paths, collect
from bench.suites import Application, Job

MASTER = "local-cluster[2,1,3072]"

COMET = "org.apache.datafusion:comet-spark-spark4.1_2.13:1.2.0"
COMET_SHA256 = "5055c43dca9e8cce83c33b1ff25646d1436c94698ca48beb3475bf60843b8d37"

SIDES: dict[str, dict[str, str]] = {
    "stock": {},
    "tuned": {
        "spark.shuffle.sort.bypassMergeThreshold": "0",
        "spark.shuffle.checksum.algorithm": "CRC32C",
        "spark.kryo.referenceTracking": "false",
        "spark.shuffle.file.buffer": "256k",
        "spark.shuffle.file.merge.buffer": "256k",
        "spark.shuffle.localDisk.file.output.buffer": "256k",
    },
    "comet": {
        "spark.plugins": "org.apache.spark.CometPlugin",
        "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": "2g",
        # With the rows made natively too, Comet converts nothing before its shuffle.
        "spark.comet.exec.range.enabled": "true",
    },
    "faro": {
        "spark.shuffle.manager": "org.apache.spark.shuffle.faro.FaroShuffleManager",
        "spark.shuffle.faro.fallback": "false",
    },
}


Command = Sequence[str | Path]
Around = Callable[[Command, Mapping[str, str]], AbstractContextManager[Command]]


def as_it_is(command: Command, _: Mapping[str, str]) -> AbstractContextManager[Command]:
    return nullcontext(command)


def run(
    side: str,
    suites: Sequence[Sequence[Job]],
    check: bool,
    log: Path,
    around: Around = as_it_is,
) -> list[Sample]:
    """Runs suites in one application, each warmed up and then timed. `check` asks for answers.

    `around` gets the command and its environment, and yields the command to run in its place.
    """
    plan = []
    for suite in suites:
        plan += [step(job.warming(), timed=False, check=False) for job in suite]
        plan += [step(job, timed=True, check=check) for job in suite]
    jobs = [job for suite in suites for job in suite]
    minor = jobs[0].application.spark
    if minor:
        build(minor)
    samples = run_plan(side, submit(side, jobs[0].application), plan, log, minor, around=around)
    for sample in samples:
        check_paths(sample)
    return samples


def run_plan(
    side: str,
    command: Command,
    plan: object,
    log: Path,
    minor: str | None = None,
    address: str = "127.0.0.1",
    around: Around = as_it_is,
) -> list[Sample]:
    """Runs an application whose arguments are the plan's file and the results' file."""
    with tempfile.TemporaryDirectory(prefix="faro-bench-") as directory:
        scratch = Path(directory)
        plan_file, results = scratch / "plan.json", scratch / "results.jsonl"
        plan_file.write_text(json.dumps(plan))
        env = os.environ | {
            "SPARK_HOME": str(home(spark_home(minor), scratch, log.with_suffix(""))),
            "SPARK_SCALA_VERSION": spark_versions(minor)[1],
            "SPARK_LOCAL_IP": address,
            "SPARK_LOCAL_DIRS": directory,
            **runtimes(minor),
        }
        with around([*command, plan_file, results], env) as whole:
            return collect(side, whole, results, log, env)


def submit_class(name: str, executors: int, conf: Mapping[str, str]) -> list[str | Path]:
    """The command that runs a class of scala/bench on small executors of one core each."""
    settings = {
        "spark.master": f"local-cluster[{executors},1,1024]",
        "spark.executor.instances": str(executors),
        # Otherwise a growing heap's page faults are timed, on cores that all executors share.
        "spark.executor.extraJavaOptions": "-Xms1g -XX:+AlwaysPreTouch",
        "spark.driver.extraClassPath": str(jar("spark")),
        "spark.executor.extraClassPath": f"{jar('spark')}:{jar('bench')}",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        **conf,
    }
    options = [f"--conf={key}={value}" for key, value in settings.items()]
    program = ["--class", f"org.apache.spark.shuffle.faro.bench.{name}", str(jar("bench"))]
    return [spark_home() / "bin" / "spark-submit", *options, *program]


def step(job: Job, timed: bool, check: bool) -> dict[str, Any]:
    fields = asdict(job) | {"timed": timed, "check": check}
    if job.kind == "tpch":
        fields |= {
            "data": str(tpch.tables(job.scale_factor)),
            "variant": tpch.queries()[job.variant],
        }
    return fields


def home(real: Path, scratch: Path, work: Path) -> Path:
    """A Spark home without the user's conf/, whose executors keep their logs in `work`."""
    linked = scratch / "spark"
    linked.mkdir()
    for name in ("bin", "jars", "python"):
        (linked / name).symlink_to(real / name)
    work.mkdir(parents=True, exist_ok=True)
    (linked / "work").symlink_to(work)
    return linked


def submit(side: str, application: Application) -> list[str | Path]:
    conf = SIDES[side] | {
        "spark.executor.memory": "3g",
        # With the whole heap resident on every side, peak memory differs only by what is native.
        "spark.executor.extraJavaOptions": "-Xms3g -XX:+AlwaysPreTouch",
        "spark.driver.memory": "2g",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        "spark.shuffle.readHostLocalDisk": str(application.host_local_reads).lower(),
    }
    if application.kryo:
        conf["spark.serializer"] = "org.apache.spark.serializer.KryoSerializer"
    minor = application.spark
    jars = [jar("spark", minor)] if side == "faro" else []
    early = [shell(f"cached_jar {COMET} {COMET_SHA256}")] if side == "comet" else []
    if spark_versions(minor)[0].startswith("3."):
        # Spark 3.5 has no CRC32C, and makes its shuffle manager before it loads --jars.
        conf.pop("spark.shuffle.checksum.algorithm", None)
        early += map(str, jars)
    for path in early:
        conf |= {f"spark.{role}.extraClassPath": path for role in ("driver", "executor")}
    program: list[str | Path]
    if application.python:
        jars.append(jar("bench", minor))
        program = [ROOT / "bench" / "pyspark_jobs.py"]
    else:
        program = ["--class", "org.apache.spark.shuffle.faro.bench.RunJobs", jar("bench", minor)]
    command: list[str | Path] = [spark_home(minor) / "bin" / "spark-submit", "--master", MASTER]
    if jars:
        command += ["--jars", ",".join(map(str, jars))]
    for key, value in conf.items():
        command += ["--conf", f"{key}={value}"]
    return command + program
