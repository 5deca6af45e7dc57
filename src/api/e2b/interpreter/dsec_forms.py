"""A value's forms, under the names that a client's Result has."""

from __future__ import annotations

import base64
import contextlib
import io
import math
import sys
from collections.abc import Callable
from typing import Any

BY_MEDIA_TYPE = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
}

display: Callable[..., None]  # The kernel's.


def is_a(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any) -> object:
    """As strict JSON can hold it."""
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value)


def ask(value: object, method: str, **arguments: object) -> Any:
    """A form that fails is left out, with a line on stderr."""
    try:
        if not hasattr(type(value), method):
            return None
        form = getattr(value, method)(**arguments)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"{type(value).__name__}.{method} failed: {error!r}", file=sys.stderr)
        return None
    return form[0] if isinstance(form, tuple) and form else form  # Metadata may follow.


def forms(value: Any) -> dict[str, object]:
    # The clients expect a string without its quotes.
    found: dict[str, object] = {"text": repr(value)[1:-1] if type(value) is str else repr(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        picture = io.BytesIO()
        value.savefig(picture, format="png", bbox_inches="tight")
        found["png"] = plain(picture.getvalue())
    with contextlib.suppress(RecursionError):  # It holds itself.
        if is_a(value, "pandas", "DataFrame"):
            found["data"] = plain(value.to_dict(orient="list"))
        elif isinstance(value, (dict, list)):
            found["json"] = plain(value)
    for name in BY_MEDIA_TYPE.values():
        form = ask(value, f"_repr_{name}_")
        if form is not None:
            found[name] = plain(form)
    bundle = ask(value, "_repr_mimebundle_", include=None, exclude=None)
    extra = {}
    for kind, form in bundle.items() if isinstance(bundle, dict) else ():
        if kind in BY_MEDIA_TYPE:
            found[BY_MEDIA_TYPE[kind]] = plain(form)
        else:
            extra[str(kind)] = plain(form)
    return {**found, "extra": extra}
