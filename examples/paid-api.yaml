# A paid API: a steady rate and a daily quota for each customer, both set by their plan.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-demo}

store:
  state_file: ${STATE_FILE:-paid-api.state}   # quotas outlive a restart

headers: [x-ratelimit, ietf-10]
exempt:
  - path: /healthz

customers: customers.yaml
default_plan: free
plans:
  free:
    daily: 1,000/day
  pro:
    steady:
      limit: 100/s
      burst: 200
    daily: 100,000/day

rules:
  # Without a known key, a request gets these numbers and is counted by its address.
  - name: steady
    key: customer
    limit: 10/s
    burst: 20

  # It resets at the customer's own midnight, and our failures don't count against it.
  - name: daily
    key: customer
    quota: 10/day
    count_status: [2xx, 3xx, 4xx]
