"""dsec for Harbor.

harbor run --env dsec.adapters.harbor:DsecEnvironment --verifier dsec.adapters.harbor:DsecVerifier
"""

from ._harbor_environment import DsecEnvironment, DsecOptions, RuntimeRequestError
from ._harbor_verifier import DsecVerifier

__all__ = ["DsecEnvironment", "DsecOptions", "DsecVerifier", "RuntimeRequestError"]
