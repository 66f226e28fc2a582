# In place of envoyproxy/ratelimit, on its ports and with its config files.
grpc:
  listen: ${GRPC_LISTEN:-8081}
  envoy_config: envoy/
api:
  listen: ${API_LISTEN:-8080}
