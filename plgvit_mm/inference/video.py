"""Reads the frames of a video file, a camera or a stream with PyAV, which comes with the ``video`` extra."""

import os
import re
import sys
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import UserError, needs_extra

if TYPE_CHECKING:
    from av.container import InputContainer

VideoSource = str | os.PathLike[str] | int

# The files of a folder that are taken as videos. A file that is named may have any suffix.
VIDEO_SUFFIXES = frozenset((
    '.264', '.265', '.3g2', '.3gp', '.asf', '.avi', '.dav', '.divx', '.dv', '.f4v', '.flv', '.h264', '.h265', '.hevc',
    '.ivf', '.m2t', '.m2ts', '.m2v', '.m4v', '.mjpeg', '.mjpg', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.mts',
    '.mxf', '.nut', '.ogv', '.qt', '.rm', '.rmvb', '.ts', '.vob', '.webm', '.wmv', '.y4m',
))  # fmt: skip

_STREAM_TIMEOUT = 30  # seconds
_URL = re.compile(r'[a-zA-Z][a-zA-Z0-9+.-]+://')
# 'sortdts' makes FFmpeg read an AVI file by its index. Otherwise it skips damage, and numbers what follows wrongly.
# The list of protocols keeps a playlist that is disguised as a video from opening a connection.
_FILE_OPTIONS = dict(fflags='+sortdts', protocol_whitelist='file')


@dataclass(frozen=True)
class Frame:
    """One frame of a video.

    Attributes:
        number: Its position in the video, from 0.
        time: The seconds from the start of the video to this frame.
        duration: The seconds for which it is shown.
        image: Its pixels in BGR order, turned upright as a player would turn them.
    """

    number: int
    time: float
    duration: float
    image: np.ndarray = field(repr=False)


def read_frames(source: VideoSource) -> Generator[Frame, None, None]:
    """Yield the frames of a video, one at a time. Closing the generator closes the source.

    Damaged frames are left out, and the others keep their numbers. A live source goes on after damage without an error.

    Args:
        source: The path of a file, the number of a camera, or a URL such as ``rtsp://camera.local/stream``.

    Raises:
        UserError: If the source cannot be opened. For a damaged or truncated file, it comes after the last good frame.
    """
    with needs_extra('video'):
        import av

    from .video_decoding import VideoDecoder, captured_log, has_demuxer_error

    name = _name_for_messages(source)
    try:
        with captured_log() as log:
            container = _open(source)
        with container:
            if not container.streams.video or container.format.name == 'tty':  # FFmpeg can show a text file as a video
                raise UserError(f'{name}: cannot read the video: there are no frames in it.')
            is_live = not _is_file(source) and container.duration is None
            is_suspect = has_demuxer_error(log, container)
            yield from VideoDecoder(container, name, is_live, is_suspect).frames()
    except (av.FFmpegError, OSError) as error:
        cause = error.strerror
        if isinstance(error, (av.InvalidDataError, av.EOFError)):
            cause = 'it is damaged, or not a video'
        # The original error is left out, because it quotes the URL with any password.
        raise UserError(f'{name}: cannot read the video: {cause}.') from None


def _is_file(source: VideoSource) -> bool:
    if isinstance(source, str):
        return not _URL.match(source)
    return not isinstance(source, int)


def _name_for_messages(source: VideoSource) -> str:
    """Name a source. A URL loses its user name, password and query, which may be secret."""
    if isinstance(source, int):
        return f'Camera {source}'
    if _is_file(source):
        return os.fspath(source)
    without_login = re.sub(r'://.*@', '://', str(source))
    return without_login.partition('?')[0]


def _open(source: VideoSource) -> 'InputContainer':
    import av

    arguments: dict[str, Any]
    if isinstance(source, int):
        arguments = _camera_arguments(source)
    elif _is_file(source):
        arguments = dict(file=str(Path(source).absolute()), container_options=_FILE_OPTIONS)
    else:
        arguments = dict(file=source, timeout=_STREAM_TIMEOUT)
    return av.open(mode='r', metadata_errors='replace', **arguments)


def _camera_arguments(number: int) -> dict[str, Any]:
    if sys.platform == 'darwin':
        return dict(file=str(number), format='avfoundation', container_options=dict(framerate='30'))
    if sys.platform == 'win32':
        return dict(file=str(number), format='vfwcap')
    return dict(file=f'/dev/video{number}', format='v4l2')
