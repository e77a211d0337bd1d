"""Compilation and caching, with Numba's internals and with the fallback to its public API."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import howdah
from howdah.compute import kernels

from helpers.inputs import ROOT, write_file
from helpers.run_all_kernels import run_all_kernels

PRIVATE_MODULES = {f"{kernels.__name__}.{name}" for name in ("numba_internals", "simd_llvm")}
PACKAGE_DIRECTORY = Path(howdah.__file__).parent
SUBROUTINE_SOURCE = """
from howdah.compute.kernels.compilation import subroutine

@subroutine
def get_constant():
    return {}
"""
KERNEL_SOURCE = """
from howdah.compute.kernels.compilation import kernel
from howdah.compute.kernels.probe_subroutine import get_constant

@kernel
def call_subroutine():
    return get_constant()
"""
PROBE_SCRIPT = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message).9s")
from howdah.compute.kernels.probe_kernel import call_subroutine
print(call_subroutine())
"""


def run_python(*arguments, **environment):
    python_path = os.pathsep.join(map(str, [PACKAGE_DIRECTORY.parent, ROOT / "tests"]))
    environment = os.environ | {"PYTHONPATH": python_path} | environment
    process = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_fallback_results_equal_those_of_this_process():
    arguments = "-m", "helpers.run_all_kernels", "results.npz"
    run_python(*arguments, HOWDAH_NUMBA_INTERNALS="0")
    with np.load("results.npz") as actual:
        assert f"{kernels.__name__}.simd_loops" in actual["module_names"]
        assert PRIVATE_MODULES.isdisjoint(actual["module_names"])
        for name, expected in run_all_kernels().items():
            assert expected.any(), name
            if name == "regression":  # its sums are reassociated
                np.testing.assert_allclose(actual[name], expected, rtol=1e-4, atol=1e-6)
            else:
                assert actual[name].tobytes() == expected.tobytes(), name


def test_run_all_kernels_calls_every_kernel():
    script = (
        "from howdah.compute.kernels import compilation\n"
        "names = set()\n"
        "def record_calls(function, kernel=compilation.kernel):\n"
        "    name, compiled = function.__name__, kernel(function)\n"
        "    return lambda *arguments: names.add(name) or compiled(*arguments)\n"
        "compilation.kernel = record_calls\n"
        "from helpers.run_all_kernels import run_all_kernels\n"
        "run_all_kernels()\n"
        "print(*names)\n"
    )
    sources = "".join(path.read_text() for path in Path(kernels.__file__).parent.glob("*.py"))
    expected = set(re.findall(r"@kernel\ndef (\w+)", sources))
    assert set(run_python("-c", script)) == expected


def test_private_modules_are_imported_only_on_a_tested_version():
    script = "import sys, howdah.compute.kernels.ranking; print(*sys.modules)"
    is_tested = numba.__version__.startswith("0.68.")
    module_names = run_python("-c", script, HOWDAH_NUMBA_INTERNALS="")
    assert PRIVATE_MODULES.intersection(module_names) == (PRIVATE_MODULES if is_tested else set())
    script = f"import numba; numba.__version__ = '0.680.0'; {script}"
    assert PRIVATE_MODULES.isdisjoint(run_python("-c", script, HOWDAH_NUMBA_INTERNALS=""))


@pytest.fixture(params=["1", "0"], ids=["internals", "fallback"])
def run_probe(request, tmp_path):
    """Call a kernel, added to a copy of the package, whose subroutine is in another file."""
    shutil.copytree(PACKAGE_DIRECTORY, "site/howdah", ignore=shutil.ignore_patterns("__pycache__"))
    write_file("site/howdah/compute/kernels/probe_kernel.py", KERNEL_SOURCE)
    write_probe_subroutine(1)
    defaults = {
        "HOWDAH_NUMBA_INTERNALS": request.param,
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str(tmp_path / "site"),
    }
    return lambda **environment: run_python("-c", PROBE_SCRIPT, **defaults | environment)


def write_probe_subroutine(value):
    write_file("site/howdah/compute/kernels/probe_subroutine.py", SUBROUTINE_SOURCE.format(value))


def test_cache_is_reused_until_a_subroutine_changes_or_it_is_damaged(run_probe):
    assert run_probe() == ["Compiling", "1"]
    assert run_probe() == ["1"]
    write_probe_subroutine(2)
    assert run_probe() == ["Compiling", "2"]
    for path in Path("cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:50])
    assert run_probe() == ["Compiling", "2"]


def test_kernels_run_without_a_writable_cache_directory(run_probe):
    # Not even root can create a directory at or below a regular file.
    regular_file = str(write_file("site/howdah/compute/kernels/__pycache__", "").resolve())
    environment = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), regular_file)
    assert run_probe(**environment) == ["Compiling", "1"]
    assert not list(Path().rglob("*.nbi"))
