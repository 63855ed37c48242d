"""The part of the report in which a reader chooses a head, and sees it on sentences."""

from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from wordprobe.analyses.attention.patterns import PATTERNS
from wordprobe.analyses.attention.results import AttentionResult
from wordprobe.study.exhibits import Widget
from wordprobe.study.study import Study


def make_widgets(study: Study) -> Iterator[Widget]:
    """The sentences and the model are the same for every corpus, so the first serves."""
    for origin, result in list(study.results("attention", AttentionResult).items())[:1]:
        if result.examples:
            layers = result.heads[next(iter(PATTERNS))]
            templates = Environment(
                loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
            )
            html = templates.get_template("viewer.html").render(
                depth=len(layers),
                width=len(layers[0]),
                first=next(iter(result.boundary_heads()), (1, 1)),
                examples=[example.model_dump() for example in result.examples],
            )
            title = "Which attention heads follow words?"
            yield Widget("viewer", title, html, picture=f"heads_{origin.corpus}")
