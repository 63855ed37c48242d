"""The lineage as the report's page shows it: for each cell its model, data and commit first."""

from typing import Any

from wordprobe.analyses.listing import STAGE_KINDS
from wordprobe.config import Params
from wordprobe.lineage.ledger import Lineage
from wordprobe.lineage.pipeline import origin_of
from wordprobe.lineage.stamps import stamped_model
from wordprobe.lineage.store import Store, link
from wordprobe.storage import Row


def outline(lineage: Lineage, rows: list[Row], params: Params, store: Store) -> dict[str, Any]:
    _, stages_page = store.pages()
    ends = {row["fingerprint"]: lineage.cells[row["cell"]].stages for row in rows}
    return {
        "cells": {r["cell"]: [r["fingerprint"], lineage.cells[r["cell"]].metric] for r in rows},
        "runs": {
            fingerprint: _run(lineage, lineage.chain(stages))
            | {"link": link(stages_page, fingerprint, lineage.contents[fingerprint])}
            for fingerprint, stages in ends.items()
        },
        "stages": {name: _stage(lineage, name, params) for name in lineage.stages},
    }


def _run(lineage: Lineage, chain: list[str]) -> dict[str, Any]:
    stamps = (stamp for name in chain for stamp in lineage.stages[name].sources.items())
    return {
        "models": [
            model["name"] + (f", revision {model['revision']}" if model["revision"] else "")
            for model in lineage.models(chain)
        ],
        "files": sorted(
            {file for path, files in stamps if not stamped_model(path) for file in files}
        ),
        "code": list(map(str, lineage.codes(chain))),
        "chain": chain[::-1],
    }


def _stage(lineage: Lineage, name: str, params: Params) -> dict[str, Any]:
    """Without the settings that had no effect, which `wordprobe lineage` lists too."""
    described, origin = lineage.describe(name), origin_of(lineage.stages[name].command)
    unused = tuple(f"{key}." for key in STAGE_KINDS[origin.kind].unused(params, origin))
    used = {
        key: value
        for key, value in described["params"].items()
        if value not in (None, []) and not f"{key}.".startswith(unused)
    }
    return described | {"params": used}
