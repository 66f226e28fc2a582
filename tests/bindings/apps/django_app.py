import asyncio
import os

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path
from django.utils.decorators import method_decorator
from django.views import View
from lifeguard_limiter import asgi, wsgi
from lifeguard_limiter.django import rate_limit
from settings import PACED, middleware_options, work_until_told

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test")
one_at_a_time = rate_limit(in_flight=1)


class Login(View):
    @method_decorator(rate_limit("2/minute"))
    def get(self, request):
        return HttpResponse("welcome")


@rate_limit("2/minute", key=lambda request: request.headers.get("X-User"), cost=lambda _: 2,
            refusal=lambda request, decision: HttpResponse(f"wait {decision.limit}", status=402))
async def user(request):
    return HttpResponse("hello")


@one_at_a_time
async def slow(request):
    return HttpResponse(await asyncio.to_thread(work_until_told))


urlpatterns = [
    path("", lambda request: HttpResponse(str(os.getpid()))),
    path("health", lambda request: HttpResponse("well")),
    path("login", Login.as_view()),
    path("user", user),
    path("paced", rate_limit(**PACED)(lambda request: HttpResponse("in turn"))),
    path("slow", slow),
    path("broken", one_at_a_time(lambda request: 1 // 0)),
    path("stream", lambda request: StreamingHttpResponse(
        part() for part in [lambda: "begun", work_until_told])),
]


def wsgi_app():
    return wsgi.RateLimitMiddleware(get_wsgi_application(), **middleware_options())


def asgi_app():
    return asgi.RateLimitMiddleware(get_asgi_application(), **middleware_options(is_async=True))
