import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="needs Xvfb")
def test_the_widget_in_a_real_window(tmp_path):
    own = {name: str(tmp_path) for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME")}
    line = ["xvfb-run", "-a", sys.executable, Path(__file__).with_name("drive.py")]
    run = subprocess.run(line, env=os.environ | own, capture_output=True, text=True, timeout=280)
    assert run.stdout.endswith("done\n"), run.stderr
