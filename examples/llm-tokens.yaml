# Token budgets for an LLM API. The model server reports what a request cost in X-Tokens-Used:
# as a header, or as a trailer after a streamed answer.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-demo}

timeouts:
  upstream: 5m   # a long answer may be slow to start

api_key: bearer
customers:
  research:
    keys:
      - example-research-key

rules:
  - name: tokens
    match:
      path: /v1/chat/**
    key: customer
    if_missing: refuse
    limit: 90,000/minute
    burst: 90,000
    cost: 1,000   # held on arrival, until the true cost is known
    cost_header: X-Tokens-Used

  - name: generations
    match:
      path: /v1/chat/**
    key: customer
    in_flight: 2
