"""Where the built jars, Spark and the benchmarks' own files are."""

import os
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "bench"
PROFILE = os.environ.get("FARO_PROFILE", "release")
JARS = ROOT / "build" / "jars" / PROFILE
YARN_JAR = JARS / "faro-yarn.jar"


def shell(command: str) -> str:
    """The output of a command that may use what scripts/cache.sh defines."""
    script = f"set -euo pipefail; source scripts/cache.sh; {command}"
    return subprocess.check_output(["bash", "-c", script], cwd=ROOT, text=True).strip()


@cache
def spark_home(minor: str | None = None) -> Path:
    """The home of the Spark that `make` built for, unless another minor version is named."""
    return Path(shell(f"{f'FARO_SPARK={minor} ' if minor else ''}scripts/spark-home"))


@cache
def build(minor: str) -> None:
    shell(f"FARO_SPARK={minor} sbt/sbt spark/package bench/package >&2")


def spark_versions(minor: str | None = None) -> tuple[str, str]:
    """Spark's version and its Scala's, as in ("4.3.0", "2.13")."""
    core = next(spark_home(minor).glob("jars/spark-core_*.jar"))
    scala, spark = core.stem.removeprefix("spark-core_").split("-", 1)
    return spark, scala


def spark_minor(minor: str | None = None) -> str:
    """As in "4.3"."""
    return ".".join(spark_versions(minor)[0].split(".")[:2])


@cache
def runtimes(minor: str | None = None) -> dict[str, str]:
    """The environment that gives Spark the newest Java and Python that it runs on."""
    return {
        "JAVA_HOME": shell(f"scripts/newest-jdk {spark_minor(minor)}"),
        "PYSPARK_PYTHON": shell(f"scripts/newest-python {spark_minor(minor)}"),
    }


def java(minor: str | None = None) -> str:
    return f"{runtimes(minor)['JAVA_HOME']}/bin/java"


def command() -> Path:
    """The `faro` command."""
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / PROFILE / "faro"


def jar(name: str, minor: str | None = None) -> Path:
    """The jar of the sbt project `spark` or `bench`."""
    return JARS / f"faro-{name}-{spark_minor(minor)}_{spark_versions(minor)[1]}.jar"
