"""Prints results as a table."""


def _line(*cells: str) -> None:
    print("  {:<30} {:>12} {:>12}   {:<28} {}".format(*cells).rstrip(), flush=True)


def heading(title: str, peer: str, ours: str = "dsec") -> None:
    print(f"\n{title}")
    _line("", ours, peer, "target", "")


def fact(name: str, figure: str, peer: str = "") -> None:
    _line(name, figure, peer, "", "")


def row(name: str, *figures: str) -> None:
    """As many columns as there are figures, and no target."""
    print(f"  {name:<30}" + "".join(f" {figure:>12}" for figure in figures).rstrip(), flush=True)


def goal(name: str, figure: str, peer: str, target: str, *, met: bool) -> None:
    _line(name, figure, peer, target, "met" if met else "MISSED")


def share_goal(name: str, ours: float, peers: float, share: float) -> None:
    """A time that must be at most `share` of the peer's."""
    target = f"<= {share:.3g} of peer (is {ours / peers:.3f})"
    goal(name, ms(ours), ms(peers), target, met=ours <= share * peers)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:.2f} ms"


def seconds(time: float) -> str:
    return f"{time:.2f} s"


def mib(size: float) -> str:
    return f"{size / 2**20:.2f} MiB"
