# Lifeguard's policy; see `man lifeguard-policy`. After an edit: systemctl reload lifeguard

gateway:
  listen: ${LISTEN:-127.0.0.1:8080}   # 0.0.0.0:8080 to be reached from other machines
  upstream: ${UPSTREAM:-demo}         # your server, such as http://127.0.0.1:3000

admin:
  listen: ${ADMIN_LISTEN:-127.0.0.1:9090}   # the dashboard, metrics and `lifeguard top`

store:
  state_file: ${STATE_DIRECTORY:-/var/lib/lifeguard}/state

# Behind a load balancer, name it, or all visitors share one counter:
# trusted_proxies: private

rules:
  # `lifeguard suggest access.log` finds numbers that fit your traffic.
  - name: site
    limit: 600/minute
    burst: 200
