"""A stand-in for OpenCV's V4L2 capture, with the habits that real ones have been seen to have."""

import time
from itertools import count

import cv2
import numpy as np

GOOD_READS = 3


class Webcam:
    """Stays at 10 fps of YUYV whatever it is asked. Only the first one opened has the `habit`."""

    def __init__(self, diary, habit, path, api):
        self._diary, self._habit, self._reads = diary, None if diary.exists() else habit, count()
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

    def get(self, key):
        return self._properties.get(key, 0)

    def read(self):
        read = next(self._reads)
        time.sleep(100 if self._habit == "blocks" and read == GOOD_READS else 0.02)
        if self._habit == "fails once" and read == GOOD_READS:
            return False, None
        shade = min(read, GOOD_READS - 1) if self._habit else 100 + read % 100
        return True, np.full((48, 64, 3), shade, np.uint8)

    def release(self):
        self._note("release")

    def _note(self, line):
        with self._diary.open("a") as diary:
            print(line, file=diary)
