# Paces your calls to a third-party API. Send the calls to Lifeguard, from any number of processes,
# and it forwards them to the API in order, a tenth of a second apart.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-https://api.example.com}

# Send no rate limit headers of our own, so that your callers see the API's.
headers: []

rules:
  - name: their-limit
    key: global
    algorithm: leaky_bucket
    limit: 10/s
    burst: 300   # once 30 seconds' worth of calls are waiting, further calls get a 429
    obey_retry_after: true   # if the API answers 429 or 503 all the same, wait as long as it asks
