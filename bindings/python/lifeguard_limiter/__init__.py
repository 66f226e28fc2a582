"""Exact rate limits, shared by all workers through a file or Redis."""
from ._async_limiter import AsyncLimiter
from ._limiter import Limiter
from ._limits import Limit
from ._native import VERSION, Decision, StoreError

__all__ = ["AsyncLimiter", "Decision", "Limit", "Limiter", "StoreError"]
__version__ = VERSION
