"""What the benchmarks share: a file of results that a stopped run goes on from, and tables for the docs."""

import io
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np

from specks.core.output import checkpoint_path
from specks.core.parallel import core_count
from specks.metrics.bootstrap import interval, redraws
from specks.metrics.scores import ap_figures
from specks.reports.page import counted

ROOT = Path(__file__).parents[1]
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Ledger(dict):
    """benchmarks/results/NAME.json. Delete an entry to measure it again.

    An entry names the commit that it was measured at, or else the file's line `commits` does.
    """

    def __init__(self, name):
        self.file = ROOT / "benchmarks" / "results" / f"{name}.json"
        self._read()

    def _read(self):
        self.update(json.loads(self.file.read_text()) if self.file.exists() else {})
        return self.pop("commits", {})

    def record(self, key, result):
        commits = self._read()  # another process may be measuring other entries
        if "commit" not in result:
            commits[key] = commit_name("HEAD")
        self[key] = json.loads(json.dumps(result), parse_float=lambda text: round(float(text), 4))
        self.file.parent.mkdir(exist_ok=True)
        partial = self.file.with_suffix(".partial")
        entries = [*sorted(self.items()), *[("commits", commits)] * bool(commits)]
        lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries]
        partial.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        partial.replace(self.file)
        print(key, self[key], flush=True)


def _git(*arguments):
    return subprocess.run(["git", "-C", ROOT, *arguments], check=True, stdout=subprocess.PIPE).stdout


def commit_name(commit):
    return _git("rev-parse", "--short=7", commit).decode().strip()


def trained_at(commit, model, arguments):
    """Run `specks train` from one commit's source, unless the model is there already. A stopped run goes on."""
    if not model.exists():
        with tarfile.open(fileobj=io.BytesIO(_git("archive", commit, "src"))) as archive:
            archive.extractall(source := model.parent / commit, filter="data")
        arguments = [*arguments, "--out", model, *["--resume"] * checkpoint_path(model).exists()]
        environment = os.environ | {"PYTHONPATH": str(source / "src")}
        subprocess.run([sys.executable, "-m", "specks", "train", *map(str, arguments)], check=True, env=environment)
    return model


def processor():
    """Name the processor with its widest vector instructions, which matter more to a network than its name does."""
    info = file.read_text() if (file := Path("/proc/cpuinfo")).exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    vectors = [shown for flag, shown in (("avx2", "AVX2"), ("avx512f", "AVX-512")) if flag in info.split()]
    return ", ".join([name[1] if name else platform.processor(), *vectors[-1:], counted(core_count(), "core")])


def run_specks(*arguments):
    """The whole command's wall time, CPU time and peak memory."""
    # A child starts with its parent's peak memory, so a small process stands between.
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, "-m", "specks", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, cpu, kilobytes = map(float, output.splitlines()[-1].split())
    return {"seconds": seconds, "cpu_seconds": cpu, "peak_mb": kilobytes / 1024, "processor": processor()}


def resample(statistic, groups):
    """Return (draws, figures) of `statistic`, which takes how often each image was drawn."""
    return np.array([statistic(weights) for batch in redraws(groups) for weights in batch], float)


def ap_intervals(matches, groups):
    batches = [ap_figures(matches, weights) for weights in redraws(groups)]
    return {name: interval(np.concatenate([batch[name][:, -1] for batch in batches])) for name in ("ap", "ap50")}


def mean_of(runs, figure, style, *, each=True):
    """The mean of a figure over some seeds, followed by each seed's."""
    own = f" ({', '.join(format(run[figure], style) for run in runs)})" * (each and len(runs) > 1)
    return format(np.mean([run[figure] for run in runs]), style) + own


def with_interval(result, key):
    low, high = result["intervals"][key]
    return f"{result[key]:.3f} ({low:.2f}-{high:.2f})"


def publish(page, name, header, rows):
    """Rewrite the table between `<!-- name -->` and `<!-- end -->` in a page of the docs."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    file = ROOT / "docs" / page
    marked = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    if file.exists():
        file.write_text(marked.sub(lambda match: match[1] + table + match[2], file.read_text()))
    print(table)
