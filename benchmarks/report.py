"""The machine that was measured, and the figures as a table."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.workloads import Workload

Samples = dict[str, list[float]]  # each round's figure, by system


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    df = ["df", "--output=fstype", tempfile.gettempdir()]
    file_system = subprocess.check_output(df, text=True).split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory / 2**30:.0f} GiB, {file_system}, Linux {platform.release().split('-')[0]}, "
        f"Python {platform.python_version()}"
    )


def table(results: list[tuple[Workload, Samples]]) -> str:
    """Markdown: each system's median and range, and how many times better Kuntur's median is."""
    systems = list(results[0][1])
    is_comparison = "HTCondor" in systems
    rows = [["Work", "Jobs", *systems, *(["Kuntur's lead"] if is_comparison else [])]]
    for workload, samples in results:
        row = [workload.title, str(workload.jobs)]
        row += [_spread(samples[system], workload.unit) for system in systems]
        if is_comparison:
            ratio = median(samples["Kuntur"]) / median(samples["HTCondor"])
            row.append(f"{ratio if workload.more_is_better else 1 / ratio:.1f}x")
        rows.append(row)
    return markdown(rows)


def markdown(rows: list[list[str]]) -> str:
    """A table whose first row is its heading."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def _spread(values: list[float], unit: str) -> str:
    return f"{figure(median(values))} {unit} ({figure(min(values))}-{figure(max(values))})"
