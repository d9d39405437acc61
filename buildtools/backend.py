"""setuptools' build backend, which also asks for NVIDIA's compiler where the build needs it.

A marker in pyproject.toml could not tell musl from glibc, or see that a toolkit is installed.
"""

from setuptools.build_meta import *  # noqa: F403

from buildtools import toolkit


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:  # type: ignore[no-redef]
    return toolkit.requirements()


get_requires_for_build_editable = get_requires_for_build_wheel
