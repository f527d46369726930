"""A Terraform-compatible engine, and the serverless GitOps runner around it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mergeform.api import MergeformError, Plan, Problem, ResourceChange, Stack

__all__ = ["MergeformError", "Plan", "Problem", "ResourceChange", "Stack"]


def __getattr__(name: str) -> Any:
    # Lazily, so that the command line and `mergeform.sdk` do not pay for the whole engine.
    if name not in __all__:
        raise AttributeError(f"module 'mergeform' has no attribute {name!r}")
    from mergeform import api

    return getattr(api, name)
