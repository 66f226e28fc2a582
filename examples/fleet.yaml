# Run this on every node: they then enforce one limit between them.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-demo}

store:
  redis:
    url: ${REDIS_URL:-redis://127.0.0.1:6379}
  secret: ${FLEET_SECRET:-}

rules:
  # Without Redis, each node goes on from the usage that it last saw.
  - name: client
    limit: 100/minute

  # Every request meets this one counter, so spare Redis the round trips.
  - name: site
    key: global
    limit: 50,000/minute
    consistency: approximate

  # Each message costs money: without Redis, send none.
  - name: sms
    match:
      method: POST
      path: /sms
    quota: 3/day
    on_failure: closed
