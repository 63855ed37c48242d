"""The project in the working directory: its parameters and its pipeline, which must agree."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wordprobe import layout
from wordprobe.analyses.listing import ANALYSES, STAGE_KINDS
from wordprobe.config import Params
from wordprobe.corpora.sources import SourceFinder
from wordprobe.errors import WordprobeError
from wordprobe.lineage.code import Hashes
from wordprobe.lineage.pipeline import Stage, kind_of, load_pipeline, our_definitions
from wordprobe.lineage.settings import is_default, resolved_settings, selection
from wordprobe.lineage.stamps import code_stamp_path, make_stamp, settings_stamp_path
from wordprobe.params import load_params, read_yaml
from wordprobe.privacy import public_text, with_texts
from wordprobe.study.study import Study


def project_home() -> Path:
    """The user's project. A queued experiment runs in a copy, which is then deleted."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def as_written(recorded: Any) -> Any:
    """What a lineage says, with each path as the params.yaml here has it."""
    originals: dict[str, str] = {}
    with suppress(WordprobeError):
        with_texts(read_yaml(layout.PARAMS), lambda t: originals.setdefault(public_text(t), t))
    paths = {public: text for public, text in originals.items() if "://" not in text}
    return with_texts(recorded, lambda text: paths.get(text, text))


def is_watched(key: str, stage: Stage) -> bool:
    """Whether the stage's `params` in dvc.yaml cover the key."""
    return any(f"{key}.".startswith(f"{watched}.") for watched in stage.params)


@dataclass(frozen=True)
class Project:
    params: Params
    pipeline: dict[str, Stage]
    finder: SourceFinder
    _stamps: dict[str, Hashes] = field(default_factory=dict)

    @classmethod
    def load(cls, home: Path | None = None) -> "Project":
        project = cls(load_params(), load_pipeline(), SourceFinder(home or project_home()))
        for problem in project._unwatched():
            raise WordprobeError(problem)
        return project

    @property
    def computing(self) -> dict[str, Stage]:
        return {
            name: stage
            for name, stage in self.pipeline.items()
            if stage.computes and stage.kind not in self.params.skip
        }

    def settings(self, stage: Stage) -> dict[str, Any]:
        return resolved_settings(stage.origin, self.params)

    def selection(self) -> dict[str, Any]:
        read = {key for stage in self.computing.values() for key in self.settings(stage)}
        return selection(self.params, read)

    def stamp(self, path: str) -> Hashes:
        if path not in self._stamps:
            self._stamps[path] = make_stamp(path, self.params, self.finder)
        return self._stamps[path]

    def study(self, stages: Iterable[str] | None = None) -> Study:
        """The results of `stages`, or of all."""
        origins = [o for name in stages or self.computing for o in self.pipeline[name].origins]
        return Study(self.params, origins, STAGE_KINDS)

    def _unwatched(self) -> Iterator[str]:
        """Whatever could change a result without DVC noticing, or would be ignored."""
        ignored = list(self._keys_without_a_stage())
        for stage in (stage for stage in self.pipeline.values() if stage.computes):
            settings = self.settings(stage)
            if code_stamp_path(stage) not in stage.deps:
                yield f"dvc.yaml: {stage.name} needs {code_stamp_path(stage)} in `deps`. Add it."
            if stage.provenance.as_posix() not in stage.outs:
                yield f"dvc.yaml: {stage.name} needs {stage.provenance} in `outs`. Add it."
            if settings_stamp_path(stage) not in stage.deps:
                ignored += [key for key in settings if not is_watched(key, stage)]
        for key in ignored:
            if not is_default(self.params, key):
                yield (
                    f"params.yaml: {key}: this project's dvc.yaml does not watch this key, so a "
                    "change of it would be missed. Run `wordprobe upgrade`."
                )

    def _keys_without_a_stage(self) -> Iterator[str]:
        """The optional keys of each analysis that is newer than dvc.yaml."""
        defined = set(map(kind_of, our_definitions(read_yaml(layout.PIPELINE)).values()))
        for analysis in ANALYSES:
            if analysis.keys and not any(kind.name in defined for kind in analysis.stages):
                fields = analysis.keys.model_fields
                yield from (key for key, declared in fields.items() if not declared.is_required())
