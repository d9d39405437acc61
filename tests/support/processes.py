"""Running a script in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(source, **environment):
    """What a fresh interpreter prints. It must end well, and say nothing on stderr."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GPUKERN_", "OMP_"))}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, ""), f"status {done.returncode}: {done.stderr}"
    return done.stdout.strip()
