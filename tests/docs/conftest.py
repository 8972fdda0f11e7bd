import os
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

IMAGES = Path(__file__).parents[2] / "docs" / "images"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder. With PUSOLVE_REDRAW=1, its pictures replace those of the docs."""
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    plt.close("all")
    if os.environ.get("PUSOLVE_REDRAW"):
        for picture in tmp_path.glob("*.png"):
            if (IMAGES / picture.name).exists():
                shutil.copy(picture, IMAGES)
