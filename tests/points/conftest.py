import shutil

import pytest

from cellsense.inference.model import Model
from cellsense.inference.points.pipeline import PointsPipeline, PointsSettings
from cellsense.simulator.points.dataset import simulate


@pytest.fixture(scope="session")
def arm_frames(tmp_path_factory):
    """Scenes that the shipped model has not seen: 6 in train/ and 40 in test/."""
    folder = tmp_path_factory.mktemp("arm")
    simulate(folder, frames=6, test_frames=40, seed=1)
    return folder


@pytest.fixture
def cvat_frames(arm_frames, tmp_path):
    """The training frames in the folders that CVAT exports."""
    pictures = shutil.copytree(arm_frames / "train", tmp_path / "cvat/images/default")
    (tmp_path / "cvat/annotations").mkdir()
    (pictures / "annotations.json").rename(tmp_path / "cvat/annotations/person_keypoints_default.json")
    return tmp_path / "cvat"


@pytest.fixture
def pipeline():
    return PointsPipeline(Model.find("arm", "points"), PointsSettings())
