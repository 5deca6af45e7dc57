"""The settings file, as the real program reads it."""

import pytest

from cli_driver import Cli


@pytest.mark.parametrize("command", ["serve", "doctor", "reset"])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[sandbox]\n\nmemory = 1", b":3: unknown key 'memory' in [sandbox]; did you mean"),
        (b"[node]\r\nspare_cells = '2'", b":2: node.spare_cells must be a whole number"),
        (b"[node]\nmax_stall_share = 2", b":2: node.max_stall_share must be from 0 to 1"),
        (b'[node]\n"\\u001b[2J" = 1', b":2: unknown key '\\x1b[2J'"),
        ("[node]".encode("utf-16"), b":1: the file is in UTF-16"),
    ],
)
def test_a_bad_file_is_named_before_any_work(tmp_path, command, content, complaint):
    file, data = tmp_path / "dsec.toml", tmp_path / "data"
    file.write_bytes(content)
    done = Cli({})(command, "--config", file, "--data-dir", data)
    assert done.returncode == 1
    assert bytes(file) + complaint in done.stderr
    assert not data.exists()


def test_a_file_from_windows_applies_and_flags_win(private_server):
    example = '[server]\nlisten = "127.0.0.1:8000"\n[sandbox]\nmemory_mb = 4096\nstop_after = 600\n'
    server = private_server("\ufeff" + example.replace("\n", "\r\n"))
    assert not server.url.endswith(":8000")
    cli = Cli(server.env)
    sandbox = cli.json("inspect", cli.ok("create", "busybox").strip())
    assert (sandbox["memory_mb"], sandbox["stop_after"]) == (4096, 600)


def test_zero_means_never_and_no_spares(private_server):
    cli = Cli(private_server("[sandbox]\nstop_after = 0\n[node]\nspare_cells = 0").env)
    box = cli.ok("create", "busybox").strip()
    assert not cli.json("inspect", box)["stop_after"]
    assert cli.ok("exec", box, "echo", "alive") == "alive\n"
