import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cellsense.drivers.biotac.protocol import Parser, frame_from_sweep
from cellsense.inference.assets import ROOT


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
@pytest.mark.parametrize(("electrodes", "rate_hz"), [(19, 100), (24, 81.5)])
def test_the_sketch_on_a_mock_board_sends_what_the_driver_reads(tmp_path, electrodes, rate_hz):
    sketch, board = ROOT / "firmware/biotac_bridge/biotac_bridge.ino", Path(__file__).with_name("board")
    options = ["-std=c++17", "-Wall", "-Werror", f"-DELECTRODES={electrodes}", f"-I{board}", "-xc++"]
    subprocess.run(["g++", *options, sketch, "-o", tmp_path / "bridge"], check=True)
    played, errors = subprocess.run([tmp_path / "bridge"], capture_output=True, check=True), Counter()
    sweeps = Parser(errors).feed(played.stdout)
    assert (len(sweeps), errors) == (300, {})
    frame = frame_from_sweep(0, sweeps[-1])
    assert (set(frame.pac), frame.pdc, frame.tac, frame.tdc) == ({1000}, 1007, 1014, 1021)
    assert list(frame.electrodes) == [1000 + 7 * channel for channel in range(17, 17 + electrodes)]
    assert 1e6 / int(played.stderr) == pytest.approx(rate_hz, abs=0.3)  # by the board's virtual clock
