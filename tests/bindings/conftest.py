import fcntl
import importlib
import os
import sys

import pytest

from harness.packages import environment, install_both
from harness.redis_servers import Redis


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The folder of the installed packages. The first of xdist's workers installs them for all."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "packages"
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            folder.mkdir()
            install_both(folder)
    return folder


@pytest.fixture(scope="session")
def package(installed):
    sys.path.append(str(installed / "python"))
    return importlib.import_module("lifeguard_limiter")


@pytest.fixture
def env(installed, tmp_path):
    """The environment for an application. Its default store file is in the test's folder."""
    return {**environment(installed), "TMPDIR": str(tmp_path)}


@pytest.fixture
def server(start_upstream, tmp_path):
    return start_upstream(Redis, tmp_path)
