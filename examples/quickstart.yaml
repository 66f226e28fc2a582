# Five requests a minute for each address. Point `upstream` at your own server.
gateway:
  listen: 127.0.0.1:8080
  upstream: demo

rules:
  - name: quickstart
    limit: 5/minute
