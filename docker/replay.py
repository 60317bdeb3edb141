"""Carry out the Dockerfile's steps without a container engine, then use the result.

A temporary folder stands in for the image's own folders, and a Python on this machine for the base
image. Run as root, it runs the entry point as the Dockerfile's user, who must be able to run that
Python.

    python docker/replay.py [--python python3.12] [--build-arg CUDA=12]
"""

import argparse
import json
import os
import re
import shlex
import shutil
import string
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
_IMAGE_FOLDERS = re.compile(r"(?<![\w/.])/(?=(?:opt/gpusw|src|cache|results)\b)")
_JOB = "sample --lattice 16x16 --beta critical -n 100 --seed 1 --json --out run.zarr"


def instructions(text: str) -> Iterator[tuple[str, str]]:
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
    for line in "\n".join(lines).replace("\\\n", " ").splitlines():
        if line.strip():
            verb, rest = line.split(maxsplit=1)
            yield verb, rest


class Replay:
    """Each instruction is the method of its name, so an unknown one is an error."""

    def __init__(self, root: Path, python: str, build_arguments: dict[str, str]) -> None:
        self.root, self.python, self.given = root, python, build_arguments
        self.arguments: dict[str, str] = {}
        self.environment = {"PATH": f"{root}/bin:/usr/bin:/bin"}
        self.folder, self.owner = root, {}
        self.entry: list[str] = []
        self.default: list[str] = []

    def step(self, verb: str, rest: str) -> None:
        print(f"--> {verb} {' '.join(rest.split())}", flush=True)
        getattr(self, f"do_{verb.lower()}")(_IMAGE_FOLDERS.sub(f"{self.root}/", rest))

    def do_from(self, image: str) -> None:
        ask = "import sys; print('%d.%d' % sys.version_info[:2], sys._base_executable)"
        found = subprocess.check_output([self.python, "-c", ask], text=True)
        version, executable = found.strip().split(maxsplit=1)
        if not image.startswith(f"python:{version}-"):
            sys.exit(f"Python {version} cannot stand in for {image}; name another with --python")
        (self.root / "bin").mkdir()
        (self.root / "bin/python").symlink_to(executable)

    def do_arg(self, rest: str) -> None:
        name, _, default = rest.partition("=")
        self.arguments[name] = self.given.get(name, default)

    def do_env(self, rest: str) -> None:
        for name, _, value in (pair.partition("=") for pair in shlex.split(rest)):
            self.environment[name] = string.Template(value).substitute(self.environment)

    def do_copy(self, rest: str) -> None:
        *sources, target = shlex.split(rest)
        for source in (CHECKOUT / name for name in sources):
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                Path(target).mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)

    def do_run(self, command: str) -> None:
        # Only the way to the package index is taken from outside.
        outside = {k: v for k, v in os.environ.items() if re.match(r"(?i)PIP_|\w+_proxy$", k)}
        environment = outside | self.arguments | self.environment
        subprocess.run(command, shell=True, check=True, env=environment, cwd=self.folder)

    def do_user(self, rest: str) -> None:
        user, group = map(int, rest.split(":"))
        if os.geteuid() == 0:
            self.owner = {"user": user, "group": group, "extra_groups": []}

    def do_workdir(self, rest: str) -> None:
        self.folder = Path(rest)

    def do_volume(self, rest: str) -> None:
        for folder in json.loads(rest):
            self.run(["test", "-w", folder])

    def do_entrypoint(self, rest: str) -> None:
        self.entry = json.loads(rest)

    def do_cmd(self, rest: str) -> None:
        self.default = json.loads(rest)

    def run(self, command: list[str]) -> None:
        print(f"--> {shlex.join(command)}", flush=True)
        subprocess.run(command, check=True, env=self.environment, cwd=self.folder, **self.owner)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=sys.executable, help="stands in for the base image's")
    parser.add_argument("--build-arg", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        root.chmod(0o755)
        replay = Replay(root, options.python, dict(it.split("=", 1) for it in options.build_arg))
        for verb, rest in instructions((CHECKOUT / "docker/Dockerfile").read_text()):
            replay.step(verb, rest)
        replay.run(replay.entry + replay.default)
        replay.run(replay.entry + _JOB.split())
        replay.run(["test", "-s", "run.zarr/zarr.json"])
        if not any(Path(replay.environment["GPUSW_CACHE_DIR"]).iterdir()):
            sys.exit("no kernel was cached")
        if "dask-cuda" in replay.arguments["EXTRAS"]:  # what the Compose file's workers run
            replay.run(["sh", "-c", "dask cuda worker --help | grep -e --no-dashboard"])
    print("the replay passed")


if __name__ == "__main__":
    main()
