# Paces your calls to someone else's API. Send them to Lifeguard instead, from any number of
# processes: they leave in order, a tenth of a second apart.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-https://api.example.com}

rules:
  - name: their-limit
    key: global
    algorithm: leaky_bucket
    limit: 10/s
    burst: 300   # with 30 seconds of calls waiting, further ones get a 429
