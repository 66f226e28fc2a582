"""Builds and installs the Python and Node packages as users do, from a copy of the checkout."""
import os
import shutil
import subprocess
import sys

from harness import ROOT

PEERS = ROOT / "build-tools/node/node_modules"


def run(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          timeout=300, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def copy_checkout(folder):
    """Makes a git repository of what the packages need, as it is now, and returns its path."""
    checkout = folder / "checkout"
    built = shutil.ignore_patterns("*.node", "build", "dist", "*.egg-info", "__pycache__")
    for name in "bindings", "include", "src":
        shutil.copytree(ROOT / name, checkout / name, symlinks=True, ignore=built)
    for name in "package.json", "LICENSE", "README.md", ".gitignore":
        shutil.copy(ROOT / name, checkout)
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Copy", "--no-gpg-sign"]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.test", *words,
            cwd=checkout)
    return checkout


def pip_install(source, target):
    run(sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-index",
        "--no-cache-dir", "--target", target, source)


def npm_install(source, project):
    project.mkdir(exist_ok=True)
    (project / "package.json").write_text("{}")
    run("npm", "install", "--offline", "--no-audit", "--no-fund", "--ignore-scripts=false",
        "--cache", project / "cache", source, cwd=project)


def install_both(folder):
    """Installs from package files, into folder/python and folder/node, with the checkout gone."""
    checkout = copy_checkout(folder)
    run(sys.executable, "setup.py", "sdist", "--dist-dir", folder, cwd=checkout / "bindings/python")
    run("npm", "pack", "--pack-destination", folder, cwd=checkout)
    shutil.rmtree(checkout)
    pip_install(*folder.glob("*.tar.gz"), folder / "python")
    npm_install(*folder.glob("*.tgz"), folder / "node")


def environment(folder):
    """With this, Python and Node find the packages of install_both(), and their peers."""
    return {**os.environ, "PYTHONPATH": str(folder / "python"),
            "NODE_PATH": f"{folder}/node/node_modules:{PEERS}"}
