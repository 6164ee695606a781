"""Builds bench/kernels as the tests build the rest, and runs it."""

import os
import sys

from test.harness.install import build_dir, make

if __name__ == "__main__":
    built = make("gpuagg-kernels")
    if built.returncode:
        sys.exit(built.stdout)
    os.execv(build_dir() / "gpuagg-kernels", ["gpuagg-kernels", *sys.argv[1:]])
