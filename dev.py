"""Set up .venv and run a task in it. This script needs only Python.

python3 dev.py demo            recommendations for the example data
python3 dev.py test [ARGS]     the tests; ARGS go to pytest
python3 dev.py bench [ARGS]    the benchmarks; see benchmarks/run.py
python3 dev.py generate        rewrite the files that derive from the option declarations
python3 dev.py install EXTRAS  only install, as in: install serve spark remote
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
DEMO = "recommend examples/ratings.csv --catalog examples/films.csv --user 1 -n 3 --explain"
TASKS = {
    "demo": ([], ["-m", "howdah", *DEMO.split()]),
    "test": (
        ["test"],
        ["-m", "pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadgroup"],
    ),
    "generate": ([], ["scripts/generate.py"]),
    "bench": (["bench", "postgres", "serve", "spark"], ["benchmarks/run.py"]),
}


def install_project(extras: list[str]) -> None:
    if not PYTHON.exists():
        print("Creating .venv and installing Howdah into it.", file=sys.stderr)
        venv.create(ROOT / ".venv", with_pip=True)
    project = f".[{','.join(extras)}]" if extras else "."
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--editable", project], cwd=ROOT, check=True)


def main(task: str = "", *arguments: str) -> int:
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("Howdah needs Python 3.15 or later.")
    if task == "install":
        install_project(list(arguments))
        return 0
    if task not in TASKS:
        sys.exit(__doc__)
    extras, command = TASKS[task]
    install_project(extras)
    return subprocess.run([PYTHON, *command, *arguments], cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
