"""The commands of `wordprobe`. A user's mistake ends with a message and status 2."""

import inspect
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from datetime import timedelta
from io import BufferedIOBase
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import typer
from safetensors import SafetensorError
from typer import Argument, Exit, Option

import wordprobe
from wordprobe.api.models import open_model
from wordprobe.api.probes import cut_by_layer, layers_picture
from wordprobe.api.scored import Readout
from wordprobe.api.text import TaskKind
from wordprobe.cli.show import (
    say,
    show_comparison,
    show_frame,
    show_lineage,
    show_recall,
    show_stages,
    show_table,
    show_values,
    show_verification,
)
from wordprobe.corpora.reading import FORMATS
from wordprobe.corpora.text import PAUSE, stream_lines
from wordprobe.errors import WordprobeError, explaining_memory
from wordprobe.keys import Decoding, Protocol, Recipe
from wordprobe.measures.gaps.examples import cut_rows
from wordprobe.measures.surprisal import Method
from wordprobe.models.settings import Precision, TokenChoice
from wordprobe.progress import notice
from wordprobe.project.check import check_project
from wordprobe.project.ownership import write_folder
from wordprobe.project.pipeline import COMMAND, Project, workspace
from wordprobe.project.runner import run_stage
from wordprobe.project.serving import serve_ui
from wordprobe.project.starting import Preset
from wordprobe.project.store import Store
from wordprobe.runs.code import PACKAGE
from wordprobe.runs.folder import Owner
from wordprobe.runs.params import load_params, parse_yaml
from wordprobe.scores.examples import Cuts
from wordprobe.storage import digest
from wordprobe.views.listing import MEASURES

SAID_ONCE = ["tokens", "unknown_percent"]  # the same in every row, and given in a notice


ON_FILES, IN_A_PROJECT = "On your own files", "In a project"
File = Annotated[Path, Argument(help="A segmented corpus.")]
Out = Annotated[Path, Option(help="The folder for the results.")]
Whole = Annotated[
    Path | None, Argument(help="A segmented corpus, to be split for training and test.")
]
Train = Annotated[Path | None, Option(help="In place of FILE: a corpus to fit to.")]
Test = Annotated[Path | None, Option(help="With --train: one to score on.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
FORMATS_HELP = (
    f"{', '.join(FORMATS)}. Usually detected. `unchecked` accepts what looks like markup."
)
# The flag for each keyword argument of the public functions, which give its default.
FLAGS: dict[str, tuple[Any, str]] = {
    "model": (str, "A name on the Hugging Face hub, or a folder."),
    "tokens": (
        TokenChoice,
        "Give the model one token per character, or its own tokens. auto goes by its tokenizer.",
    ),
    "start_token": (
        bool,
        "Put a start token before a decoder's text, so that its first character is read normally.",
    ),
    "start_with": (str | None, "The start token. Unless given, the one that begins a document."),
    "precision": (
        Precision | None,
        "The precision of the weights. bfloat16 needs half the memory of float32.",
    ),
    "tokenizer": (str | None, "Another model's name or folder, if this one has no tokenizer."),
    "device": (str, "auto, cpu, cuda, cuda:N or mps."),
    "trust_remote_code": (bool, "Run code that came with the model, or with the record."),
    "format": (str | None, FORMATS_HELP),
    "encoding": (str | None, "Such as utf-8, gbk or cp950. Usually detected."),
    "column": (str | None, "A table's column of sentences, by its name or its number."),
    "separator": (str | None, "A mark that separates the words, as white space does."),
    "task": (TaskKind | None, "Read it as the file of such a task."),
    "pair_column": (str | None, "With --task: the column of second texts, or of questions."),
    "label_column": (str | None, "The column of labels, tags or answers."),
    "max_chars": (int | None, "Use about this many characters of each file."),
    "seed": (int, "The seed for samples, training and intervals."),
    "overwrite": (bool, "Replace the results of another command, model or corpus."),
    "vocabulary": (Path | None, "A word list or a dictionary, for OOV recall."),
    "layer": (int | None, "The probe's layer. Unless given, the one that is best on dev."),
    "protocol": (
        Protocol,
        "Count attention so as to get the paper's numbers, or as its equations say.",
    ),
    "test": (Path | None, "A segmented corpus to score on."),
    "dev": (Path | None, "A segmented corpus to choose layers or thresholds on."),
    "raw": (Path | None, "Text to count bigrams in; else what --max-chars leaves of the file."),
    "recipe": (Recipe, "Train the probe to convergence, or for the paper's three epochs."),
    "decoding": (Decoding, "Put every character in a word, or keep well-formed words only."),
    "dtype": (Literal["float16", "float32"], "How hidden states are stored."),
    "readout": (Readout, "tags is the paper's tag probe, and gap the boundary probe."),
    "threshold": (
        float | None,
        "The distance from which two characters are joined. For a decoder, the entropy in bits "
        "above which a word ends.",
    ),
    "method": (Method | None, "Unless given, prefix for a decoder and masked for an encoder."),
    "context": (str | None, "A column of text that is read first, and not scored."),
    "item": (str | None, "The column that pairs the rows of different conditions."),
    "condition": (str | None, "The column of conditions, to be contrasted."),
    "probe": (Path | None, "A folder of this model's probes, for the chance of each boundary."),
    "sequences": (int, "How many sequences of tokens the method prefix keeps at each byte."),
    "least_share": (float, "It drops those under this share of the likeliest."),
    "also": (list[str], "A further model, for a leaderboard. Repeat it for more."),
    "of": (str | None, "The id of one of the run's models; else the base model."),
    "corpus": (str | None, "One of the run's corpora; else each."),
    "frequencies": (Path | None, "A text or a word list to count in; else the training text."),
    "study": (str | None, "A DVC experiment, a commit or a folder, in place of the workspace."),
    "slim": (bool, "Leave out the page, tables and figures, which `draw` makes again."),
    "recompute": (bool, "Also make the cell again, with today's code."),
    "tolerance": (
        float | None,
        "How far a recomputed number may differ. Unless given, it follows from the interval.",
    ),
}

app = typer.Typer(
    help="Does a Chinese language model encode word structure?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def command(
    panel: str, calls: Callable[..., Any] | None = None, name: str | None = None
) -> Callable[[Any], Any]:
    """Register a command. Its `**flags` are the keyword arguments of the function that it calls."""

    def register(function: Any) -> Any:
        own = inspect.signature(function).parameters
        parameters = [p for p in own.values() if p.kind != p.VAR_KEYWORD]
        for key, parameter in inspect.signature(calls or function).parameters.items():
            if parameter.kind == parameter.KEYWORD_ONLY and key not in own:
                kind, text = FLAGS[key]
                spelling = [f"--{key.replace('_', '-')}"] if parameter.default is False else []
                option = Option(*spelling, help=text, min=0 if key == "seed" else None)
                parameters.append(parameter.replace(annotation=Annotated[kind, option]))
        function.__signature__ = inspect.Signature(parameters)
        function.__annotations__ = {p.name: p.annotation for p in parameters}
        return app.command(name, rich_help_panel=panel)(function)

    return register


@command(ON_FILES, wordprobe.inspect_model, name="inspect")
def inspect_model(
    model: Annotated[str, Argument(help=FLAGS["model"][1])],
    out: Out,
    corpus: Annotated[
        Path | None, Argument(help="A segmented corpus; else People's Daily.")
    ] = None,
    **flags: Any,
) -> None:
    """Does a model know words, in which layers, and do they affect its predictions?"""
    wordprobe.inspect_model(model, corpus, out, **flags)


@command(ON_FILES, wordprobe.inspect_series)
def series(
    trainings: Annotated[
        list[str], Argument(metavar="NAME=FOLDER...", help="Each a folder of checkpoint-<step>.")
    ],
    out: Out,
    corpus: Annotated[
        list[Path] | None, Option(help="A segmented corpus. Repeat it for more.")
    ] = None,
    **flags: Any,
) -> None:
    """From which step of its training does a model know words?"""
    folders = {}
    for given in trainings:
        name, is_named, folder = given.partition("=")
        if not is_named or Path(given).is_dir():
            name, folder = Path(given).absolute().name, given
        if name in folders:
            raise WordprobeError(f"Two series are called '{name}'. Give each as NAME=FOLDER.")
        folders[name] = folder
    wordprobe.inspect_series(folders, corpus or None, out, **flags)


@command(ON_FILES, wordprobe.corpus_stats)
def stats(file: File, json: Json = False, **flags: Any) -> None:
    """Count a corpus's words or a task's examples, and show how the file was read."""
    counts = wordprobe.corpus_stats(file, **flags)
    if json:
        return show_values(counts, as_json=True)
    if flags["task"]:
        labels = ", ".join(f"{label} ({n:,})" for label, n in counts["labels"].items())
        show_values({"examples": counts["examples"], "labels": labels or None}, as_json=False)
        rows = (dumps(row, ensure_ascii=False) for row in counts["first_examples"])
        return say("\n".join(["", "The first examples:", *rows]))
    first_sentences = counts.pop("first_sentences")
    show_values(counts, as_json=False)
    say("\n".join(["", "The first sentences, with a space between words:", *first_sentences]))


@command(ON_FILES, wordprobe.score_segmentation)
def score(
    gold: File,
    predicted: Annotated[Path, Argument(help="The same text, as a system segmented it.")],
    json: Json = False,
    **flags: Any,
) -> None:
    """Score a segmentation: word precision, recall and F1."""
    show_values(wordprobe.score_segmentation(gold, predicted, **flags), json)


@command(ON_FILES, wordprobe.segment)
def segment(
    probe: Annotated[Path, Option(help="A folder of probes.")],
    model: Annotated[str | None, Option(help="The probe's model, if it has moved.")] = None,
    encoding: Annotated[str | None, Option(help=FLAGS["encoding"][1])] = None,
    layers: Annotated[
        str | None, Option(help="all, or such as 4,7: segment with each of these layers.")
    ] = None,
    out: Annotated[Path | None, Option(help="With --layers: a folder for pictures.")] = None,
    **flags: Any,
) -> None:
    """Segment standard input into UTF-8, each line as it comes."""
    lines = stream_lines(cast(BufferedIOBase, sys.stdin.buffer), "standard input", encoding)
    if layers:
        chosen = None if layers == "all" else _numbers(layers)
        how = chosen, model, flags["tokenizer"], flags["device"], flags["trust_remote_code"]
        return _show_cuts((cut_by_layer(s, probe, *how) for s in lines if s.strip()), out)
    if out:
        raise WordprobeError("--out is for the pictures of --layers. Redirect the text with >.")
    for line in wordprobe.segment(lines, probe, model=model, **flags):
        sys.stdout.buffer.write(line.encode())
        if line == PAUSE:
            sys.stdout.buffer.flush()


def _show_cuts(sentences: Iterable[Cuts], out: Path | None) -> None:
    pictures = dict[str, bytes]()
    for cuts in sentences:
        say("".join(f"{name:>10}  {' '.join(words)}\n" for name, words in cut_rows(cuts).items()))
        if out:
            pictures[f"layers_{len(pictures) + 1}.svg"] = layers_picture(cuts).encode()
    if out:
        write_folder(out, pictures, Owner(command="segment"), overwrite=False)


def _numbers(layers: str) -> list[int]:
    if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", layers):
        raise WordprobeError("Give --layers as numbers with commas, such as 4,7.")
    return [int(layer) for layer in layers.split(",")]


@command(ON_FILES, wordprobe.measure_attention)
def attention(file: File, out: Out, **flags: Any) -> None:
    """Measure nine attention patterns in every head."""
    measured = wordprobe.measure_attention(file, out, **flags).dropna(subset="percent")
    best = measured.loc[measured.groupby("pattern", sort=False)["percent"].idxmax()]
    best["head"] = best.pop("layer").astype(str) + "-" + best["head"].astype(str)
    show_frame(best.drop(columns=["uniform", *SAID_ONCE]))
    say(f"These are the best heads. All are in {out / 'heads.csv'}.")


@command(ON_FILES, wordprobe.train_probes)
def probe(
    out: Out,
    file: Whole = None,
    train: Train = None,
    test: Test = None,
    layers: Annotated[
        str | None, Option(help="Such as 4,7; else all. 0 is the embeddings.")
    ] = None,
    **flags: Any,
) -> None:
    """Fit a linear word segmenter to each layer."""
    numbers = None if layers is None else _numbers(layers)
    training = _training_file(file, train, test)
    scores = wordprobe.train_probes(training, test, out, layers=numbers, **flags)
    scores = scores.drop(columns=SAID_ONCE)
    if flags["readout"] == "gap":  # bits need a third decimal, and the intervals are in the file
        scores = scores.drop(columns=["low", "high", "beyond_low", "beyond_high"])
        for column in scores.filter(like="bits"):
            scores[column] = scores[column].map("{:.3f}".format)
    scores[""] = scores.pop("best").map({True: "best on dev", False: ""})
    show_frame(scores)
    say("The column floor is the baseline: the best word F1 without the model's hidden states.")


def _training_file(file: Path | None, train: Path | None, test: Path | None) -> Path:
    if file and not train and not test:
        return file
    if train and test and not file:
        return train
    raise WordprobeError("Give either one FILE, which is then split, or both --train and --test.")


@command(ON_FILES, wordprobe.word_recall)
def errors(
    run: Annotated[Path, Argument(help="A command's folder, a project, or a folder of probes.")],
    by: Annotated[
        str, Option(help="Any of length, tag and count, with commas.")
    ] = "length,tag,count",
    readout: Annotated[
        Readout | None, Option(help="The tag probe, or the boundary probe (gap) unless given.")
    ] = None,
    test: Annotated[Path | None, Option(help="The test sentences' file, if it has moved.")] = None,
    model: Annotated[str | None, Option(help="The probe's model, if it has moved.")] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Which words does a probe miss? Its recall by length, part of speech and frequency."""
    groupings = [name.strip() for name in by.split(",") if name.strip()]
    table = wordprobe.word_recall(run, groupings, readout=readout, test=test, model=model, **flags)
    if json:
        print(table.to_json(orient="records", indent=2))
    else:
        show_recall(table)


@command(ON_FILES, wordprobe.view_head)
def view(
    sentence: Annotated[str, Argument(help="Words separated by spaces.")],
    head: Annotated[str, Option(help="LAYER-HEAD, such as 3-10.")],
    out: Annotated[Path, Option(help="The folder for the picture.")] = Path("views"),
    overwrite: Annotated[bool, Option("--overwrite", help=FLAGS["overwrite"][1])] = False,
    **flags: Any,
) -> None:
    """Draw one head's attention on a sentence, with its word boundaries."""
    svg, name = wordprobe.view_head(sentence, head, **flags), f"head_{head}.svg"
    whose = Owner(
        command="view", model=digest(open_model(**flags).checkpoint.hashes), corpus=digest([])
    )
    write_folder(out, {name: svg.encode()}, whose, overwrite, adds=True)
    say(f"Wrote {out / name}. Open it in a browser.")


@command(ON_FILES, wordprobe.compare_tokens)
def tokens(file: File, out: Out, **flags: Any) -> None:
    """Compare a model's tokens with the words. It needs only the tokenizer."""
    found = wordprobe.compare_tokens(file, out, **flags).loc[:, :"neither"]
    show_frame(found.melt(var_name="score", value_name="percent"))
    say(
        "The last four are shares of all positions between two characters. Intervals are in "
        f"{out / 'tokens.csv'}."
    )


@command(ON_FILES, wordprobe.steer)
def steer(
    out: Out, file: Whole = None, train: Train = None, test: Test = None, **flags: Any
) -> None:
    """Do word boundaries affect the model's predictions? Steer its hidden states, and see."""
    effects = wordprobe.steer(_training_file(file, train, test), test, out, **flags)
    bits = effects[["effect", "low", "high"]].map("{:+.3f}".format)
    show_frame(effects[["layer"]].join(bits))
    say(f"In bits, with 95% intervals. The verdict: {effects['verdict'].iloc[-1]}.")


@command(ON_FILES, wordprobe.measure_surprisal)
def surprisal(
    file: Annotated[Path, Argument(help="A segmented corpus, or a table of stimuli.")],
    out: Out,
    **flags: Any,
) -> None:
    """Each word's surprisal, and its contrasts between conditions."""
    wordprobe.measure_surprisal(file, out, **flags)
    say(f"Each word's bits are in {out / 'surprisal.csv'}.")
    if flags["item"]:
        say(f"The contrasts are in {out / 'contrasts.csv'}, and their figure is contrasts.svg.")


@command(ON_FILES, wordprobe.knock_out)
def knockout(file: File, out: Out, **flags: Any) -> None:
    """Block the attention between neighbours, and measure the model's own loss."""
    show_frame(wordprobe.knock_out(file, out, **flags).loc[:, :"across_high"])
    say(
        "Rises in bits for each masked character, with 95% intervals. They describe the model, and "
        "test nothing: `wordprobe steer` does."
    )


@command(ON_FILES, wordprobe.induce_words)
def induce(file: File, out: Out, **flags: Any) -> None:
    """Segment with no probe: by perturbed masking, or by a decoder's entropy."""
    show_frame(wordprobe.induce_words(file, out, **flags).loc[:, :"auc"])
    say(f"low and high bound F1's 95% interval. The model's words are in {out / 'words.txt'}.")


@command(ON_FILES, wordprobe.run_measure)
def measure(
    name: Annotated[
        str, Argument(help=f"{', '.join(MEASURES)}, or a Python file or package of yours.")
    ],
    file: File,
    out: Out,
    settings: Annotated[
        str, Option(help="The measure's keys of params.yaml, such as '{layers: [4, 7]}'.")
    ] = "{}",
    **flags: Any,
) -> None:
    """Run any measure as a study would, with no project."""
    cells = wordprobe.run_measure(
        name, file, out, settings=parse_yaml(settings, "--settings"), **flags
    )
    shown = cells[["value", "low", "high"]].map(lambda value: f"{value:.3f}", na_action="ignore")
    show_frame(shown.assign(note=cells["note"]).reset_index())
    say(f"low and high bound the 95% interval. More is in {out / 'cells.csv'}.")


@command(ON_FILES, wordprobe.compare)
def compare(
    studies: Annotated[list[str], Argument(help="DVC experiments, `workspace`, or folders.")],
    json: Json = False,
    out: Annotated[
        Path | None, Option(help="A folder for the leaderboard: a page, CSV, LaTeX and figures.")
    ] = None,
    **flags: Any,
) -> None:
    """Set two or more studies side by side, by relative depth."""
    table = wordprobe.compare(studies, out=out, **flags)
    if json:
        print(table.to_json(orient="records", indent=2))
    else:
        show_comparison(table)


@command(ON_FILES, wordprobe.draw)
def draw(
    record: Annotated[Path, Argument(help="A record, or a command's folder.")],
    out: Out,
    **flags: Any,
) -> None:
    """Write the report, tables and figures of a record or a command's folder."""
    say(f"See {wordprobe.draw(record, out, **flags)}.")


@command(IN_A_PROJECT, wordprobe.init_project)
def init(
    directory: Annotated[Path, Argument(help="A new folder.")],
    preset: Annotated[
        Preset | None, Option(help="quick; or with a model or a corpus, inspect.")
    ] = None,
    model: Annotated[str | None, Option(help=FLAGS["model"][1])] = None,
    corpus: Annotated[Path | None, Option(help="A segmented corpus.")] = None,
    from_run: Annotated[
        Path | None, Option("--from", help="A command's folder, whose run the project takes over.")
    ] = None,
    **flags: Any,
) -> None:
    """Make a git and DVC project."""
    wordprobe.init_project(
        directory, preset=preset, model=model, corpus=corpus, from_run=from_run, **flags
    )
    say(f"Made {directory}. Go there, look over params.yaml, and run `dvc repro`.")


@command(IN_A_PROJECT)
def preset(
    name: Annotated[
        Preset,
        Argument(
            help="quick: minutes. open: hours, on free data. paper: the originals. "
            "survey: many models."
        ),
    ],
) -> None:
    """Switch params.yaml to a preset."""
    wordprobe.use_preset(name)
    say(f"params.yaml is now `{name}`. `wordprobe plan` says what `dvc repro` will take.")


@command(IN_A_PROJECT)
def upgrade() -> None:
    """Bring an older project's dvc.yaml and params.yaml up to date."""
    changed = " and ".join(map(str, wordprobe.upgrade()))
    if changed:
        say(f"Upgraded {changed}. `git diff` shows how, and `wordprobe plan` what will rerun.")
    else:
        say("The project is up to date.")


@command(IN_A_PROJECT)
def check() -> None:
    """Validate params.yaml, and list the sources that are missing."""
    check_project(Project.to_run())
    say("params.yaml is valid.")


@command(IN_A_PROJECT)
def plan() -> None:
    """Estimate the time and disk that each pending stage needs here."""
    pending = wordprobe.plan()
    if pending.empty:
        return say("Nothing is pending.")
    needed, free = int(pending["bytes"].sum()), shutil.disk_usage(".").free
    rows = [*pending.itertuples(index=False), ("all", "", pending["seconds"].sum(), needed)]
    show_table(
        ["stage", "why", "time", "GB"],
        [(name, why, timedelta(seconds=int(time)), size / 1e9) for name, why, time, size in rows],
    )
    say(f"{free / 1e9:,.1f} GB is free" + (", which is too little." if needed > free else "."))


@command(IN_A_PROJECT, wordprobe.trace_cell)
def lineage(
    cell: Annotated[str, Argument(help="A cell's id, such as probe/pku/7.")],
    json: Json = False,
    full: Annotated[
        bool, Option("--full", help="Also give each stage's hashes, device and libraries.")
    ] = False,
    **flags: Any,
) -> None:
    """Show the model, data, settings and code that produced a number."""
    trace = wordprobe.trace_cell(cell, **flags)
    if json:
        return show_values(trace, as_json=True)
    show_lineage(trace)
    if full:
        show_stages(trace)
    else:
        say("With --full, you also get each stage's hashes, device and libraries.")


@command(IN_A_PROJECT, wordprobe.verify)
def verify(
    cell: Annotated[str | None, Argument(help="All cells unless given.")] = None, **flags: Any
) -> None:
    """Check that the cells still follow from their recorded inputs."""
    found = wordprobe.verify(cell, **flags)
    show_verification(found)
    if not found.ok:
        raise Exit(1)


@command(IN_A_PROJECT, wordprobe.publish)
def publish(
    directory: Annotated[Path, Argument(help="A new folder, or an earlier record.")], **flags: Any
) -> None:
    """Write the run as a record that can go with a paper. It holds no corpus text."""
    wordprobe.publish(directory, **flags)
    say(f"Published {directory}. `wordprobe verify`, run there, checks it.")


@command(IN_A_PROJECT)
def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The report's links expect 5000.")] = 5000,
) -> None:
    """Open the studies in MLflow's interface, on loopback."""
    store = Store(workspace().home, load_params().tracking.experiment)
    if store.is_server:
        return say(f"The studies are on your server: {store.pages()[0]}")
    serve_ui(store, port, say)


@app.command(hidden=True)
def stage(words: list[str]) -> None:
    """Run one stage of dvc.yaml. DVC calls this."""
    own_source = Path("src/wordprobe").resolve()
    if (own_source / "__init__.py").exists() and own_source != PACKAGE.resolve():
        # An experiment's copy of a checkout must run its own code, not the installed original.
        search_path = os.pathsep.join(
            filter(None, [str(own_source.parent), os.getenv("PYTHONPATH")])
        )
        command = [sys.executable, "-m", "wordprobe", "stage", *words]
        os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search_path})
    project = Project.to_run(as_checked=words != ["check"])
    for candidate in project.pipeline.values():
        if candidate.command == COMMAND + " ".join(words):
            return run_stage(project, candidate)
    raise WordprobeError(
        f"dvc.yaml has no stage `{' '.join(words)}` for the present params.yaml. If that was "
        "edited during this run, run `dvc repro` again."
    )


def run() -> None:
    try:
        with explaining_memory():
            app()
    except WordprobeError as error:
        notice(f"Error: {error}")
        sys.exit(2)
    except (OSError, SafetensorError) as error:
        notice(f"Error: {error}. Check the path, its permissions and the free disk space.")
        sys.exit(2)
