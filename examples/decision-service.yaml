# Limits for applications and for proxies, with no gateway. docs/integrations.md shows the callers.
api:
  listen: ${API_LISTEN:-8081}
resp:
  listen: ${RESP_LISTEN:-6380}

rules:
  # Forward auth applies the rules that match a request.
  - name: api
    match:
      path: /api/**
    limit: 3/minute

  # These apply only when a caller names them.
  - name: invites
    key: given
    quota: 10/day
  - name: exports
    key: given
    in_flight: 2
    lease: 10m
