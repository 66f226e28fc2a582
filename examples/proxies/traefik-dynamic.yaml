# Forward auth, as a dynamic configuration:
#   traefik --entrypoints.web.address=127.0.0.1:8000 --providers.file.filename=traefik-dynamic.yaml
# Lifeguard's api is on port 8081, and the application on 3000.
http:
  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [lifeguard]
      service: app

  middlewares:
    lifeguard:
      forwardAuth:
        address: http://127.0.0.1:8081/v1/auth
        # With true, a client could say which path it had asked for.
        trustForwardHeader: false

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
