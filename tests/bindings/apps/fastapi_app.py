import os

from fastapi import FastAPI, HTTPException
from fastapi.responses import PlainTextResponse, StreamingResponse
from lifeguard_limiter.asgi import RateLimitMiddleware
from lifeguard_limiter.fastapi import rate_limit
from settings import PACED, middleware_options, work_until_told

app = FastAPI()
app.add_middleware(RateLimitMiddleware, **middleware_options(is_async=True))
one_at_a_time = rate_limit(in_flight=1)


@app.get("/")
@app.get("/health")
async def index():
    return os.getpid()


@app.get("/login", dependencies=[rate_limit("2/minute")])
async def login():
    return PlainTextResponse("welcome")


async def user_of(request):
    return request.headers.get("X-User")


@app.get("/user")
def user(decision=rate_limit(
        "2/minute", key=user_of, cost=lambda _: 2,
        refusal=lambda request, decision: HTTPException(402, f"wait {decision.limit}"))):
    return decision.remaining


@app.get("/paced", dependencies=[rate_limit(**PACED)])
async def paced():
    return "in turn"


@app.get("/slow", dependencies=[one_at_a_time])
def slow():
    return work_until_told()


@app.get("/broken", dependencies=[one_at_a_time])
async def broken():
    raise RuntimeError("on purpose")


@app.get("/stream")
def stream():
    return StreamingResponse(part() for part in [lambda: "begun", work_until_told])
