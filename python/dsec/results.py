"""The plain values that calls return. Times are in seconds, and dates in seconds since 1970."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Outcome = Literal["exited", "signaled", "timeout", "oom"]
Verdict = Literal[
    "accepted",
    "wrong_answer",
    "time_limit",
    "memory_limit",
    "output_limit",
    "runtime_error",
    "compile_error",
    "skipped",
]
Stream = Literal["stdout", "stderr"]


@dataclass(frozen=True, repr=False)
class Result:
    """How a command ended, and what it printed."""

    outcome: Outcome
    exit_code: int | None  # None unless it exited.
    signal: int | None
    stdout_bytes: bytes  # If truncated: the head and the tail, with nothing between them.
    stderr_bytes: bytes
    stdout_total: int  # How many bytes it wrote.
    stderr_total: int
    truncated: bool
    duration: float
    cpu_time: float
    stalled: float  # How long the platform kept it waiting.
    paused: float  # How long it stood frozen. Its own clock ran on, and `duration` did not.
    shell_exited: bool  # In this run or since the last, and its state is lost.

    @cached_property
    def stdout(self) -> str:
        """`stdout_bytes` as UTF-8, with U+FFFD for each bad byte."""
        return self.stdout_bytes.decode(errors="replace")

    @cached_property
    def stderr(self) -> str:
        """`stderr_bytes` as UTF-8, with U+FFFD for each bad byte."""
        return self.stderr_bytes.decode(errors="replace")

    def __repr__(self) -> str:
        def short(data: bytes) -> str:
            kept = data if len(data) <= 600 else data[:300] + b" ... " + data[-300:]
            return repr(kept.decode(errors="replace"))

        return (
            f"{type(self).__name__}(outcome={self.outcome!r}, "
            f"exit_code={self.exit_code}, signal={self.signal}, "
            f"stdout={short(self.stdout_bytes)}, stderr={short(self.stderr_bytes)}, "
            f"truncated={self.truncated}, duration={self.duration:.3f})"
        )


@dataclass(frozen=True, repr=False)
class RunResult(Result):
    """How a compiler, or one run of a program, ended."""

    peak_memory: int  # Bytes resident in its largest process.


@dataclass(frozen=True, repr=False)
class CallResult(RunResult):
    """How a call ended. Unless it `ran`, the inherited fields are its compiler's."""

    files: dict[str, bytes]  # Those in `fetch` that were regular files.
    ran: bool
    compile: RunResult | None  # None for a language that is not compiled.


@dataclass(frozen=True)
class CaseResult:
    """The verdict on one case."""

    verdict: Verdict
    result: RunResult | None  # With 4 KiB of each stream. None for skipped and compile_error.


@dataclass(frozen=True)
class Judgement:
    """How a program fared against its cases, which are in the order given."""

    verdict: Verdict  # Of the first case that was not accepted.
    passed: int
    compile: RunResult | None
    cases: list[CaseResult]


@dataclass(frozen=True)
class Function:
    """One version of a registered function."""

    name: str
    digest: str
    code: str
    language: str
    image: str  # Empty for the server's default.
    layers: list[str]
    entry: str  # Empty for a program that reads and prints JSON.
    pure: bool
    created_at: float
    network: list[str] = field(default_factory=list)
    backend: str = ""  # Empty for the default.


@dataclass(frozen=True)
class FunctionResult:
    """What a registered function returned, or why it did not."""

    ok: bool
    value: Any  # None unless it is ok.
    failure: str  # Empty if it is ok.
    cached: bool  # `result` is then that of the run that gave the value.
    result: RunResult | None  # None if its value was too large to bring back.


@dataclass(frozen=True)
class Output:
    """A piece of a process's output."""

    stream: Stream
    offset: int
    data: bytes
    text: str  # A character that is split between pieces arrives whole, with the later one.
    skipped: int  # Bytes just before this piece that are no longer kept.


@dataclass(frozen=True)
class LastVerdict:
    """What a sandbox's last `verify` gave. Its journal has the rest."""

    status: Literal["graded", "missing", "malformed", "timeout"]
    reward: float | None
    at: float


@dataclass(frozen=True)
class SandboxInfo:
    """A sandbox as the server described it at one moment."""

    id: str
    node: str
    project: str
    state: str  # "running", "paused", "stopped" or "lost"; later servers may add more.
    reason: str | None  # Why it is stopped or lost.
    image: str
    image_digest: str
    layers: list[str]
    backend: str
    cpus: float
    memory_mb: int
    disk_mb: int
    max_tasks: int
    qos: str
    stop_after: float | None
    max_lifetime: float | None
    job: str | None
    labels: dict[str, str]
    env: dict[str, str]
    cwd: str | None
    user: str | None
    secret_names: list[str]
    created_at: float
    ended_at: float | None
    network: list[str] = field(default_factory=list)
    pause_after: float | None = None
    paused_at: float | None = None
    paused_by: str | None = None  # "caller", "lease" or "idle".
    worker: bool = False
    layer_digests: list[str] = field(default_factory=list)
    accelerator: str = ""  # "kvm" or "emulation"; empty for a container.
    accelerator_reason: str = ""
    deadline_at: float | None = None
    pause_at_deadline: bool = False
    verdict: LastVerdict | None = None


@dataclass(frozen=True)
class PauseReport:
    """What a pause did to a sandbox's memory, in bytes."""

    reclaimed: int
    left: int  # Still resident.
    swapped: int
    not_reclaimed: str  # What stayed and why, or empty.


@dataclass(frozen=True)
class Finding:
    """Something that looked like tampering, or that would give an answer away."""

    kind: str
    path: str
    detail: str  # For people.


@dataclass(frozen=True)
class VerifyResult:
    """How a sandbox was graded."""

    status: Literal["graded", "missing", "malformed", "timeout"]
    reward: float | None  # None unless it is graded, or if none of several values is "reward".
    rewards: dict[str, float]
    detail: str  # Why there is no reward, or which tests did not pass.
    result: Result | None  # Of the grader's command. None if that could not start.
    findings: list[Finding]


@dataclass(frozen=True)
class SecurityEvent:
    """Something that a sandbox tried and was denied, however often."""

    kind: str
    target: str
    detail: str  # For people.
    count: int
    first_at: float
    last_at: float


@dataclass(frozen=True)
class ProcessInfo:
    """A background process, running or recently ended."""

    id: str
    pid: int  # Inside the sandbox.
    command: str  # For display, and shortened.
    running: bool
    pty: bool


@dataclass(frozen=True)
class FileInfo:
    """A directory entry. For a link it describes the link itself."""

    name: str
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int  # Permission bits.
    uid: int
    gid: int
    modified_at: float
    target: str | None  # Of a link.


@dataclass(frozen=True)
class FileChange:
    """How one path differs from a sandbox's layers."""

    path: str
    change: Literal["added", "modified", "removed"]
    type: Literal["file", "directory", "symlink", "other"]
    size: int  # 0 for a directory, and for what is removed.


@dataclass(frozen=True)
class Changes:
    """A sandbox's changed files, by path."""

    changes: list[FileChange]
    truncated: bool  # There may be more.


@dataclass(frozen=True)
class Layer:
    """One layer of an image. `size` is in bytes, unpacked."""

    digest: str
    size: int


@dataclass(frozen=True)
class Image:
    """A named stack of layers, lowest first, with the defaults of its commands."""

    name: str
    digest: str
    size: int
    layers: list[Layer]
    env: dict[str, str]
    added_env: dict[str, str]  # Applied over the environment beneath; see `Images.import_`.
    workdir: str | None
    user: str | None
    entrypoint: list[str]
    cmd: list[str]
    shell: list[str]  # A Dockerfile's SHELL; empty for the default.
    created_at: float


@dataclass(frozen=True)
class Progress:
    """A step of a long operation. `total` is 0 if it is unknown."""

    step: str
    done: int
    total: int


@dataclass(frozen=True)
class Collected:
    """What a clean-up removed from the store, or would remove."""

    layers: int
    chunks: int
    bytes: int  # As stored.


@dataclass(frozen=True)
class Damage:
    """An object of the store that is missing or does not match its digest."""

    object: str  # Its key in the store.
    problem: str
    images: list[str]  # The names that need it.


@dataclass(frozen=True)
class StoreReport:
    """What a check read. The store is sound if `damage` is empty."""

    images: int
    layers: int
    chunks: int
    bytes: int  # As stored.
    damage: list[Damage]


@dataclass(frozen=True)
class StoreStats:
    """What a node has fetched and cached since its data process started."""

    chunks_fetched: int  # From the store, metadata included.
    bytes_fetched: int  # As stored, and so compressed.
    bytes_loaded: int  # The same, unpacked.
    chunks_refetched: int  # Of chunks_fetched, those fetched before for the same mount.
    fetch_retries: int
    read_failures: int  # Reads that could not be served.
    cache_hits: int
    cache_damaged: int  # Entries that failed their check.
    cache_bytes: int
    cache_limit: int  # In bytes.
    layers_mounted: int
