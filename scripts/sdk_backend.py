"""The build backend of the checkout's top folder: setuptools' own, at work in python/."""

import os
from pathlib import Path

from setuptools.build_meta import *  # noqa: F403

os.chdir(Path(__file__).resolve().parents[1] / "python")
