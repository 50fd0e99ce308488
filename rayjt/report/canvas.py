"""The one module that needs matplotlib to be imported."""

import io

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
