# Services that call each other: no caller may crowd out the rest. They name themselves in
# X-Service, which is fair to believe on a private network.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-demo}
  routes:
    - match:
        path: /reports/**
      upstream: ${REPORTS:-demo}

rules:
  - name: each-service
    key: header:X-Service
    limit: 500/s
    burst: 1,000

  - name: each-host
    key: ip
    limit: 2,000/s
    burst: 4,000
    headers: false

  # The reports database manages four queries at once, whoever asks.
  - name: reports
    match:
      path: /reports/**
    key: global
    in_flight: 4
