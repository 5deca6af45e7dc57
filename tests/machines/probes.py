"""Checks that suit any Debian with a full kernel."""

from harness import output, python

CONNECT = """
    import socket
    with socket.create_server(("127.0.0.1", 8000)):
        print(socket.socket().connect_ex(("127.0.0.1", 8000)) == 0)
"""
RULES = "table inet t { chain c { type filter hook input priority 0; tcp dport 8000 reject; }; }"


def check_nftables(box):
    assert python(box, CONNECT) == "True"
    output(box, "nft -f -", stdin=RULES)
    assert python(box, CONNECT) == "False"
