"""Builds liblifeguard into the extension. In a checkout, library/ has links to its sources."""
import re
from glob import glob
from pathlib import Path

from setuptools import Extension, setup

HEADER = Path("library/include/lifeguard.h").read_text()

setup(
    version=re.findall(r'#define LG_VERSION "(.*)"', HEADER)[0],
    ext_modules=[Extension(
        "lifeguard_limiter._native",
        sources=[*sorted(glob("native/*.c")), "library/src/liblifeguard.c"],
        include_dirs=["library/include", "library/src"],
        libraries=["sodium"],
        define_macros=[("_GNU_SOURCE", "1")],
        extra_compile_args=["-std=gnu11", "-O3", "-fvisibility=hidden", "-fno-tree-slp-vectorize"],
        # Another liblifeguard in the process must not take the place of this one.
        extra_link_args=["-Wl,-Bsymbolic"],
        py_limited_api=True)],
    # setuptools does not notice when a file that liblifeguard.c includes has changed.
    options={"build_ext": {"force": True}, "bdist_wheel": {"py_limited_api": "cp310"}},
)
