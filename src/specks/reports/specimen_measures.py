"""What a report says of the objects' measures, beyond their count: size classes, regions and a stain's threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from specks.assays.distributions import Histogram
from specks.assays.positive import Staining
from specks.assays.results import Result
from specks.assays.rows import known
from specks.core.output import text_cell

SIZES = "specimen,class,measure,from,to,measured,percent,count"
REGIONS = "specimen,region,class,count,value,low,high,unit,status,count_low,count_high,area_mm2"


@dataclass(frozen=True, eq=False)
class MeasureSections:
    """Each sequence has an entry for each of the report's results."""

    histograms: Sequence[dict[int, Histogram]]
    """By class."""
    regions: Sequence[dict[str, Result]]
    staining: Staining | None
    in_full: bool
    """Whether counted.csv has every measure."""

    def size_rows(self, results: Sequence[Result]) -> Iterator[list[object]]:
        """Yield the rows of sizes.csv. A size class's count is its share of the best estimate of the whole class."""
        for result, histograms in zip(results, self.histograms, strict=True):
            for label, one in histograms.items():
                first = result.by_class[label][0]
                names = list(map(text_cell, (result.specimen.name, first.name, one.measure)))
                for (low, high), count in zip(pairwise(one.edges.tolist()), one.counts.tolist(), strict=True):
                    share = count / one.counts.sum()
                    yield [*names, low, known(high), count, 100 * share, share * (first.count or 0)]

    def region_rows(self) -> Iterator[list[object]]:
        """Yield the rows of regions.csv."""
        for name, one in (pair for regions in self.regions for pair in regions.items()):
            for row in one.rows:
                yield [
                    *map(text_cell, (one.specimen.name, name, row.name)),
                    *(row.count, row.value, row.low, row.high, row.unit, row.status),
                    *(row.count_low, row.count_high, one.area),
                ]
