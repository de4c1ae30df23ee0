import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from cellsense.drivers.biotac.driver import BAUD
from cellsense.drivers.biotac.protocol import Parser, frame_from_sweep

SKETCH = Path(__file__).parents[2] / "firmware/biotac_bridge"
TOOLS = ["/usr/share/arduino/Arduino.mk", "/usr/include/simavr/sim_avr.h", "/usr/include/libelf.h"]


@pytest.mark.skipif(not all(map(os.path.exists, TOOLS)), reason="needs arduino-mk, libsimavr-dev and libelf-dev")
@pytest.mark.parametrize(("electrodes", "rate_hz"), [(19, 100), (24, 81.5)])
def test_a_second_of_the_sketch_on_a_simulated_uno_is_what_the_driver_reads(tmp_path, electrodes, rate_hz):
    uno, build, errors = tmp_path / "uno", tmp_path / "build", Counter()
    flags = os.environ | {"CPPFLAGS": f"-DELECTRODES={electrodes}"}
    subprocess.run(["make", "--silent", "-C", SKETCH, f"OBJDIR={build}"], env=flags, check=True)
    subprocess.run(["gcc", Path(__file__).with_name("board") / "uno.c", "-lsimavr", "-o", uno], check=True)
    played = subprocess.run([uno, *build.glob("*.elf")], capture_output=True, check=True)
    sweeps = Parser(errors).feed(played.stdout[played.stdout.index(b"\x55\xaa") :])  # simavr prints a banner
    assert not errors
    assert len(sweeps) == pytest.approx(rate_hz, abs=1)
    assert int(played.stderr) == BAUD
    frame = frame_from_sweep(0, sweeps[-1])
    assert (set(frame.pac), frame.pdc, frame.tac, frame.tdc) == ({1000}, 1007, 1014, 1021)
    assert list(frame.electrodes) == [1000 + 7 * channel for channel in range(17, 17 + electrodes)]
