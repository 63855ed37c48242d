"""Tables and figures as files of their own, to go into a paper."""

from collections.abc import Iterable, Iterator

from wordprobe.report.grids import Grid
from wordprobe.report.markup import as_latex
from wordprobe.study.exhibits import Picture


def table_files(grids: Iterable[Grid]) -> Iterator[tuple[str, bytes]]:
    for grid in grids:
        if grid.table.has_own_file:
            yield f"{grid.slug}.tex", as_latex([grid]).encode()


def picture_files(pictures: Iterable[Picture]) -> Iterator[tuple[str, bytes]]:
    for picture in pictures:
        yield f"{picture.name}.svg", picture.svg.encode()
        if picture.pdf:
            yield f"{picture.name}.pdf", picture.pdf
