"""`specks demo`"""

from typing import Any

import specks
from specks.cli.options import command
from specks.cli.report import show_results
from specks.cli.terminal import TerminalProgress, show, show_table
from specks.verbs.demo import CHECKED, QUESTIONS

NEXT = """
With your own images:
  specks review IMAGES                                         click a few objects, and it finds the rest
  specks train DATA --examples --out MODEL                     a model from a few labels, in seconds
  specks inspect DATA                                          check the labels
  specks train DATA --out MODEL                                five minutes; needs the train extra
  specks evaluate MODEL OTHER_DATA                             score it on images that it has not seen
  specks predict MODEL IMAGES --out RESULTS                    count
  specks review RESULTS                                        check each specimen, which corrects its count
  specks report RESULTS --assay faecal --sheet CSV --out DIR   a result for each specimen"""


@command(specks.demo)
def run(**options: Any) -> None:
    with TerminalProgress() as progress:
        demo = specks.demo(**options, progress=progress)
    columns = demo.found, demo.learnt, demo.answered, demo.true
    rows = [[name, *(counts[name] for counts in columns)] for name in demo.true]
    total = ["all", *(sum(counts.values()) for counts in columns)]
    show_table(["Field", "Trained model", "Five examples", "And ten answers", "True"], [*rows, total])
    show_results(demo.report)
    show(f"Each lamb's count is ok after a spot check of at most {QUESTIONS} questions. {CHECKED}")
    show("These images are simulated, and say nothing of accuracy on real samples.")
    show(f"Open {demo.report.page} for the faecal report, and {demo.results.page} for the fields.")
    show(NEXT)
