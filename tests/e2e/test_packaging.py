"""What is installed works without the checkout, and other projects can use the library."""
import os
import re
import shlex
import subprocess

import pytest

from harness import BUILD, PROGRAM, ROOT
from harness.gateway import lifeguard

pytestmark = pytest.mark.plain_build

FIRST = ROOT / "examples/library/first.c"
ITS_OUTPUT = "allowed, retry in 0 s\n" * 3 + "refused, retry in 20 s\n"


def output_of(*command, env=None, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True,
                          env={**os.environ, **(env or {})}, **options).stdout


def commands():
    return sorted(set(re.findall(r"^  lifeguard ([a-z]+)", lifeguard("--help").stdout, re.M)))


@pytest.fixture
def prefix(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    return tmp_path / "prefix"


def build_project(folder, finding, target, *options):
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(user C)\n{finding}\n"
        f"add_executable(first {FIRST})\ntarget_link_libraries(first lifeguard::{target})\n")
    output_of("cmake", "-S", folder, "-B", folder / "build", *options)
    output_of("cmake", "--build", folder / "build", "--target", "first")
    return output_of(folder / "build/first")


@pytest.mark.parametrize("target", ["static", "shared"])
def test_cmake_finds_the_installed_library(prefix, tmp_path, target):
    assert build_project(tmp_path, "find_package(lifeguard 1 REQUIRED)", target,
                         f"-DCMAKE_PREFIX_PATH={prefix}") == ITS_OUTPUT


def test_pkg_config_finds_the_installed_library(prefix, tmp_path):
    flags = output_of("pkg-config", "--cflags", "--libs", prefix / "lib/pkgconfig/lifeguard.pc")
    output_of("cc", FIRST, "-o", tmp_path / "first", *flags.split())
    assert output_of(tmp_path / "first", env={"LD_LIBRARY_PATH": prefix / "lib"}) == ITS_OUTPUT
    assert "[liblifeguard.so.1]" in output_of("readelf", "-d", tmp_path / "first")


def test_a_project_embeds_the_library_without_the_server_s_dependencies(tmp_path):
    fetching = (f"include(FetchContent)\nFetchContent_Declare(lifeguard SOURCE_DIR {ROOT})\n"
                "FetchContent_MakeAvailable(lifeguard)")
    assert build_project(tmp_path, fetching, "static") == ITS_OUTPUT
    output_of("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
    cache = (tmp_path / "build/CMakeCache.txt").read_text()
    assert re.findall(r"^(\w+)_FOUND:INTERNAL=1", cache, re.M) == ["sodium"]


def test_the_debian_package_serves_its_default_policy(launch, tmp_path):
    config = (BUILD / "CPackConfig.cmake").read_text()
    # CPack rebuilds a Makefile project before it packages it, which would replace the program while
    # other tests run it. Naming another generator skips that rebuild.
    (tmp_path / "CPackConfig.cmake").write_text(config.replace("Unix Makefiles", "Ninja"))
    output_of("cpack", "-G", "DEB", cwd=tmp_path)
    package, = tmp_path.glob("lifeguard_*.deb")
    output_of("dpkg-deb", "--raw-extract", package, tmp_path / "root")
    for path in ["lib/liblifeguard.so.1", "lib/systemd/system/lifeguard.service",
                 "share/man/man1/lifeguard.1", "share/bash-completion/completions/lifeguard"]:
        assert (tmp_path / "root/usr" / path).exists()
    assert "libsodium" in output_of("dpkg-deb", "--field", package, "Depends")
    policy = (tmp_path / "root/DEBIAN/conffiles").read_text().strip()
    node = launch(f"{tmp_path}/root{policy}", program=tmp_path / "root/usr/bin/lifeguard",
                  env={"LISTEN": "0", "ADMIN_LISTEN": "0", "STATE_DIRECTORY": str(tmp_path)})
    assert node.request()["X-RateLimit-Limit"] == "200" and node.get("/").status == 200
    node.stop()
    assert (tmp_path / "state").exists()


def test_the_unit_reloads_with_no_other_program_than_a_shell(serve, policy_path, tmp_path):
    node = serve()
    (tmp_path / "sh").symlink_to("/bin/sh")
    (tmp_path / "lifeguard").symlink_to(PROGRAM)
    unit = (ROOT / "packaging/lifeguard.service").read_text()
    unit = re.sub(r"\$\{?MAINPID\}?", str(node.process.pid), unit)
    for command in re.findall(r"^ExecReload=(.*)", unit, re.M):
        command = command.replace("/etc/lifeguard/policy.yaml", str(policy_path))
        subprocess.run(shlex.split(command), env={"PATH": str(tmp_path)}, check=True)
    node.await_log("reloaded")


def test_the_program_is_hardened():
    headers = output_of("readelf", "--wide", "--dynamic", "--segments", "--dyn-syms", PROGRAM)
    for sign in "NOW PIE", "GNU_RELRO", "__stack_chk_fail", "printf_chk":
        assert sign in headers
    assert re.search(r"GNU_STACK.* RW ", headers)


def test_the_manual_s_policy_is_valid_as_it_is_shown(prefix, policy_path):
    page = (prefix / "share/man/man5/lifeguard-policy.5").read_text()
    example = re.search(r"^gateway:.*?(?=^\.fi)", page, re.M | re.S)[0]
    policy_path.write_text(example.replace(r"\&", "").replace(r"\-", "-"))
    assert "10 requests per second" in lifeguard("check", policy_path).stdout


def test_the_manual_and_the_completion_have_every_command_and_option():
    page = (ROOT / "packaging/man/lifeguard.1.scd").read_text()

    def completed(*words):
        return output_of("bash", "-c", 'source packaging/completion.bash; COMP_WORDS=("$@"); '
                         'COMP_CWORD=$(($# - 1)); _lifeguard; echo "${COMPREPLY[@]}"', "-", PROGRAM,
                         *words, cwd=ROOT).split()

    assert completed("re") == ["reload", "replay", "reset", "resume"]
    assert completed("serve", "--l") == ["--limit", "--listen"]
    for command in commands():
        for word in {command, *completed(command, "--")} - {"--help"}:
            assert f"*{word}*" in page
