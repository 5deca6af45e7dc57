"""Turns text and key combinations into the keys of a US keyboard, as QEMU names them."""

from __future__ import annotations

import re
import string

from .errors import InvalidArgumentError

# Each key's character, and then its character with Shift.
_PRINTED = {
    **{letter: letter + letter.upper() for letter in string.ascii_lowercase},
    **{digit: digit + shifted for digit, shifted in zip("1234567890", "!@#$%^&*()", strict=True)},
    "grave_accent": "`~",
    "minus": "-_",
    "equal": "=+",
    "bracket_left": "[{",
    "bracket_right": "]}",
    "backslash": "\\|",
    "semicolon": ";:",
    "apostrophe": "'\"",
    "comma": ",<",
    "dot": ".>",
    "slash": "/?",
}
_CHORDS: dict[str, list[str]] = {
    **{pair[0]: [key] for key, pair in _PRINTED.items()},
    **{pair[1]: ["shift", key] for key, pair in _PRINTED.items()},
    " ": ["spc"],
    "\n": ["ret"],
    "\t": ["tab"],
    "\b": ["backspace"],
    "\x1b": ["esc"],
}
_ALIASES = {
    **dict.fromkeys(("enter", "return"), "ret"),
    **dict.fromkeys(("super", "win", "meta", "cmd"), "meta_l"),
    **dict.fromkeys(("pageup", "page_up"), "pgup"),
    **dict.fromkeys(("pagedown", "page_down"), "pgdn"),
    "capslock": "caps_lock",
    "control": "ctrl",
    "del": "delete",
    "escape": "esc",
    "space": "spc",
}


def chord_of(character: str) -> list[str]:
    """The keys that type it when they are held together."""
    if character not in _CHORDS:
        raise InvalidArgumentError(f"a US keyboard has no key for {character!r}")
    return _CHORDS[character]


def chord_named(combination: str) -> list[str]:
    """The keys of "ctrl+alt+f1". The server refuses a name that it does not know."""
    if not isinstance(combination, str) or not re.fullmatch(
        r"(\+|[^+]+)(\+(\+|[^+]+))*", combination
    ):
        raise InvalidArgumentError(f'keys must be like "ctrl+alt+f1", not {combination!r}')
    keys: list[str] = []
    for name in re.findall(r"(\+|[^+]+)\+?", combination.lower()):
        keys += chord_of(name) if len(name) == 1 else [_ALIASES.get(name, name)]
    return list(dict.fromkeys(keys))
