"""What earlier releases stored, in today's terms."""

import re
from pathlib import Path
from typing import Any

from wordprobe import layout

# Up to format 3, a project kept each checkpoint directly in `models/`.
OLD_CHECKPOINT = re.compile(r"models/(?!probes$)([a-z][a-z0-9_]*|\$\{item(\.model)?\})")


def current_output(path: str) -> str:
    """Today's path of a stage's output, as a lineage, dvc.lock or dvc.yaml names it."""
    old = OLD_CHECKPOINT.fullmatch(path)
    return layout.model(old[1]).as_posix() if old else path


def moved_checkpoint(folder: Path) -> Path | None:
    """Where `upgrade` has moved the checkpoint that a stored probe names, if it has."""
    folder = folder.resolve()
    for models in (parent for parent in folder.parents if parent.name == "models"):
        moved = models.parent / layout.CHECKPOINTS / folder.relative_to(models)
        if moved.is_dir():
            return moved
    return None


def unrecorded_start_token(tokenizer: Any, config: Any) -> str | None:
    """The token that began a decoder's text for a probe whose card, of format 1, names none."""
    stated = getattr(config, "bos_token_id", None)
    special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    for number in (
        tokenizer.bos_token_id,
        stated if stated in special else None,
        tokenizer.eos_token_id,
    ):
        if number is not None and 0 <= number < config.vocab_size:
            return tokenizer.convert_ids_to_tokens(number)
    return None
