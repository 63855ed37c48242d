"""Sources that would be merged into one task, though they are labelled for different ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

from wordprobe.corpora.classes import OVERRIDE
from wordprobe.corpora.records import Example
from wordprobe.errors import WordprobeError

CHANCE = 0.001  # that a label which both sources use has fallen into only one
RARE = 0.05  # of a source's labels; a few odd ones make no other scheme
SHOWN = 5


def require_one_scheme(labels: Mapping[str, Counter[str]]) -> None:
    """Refuse two sources that each lean on labels of their own. One may hold a single class."""
    several = [name for name, counts in labels.items() if len(counts) > 1]
    for one, other in combinations(several, 2):
        ones, others = _own(labels[one], labels[other]), _own(labels[other], labels[one])
        if ones and others:
            raise WordprobeError(
                f"These sources are labelled differently: only {one} has {ones}, and only "
                f"{other} has {others}. Spell all the labels one way. If these are different "
                f"classes, {OVERRIDE}."
            )


def require_pairs_in_all_or_none(examples: Mapping[str, Sequence[Example]]) -> None:
    has_pairs = {any(e.pair for e in found): name for name, found in examples.items() if found}
    if len(has_pairs) > 1:
        raise WordprobeError(
            f"{has_pairs[True]} has pairs of texts, but {has_pairs[False]} has single ones. Name "
            f"its second text as the pair in `columns`. If they belong together, {OVERRIDE}."
        )


def _own(counts: Counter[str], other: Counter[str]) -> str:
    """The commonest labels that `other` lacks, unless they are rare or chance explains them."""
    share = counts.total() / (counts.total() + other.total())
    own = Counter(
        {label: n for label, n in counts.items() if not other[label] and share**n < CHANCE}
    )
    if own.total() < RARE * counts.total():
        return ""
    return ", ".join(f"'{label}'" for label, _ in own.most_common(SHOWN))
