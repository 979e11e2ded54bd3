"""Reads and writes videos with OpenCV."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from ..errors import UserError

VIDEO_SUFFIXES = frozenset(('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv'))


class VideoReader:
    """Iterates over the frames of a video file, as BGR images.

    Attributes:
        frame_count: The number of frames that the file's header gives, or 0 if it gives none.
        frame_rate: The number of frames in a second.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise UserError(f'{path}: cannot read the video: it is damaged, or not a video.')
        self.frame_count = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        self.frame_rate = self._capture.get(cv2.CAP_PROP_FPS) or 25.0

    def __iter__(self) -> Iterator[np.ndarray]:
        frames_read = 0
        while True:
            _, frame = self._capture.read()
            if frame is None:
                break
            frames_read += 1
            yield frame
        if not frames_read or frames_read < 0.95 * self.frame_count - 1:  # some containers only estimate the count
            raise UserError(f'{self.path}: the video breaks off after {frames_read:,} of {self.frame_count:,} frames.')


class VideoWriter:
    """Writes BGR frames to an MP4 file. The file is created with the first frame, which also sets its size."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self.path = path
        self.frame_rate = frame_rate
        self._writer: cv2.VideoWriter | None = None

    def add(self, frame: np.ndarray) -> None:
        """Append one frame."""
        if self._writer is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            height, width = frame.shape[:2]
            codec = cv2.VideoWriter.fourcc(*'mp4v')
            self._writer = cv2.VideoWriter(str(self.path.absolute()), codec, round(self.frame_rate, 2), (width, height))
            if not self._writer.isOpened():
                raise OSError(f'{self.path}: cannot write the video.')
        self._writer.write(frame)

    def close(self) -> None:
        """Finish the file."""
        if self._writer is not None:
            self._writer.release()
