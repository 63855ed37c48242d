"""A model's files from the Hugging Face hub, asked for by name, since a mirror may list none."""

import json
import re
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from wordprobe.environment import only_errors_from
from wordprobe.errors import WordprobeError
from wordprobe.models import weights
from wordprobe.models.refusals import reading
from wordprobe.models.start_token import START_FILE

SPARE_FILE = "spare_embeddings.txt"
DESCRIPTIONS = ("config.json", "adapter_config.json", "tokenizer_config.json")
VOCABULARIES = (
    *("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model"),
    *("sentencepiece.bpe.model", "sentencepiece.model", "spm.model"),
)
OTHERS = (
    *("merges.txt", "special_tokens_map.json", "added_tokens.json", "generation_config.json"),
    *(SPARE_FILE, START_FILE),
)
OWN_VOCABULARIES = ("*.model", "*.tiktoken")  # which a model's own tokenizer may read
COMMIT = re.compile("[0-9a-f]{40}")
RELATIVE_IMPORT = re.compile(r"^\s*from\s+\.\s*(?:import\s+)?(\w+)", re.MULTILINE)


class NotDownloadedError(Exception):
    """A model is needed that only the network could supply."""


class Repository:
    """All of its files come from one commit, and lie in one folder of the hub's cache."""

    def __init__(self, name: str, revision: str | None, offline: bool = False) -> None:
        self.name, self.revision, self.offline = name, revision, offline
        # The folder may hold more: whatever other programs have fetched of this repository.
        self.wanted: set[str] = set()
        self._failure: Exception | None = None

    def fetch(self, with_weights: bool, trusted: bool) -> Path:
        """The model's folder, whose name is the revision's commit."""
        found = [path for name in (*DESCRIPTIONS, *VOCABULARIES) if (path := self.file(name))]
        if not found:
            raise self._missing()
        folder = found[0].parent
        for name in OTHERS:
            self.file(name)
        if trusted:
            self.code([module for home, module in code_references(folder) if not home])
            for name in (*self._listed(), *(path.name for path in folder.iterdir())):
                if any(fnmatch(name, pattern) for pattern in OWN_VOCABULARIES):
                    self.file(name)
        # The weights come last, so that a cache which holds them has all the rest.
        for kind in weights.NAMES if with_weights else ():
            first = next(filter(None, map(self.file, kind)), None)
            if first and first.suffix == ".json" and not all(map(self.file, weights.shards(first))):
                raise self._missing()
        has_tokenizer = any(path.name != "config.json" for path in found)
        lacks_weights = with_weights and not weights.weight_files(folder)
        if self.offline and (lacks_weights or not has_tokenizer):
            raise self._missing()
        return folder

    def code(self, modules: list[str]) -> list[Path]:
        """The files of `modules`, and of those beside them that they import."""
        paths: dict[str, Path | None] = {}
        waiting = list(modules)
        while waiting:
            if (module := waiting.pop()) not in paths:
                path = paths[module] = self.file(f"{module}.py")
                waiting += RELATIVE_IMPORT.findall(path.read_text("utf-8")) if path else []
        if not all(paths[module] for module in modules):
            raise self._missing()
        return sorted(filter(None, paths.values()))

    def file(self, name: str) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import GatedRepoError, RemoteEntryNotFoundError

        self.wanted.add(name)
        try:
            with only_errors_from("huggingface_hub"):
                path = Path(
                    hf_hub_download(
                        self.name, name, revision=self.revision, local_files_only=self.offline
                    )
                )
        except GatedRepoError as error:
            raise WordprobeError(
                f"The model '{self.name}' is gated. Accept its terms on its page of the hub, and "
                "then log in with `hf auth login`, or set HF_TOKEN."
            ) from error
        except Exception as error:  # the hub and its HTTP client share no base class
            answer = getattr(error.__cause__ or error, "response", None)
            is_absent = getattr(answer, "status_code", None) in (403, 404)
            if not (self.offline or is_absent or isinstance(error, RemoteEntryNotFoundError)):
                # Nobody can say whether this file exists. Only a cache that is whole will do now.
                self.offline, self._failure = True, error
            return None
        if COMMIT.fullmatch(self.revision or "") and path.parent.name != self.revision:
            raise WordprobeError(
                f"The hub gave the revision {path.parent.name} of '{self.name}', in place of "
                f"{self.revision}. A mirror may have only the latest: unset HF_ENDPOINT."
            )
        self.revision = path.parent.name
        return path

    def _listed(self) -> list[str]:
        from huggingface_hub import list_repo_files

        with suppress(Exception):  # a mirror may have no API
            if not self.offline:
                return [
                    n for n in list_repo_files(self.name, revision=self.revision) if "/" not in n
                ]
        return []

    def _missing(self) -> Exception:
        if self.offline and not self._failure:
            return NotDownloadedError(f"The model '{self.name}' has not been downloaded.")
        cause = (
            f" ({type(self._failure.__cause__ or self._failure).__name__})" if self._failure else ""
        )
        return WordprobeError(
            f"Cannot get the model '{self.name}'{cause}: it is no folder, the hub did not supply "
            "it, and no whole copy is cached. Check its name and revision, and the network, or "
            "give the path of a folder. A private model needs `hf auth login`."
        )


def code_references(folder: Path) -> set[tuple[str, str]]:
    """The repository and module of each class that a model names. Its own repository is ""."""
    found = set()
    for path in filter(Path.is_file, (folder / name for name in DESCRIPTIONS)):
        with reading(folder):
            named = json.loads(path.read_bytes()).get("auto_map") or {}
        for classes in named.values() if isinstance(named, dict) else [named]:
            for name in filter(None, [classes] if isinstance(classes, str) else classes):
                home, _, place = name.rpartition("--")
                found.add((home, place.partition(".")[0]))
    return found
