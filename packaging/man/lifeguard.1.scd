lifeguard(1)

# NAME

lifeguard - a rate limiter

# SYNOPSIS

*lifeguard* _COMMAND_ [_OPTION_...] [_ARGUMENT_...]

# COMMANDS

*serve* _POLICY_ [*--watch*]
	Enforces a policy. With *--watch* it reloads when the policy's files change.

*serve* *--upstream* _URL_ *--limit* _RATE_
	Enforces one limit, such as 100/minute, in front of one server. *--burst* _N_ makes it a token bucket. *--key* _SOURCE_ says who is counted; the default is ip. *--listen* _ADDRESS_ defaults to 127.0.0.1:8080. *--trusted-proxies* _LIST_ names those whose X-Forwarded-For is believed. *--redis* _URL_ shares the limit with other nodes. *--admin* _ADDRESS_ serves the dashboard.

*check* _POLICY_
	Reports errors and likely mistakes, and says what each rule allows.

*explain* _POLICY_ _PATH_
	Shows the rules that a request meets, and its key under each. Describe the request with *--request* (*-X*), *--header* (*-H*), *--data* (*-d*) and *--ip*.

*replay* _POLICY_ _LOG_...
	Shows whom a policy would have refused in access logs; - is standard input. *--against* _OLD_ compares it with another policy. *--html* _FILE_ also writes a page. *--json* and *--decisions* change the output. *--field* _WHAT_=_NAME_ names a member of JSON lines.

*suggest* _LOG_...
	Prints a policy that fits access logs, with the evidence. It takes *--html*, *--json*, *--field* and *--trusted-proxies*.

The rest ask a running node's admin listener, at *--admin* _URL_ or http://127.0.0.1:9090. Each takes *--json*.

*top*, *bans*
	Lists the clients that are refused most; those that are banned.

*show*, *reset*, *unban* _RULE_ _KEY_
	Shows what a client has left; forgets its usage and ban; lifts its ban. _KEY_ is as *top* shows it. *--plan* _NAME_ is for a client whose plan comes with a token or a call.

*ban* _RULE_ _KEY_ *--for* _DURATION_
	Has a rule refuse a client.

*pause* [*--for* _DURATION_], *resume*
	Turns all enforcement off, and on again.

*reload*
	Reloads the policy, and says what changed or why it was refused.

# SIGNALS

SIGHUP reloads the policy and reopens the decision log. SIGTERM and SIGINT finish the requests under way, save the state and exit.

# ENVIRONMENT

_LIFEGUARD\_ADMIN\_TOKEN_
	The admin listener's token.

# FILES

_/etc/lifeguard/policy.yaml_, _/etc/lifeguard/environment_
	The systemd service's policy, and variables for it.

_/var/lib/lifeguard_
	The service's state.

# EXIT STATUS

0 for success, 1 for a failure, 2 for wrong usage.

# SEE ALSO

*lifeguard-policy*(5), *liblifeguard*(3), and the manual in share/doc/lifeguard.
