"""`specks demo`"""

from typing import Any

import specks
from specks.cli.options import command
from specks.cli.report import show_results
from specks.cli.terminal import TerminalProgress, show, show_table

NEXT = """
With your own images:
  specks inspect DATA                                          check the labels
  specks train DATA --out MODEL                                five minutes; needs the train extra
  specks evaluate MODEL DATA                                   score it on images that it has not seen
  specks predict MODEL IMAGES --out RESULTS                    count
  specks report RESULTS --assay faecal --sheet CSV --out DIR   a result for each specimen"""


@command(specks.demo)
def run(**options: Any) -> None:
    with TerminalProgress() as progress:
        demo = specks.demo(**options, progress=progress)
    rows = [[name, demo.found[name], true] for name, true in demo.true.items()]
    show_table(["Field", "Found", "True"], [*rows, ["all", sum(demo.found.values()), sum(demo.true.values())]])
    show_results(demo.report)
    show("These images are simulated, and say nothing of accuracy on real samples.")
    show(f"Open {demo.report.page} for the faecal report, and {demo.results.page} for the fields.")
    show(NEXT)
