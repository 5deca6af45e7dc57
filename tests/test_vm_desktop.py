"""A virtual machine's screen, keyboard, mouse and serial console."""

import string
import struct
import zlib

import pytest

import dsec
from boot_sector import GREETING, boot, echo_disk
from cli_driver import cli_fixture  # noqa: F401
from harness import eventually

pytest_plugins = ["harness.clients"]


@pytest.fixture(scope="module")
def echo(client, tmp_path_factory):
    client.images.import_(echo_disk(tmp_path_factory.mktemp("disks") / "echo.raw"), "echo")
    with boot(client, "echo") as box:
        yield box


def size_of(png):
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    return struct.unpack(">II", png[16:24])


def ink(png):
    """Grows with what a screen of text shows."""
    packed, at = b"", 8
    while at < len(png):
        length, kind = struct.unpack(">I4s", png[at : at + 8])
        packed += png[at + 8 : at + 8 + length] if kind == b"IDAT" else b""
        at += length + 12
    rows = zlib.decompress(packed)
    return len(rows) - rows.count(0)


def echoed(box, start, size):
    eventually(lambda: box.console(start).end >= start + size, what=f"{size} bytes of echo")
    return box.console(start).data


def test_every_character_of_the_keyboard_reaches_the_machine_and_its_screen(echo):
    text = string.digits + string.ascii_letters + string.punctuation + " \t\n"
    start, before = echo.console().end, echo.screenshot()
    echo.type(text)
    assert echoed(echo, start, len(text)) == text.replace("\n", "\r").encode()
    after = echo.screenshot()
    assert size_of(after) == (720, 400)
    assert ink(after) > ink(before) + 1000


def test_a_screenshot_resumes_a_paused_machine_unless_it_is_to_stay_so(echo):
    assert size_of(echo.screenshot(keep_paused=True)) == (720, 400)
    echo.pause()
    with pytest.raises(dsec.ConflictError, match="paused"):
        echo.screenshot(keep_paused=True)
    assert echo.state == "paused"
    assert (size_of(echo.screenshot()), echo.state) == ((720, 400), "running")


def test_both_clients_press_keys_and_use_the_console_once_for_each_op_id(either, echo):
    box = either.get(echo.id)
    start = box.console().end
    for _ in range(2):
        box.press("Ctrl+C", op_id=f"press-{start}")
    for keys in ("shift+a", "+", "shift++", "Enter", "space"):
        box.press(keys)
    box.send_events([dsec.KeyEvent("b"), dsec.KeyEvent("b", down=False)])
    assert echoed(box, start, 7) == b"\x03A++\r b"
    for _ in range(2):
        box.console_write(b"\xff\x01", op_id=f"write-{start}")
    box.console_write("é")
    assert echoed(box, start + 7, 4) == b"\xff\x01\xc3\xa9"
    output = box.console(start + 7)
    assert (output.offset, output.text, output.end) == (start + 7, "\ufffd\x01é", start + 11)
    assert size_of(box.screenshot()) == (720, 400)


def test_mistakes_are_the_callers_and_leave_no_key_down(echo):
    start = echo.console().end
    for mistake, words in [
        (lambda: echo.type("caf\xe9"), "no key for"),
        (lambda: echo.press("shift+warp"), "warp"),
        (lambda: echo.press("ctrl+"), "must be like"),
        (lambda: echo.click(button="fourth"), "fourth"),
        (lambda: echo.click(1), "both x and y"),
        (lambda: echo.move(720, 0), "720 by 400"),
        (lambda: echo.move(1.5, 0), r"events\[0\].x"),
        (lambda: echo.console(-1), "offset"),
    ]:
        with pytest.raises(dsec.InvalidArgumentError, match=words):
            mistake()
    with pytest.raises(dsec.LimitExceededError, match="4096"):
        echo.scroll(3000)
    echo.type("a")
    assert echoed(echo, start, 1) == b"a"


def test_what_is_typed_is_not_kept_and_so_not_replayed(client, echo):
    start = echo.console().end
    echo.console_write("hunter2")
    echoed(echo, start, 7)
    entry = echo.journal()[-1]
    assert (entry.op, entry.request, entry.content) == ("console_write", {"size": 7}, None)
    with pytest.raises(dsec.UnsupportedError, match="only the size of what was typed"):
        client.replay(echo)


def test_a_container_has_no_screen_and_no_console(create, busybox):
    box = create(busybox, backend="container")
    assert box.info().accelerator == ""
    for use in (box.screenshot, box.click, box.console, lambda: box.console_write("a")):
        with pytest.raises(dsec.UnsupportedError):
            use()


def test_the_command_line_saves_the_screen_and_uses_the_console(cli, echo, tmp_path):
    cli.ok("screenshot", echo.id, tmp_path / "screen.png")
    assert size_of((tmp_path / "screen.png").read_bytes()) == (720, 400)
    assert size_of(cli("screenshot", echo.id, "-").stdout) == (720, 400)
    assert GREETING in cli("console", echo.id).stdout
    with cli.on_terminal("console", "-i", "--offset", str(echo.console().end), echo.id) as terminal:
        terminal.expect("Ctrl-]")
        eventually(lambda: terminal.mode() != terminal.first_mode)
        terminal.type("ping\x03")
        terminal.expect("ping\x03")
        terminal.type("\x1d")
        assert eventually(lambda: terminal.process.poll() is not None)
        assert (terminal.process.returncode, terminal.mode()) == (0, terminal.first_mode)
    assert "console_write" in cli.ok("journal", echo.id)
    described, info = cli.json("inspect", echo.id), echo.info()
    assert described["accelerator"] == info.accelerator in ("kvm", "emulation")
    assert described["accelerator_reason"] == info.accelerator_reason != ""


# Linux's input events: a kind and a code.
X, Y, WHEEL, LEFT, RIGHT, REPORT = (3, 0), (3, 1), (2, 8), (1, 0x110), (1, 0x111), (0, 0)


def test_the_mouse_reaches_a_full_kernel(create, busybox):
    box = create(busybox, backend="vm")
    find = "grep -l Tablet /sys/class/input/event*/device/name | cut -d/ -f5"
    device = eventually(lambda: box.exec(find).stdout.strip(), 30, "the tablet")
    box.spawn(f"exec </dev/input/{device} >/events; cat")
    eventually(lambda: box.exec("test -e /events").exit_code == 0)
    width, height = size_of(box.screenshot())

    def seen():
        """Each change of a button or the wheel, with the pixel that the pointer was on."""
        place, pending, changes = {}, [], []
        for *what, value in struct.iter_unpack("16xHHi", box.read("/events")):
            what = tuple(what)
            if what in (X, Y):
                place[what] = value * (width if what == X else height) // 0x8000
            elif what in (WHEEL, LEFT, RIGHT):
                pending.append((what, value))
            elif what == REPORT:
                changes += [(*change, place[X], place[Y]) for change in pending]
                pending = []
        return changes

    box.move(5, 6)
    box.click(button="right")
    box.click(width - 1, height - 1)
    box.drag(10, 20, 300, 200)
    box.scroll(1)
    box.scroll(-1, 40, 50)
    eventually(lambda: len(seen()) >= 8)
    assert seen() == [
        (RIGHT, 1, 5, 6),
        (RIGHT, 0, 5, 6),
        (LEFT, 1, width - 1, height - 1),
        (LEFT, 0, width - 1, height - 1),
        (LEFT, 1, 10, 20),
        (LEFT, 0, 300, 200),
        (WHEEL, -1, 300, 200),
        (WHEEL, 1, 40, 50),
    ]
