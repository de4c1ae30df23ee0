import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cellsense.core.quaternions import inverse, rotate, turn_between

STARTS, ENDS = np.random.default_rng(0).normal(size=(2, 200, 4))
VECTORS = np.random.default_rng(1).normal(size=(200, 3))
FIRST, LAST = (Rotation.from_quat(rows, scalar_first=True) for rows in (STARTS, ENDS))


def test_vectors_are_turned_as_scipy_turns_them():
    assert rotate(STARTS, VECTORS) == pytest.approx(FIRST.apply(VECTORS))
    assert rotate(inverse(STARTS[0]), VECTORS[0]) == pytest.approx(FIRST[0].inv().apply(VECTORS[0]))


def test_the_turn_between_two_orientations_is_the_shortest():
    assert turn_between(STARTS, ENDS) == pytest.approx((FIRST.inv() * LAST).as_rotvec())
    assert turn_between([1, 0, 0, 0], [-1, 0, 0, 0]).tolist() == [0, 0, 0]


def test_force_and_cursor_run_without_scipy():
    modules = ["app.workflows.force.workflow", "app.workflows.cursor.workflow", "inference.cursor.pipeline"]
    imports = "".join(f"import cellsense.{module}; " for module in modules)
    subprocess.run([sys.executable, "-c", f"{imports}import sys; assert 'scipy' not in sys.modules"], check=True)
