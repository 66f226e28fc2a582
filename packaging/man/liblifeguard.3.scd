liblifeguard(3)

# NAME

liblifeguard - exact rate limiting inside one process

# SYNOPSIS

```
#include <lifeguard.h>

cc program.c $(pkg-config --cflags --libs lifeguard)
```

# DESCRIPTION

A store remembers what clients have used, in bounded memory. A limit says how much each may use. A key, any bytes, says who the client is. The library is thread-safe, starts no thread, and never prints or aborts. _lifeguard.h_ documents each call with its errors.

*lg\_store\_new*(), *lg\_store\_free*(), *lg\_limit\_new*(), *lg\_limit\_free*()
	Make and free stores and limits.

*lg\_take*(), *lg\_peek*()
	Spend a cost if there is room; or give that answer and spend nothing.

*lg\_charge*(), *lg\_refund*(), *lg\_reset*()
	Spend regardless, give back, or forget a client.

*lg\_take\_all*(), *lg\_take\_batch*()
	One request under several limits, all or none; or many independent requests.

*lg\_wait*()
	Block until a request may go.

*lg\_strerror*(), *lg\_version*()
	Describe an error, or the library.

# RETURN VALUE

LG\_OK, or an error after which nothing has changed. A refusal is no error: see the decision's _allowed_.

# SEE ALSO

*lifeguard*(1), and docs/library.md in share/doc/lifeguard.
