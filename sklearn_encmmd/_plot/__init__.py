"""Pictures, as scikit-learn displays. Matplotlib is imported only to draw one."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

from .._extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

X_COLOUR, Y_COLOUR, NEUTRAL = "#2166ac", "#b2182b", "0.45"


class Display(ABC):
    """A subclass stores what it shows, and draws it in `_draw`."""

    @abstractmethod
    def _draw(self, ax: "Axes") -> None: ...

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. None makes a new figure.

        Returns
        -------
        self
            With the axes in ``ax_`` and the figure in ``figure_``.
        """
        if ax is None:
            pyplot = import_extra("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
