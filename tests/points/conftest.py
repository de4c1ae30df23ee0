import pytest

from inference.model import Model
from inference.points.pipeline import PointsPipeline, PointsSettings
from simulator.points.dataset import simulate


@pytest.fixture(scope="session")
def arm_frames(tmp_path_factory):
    """Scenes that the shipped model has not seen: 6 in train/ and 40 in test/."""
    folder = tmp_path_factory.mktemp("arm")
    simulate(folder, frames=6, test_frames=40, seed=1)
    return folder


@pytest.fixture
def pipeline():
    return PointsPipeline(Model.find("arm", "points"), PointsSettings())
