"""Figure 3, and the templates' environment."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from wordprobe.analyses.attention.results import HeadView, head_name

TEMPLATES = Environment(
    loader=PackageLoader("wordprobe.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["head_name"] = head_name
TEMPLATES.filters["printable"] = lambda text: "".join(c if c.isprintable() else "·" for c in text)


def draw_heads(views: list[tuple[str, HeadView]]) -> str:
    """An SVG with a panel per titled view. Queries are on the left, and red lines part words."""
    longest = max((len(view.labels) for _, view in views), default=0)
    return TEMPLATES.get_template("heads.svg").render(views=views, longest=longest)
