"""Results on standard output. Nothing in them is read as markup."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.tree import Tree

from wordprobe.project.verifying import Verification
from wordprobe.scores.scores import UNIT_NAMES

CELLS_NAMED = 3
SHOWN_ELSEWHERE = (
    "name",
    "revision",
    "display_name",
    "stand_in",
    "path",
    "package",
    "url",
    "sha256",
)


def say(content: object) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(content, soft_wrap=isinstance(content, str))


def as_text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.2f}" if isinstance(value, float) else str(value)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(name, justify="right" if table.columns else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(as_text, row))
    say(table)


def show_values(values: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(values, indent=2))
    else:
        say("\n".join(f"{name:<20}{as_text(value)}" for name, value in values.items()))


def show_lineage(trace: dict[str, Any]) -> None:
    """What fits a screen: the number, and the model, data, settings and code behind it."""
    stages, settings = list(trace["stages"].values()), defaultdict[str, dict[str, Any]](dict)
    for key, value in (item for stage in reversed(stages) for item in stage["params"].items()):
        group, _, name = key.rpartition(".")
        if value is not False and name not in SHOWN_ELSEWHERE:
            settings[group][name] = value
    corpora = (stage for stage in stages if "model" not in stage["sources"])
    unit, interval = trace["unit"], f"95% interval {trace['low']} to {trace['high']}"
    lines = {
        "cell": trace["cell"],
        "value": f"{as_number(trace['value'])} {UNIT_NAMES.get(unit, unit)}".strip()
        + (f" ({interval})" if trace["low"] is not None else ""),
        **{key: trace[key] for key in ("model", "revision", "base", "base_revision", "code")},
        "data": ", ".join(dict.fromkeys(file for stage in corpora for file in stage["sources"])),
        "substitute": trace["stand_in"],
        "data used": trace["budget"],
        **{"paper": trace["paper"], "note": trace["note"], "stale": "; ".join(trace["stale"])},
        "stages": ", ".join(reversed(trace["stages"])),
        "MLflow": trace["mlflow"] and f"the metric {trace['metric']}, at {trace['mlflow']}",
        "recompute": trace["remake"],
    }
    say("\n".join(f"{name:<14}{text}" for name, text in lines.items() if text))
    say("settings")
    for group, values in settings.items():
        listed = ", ".join(f"{name} = {value}" for name, value in values.items())
        say(f"  {group}: {listed}" if group else f"  {listed}")


def as_number(value: float | None) -> str:
    return "empty" if value is None else f"{value:g}"


def show_stages(trace: dict[str, Any]) -> None:
    """Each stage in full, under those that it fed."""
    root, seen, libraries = Tree("made by"), set(), set[tuple[str, str]]()

    def add(parent: Tree, name: str) -> None:
        node = parent.add(f"{name} (see above)" if name in seen else name, style="bold")
        if name in seen:
            return
        seen.add(name)
        facts = dict(trace["stages"][name])
        upstream, lines = facts.pop("upstream"), []
        for key, value in facts.items():
            if value is None:
                continue
            if not isinstance(value, dict):
                lines.append(f"{key}: {value}")
            elif key == "versions":
                new = [" ".join(item) for item in value.items() if item not in libraries]
                lines.append(f"{key}: " + ", ".join(["as above", *new] if libraries else new))
                libraries.update(value.items())
            elif value:
                lines += [f"{key}:", *(f"  {k} = {v}" for k, v in value.items())]
        node.add("\n".join(lines), style="not bold")
        for source in upstream:
            add(node, source)

    for name in trace["from"]:
        add(root, name)
    say(root)


def show_comparison(table: Any) -> None:
    def text(row: Any) -> str:
        parts = [f"{row.f1:.2f}" + (f" L{row.layer}" if str(row.layer).isdigit() else "")]
        if row.measure == "shift":
            parts = [f"{row.f1:+.2f} [{row.low:+.2f}, {row.high:+.2f}]"]
        if as_text(row.delta_low):
            mark = " ≈" if row.delta_low <= 0 <= row.delta_high else ""
            parts.append(f"{row.delta:+.2f} [{row.delta_low:+.2f}, {row.delta_high:+.2f}]{mark}")
        elif as_text(row.delta):
            parts.append(f"{row.delta:+.2f} ({row.caveat})")
        return "\n".join(parts)

    studies = list(table["study"].unique())
    stale = set(table["study"][table["stale"] != ""])
    headings = [f"{study} (stale)" if study in stale else study for study in studies]
    for (model, corpus), part in table.groupby(["model", "corpus"], sort=False):
        if part["study"].nunique() < 2:
            continue  # only the first study has this model
        texts = {(row.measure, row.study): text(row) for row in part.itertuples()}
        rows = [[m, *(texts.get((m, s)) for s in studies)] for m in part["measure"].unique()]
        show_table([f"{model}/{corpus}", *headings], rows)
        say("")
    for study, label in table[["study", "label"]].drop_duplicates().to_numpy():
        say(f"{study}: {label}")
    say(
        "Word F1 or its shift, and the change from the first with a paired 95% interval. "
        "≈ no detectable change. With other test or training sentences there is no interval."
    )


def show_recall(table: Any) -> None:
    def ranged(value: float, low: float, high: float, sign: str = "") -> str:
        interval = f" ({low:{sign}.1f} to {high:{sign}.1f})" if as_text(low) else ""
        return f"{value:{sign}.1f}{interval}" if as_text(value) else ""

    for corpus, part in table.groupby("corpus", sort=False):
        rows = [
            (
                "all" if row.by == "all" else f"{row.by} {row.group}",
                f"{row.words:,}",
                ranged(row.recall, row.low, row.high),
                ranged(row.baseline, row.baseline_low, row.baseline_high),
                ranged(row.difference, row.difference_low, row.difference_high, "+"),
            )
            for row in part.itertuples()
        ]
        show_table([corpus, "words", "probe", "n-gram baseline", "difference"], rows)
        say("")
    say(
        "Recall is the percentage of gold words that were segmented exactly. Ranges are 95% "
        "intervals. A group in under 30 sentences has none."
    )


def show_frame(frame: Any) -> None:
    show_table(frame.columns, frame.itertuples(index=False))


def show_verification(found: Verification) -> None:
    for cause, cells in found.failures.items():
        more = f" and {len(cells) - CELLS_NAMED} more" if len(cells) > CELLS_NAMED else ""
        named = ", ".join(cells[:CELLS_NAMED]) or "the record"
        say(f"FAILED {named}{more}\n  {'stale: ' if cause in found.stale else ''}{cause}")
    if found.stale and len(found.stale) == len(found.failures):
        say(
            "Nothing is damaged, but the run is out of date. Where only the code has changed, "
            "`wordprobe verify CELL --recompute` tests it against the stored number."
        )
    for note in found.notes:
        say(note)
    if found.ok:
        if found.tolerance is not None:
            say(f"Recomputed as {found.recomputed}. The tolerance was {found.tolerance:g}.")
        absent = len(found.absent)
        say(f"Cells verified: {found.cells}. Artifacts absent, and so unchecked: {absent}.")
