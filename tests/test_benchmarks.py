import subprocess
import sys
from pathlib import Path


def test_the_seeded_projects_still_fit_the_store():
    command = [sys.executable, "-m", "benchmarks", "analysis", "--scale", "0.0001"]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "compare at 1M" in run.stdout
    assert "calibrate at 10M each" in run.stdout
