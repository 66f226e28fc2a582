import os

from flask import Flask
from lifeguard_limiter.flask import rate_limit
from lifeguard_limiter.wsgi import RateLimitMiddleware
from settings import PACED, middleware_options, work_until_told

app = Flask(__name__)
app.wsgi_app = RateLimitMiddleware(app.wsgi_app, **middleware_options())
one_at_a_time = rate_limit(in_flight=1)


@app.get("/")
@app.get("/health")
def index():
    return str(os.getpid())


@app.get("/login")
@rate_limit("2/minute")
def login():
    return "welcome"


@app.get("/user")
@rate_limit("2/minute", key=lambda request: request.headers.get("X-User"), cost=lambda _: 2,
            refusal=lambda request, decision: (f"wait {decision.limit}", 402))
def user():
    return "hello"


@app.get("/paced")
@rate_limit(**PACED)
def paced():
    return "in turn"


@app.get("/slow")
@one_at_a_time
def slow():
    return work_until_told()


@app.get("/broken")
@one_at_a_time
def broken():
    raise RuntimeError("on purpose")


@app.get("/stream")
def stream():
    return (part() for part in [lambda: "begun", work_until_told])
