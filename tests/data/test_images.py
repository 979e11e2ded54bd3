"""One decoder gives the size and the pixels of an image, and says what it leaves out."""

import io
import os
import pickle
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmcv.transforms import LoadImageFromFile
from PIL import Image, ImageOps

from plgvit_mm.data import images
from plgvit_mm.data.images import as_bgr, decode_image, files_below, image_size, may_be_cut_short, read_image
from plgvit_mm.data.pixels import EXTRA_BAND_NOTE, TRANSPARENT_NOTE
from plgvit_mm.errors import UserError
from plgvit_mm.outputs import MARKER
from plgvit_mm.patches.applying import patches_for_run

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
BGR = RGB[..., ::-1]


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def drawing(ink):
    """Return a square of ink on a transparent background."""
    pixels = np.zeros((48, 64, 4), np.uint8)
    pixels[10:20, 10:20] = (ink, ink, ink, 255)
    return Image.fromarray(pixels)


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'bmp', 'tif', 'webp'])
def test_a_plain_file_and_its_bytes_give_the_pixels_of_opencv(suffix):
    path = Path(f'p.{suffix}')
    Image.fromarray(RGB).save(path)
    for source in (path, path.read_bytes()):
        pixels, notes = decode_image(source)
        assert np.array_equal(pixels, cv2.imread(str(path)))
        assert pixels.flags.writeable
        assert notes == []
        assert image_size(source) == (48, 64)


@pytest.mark.parametrize('suffix', ['png', 'tif', 'webp'])
def test_every_orientation_is_turned_upright(suffix):
    for orientation in range(1, 9):
        stored = Image.fromarray(RGB)
        stored.save(f'p.{suffix}', exif=exif_with(orientation), lossless=True)
        stored.info['exif'] = exif_with(orientation).tobytes()
        upright = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
        assert np.array_equal(read_image(f'p.{suffix}'), upright)
        assert image_size(f'p.{suffix}') == upright.shape[:2]
        assert images.exif_orientation(f'p.{suffix}') == orientation


def test_size_and_pixels_agree_on_unusual_orientation_tags():
    maker = Image.Exif()
    maker[0x010F] = 'maker'
    Image.fromarray(RGB).save('xmp.jpg', exif=maker, xmp=b'<rdf:Description tiff:Orientation="6"/>')
    png = cv2.imencode('.png', BGR)[1].tobytes()
    chunk = b'eXIf' + exif_with(6).tobytes()[6:]
    late = struct.pack('>I', len(chunk) - 4) + chunk + struct.pack('>I', zlib.crc32(chunk))
    Path('late.png').write_bytes(png[:-12] + late + png[-12:])
    for name, size in (('xmp.jpg', (48, 64)), ('late.png', (64, 48))):
        assert image_size(name) == size
        assert read_image(name).shape[:2] == size
        with Image.open(name) as image:
            assert as_bgr(image).shape[:2] == size


@pytest.mark.parametrize('ink, background', [(0, 255), (255, 0)])
@pytest.mark.parametrize('mode, suffix', [('RGBA', 'png'), ('LA', 'png'), ('P', 'png'), ('RGBA', 'tif')])
def test_a_transparent_drawing_lies_on_a_background_that_shows_it(ink, background, mode, suffix):
    drawing(ink).convert(mode).save(f'p.{suffix}')
    pixels, notes = decode_image(f'p.{suffix}')
    assert pixels[15, 15].tolist() == [ink] * 3
    assert pixels[0, 0].tolist() == [background] * 3
    assert notes == [TRANSPARENT_NOTE]
    assert np.array_equal(as_bgr(np.asarray(drawing(ink))), pixels)


@pytest.mark.parametrize('suffix', ['tif', 'png'])
def test_an_infrared_band_is_left_out(suffix):
    Image.fromarray(np.dstack([RGB, RGB[..., 0] // 2])).save(f'p.{suffix}')
    pixels, notes = decode_image(f'p.{suffix}')
    assert np.array_equal(pixels, BGR)
    assert notes == [EXTRA_BAND_NOTE]


def test_a_tiff_of_many_bands_is_refused_by_their_number():
    tags = {256: 64, 257: 48, 258: 16, 259: 1, 262: 1, 273: 8, 277: 4, 278: 48, 279: 0}
    table = b''.join(struct.pack('<HHII', tag, 3, 1, value) for tag, value in tags.items())
    content = b'II*\0' + struct.pack('<IH', 8, len(tags)) + table + bytes(4)
    with pytest.raises(UserError, match=r'tile.tif: .* 4 band\(s\) of 16 bits'):
        read_image(content, name='tile.tif')


def test_a_truncated_jpeg_is_used_only_if_little_is_lost():
    Image.fromarray(RGB).save('whole.jpg')
    content = Path('whole.jpg').read_bytes()
    Path('cut.jpg').write_bytes(content[:-20])
    pixels, notes = decode_image('cut.jpg')
    assert np.array_equal(pixels[:30], read_image('whole.jpg')[:30])
    assert notes == [images.CUT_SHORT_NOTE]
    assert may_be_cut_short('cut.jpg')
    assert not may_be_cut_short('whole.jpg')
    with pytest.raises(UserError, match=r'truncated, and \d+% of the picture is lost'):
        read_image(content[: len(content) // 2])


def test_further_pages_and_blank_images_are_noted():
    Image.fromarray(RGB).save('pages.tif', save_all=True, append_images=[Image.new('RGB', (64, 48))])
    pixels, notes = decode_image('pages.tif')
    assert np.array_equal(pixels, BGR)
    assert notes == [images.PAGES_NOTE]
    Image.new('RGB', (64, 48), 'red').save('blank.png')
    assert decode_image('blank.png').notes == [images.BLANK_NOTE]


@pytest.mark.parametrize('suffix', ['png', 'tif'])
@pytest.mark.parametrize('bands', [slice(None), slice(1)])
def test_16_bits_are_scaled_or_refused_but_never_read_as_black(suffix, bands):
    wanted = np.broadcast_to(BGR[..., bands], BGR.shape)
    cv2.imwrite(f'full.{suffix}', BGR[..., bands].astype(np.uint16) * 257)
    cv2.imwrite(f'twelve.{suffix}', BGR[..., bands].astype(np.uint16) * 16)
    assert np.array_equal(read_image(f'full.{suffix}'), wanted)
    assert np.array_equal(read_image(f'twelve.{suffix}', (0, 4080)), wanted)
    with pytest.raises(UserError, match='twelve.* reach only 4,080'):
        read_image(f'twelve.{suffix}')


def test_images_in_memory_that_have_lost_their_scale_are_refused():
    twelve_bits = BGR.astype(np.uint16) * 16
    cv2.imwrite('p.png', twelve_bits)
    assert np.array_equal(as_bgr(twelve_bits.astype(np.float32), value_range=(0, 4080)), BGR)
    with pytest.raises(UserError, match='values up to 1'):
        as_bgr(twelve_bits / 4080, value_range=(0, 4080))
    with Image.open('p.png') as image, pytest.raises(UserError, match='Give the path'):
        as_bgr(image, value_range=(0, 4080))


def test_what_is_no_image_is_refused_by_name():
    postscript = io.BytesIO()
    Image.fromarray(RGB).save(postscript, 'EPS')
    for content in (b'', b'II*\0', postscript.getvalue()):
        with pytest.raises(UserError, match='upload: .*not an image'):
            read_image(content, name='upload')
    os.symlink('loop.png', 'loop.png')
    with pytest.raises(UserError, match='loop.png: cannot read'):
        read_image('loop.png')


def test_training_uses_the_same_decoder_even_in_a_spawned_worker():
    drawing(0).save('p.png')
    with patches_for_run(None):
        sent_to_worker = pickle.dumps(LoadImageFromFile())
    loaded = pickle.loads(sent_to_worker)(dict(img_path='p.png'))
    assert np.array_equal(loaded['img'], read_image('p.png'))
    assert not LoadImageFromFile()(dict(img_path='p.png'))['img'].any()


def test_our_output_folders_are_listed_only_when_named():
    for name in ('data/a.png', 'data/out/b.png', 'data/out/deeper/c.png', f'data/out/{MARKER}'):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    assert [path.name for path in files_below('data')] == ['a.png']
    assert [path.name for path in files_below(Path('data/out'))] == ['b.png', 'c.png']
