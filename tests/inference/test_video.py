"""Frames keep their true numbers and times, damage is an error, and the drawn copy keeps its length."""

import socket
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

from plgvit_mm.errors import UserError
from plgvit_mm.inference.video import read_frames

from .videos import HEIGHT, WIDTH, number_in, numbered_image, write_video

av = pytest.importorskip('av')

KINDS = [
    ('a.mp4', 'libx264'),
    ('a.mov', 'mpeg4'),
    ('a.avi', 'mjpeg'),
    ('a.avi', 'libx264'),
    ('a.mkv', 'mpeg4'),
    ('a.mkv', 'libx264'),
    ('a.mpg', 'mpeg1video'),
    ('a.flv', 'flv'),
]
STREAM_KINDS = [('a.ts', 'libx264')]  # which may end anywhere
UNEVEN_TICKS = [0, 1, 2, 10, 11, 40, 41, 42, 90, 91]


def read_until_error(path):
    frames = []
    with pytest.raises(UserError, match=f'{path}: .*damaged'):
        for frame in read_frames(path):
            frames.append(frame)
    return frames


@pytest.mark.parametrize(('name', 'codec'), [*KINDS, *STREAM_KINDS, ('a.h264', 'libx264'), ('a.wmv', 'wmv2')])
def test_a_whole_video_gives_every_frame(name, codec):
    frames = list(read_frames(write_video(name, codec, range(30))))
    assert [frame.number for frame in frames] == list(range(30))
    assert [number_in(frame.image) for frame in frames] == list(range(30))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 25)


@pytest.mark.parametrize('name', ['a.mp4', 'a.mkv'])
def test_a_variable_frame_rate_is_no_damage(name):
    frames = list(read_frames(write_video(name, ticks=UNEVEN_TICKS)))
    assert [frame.number for frame in frames] == list(range(10))
    assert [frame.time * 25 for frame in frames] == pytest.approx(UNEVEN_TICKS)


def test_a_trimmed_video_gives_the_frames_that_a_player_shows():
    data = bytearray(Path(write_video('a.mp4', 'mpeg4', range(14))).read_bytes())
    [ticks_per_second] = struct.unpack_from('>I', data, data.rindex(b'mdhd') + 16)
    struct.pack_into('>II', data, data.rindex(b'elst') + 12, 6 * 1000 // 25, 8 * ticks_per_second // 25)
    Path('a.mp4').write_bytes(data)
    frames = list(read_frames('a.mp4'))
    assert [(frame.number, number_in(frame.image)) for frame in frames] == [(n, n + 8) for n in range(6)]


@pytest.mark.parametrize(('name', 'codec'), KINDS + STREAM_KINDS)
def test_frames_after_a_hole_keep_their_numbers(name, codec):
    data = bytearray(Path(write_video(name, codec)).read_bytes())
    start = len(data) // 2
    length = len(data) // 12
    data[start : start + length] = bytes(length)
    Path(name).write_bytes(data)
    frames = read_until_error(name)
    assert [frame.number for frame in frames] == [number_in(frame.image) for frame in frames]
    assert 20 <= len(frames) < 60


@pytest.mark.parametrize(('name', 'codec'), KINDS)
def test_a_truncated_video_is_an_error(name, codec):
    options = dict(movflags='+faststart') if name in ('a.mp4', 'a.mov') else {}
    data = Path(write_video(name, codec, **options)).read_bytes()
    Path(name).write_bytes(data[: len(data) // 2])
    frames = read_until_error(name)
    assert [number_in(frame.image) for frame in frames] == [frame.number for frame in frames]
    assert len(frames) >= 15


def test_a_phone_video_is_turned_upright():
    data = bytearray(Path(write_video('a.mp4', ticks=range(2))).read_bytes())
    matrix = data.index(b'tkhd') + 44
    data[matrix : matrix + 36] = struct.pack('>9i', 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)  # clockwise
    Path('a.mp4').write_bytes(data)
    image = list(read_frames('a.mp4'))[1].image
    assert image.shape == (WIDTH, HEIGHT, 3)
    assert number_in(np.rot90(image)) == 1


@pytest.mark.parametrize(('name', 'content'), [('a.mp4', b''), ('a.avi', b'no video'), ('a.txt', b'words\n' * 500)])
def test_another_kind_of_file_is_refused(name, content):
    Path(name).write_bytes(content)
    with pytest.raises(UserError, match=f'{name}: cannot read the video'):
        list(read_frames(name))


def test_a_message_leaves_out_the_password_of_a_url():
    with pytest.raises(UserError, match=r'^nothing://camera/live: cannot read') as caught:
        list(read_frames('nothing://me:secret@camera/live?token=secret'))
    assert 'secret' not in str(caught.value)


@pytest.mark.parametrize('seconds_per_tick', [1 / 25, 1001 / 30000, 1 / 1000, 60])
def test_the_drawn_copy_is_h264_and_keeps_its_times(seconds_per_tick):
    from plgvit_mm.inference.video_writing import VideoWriter

    writer = VideoWriter(Path('out/a.mp4'))
    for number, tick in enumerate(UNEVEN_TICKS):
        writer.add(numbered_image(number)[:-1, :-1].copy(), tick * seconds_per_tick, 5 * seconds_per_tick)
    writer.close()
    with av.open('out/a.mp4') as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt) == ('h264', 'yuv420p')
        assert float(stream.duration * stream.time_base) == pytest.approx(96 * seconds_per_tick)
    frames = list(read_frames('out/a.mp4'))
    assert [frame.time / seconds_per_tick for frame in frames] == pytest.approx(UNEVEN_TICKS)
    assert [number_in(frame.image) for frame in frames] == list(range(10))


def test_a_live_stream_gives_its_frames():
    content = Path(write_video('a.ts', ticks=range(30))).read_bytes()
    with socket.create_server(('127.0.0.1', 0)) as server:

        def send():
            connection, _ = server.accept()
            with connection:
                connection.sendall(content)

        sender = threading.Thread(target=send, daemon=True)
        sender.start()
        frames = list(read_frames(f'tcp://127.0.0.1:{server.getsockname()[1]}'))
    assert [(frame.number, number_in(frame.image)) for frame in frames] == [(n, n) for n in range(30)]
