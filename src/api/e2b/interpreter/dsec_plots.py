"""A backend for matplotlib that turns figures into results."""

from __future__ import annotations

import importlib
from typing import Any

import dsec_forms

_agg: Any = importlib.import_module("matplotlib.backends.backend_agg")
_bases: Any = importlib.import_module("matplotlib.backend_bases")
_open: Any = importlib.import_module("matplotlib._pylab_helpers").Gcf


class FigureManager(_bases.FigureManagerBase):  # type: ignore[misc]
    def show(self) -> None:
        _open.destroy(self.num)
        dsec_forms.display(self.canvas.figure)


class FigureCanvas(_agg.FigureCanvasAgg):  # type: ignore[misc]
    manager_class = FigureManager


def show(*_: object, **__: object) -> None:
    """Is plt.show(), and runs at the end of each cell."""
    for manager in _open.get_all_fig_managers():
        if not isinstance(manager.canvas, FigureCanvas):
            continue
        if manager.canvas.figure.get_children()[1:]:  # The first is its background.
            manager.show()
        else:
            _open.destroy(manager.num)
