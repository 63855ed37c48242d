"""Notes for the cells of an analysis that draws its own sample, and that a model may not have."""

from wordprobe.analyses.inputs.doubts import MIN_SENTENCES, TOO_FEW


def sample_notes(refusal: str | None, different_sentences: int) -> tuple[str, ...]:
    """Why a cell is empty, or cannot bear a verdict."""
    if refusal:
        return (f"not measured, because {refusal}",)
    return (TOO_FEW,) if different_sentences < MIN_SENTENCES else ()
