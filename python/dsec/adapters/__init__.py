"""dsec as the sandbox of other frameworks. Each module needs the extra of its framework."""

from ._faults import SandboxFaultError

__all__ = ["SandboxFaultError"]
