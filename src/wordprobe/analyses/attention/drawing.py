"""Figure 3: heads on sentences."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from wordprobe.analyses.attention.results import HeadView, head_name


def draw_heads(views: list[tuple[str, HeadView]]) -> str:
    """An SVG with a panel per titled view. Queries are on the left, and red lines part words."""
    templates = Environment(
        loader=PackageLoader("wordprobe.analyses.attention", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"head_name": head_name, "printable": _printable}
    longest = max((len(view.labels) for _, view in views), default=0)
    return templates.get_template("heads.svg").render(views=views, longest=longest)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "·" for character in text)
