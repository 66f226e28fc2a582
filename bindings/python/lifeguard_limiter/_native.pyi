from typing import Any, Literal, final

SCRIPT: str
VERSION: str

class StoreError(OSError): ...

@final
class Decision:
    """The answer to a call. It is true if the call is allowed. Times are in seconds."""
    @property
    def allowed(self) -> bool: ...
    @property
    def limit(self) -> int: ...
    @property
    def remaining(self) -> int: ...
    @property
    def retry_after(self) -> float:
        """0 if it is allowed, and infinity if the cost can never fit."""
    @property
    def reset_after(self) -> float:
        """The time until the usage is back to 0."""
    @property
    def delay(self) -> float:
        """How long to wait before going ahead, under a leaky bucket or after `reserve`."""
    @property
    def held(self) -> float:
        """The time left of the key's hold, or of a gateway's ban."""
    @property
    def at_us(self) -> int:
        """When the decision was made, in microseconds on the store's clock."""
    @property
    def lease(self) -> int:
        """The ID of the slot that was taken, or 0."""
    @property
    def name(self) -> str:
        """The name of the limit that this describes."""
    @property
    def fallback(self) -> Literal["local", "open", "closed"] | None:
        """What decided instead, if Redis did not answer."""
    @property
    def results(self) -> tuple[Decision, ...]:
        """What each of the limits said."""
    @property
    def headers(self) -> dict[str, str]:
        """The response headers that a gateway would send."""
    def __bool__(self) -> bool: ...
    def _end_delay(self) -> Decision: ...

def open_store(path: bytes | None, size: int, clock: object, /) -> object: ...
def store_statistics(store: object, /) -> dict[str, int]: ...
def parse_limit(text: str, has_burst: bool, /) -> tuple[int, int, int]:
    """Returns the algorithm, the count and the period in microseconds."""
def make_limits(store: object, configs: tuple[tuple[str, int, int, int, int, int], ...],
                styles: int, /) -> object: ...
def make_proxies(trusted: str, header: str, ipv6_prefix: int, /) -> object: ...
def client_address(proxies: object, peer: str, forwarded: str, /) -> str: ...

# A request is the limits, the operation, the key and the cost, and optionally the flags, the time
# and the lease, as in lg_request.
def run(*request: Any) -> Decision: ...
def fall_back(on_failure: int, /, *request: Any) -> Decision: ...
def prepare_command(prefix_and_secret: tuple[str, str | None], /,
                    *request: Any) -> tuple[list[bytes], int]:
    """Returns the arguments that follow the script, and the lease."""
def read_reply(reply: object, /, *request: Any) -> Decision: ...
