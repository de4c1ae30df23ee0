import io
import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest

from cellsense.core.errors import InputError
from cellsense.drivers import pixels
from cellsense.drivers.jpeg import from_jpeg, to_jpeg
from cellsense.inference.pictures import IMAGE_SUFFIXES, read_frames, read_image
from cellsense.inference.points.sampling import candidate_frames

GREY = np.full((48, 64, 3), 128, np.uint8)


def png_that_claims(width, height):
    data = bytearray(cv2.imencode(".png", GREY)[1])
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def write_video(path, count):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 30, (64, 48))
    for _ in range(count):
        writer.write(GREY)
    writer.release()
    return path


@pytest.mark.parametrize(("width", "height"), [(20_000, 20_000), (9000, 8000), (1, 40_000)])
def test_a_huge_picture_is_refused_from_its_header_whatever_it_is_called(tmp_path, monkeypatch, width, height):
    (path := tmp_path / "huge.jpg").write_bytes(png_that_claims(width, height))
    monkeypatch.delattr(cv2, "imdecode")
    monkeypatch.delattr(cv2, "VideoCapture")
    for read in (read_image, lambda p: from_jpeg(p.read_bytes()), lambda p: list(candidate_frames(p, 5))):
        with pytest.raises(InputError, match=f"is {width} x {height} pixels, past the limit of 70 megapixels"):
            read(path)


@pytest.mark.parametrize("suffix", sorted(IMAGE_SUFFIXES))
def test_each_format_is_read_within_the_limit_and_refused_past_it_or_cut_off(tmp_path, monkeypatch, suffix):
    cv2.imwrite(path := tmp_path / f"a{suffix}", GREY)
    assert np.abs(read_image(path) - GREY.astype(int)).max() <= 2
    monkeypatch.setattr(pixels, "MAX_MEGAPIXELS", 0.003)
    with pytest.raises(InputError, match="64 x 48 pixels"):
        read_image(path)
    path.write_bytes(path.read_bytes()[:7])
    with pytest.raises(InputError, match=f"^a{suffix} is not a readable picture"):
        read_image(path)


@pytest.mark.parametrize(("mode", "form"), [("I;16", "PNG"), ("I;16", "TIFF"), ("CMYK", "JPEG"), ("P", "BMP")])
def test_deep_and_indexed_pictures_are_read(mode, form):
    PIL.Image.new(mode, (64, 48)).save(file := io.BytesIO(), form)
    assert pixels.decode_picture(file, "a").shape == GREY.shape


def test_a_video_has_the_same_limit(tmp_path, monkeypatch):
    video = write_video(tmp_path / "clip.avi", 50)
    monkeypatch.setattr(pixels, "MAX_MEGAPIXELS", 0.003)
    for frames in (read_frames(video), candidate_frames(video, 1)):
        with pytest.raises(InputError, match=r"^clip\.avi is 64 x 48 pixels"):
            next(frames)


def test_a_video_is_read_past_damaged_frames_and_the_loss_is_reported(tmp_path, caplog):
    video = write_video(tmp_path / "clip.avi", 90)
    assert len(list(read_frames(video))) == 90
    assert not caplog.messages

    data = bytearray(video.read_bytes())
    starts = [at for at in range(len(data)) if data[at : at + 3] == to_jpeg(GREY)[:3]]
    for number in (0, 20, 21):
        length = int.from_bytes(data[starts[number] - 4 : starts[number]], "little")
        data[starts[number] : starts[number] + length] = bytes(length)
    video.write_bytes(data)
    assert [frame.index for frame in read_frames(video)] == [*range(1, 20), *range(22, 90)]
    assert caplog.messages == ["clip.avi: skipped 3 damaged frames, and read 87"]

    video.write_bytes(data[: starts[40] - 8])
    assert len(list(read_frames(video))) == 37
    assert caplog.messages[-1] == "clip.avi: the pictures end at 1.3 s of 3.0 s; the file may be cut short"
