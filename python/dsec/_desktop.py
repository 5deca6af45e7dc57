"""A virtual machine's screen, keyboard, mouse and serial console."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from . import _body, _keys, _wire
from ._api import Api, read_all
from ._body import Content
from ._op_ids import new_op_id
from .errors import InvalidArgumentError

Button = Literal["left", "middle", "right", "wheel-up", "wheel-down"]

_CHARACTERS_AT_ONCE = 64  # A machine's other requests, and its console, wait for each such piece.
_DRAG_STEPS = 8  # Toolkits start a drag only once they have seen the pointer travel.


@dataclass(frozen=True)
class KeyEvent:
    """A key goes down or up. `key` is QEMU's name for it: "a", "ret", "shift", "f1"."""

    key: str
    down: bool = True


@dataclass(frozen=True)
class ButtonEvent:
    """A button of the mouse goes down or up."""

    button: Button
    down: bool = True


@dataclass(frozen=True)
class MoveEvent:
    """The pointer goes to a pixel, counted from the top left corner of the screen."""

    x: int
    y: int


InputEvent = KeyEvent | ButtonEvent | MoveEvent


@dataclass(frozen=True)
class ConsoleOutput:
    """A stretch of what a machine has written to its serial port."""

    offset: int  # Beyond what was asked for if the bytes between are no longer kept.
    data: bytes

    @property
    def text(self) -> str:
        """`data` as UTF-8, with U+FFFD for each bad byte."""
        return self.data.decode(errors="replace")

    @property
    def end(self) -> int:
        """The offset from which to read on."""
        return self.offset + len(self.data)


def _stroke(keys: Sequence[str]) -> list[InputEvent]:
    return [*(KeyEvent(key) for key in keys), *(KeyEvent(key, False) for key in reversed(keys))]


def _clicks(x: int | None, y: int | None, button: Button, count: int) -> list[InputEvent]:
    if not isinstance(count, int) or count < 0:
        raise InvalidArgumentError(f"a number of clicks must be whole, and 0 or more: {count!r}")
    clicks: list[InputEvent] = [ButtonEvent(button), ButtonEvent(button, False)] * count
    if x is not None and y is not None:
        return [MoveEvent(x, y), *clicks]
    if x is None and y is None:
        return clicks
    raise InvalidArgumentError("give both x and y, or neither")


class Desktop:
    """None of it needs a guest program. A repeat with the same `op_id` does nothing."""

    _api: Api
    _url: str

    async def screenshot(self, *, keep_paused: bool = False) -> bytes:
        """The screen as a PNG. Like the keyboard and the mouse, it needs the backend "vm".

        With `keep_paused`, a paused sandbox is not resumed, and this raises ConflictError.
        """
        path = "/screenshot?keep_paused=true" if keep_paused else "/screenshot"
        return await self._api.request("GET", self._url + path, b"", read_all)

    async def send_events(self, events: Iterable[InputEvent], *, op_id: str | None = None) -> None:
        """Sends up to 4,096 events in order. What they leave down stays down."""
        listed = []
        for event in events:
            if not isinstance(event, InputEvent):
                raise InvalidArgumentError(
                    f"expected a KeyEvent, ButtonEvent or MoveEvent, not {event!r}"
                )
            listed.append(dataclasses.asdict(event))
        fields = {"op_id": new_op_id() if op_id is None else op_id, "events": listed}
        await self._api.call("POST", self._url + "/press", fields)

    async def type(self, text: str, *, op_id: str | None = None) -> None:
        """Types on a US keyboard. If that lacks any of the characters, nothing is typed."""
        if not isinstance(text, str):
            raise InvalidArgumentError(f"text must be a string, not {type(text).__name__}")
        chords = [_keys.chord_of(character) for character in text.replace("\r\n", "\n")]
        stem = new_op_id() if op_id is None else op_id
        for start in range(0, len(chords), _CHARACTERS_AT_ONCE):
            piece = chords[start : start + _CHARACTERS_AT_ONCE]
            events = [event for chord in piece for event in _stroke(chord)]
            await self.send_events(events, op_id=f"{stem}+{start}" if start else stem)

    async def press(self, keys: str, *, op_id: str | None = None) -> None:
        """Presses keys such as "enter" or "ctrl+alt+f1" together, and lets them go."""
        await self.send_events(_stroke(_keys.chord_named(keys)), op_id=op_id)

    async def move(self, x: int, y: int, *, op_id: str | None = None) -> None:
        """Puts the pointer on a pixel, counted as in a screenshot."""
        await self.send_events([MoveEvent(x, y)], op_id=op_id)

    async def click(
        self,
        x: int | None = None,
        y: int | None = None,
        button: Button = "left",
        *,
        count: int = 1,
        op_id: str | None = None,
    ) -> None:
        """Clicks `count` times on a pixel, or where the pointer is."""
        await self.send_events(_clicks(x, y, button, count), op_id=op_id)

    async def scroll(
        self, n: int, x: int | None = None, y: int | None = None, *, op_id: str | None = None
    ) -> None:
        """Turns the wheel `n` notches down, or up if it is negative."""
        events = _clicks(x, y, "wheel-up" if n < 0 else "wheel-down", abs(n))
        await self.send_events(events, op_id=op_id)

    async def drag(
        self,
        x: int,
        y: int,
        to_x: int,
        to_y: int,
        button: Button = "left",
        *,
        op_id: str | None = None,
    ) -> None:
        """Holds a button down from one pixel to another."""
        way = [
            MoveEvent(x + (to_x - x) * step // _DRAG_STEPS, y + (to_y - y) * step // _DRAG_STEPS)
            for step in range(1, _DRAG_STEPS + 1)
        ]
        await self.send_events(
            [MoveEvent(x, y), ButtonEvent(button), *way, ButtonEvent(button, False)], op_id=op_id
        )

    async def console(self, offset: int = 0) -> ConsoleOutput:
        """What a microVM or a VM has written to its serial port so far, from `offset` on."""
        target = self._url + "/console" + _wire.query(("offset", offset))
        fields = await self._api.call("GET", target)
        return ConsoleOutput(fields["offset"], _wire.bytes_of(fields, "data"))

    async def console_write(self, data: Content, *, op_id: str | None = None) -> None:
        """Sends up to 64 KiB to its serial port."""
        whole = _body.in_memory(data)
        if whole is None:
            raise InvalidArgumentError(f"data must be bytes or str, not {type(data).__name__}")
        fields = {"op_id": new_op_id() if op_id is None else op_id}
        await self._api.call(
            "POST", self._url + "/console", {**fields, **_wire.bytes_fields("data", whole)}
        )
