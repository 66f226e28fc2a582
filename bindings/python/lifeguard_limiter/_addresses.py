"""Finds a request's client as the gateway does."""
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native

logger = logging.getLogger("lifeguard_limiter")
PRIVATE_PROXIES = _native.make_proxies("private", "X-Forwarded-For", 128)


class Proxies:
    def __init__(self, trusted: str | Sequence[str] | None, header: str, ipv6_prefix: int) -> None:
        words = trusted if isinstance(trusted, str) else " ".join(trusted or [])
        self.handle = _native.make_proxies(words, header, 128)
        self.prefix_handle = _native.make_proxies("", header, ipv6_prefix)
        self.wsgi_header = "HTTP_" + header.upper().replace("-", "_")
        self.asgi_header = header.lower().encode()
        self.may_warn = trusted is None

    def client_of(self, peer: str, forwarded: str) -> str:
        address = _native.client_address(self.handle, peer, forwarded)
        if self.may_warn and forwarded and address != _native.client_address(
                PRIVATE_PROXIES, peer, forwarded):
            self.may_warn = False
            logger.warning("Requests come through a proxy at %r, so all its clients share one "
                           "limit. Give the middleware trusted_proxies, or [] if that is right.",
                           peer)
        return address

    def key_of(self, address: str) -> str:
        """An IPv6 address counts with its neighbours."""
        if ":" not in address:
            return address
        return _native.client_address(self.prefix_handle, address.removesuffix("/128"), "")

    def wsgi_client(self, environ: Mapping[str, Any]) -> str:
        return self.client_of(environ.get("REMOTE_ADDR") or "", environ.get(self.wsgi_header, ""))

    def asgi_client(self, scope: Mapping[str, Any]) -> str:
        client, server = scope.get("client"), scope.get("server")
        # A TCP connection that has been reset has no client either, and must not be trusted.
        is_unix = not server or server[1] is None
        lines = [value for name, value in scope["headers"] if name == self.asgi_header]
        return self.client_of(client[0] if client else "" if is_unix else "::",
                              b",".join(lines).decode("latin-1"))
