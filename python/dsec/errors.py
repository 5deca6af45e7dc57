"""What can go wrong. What a workload merely does (exit, time out) is a `Result`, not an error."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

Fault = Literal["caller", "workload", "platform"]


class Error(Exception):
    """The base of every dsec error.

    `code` is stable. `fault` says who must act: never score a rollout that met a platform fault.
    `request_id` finds the request in the server's log, and is None if no server answered.
    """

    code: str = "error"
    fault: Fault = "platform"
    retryable: bool = False
    request_id: str | None = None

    _by_code: ClassVar[dict[str, type[Error]]] = {}

    def __init_subclass__(cls) -> None:
        if "code" in vars(cls):
            Error._by_code.setdefault(cls.code, cls)

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        request = f", request {self.request_id}" if self.request_id else ""
        return f"{self.message} ({self.code}, {self.fault} fault{request})"


class CallerError(Error):
    """The request was wrong."""

    fault = "caller"


class WorkloadError(Error):
    """What runs in the sandbox broke it."""

    fault = "workload"


class PlatformError(Error):
    """dsec or its host failed. This says nothing about the workload."""

    fault = "platform"


class InvalidArgumentError(CallerError):
    """A value is malformed or out of range."""

    code = "invalid_argument"


class UnauthenticatedError(CallerError):
    """The API key is missing, unknown, expired or revoked."""

    code = "unauthenticated"


class NotFoundError(CallerError):
    """There is no such sandbox, image, process, shell, file, project, key or node."""

    code = "not_found"


class AlreadyExistsError(CallerError):
    """The name is taken."""

    code = "already_exists"


class PermissionDeniedError(CallerError):
    """The key, or the user named in a file operation, lacks the right."""

    code = "permission_denied"


class ConflictError(CallerError):
    """The request contradicts an earlier one."""

    code = "conflict"


class LimitExceededError(CallerError):
    """The request is past the limit that the message names."""

    code = "limit_exceeded"


class QuotaExceededError(CallerError):
    """The project, or one above it, has no room left for this."""

    code = "quota_exceeded"


class RateLimitedError(CallerError):
    """The project, or one above it, creates sandboxes faster than its quota allows."""

    code = "rate_limited"
    retryable = True


class UnsupportedError(CallerError):
    """This server does not offer what was asked for."""

    code = "unsupported"


class InvalidImageError(CallerError):
    """The archive is not a usable image."""

    code = "invalid_image"


class BuildFailedError(CallerError):
    """A step of a Dockerfile failed."""

    code = "build_failed"


class SandboxStoppedError(CallerError):
    """The sandbox was stopped; the message says why."""

    code = "sandbox_stopped"


class ProcessEndedError(CallerError):
    """The process has ended, or no longer reads its input."""

    code = "process_ended"


class NoShellError(CallerError):
    """A string needs a shell, and the image has none."""

    code = "no_shell"


class StillRunningError(CallerError):
    """`wait` ran out of time. The process was left alone."""

    code = "still_running"


class OutputGapError(CallerError):
    """Part of a stream is no longer kept, because nobody was reading it."""

    code = "output_gap"


class LocalFileError(CallerError):
    """A file on this machine could not be read or written."""

    code = "local_file"


class ModelRefusedError(CallerError):
    """A rollout's model server refused the request, as for a context that is too long."""

    code = "model_refused"


class DiskFullError(WorkloadError):
    """The sandbox's disk is full."""

    code = "disk_full"


class NotReadyError(WorkloadError):
    """The `ready` command did not pass in time, or nothing listens on the port."""

    code = "not_ready"


class SandboxBrokenError(WorkloadError):
    """The workload damaged something that the request needs."""

    code = "sandbox_broken"


class UnsafeArchiveError(WorkloadError):
    """A downloaded folder is malformed, or tried to write outside its target."""

    code = "unsafe_archive"


class OverloadedError(PlatformError):
    """The server's queue is full."""

    code = "overloaded"
    retryable = True


class UnavailableError(PlatformError):
    """The server cannot be reached, or cannot serve just now."""

    code = "unavailable"
    retryable = True


class SandboxLostError(PlatformError):
    """The sandbox ended without being asked to."""

    code = "sandbox_lost"


class StalledError(PlatformError):
    """A command timed out largely because the platform kept it waiting."""

    code = "stalled"


class LayerUnavailableError(PlatformError):
    """A layer could not be read from the store."""

    code = "layer_unavailable"


class NetworkUnavailableError(PlatformError):
    """The platform broke the sandbox's network while a command ran."""

    code = "network_unavailable"


class NodeExhaustedError(PlatformError):
    """The host ran out of something that all sandboxes share."""

    code = "node_exhausted"


class ResultExpiredError(PlatformError):
    """The work was done, but its result is no longer kept."""

    code = "result_expired"


class OutcomeUnknownError(PlatformError):
    """A crash cut the work short. It may have been done, so it is not done again."""

    code = "outcome_unknown"


class HostUnsupportedError(PlatformError):
    """The host lacks a kernel feature. See `dsec doctor`."""

    code = "host_unsupported"


class BadResponseError(PlatformError):
    """What answered does not speak dsec's API."""

    code = "bad_response"


class ModelUnavailableError(PlatformError):
    """A rollout's model server stayed away, or kept failing."""

    code = "model_unavailable"


class InternalError(PlatformError):
    """A defect in dsec."""

    code = "internal"


def from_wire(fields: dict[str, Any]) -> Error:
    """Builds the error that a server described. A code from a newer server keeps its fault."""
    by_fault = {"caller": CallerError, "workload": WorkloadError}
    kind = Error._by_code.get(fields["code"]) or by_fault.get(fields["fault"], PlatformError)
    error = kind(fields["message"])
    error.code = fields["code"]
    error.fault = fields["fault"]
    error.retryable = fields["retryable"]
    error.request_id = fields.get("request_id")
    return error
