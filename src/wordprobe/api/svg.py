"""A picture that a notebook shows."""


class Svg(str):
    """The text of an SVG file, which Jupyter displays as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)

    def __repr__(self) -> str:  # or a dict of pictures would print pages of markup
        return f"<SVG of {len(self):,} characters>"
