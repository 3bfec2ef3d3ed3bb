"""Rewrites the marked part of the benchmarks page, and its chart.

Each suite has a section, whose opening comment holds its headline ratios. That is how the suites
that were not run again keep their tables and their bars, even in a fresh checkout.
"""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from bench import catalog, chart, job_tables, suites, tables
from bench.checkout import java, shell, spark_versions
from bench.samples import BenchmarkError, Sample

BEGIN = "<!-- make bench writes from here -->"
END = "<!-- make bench writes up to here -->"
SECTION = re.compile(r"<!-- suite (\w+) (.*?) -->.*?(?=<!-- suite |\Z)", re.DOTALL)
LEGEND = (
    "Figures are medians over the rounds, with the range in brackets. CPU is user and system time:"
    " the executors' and their Python workers', per GB that stock Spark shuffles, or in the fetch"
    " table the client's and the server's, per GB fetched. Peak is the resident memory of the"
    " larger of the two JVMs, heap included."
)


def setting(minor: str | None) -> str:
    """The machine and the software, now."""
    processor = shell("LC_ALL=C lscpu | sed -n 's/^Model name: *//p'").splitlines()[0]
    jdk = subprocess.check_output([java(minor), "--version"], text=True).split()[1]
    return (
        f"{len(os.sched_getaffinity(0))} cores ({processor}), loopback,"
        f" Spark {spark_versions(minor)[0]}, Java {jdk}, {date.today()}"
    )


def section(results: Path) -> str:
    name, saved = results.stem, json.loads(results.read_text())
    runs = tables.Runs([Sample(**sample) for sample in saved["samples"]])
    if comparison := catalog.COMPARISONS.get(name):
        title, (paragraphs, ratios) = comparison.title, comparison.render(runs)
    else:
        title, (paragraphs, ratios) = suites.TITLES[name], job_tables.render(name, runs)
    bars = [(ratio.label, round(ratio.value, 3), ratio.target) for ratio in ratios]
    options = f"{name} --rounds {saved['rounds']}"
    if saved["scale"] != 1:
        options += f" --scale {saved['scale']:g}"
    return "\n\n".join(
        [
            f"<!-- suite {name} {json.dumps(bars, ensure_ascii=False)} -->",
            f"### {title}",
            f"`make bench BENCH='{options}'` on {saved['setting']}.",
            *paragraphs,
        ]
    )


def publish(results: Sequence[Path], page: Path) -> None:
    """Replaces the sections of the suites whose results are given."""
    if not results:
        raise BenchmarkError("There are no saved results for these suites: run them first")
    text = page.read_text("utf-8") if page.exists() else "# Benchmarks\n"
    if BEGIN not in text:
        text += f"\n## Results\n\n{BEGIN}\n{END}\n"
    head, rest = text.split(BEGIN, 1)
    old, found, tail = rest.partition(END)
    if not found:
        raise BenchmarkError(f"{page} needs the line {END} where the results end")
    matches = {
        match[1]: match for match in SECTION.finditer("\n".join([old, *map(section, results)]))
    }
    sections = [matches[name] for name in catalog.NAMES if name in matches]

    panels: dict[str, list[tables.Ratio]] = {}
    for match in sections:
        comparison = catalog.COMPARISONS.get(match[1])
        title = comparison.panel if comparison else catalog.JOBS
        for bar in json.loads(match[2]):
            panels.setdefault(f"{title} (one host)", []).append(tables.Ratio(*bar))
    image = page.with_suffix(".svg")
    page.parent.mkdir(exist_ok=True)
    if panels:
        chart.draw(panels, image)

    body = [
        f"![Faro's speed against Spark's]({image.name})",
        LEGEND,
        *(match[0].strip() for match in sections),
    ]
    page.write_text(head + "\n\n".join([BEGIN, *body, END]) + tail, "utf-8")
