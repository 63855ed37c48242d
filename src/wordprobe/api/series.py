"""When does a model learn words? Every checkpoint of some trainings, with no project."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from wordprobe.api.inspecting import usual_budgets
from wordprobe.api.models import ModelChoice
from wordprobe.api.running import PAGE_FILES, Request, export_page, running
from wordprobe.api.text import StrPath, Text, TextChoice, is_path
from wordprobe.errors import WordprobeError
from wordprobe.keys import OWN_CORPUS, RESERVED
from wordprobe.models.folders import checkpoints_in
from wordprobe.models.settings import Precision, TokenChoice
from wordprobe.project.starting import as_id
from wordprobe.report.files import as_text, picture_files
from wordprobe.report.terminal import AnswerPrinter
from wordprobe.storage import Frame, Row, as_csv, frame, number_as_text, write_bytes, write_text
from wordprobe.views.listing import MEASURES
from wordprobe.views.series import series_rows

EXPORTS = ["series.csv", "series.svg", "series.pdf", *PAGE_FILES]
NO_CURVE: dict[str, Any] = {"gaps": {"curve": {"sizes": [], "ngram_sizes": []}}}


def inspect_series(
    series: Mapping[str, StrPath],
    corpus: StrPath | Sequence[StrPath] | Mapping[str, Text] | None = None,
    out: StrPath | None = None,
    *,
    also: Sequence[StrPath] = (),
    device: str = "auto",
    format: str | None = None,
    encoding: str | None = None,
    column: str | int | None = None,
    separator: str | None = None,
    max_chars: int | None = None,
    seed: int = 0,
    trust_remote_code: bool = False,
    tokens: TokenChoice = "auto",
    start_token: bool = True,
    start_with: str | None = None,
    precision: Precision | None = None,
    tokenizer: str | Path | None = None,
    overwrite: bool = False,
) -> Frame:
    """Probe every checkpoint of some trainings, and print from which step each one knows words.

    `series` maps your name for a training to its folder of `checkpoint-<step>`. `corpus` is a file,
    a list of files, or a text for each name. `also` has finished models, as lines of reference.
    Writes `report.html`, the figure, and `series.csv`, whose rows it returns.
    """
    _require_trainings(series)
    if not isinstance(also, list | tuple) or not all(map(is_path, also)):
        raise WordprobeError("Give `also` as a list of models' names or folders.")
    request = Request(
        command="series",
        measures=[name for name, measure in MEASURES.items() if measure.at_every_step],
        models=[*series.values(), *also],
        series=list(series),
        corpora={} if corpus is None else _corpora(corpus, usual_budgets(max_chars)),
        model_choice=ModelChoice(
            device, trust_remote_code, tokens, start_token, start_with, precision, tokenizer
        ),
        text_choice=TextChoice(format, encoding, max_chars, column, separator),
        seed=seed,
        settings=NO_CURVE,
        is_study=True,
        has_page=True,
    )
    with running(request, out, overwrite, EXPORTS) as done:
        page, report = done.page, done.report
        assert page
        rows = list(series_rows(report.study, report.cells))
        write_text(done.folder / "series.csv", as_csv(list(map(_as_row, rows))))
        export_page(done, page)
        for name, content in picture_files(p for p in page.pictures if p.name == "series"):
            write_bytes(done.folder / name, content)
    closing = [] if out is None else [f"The report is {Path(out, 'report.html')}."]
    AnswerPrinter().finish(page, closing)
    return frame(rows)


def _require_trainings(series: Mapping[str, StrPath]) -> None:
    if not isinstance(series, Mapping) or not series:
        raise WordprobeError("Give each training's name and folder, such as {'mine': 'runs/mine'}.")
    for name, folder in series.items():
        if not isinstance(name, str) or not name.strip() or not is_path(folder):
            raise WordprobeError(f"Give a name and a folder for each series, and not {name!r}.")
        if not checkpoints_in(Path(folder).expanduser()):
            raise WordprobeError(
                f"{folder} is no folder with any checkpoint-<step> in it. Give the `output_dir` "
                "of a training. A single model goes under --also."
            )


def _corpora(given: Any, keys: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each corpus's keys of params.yaml, under an id that spells its name where one can."""
    if not isinstance(given, Mapping):
        files = [given] if is_path(given) else given
        if not isinstance(files, list | tuple) or not files or not all(map(is_path, files)):
            raise WordprobeError("Give `corpus` as files, or as a mapping of names to sentences.")
        paths = list(dict.fromkeys(Path(file).expanduser().absolute() for file in files))
        stems = Counter(path.stem for path in paths)
        given = {p.stem if stems[p.stem] == 1 else f"{p.parent.name} {p.name}": p for p in paths}
        if len(given) < len(paths):
            raise WordprobeError("Two corpora have the same name and folder name. Rename one.")
    corpora: dict[str, dict[str, Any]] = {}
    for number, (name, text) in enumerate(given.items(), 1):
        key = as_id(str(name), {*RESERVED, *corpora}) or f"{OWN_CORPUS}{number}"
        corpora[key] = keys | {"train": text, "display_name": str(name)[-60:].strip()}
    return corpora


def _as_row(row: dict[str, Any]) -> Row:
    def text(value: Any) -> str:
        if isinstance(value, str):
            return as_text(value)
        return str(value) if isinstance(value, int) else number_as_text(value)

    return {name: text(value) for name, value in row.items()}
