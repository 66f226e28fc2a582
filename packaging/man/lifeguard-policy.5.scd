lifeguard-policy(5)

# NAME

lifeguard-policy - the file that says what Lifeguard allows

# DESCRIPTION

A policy is YAML or JSON, and every section is optional. ${NAME} and ${NAME:-default} are environment variables. *lifeguard check* finds its errors. This page is a summary; docs/policy.md in share/doc/lifeguard has every setting.

```
gateway:
  upstream: http://127.0.0.1:3000
rules:
  - name: api
    match:
      path: /api/**
    key: ip
    limit: 10/s
    burst: 20
```

# SECTIONS

*gateway*, *api*, *resp*, *grpc*, *admin*
	The listeners: the reverse proxy, the JSON API with forward auth, the Redis protocol, Envoy's rate limit service, and the dashboard with metrics. Each has *listen*, and may have *tls*.

*rules*, *exempt*, *mode*
	The limits, the requests that skip them, and *shadow* to refuse nobody.

*store*
	The cap on *memory*, a *state\_file*, and *redis* to share limits.

*customers*, *plans*, *default\_plan*, *api\_key*, *jwt*
	Who a request is from, and their own numbers.

*trusted\_proxies*, *ipv6\_prefix*, *headers*, *cors*
	How addresses are found, and what answers carry.

*threads*, *timeouts*, *max\_connections*, *max\_waiting*, *decision\_log*
	How the server runs.

# RULES

A request passes every rule that matches it, or spends from none. A rule has a *name* and one of:

*limit*
	Such as 100/minute or 5/15m. With *burst* it is a token bucket; *algorithm* chooses another.

*quota*
	Per calendar day, week, month or year, in a *timezone*.

*in\_flight*
	Requests under way at once.

It may also have:

*match*, *unless*
	Conditions on path, method, host, ip, header, plan and customer.

*key*
	Who is counted: ip (the default), customer, header:NAME, query:NAME, cookie:NAME, param:NAME, jwt:CLAIM, body:FIELD, method, path, host, global or given. A list combines them.

*cost*, *cost\_header*, *count\_status*
	What a request spends, and which responses count.

*ban*
	How long a refused client stays refused.

# SEE ALSO

*lifeguard*(1)
