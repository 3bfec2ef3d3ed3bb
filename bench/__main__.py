"""`make bench`: runs the suites in rounds, the sides taking turns, and publishes the results."""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from bench import catalog, cluster, page, suites
from bench.checkout import BUILD, PROFILE, ROOT
from bench.samples import BenchmarkError, Sample, check_answers
from bench.suites import Application, Job


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH='...'", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(catalog.NAMES)} (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each job (default: 3)")
    parser.add_argument(
        "--scale",
        type=float,
        default=1,
        help="a factor on every job's rows; unless it is 1, docs/ is left alone",
    )
    parser.add_argument(
        "--report", action="store_true", help="run nothing: publish the saved results again"
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(catalog.NAMES):
        parser.error(f"no suite named {', '.join(unknown)}: choose from {', '.join(catalog.NAMES)}")
    if options.rounds < 1 or not options.scale > 0:
        parser.error("--rounds and --scale must be above zero")
    return options


def turns(sides: Sequence[str], round_: int) -> list[str]:
    """Each round starts with the next side, so that none always follows another."""
    first = round_ % len(sides)
    return [*sides[first:], *sides[:first]]


def applications(names: Sequence[str], scale: float) -> list[list[list[Job]]]:
    """The suites' jobs, by application and then by suite."""
    grouped: dict[Application, dict[str, list[Job]]] = {}
    for name in names:
        for job in suites.JOBS.get(name, []):
            grouped.setdefault(job.application, {}).setdefault(name, []).append(job.scaled(scale))
    return [list(group.values()) for group in grouped.values()]


def run_round(
    names: Sequence[str], round_: int, scale: float, logs: Path
) -> Iterator[list[tuple[str, Sample]]]:
    """Yields each process's samples, with their suites. Jobs answer in the first round."""
    for name in filter(catalog.COMPARISONS.__contains__, names):
        comparison = catalog.COMPARISONS[name]
        for side in turns(comparison.sides, round_):
            samples = comparison.run(side, scale, logs / f"{round_ + 1}-{name}-{side}.log")
            yield [(name, sample) for sample in samples]
    suite_of = {job.name: name for name, jobs in suites.JOBS.items() for job in jobs}
    for number, jobs in enumerate(applications(names, scale), 1):
        for side in turns(jobs[0][0].application.sides, round_):
            samples = cluster.run(
                side, jobs, round_ == 0, logs / f"{round_ + 1}-{number}-{side}.log"
            )
            yield [(suite_of[sample.job], sample) for sample in samples]


def measure(names: Sequence[str], rounds: int, scale: float, folder: Path) -> Iterator[None]:
    """Yields once each round's results are saved, so that a run cut short keeps those it has."""
    shutil.rmtree(folder / "logs", ignore_errors=True)
    samples: list[tuple[str, Sample]] = []
    for round_ in range(rounds):
        started = time.monotonic()
        for batch in run_round(names, round_, scale, folder / "logs"):
            samples += batch
            check_answers([sample for _, sample in samples])
            elapsed = time.monotonic() - started
            print(f"Round {round_ + 1} of {rounds}, {elapsed:.0f} s in:")
            for _, sample in batch:
                seconds = sample.figures["wall_seconds"]
                print(f"  {seconds:7.2f} s  {sample.job}: {sample.side}", flush=True)
        for name in names:
            minor = suites.JOBS[name][0].application.spark if name in suites.JOBS else None
            setting = page.setting(minor)
            own = [asdict(sample) for suite, sample in samples if suite == name]
            saved = {"setting": setting, "rounds": round_ + 1, "scale": scale, "samples": own}
            (folder / f"{name}.json").write_text(json.dumps(saved, indent=1))
        yield


def main() -> None:
    options = arguments()
    names = [name for name in catalog.NAMES if name in (options.suites or catalog.NAMES)]
    real = options.scale == 1 and PROFILE == "release"
    folder = BUILD / ("results" if real else f"{PROFILE}-scale-{options.scale:g}")
    target = (ROOT / "docs" if real else folder) / "benchmarks.md"
    saved = [folder / f"{name}.json" for name in names]
    if options.report:
        page.publish([file for file in saved if file.exists()], target)
    else:
        for _ in measure(names, options.rounds, options.scale, folder):
            page.publish(saved, target)
    print(f"Wrote {target.relative_to(ROOT)}. Raw results are in {folder.relative_to(ROOT)}.")


try:
    main()
except BenchmarkError as error:
    sys.exit(str(error))
