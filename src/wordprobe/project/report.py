"""The stage `report`: the run's report, with its links to MLflow, in place of the last one."""

import shutil
from pathlib import Path

from wordprobe import layout
from wordprobe.corpora.prepared import Corpus
from wordprobe.measures.gaps.examples import real_mistakes
from wordprobe.project.audit import gather
from wordprobe.project.mlflow_runs import run_contents
from wordprobe.project.ownership import last_report, require_own_report, set_aside
from wordprobe.project.pipeline import Project
from wordprobe.project.store import Store, link
from wordprobe.report.page import template
from wordprobe.report.terminal import AnswerPrinter
from wordprobe.runs.hashes import output_hash
from wordprobe.runs.report import Report
from wordprobe.storage import link_or_copy, remove, replacing, write_text


def report(project: Project) -> None:
    jobs = gather(project)
    with project.whole_study() as study:
        made = Report.of(study, jobs)
        contents = run_contents(made.lineage, made.rows)
        made.lineage = made.lineage.model_copy(update={"contents": contents})
        _, stages_page = Store(project.finder.home, project.params.tracking.experiment).pages()
        page = made.page(lambda fingerprint: link(stages_page, fingerprint, contents[fingerprint]))
        files = made.files(page)
    require_own_report(project.pipeline)
    _replace_report(made, files)
    remove(layout.FINISHED)
    tests = {name: Corpus.load(Path(), name).test for name in project.params.corpora}
    write_text(layout.MISTAKES, template("local.html").render(mistakes=real_mistakes(study, tests)))
    AnswerPrinter().finish(
        page, ["The report, with the caveats and all tables, is metrics/report.html."]
    )


def _replace_report(made: Report, files: dict[Path, bytes]) -> None:
    """The last report stands until this one is whole."""
    last = last_report()
    for name, md5 in last.items():
        if Path(name).is_file() and output_hash(Path(name)) != md5:
            set_aside(Path(name), "was edited" if md5 else "may have been edited")
    paths = (layout.LINEAGE, layout.FIGURES, *files, *map(Path, last))
    ours = {Path(*path.parts[:2]) for path in paths}
    with replacing(layout.METRICS) as folder:
        for path in set(layout.METRICS.glob("*")) - ours:  # the user's, or their stages'
            _carry_over(path, folder / path.name)
        made.write(folder, files)
        for output in (layout.FIGURES, layout.TABLES):  # DVC wants them, even if they are empty
            (folder / output.name).mkdir(exist_ok=True)


def _carry_over(path: Path, target: Path) -> None:
    if path.is_symlink():
        target.symlink_to(path.readlink(), path.is_dir())
    elif path.is_dir():
        shutil.copytree(
            path, target, symlinks=True, copy_function=lambda a, b: link_or_copy(Path(a), Path(b))
        )
    else:
        link_or_copy(path, target)
