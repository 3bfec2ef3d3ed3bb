"""What one run of one job measured, and the checks that it must pass to count."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


class BenchmarkError(Exception):
    """A run failed, or did not do what its figures would claim."""


@dataclass(frozen=True)
class Sample:
    side: str
    job: str
    figures: dict[str, float]
    answer: str | None = None


def collect(
    side: str, command: Sequence[str | Path], results: Path, log: Path, env: Mapping[str, str]
) -> list[Sample]:
    """Runs a command that writes a line of JSON to `results` for each sample.

    A sample is of `side`, unless it names its own.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        status = subprocess.call(command, stdout=output, stderr=output, env=env, cwd=results.parent)
    if status != 0:
        lines = [line for line in log.read_text().splitlines() if not line.startswith("\tat ")]
        ending = "\n".join(lines[-20:])
        raise BenchmarkError(f"{ending}\nThe {side} side exited with {status}. See {log}")
    lines = results.read_text("utf-8").splitlines()
    return [Sample(**{"side": side} | json.loads(line)) for line in lines]


def check_answers(samples: Sequence[Sample]) -> None:
    first: dict[str, Sample] = {}
    for sample in samples:
        if sample.answer is not None:
            expected = first.setdefault(sample.job, sample)
            if sample.answer != expected.answer:
                raise BenchmarkError(
                    f"{sample.job}: {expected.side} answered {expected.answer},"
                    f" but {sample.side} answered {sample.answer}"
                )


def check_paths(sample: Sample) -> None:
    """No task failed and, on a plugin's side, no fallback did the work."""
    figures = sample.figures
    faults = {"tasks failed": figures["failed_tasks"] > 0}
    if sample.side == "comet":
        faults["Comet's native shuffle never ran"] = figures["comet_exchanges"] == 0
    if sample.side == "faro" and figures["shuffle_bytes"] > 0:
        remote = figures["socket.bytes"] + figures["fabric.bytes"]
        faults |= {
            "Spark's own fetcher moved blocks": figures["stock.blocks"] > 0,
            "Spark's own reader ran": figures["reader.stock"] > 0,
            "Faro's transports moved nothing": figures["remote_bytes"] > 0 and remote == 0,
            "Spark's own writer ran": figures["writer.stock"] > 0,
            "Faro's writer never ran": figures["writer.native"] == 0,
        }
    if found := [fault for fault, happened in faults.items() if happened]:
        raise BenchmarkError(f"{sample.job}, {sample.side}: {'; '.join(found)}: {figures}")


def transports(samples: Sequence[Sample]) -> str:
    """How Faro's samples got their blocks, as in "socket 50%, local 50%"."""
    moved = {
        path: sum(sample.figures.get(f"{path}.bytes", 0) for sample in samples)
        for path in ("fabric", "socket", "local")
    }
    total = sum(moved.values())
    return ", ".join(f"{path} {size / total:.0%}" for path, size in moved.items() if size)
