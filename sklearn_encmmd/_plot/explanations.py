"""Pictures of an explanation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.datasets import Dataset, Text
from .._data.images import Pictures
from .._data.reading import read_samples
from .._data.schema import ImageLayout
from .._explain.examples import thumbnails
from .._explain.explanation import Explanation
from . import NEUTRAL, X_COLOUR, Display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False)
class WitnessDisplay(Display):
    """The rows in the plane of their codes' first two components, coloured by the witness.

    Parameters
    ----------
    explanation : Explanation
        From ``explain`` or :func:`explain_difference`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import WitnessDisplay, explain_difference
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 2))
    >>> display = WitnessDisplay(explain_difference(X, Y + 1)).plot()
    """

    explanation: Explanation

    def _draw(self, ax: "Axes") -> None:
        found = self.explanation
        limit = np.quantile(np.abs(np.r_[found.witness_x, found.witness_y]), 0.98) or 1
        style: dict[str, Any] = {"cmap": "RdBu", "vmin": -limit, "vmax": limit, "s": 20}
        style |= {"edgecolors": NEUTRAL, "linewidths": 0.3}
        for name, marker, points, witness in [
            ("X", "o", found.embedding_x, found.witness_x),
            ("Y", "^", found.embedding_y, found.witness_y),
        ]:
            step = len(points) // 3000 + 1
            x, y = points[::step].T
            dots = ax.scatter(x, y, c=witness[::step], marker=marker, **style)
            ax.plot([], [], marker, color=NEUTRAL, label=name)
        ax.figure.colorbar(dots, ax=ax, label="witness (blue: X is denser)")
        ax.set(xlabel="first component", ylabel="second component")
        ax.legend()


@dataclass(eq=False)
class AttributionDisplay(Display):
    """The attributions: a map for images, and the top 12 columns for a table.

    Parameters
    ----------
    explanation : Explanation
        From ``explain`` or :func:`explain_difference`.
    image_shape : tuple of int, default=None
        The shape of one image, if the rows were flat images.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_encmmd import AttributionDisplay, explain_difference
    >>> X, Y = np.random.default_rng(0).normal(size=(2, 50, 3))
    >>> display = AttributionDisplay(explain_difference(X, Y + [0, 2, 0])).plot()
    """

    explanation: Explanation
    image_shape: tuple[int, ...] | None = None

    def _draw(self, ax: "Axes") -> None:
        shares, label = self.explanation.attributions, "share of the witness's gap"
        layout = _layout(self.image_shape, shares.shape)
        if layout is not None:
            image = ax.imshow(layout.grey(shares), cmap="magma", vmin=0)
            ax.figure.colorbar(image, ax=ax, label=label)
            ax.set_axis_off()
            return
        top = np.argsort(shares.ravel())[-12:]
        known, places = self.explanation.feature_names, list(np.ndindex(shares.shape))
        names = [known[i] if known else str(list(places[i])) for i in top]
        # Between two dollar signs, matplotlib would read a column's name as a formula.
        names = [name.replace("$", r"\$") for name in names]
        ax.barh(range(len(top)), shares.ravel()[top], tick_label=names, color=X_COLOUR)
        ax.set_xlabel(label)


@dataclass(eq=False)
class ExamplesDisplay(Display):
    """The images or texts most typical of each sample.

    Parameters
    ----------
    explanation : Explanation
        From ``explain`` or :func:`explain_difference`.
    X, Y : array-like of shape (n_rows, ...)
        The images or texts that were explained.
    n_examples : int, default=8
        How many to show of each sample.
    image_shape : tuple of int, default=None
        The shape of one image, if the rows are flat.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_encmmd import ExamplesDisplay, GaussianMMDTest, explain_difference
    >>> images = load_digits().images
    >>> X, Y = images[:100], images[100:200, ::-1]
    >>> display = ExamplesDisplay(explain_difference(X, Y, GaussianMMDTest()), X, Y).plot()
    """

    explanation: Explanation
    X: ArrayLike
    Y: ArrayLike
    n_examples: int = 8
    image_shape: tuple[int, ...] | None = None

    def _draw(self, ax: "Axes") -> None:
        datasets = read_samples([self.X, self.Y])
        count = min(self.n_examples, *map(len, datasets))
        orders = self.explanation.typical_of_x, self.explanation.typical_of_y
        chosen = [d.take(top[:count]) for d, top in zip(datasets, orders, strict=True)]
        if isinstance(chosen[0], Text):
            _write(ax, chosen)
            return
        layout = None
        if not isinstance(chosen[0], Pictures):
            shape = chosen[0].numbers().row_shape
            layout = _layout(self.image_shape, shape)
            if layout is None:
                raise ValueError(
                    f"Rows of shape {shape} are not images. Pass image_shape if they are "
                    "flat ones; for a table, look at X[explanation.typical_of_x]."
                )
        pictures = [picture for row in thumbnails(chosen, layout) for picture in row]
        for place, picture in enumerate(pictures):
            y, x = divmod(place, count)
            ax.imshow(picture, extent=(x - 0.46, x + 0.46, y + 0.46, y - 0.46))
        ax.set(xlim=(-0.5, count - 0.5), ylim=(1.5, -0.5), xticks=[])
        ax.set_aspect(float(np.median([p.shape[0] / p.shape[1] for p in pictures])))
        ax.set_yticks([0, 1], ["typical of X", "typical of Y"])


def _write(ax: "Axes", samples: list[Dataset]) -> None:
    lines = []
    for data in samples:
        lines.append((f"typical of {data.name}", "bold"))
        for text in data.items or ():
            shown = "".join(c if c.isprintable() else " " for c in text[:90])
            lines.append((f"{shown}..." if len(text) > 90 else shown, "normal"))
    for y, (line, weight) in enumerate(lines):
        ax.text(0, y, line, weight=weight, size="small", parse_math=False, usetex=False)
    ax.set(xlim=(0, 1), ylim=(len(lines), -1))
    ax.set_axis_off()


def _layout(
    given: tuple[int, ...] | None, shape: tuple[int, ...]
) -> ImageLayout | None:
    """Lay out rows of some shape as the `given` images, or else as their own."""
    layout, width = ImageLayout.from_shape(given or shape), np.prod(shape)
    if layout is not None and width != np.prod(layout.shape):
        raise ValueError(f"image_shape does not fit rows of {width} values.")
    return layout
