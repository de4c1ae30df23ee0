"""A stand-in for OpenCV's V4L2 capture, with the flaws that real ones have been seen to have."""

import time
from itertools import count

import cv2
import numpy as np

GOOD_READS = 3
LONGEST_EXPOSURE = 100


class Webcam:
    """Stays at 10 fps of YUYV whatever it is asked, and has no gain. Only the first one opened has the `flaw`."""

    def __init__(self, log, flaw, path, api):
        self._log, self._flaw, self._reads = log, None if log.exists() else flaw, count()
        self._properties = {
            cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV"),
            cv2.CAP_PROP_FRAME_WIDTH: 64,
            cv2.CAP_PROP_FRAME_HEIGHT: 48,
            cv2.CAP_PROP_FPS: 10,
        }
        self._note(f"open {api}")

    def isOpened(self):
        return True

    def set(self, key, value):
        self._note(f"set {key} {value:.0f}")
        if key == cv2.CAP_PROP_EXPOSURE:
            self._properties[key] = min(value, LONGEST_EXPOSURE)
        return key != cv2.CAP_PROP_GAIN

    def get(self, key):
        return self._properties.get(key, 0)

    def grab(self):
        self._read = read = next(self._reads)
        time.sleep(100 if self._flaw == "blocks" and read == GOOD_READS else 0.02)
        if self._flaw == "grows" and read == GOOD_READS:
            self._properties |= {cv2.CAP_PROP_FRAME_WIDTH: 20_000, cv2.CAP_PROP_FRAME_HEIGHT: 20_000}
        return not (self._flaw == "fails once" and read == GOOD_READS)

    def retrieve(self):
        shade = min(self._read, GOOD_READS - 1) if self._flaw else 100 + self._read % 100
        return True, np.full((48, 64, 3), shade, np.uint8)

    def release(self):
        self._note("release")

    def _note(self, line):
        with self._log.open("a") as log:
            print(line, file=log)
