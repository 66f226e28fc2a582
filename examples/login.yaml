# Login protection. The application must answer a wrong password with 401 or 403.
gateway:
  listen: ${LISTEN:-8080}
  upstream: ${UPSTREAM:-demo}

rules:
  # Five failures on one account ban that address from it. Its owner, elsewhere, still gets in.
  - name: login
    match: &login
      method: POST
      path: /login
    key: [body:email, ip]
    fold_case: true
    limit: 5/15m
    count_status: [401, 403]
    ban: 30m

  # One address that tries many accounts.
  - name: login-spraying
    match: *login
    key: ip
    limit: 20/hour
    count_status: [401, 403]
    ban: 2h

  # Many addresses that try one account. No ban, as it would let anyone lock the owner out longer.
  - name: login-account
    match: *login
    key: body:email
    fold_case: true
    limit: 50/hour
    count_status: [401, 403]
    headers: false
