"""The page of `plgvit serve`, in a real browser."""

import csv
import io
import os
import re
import shutil
import time
from pathlib import Path

import pytest

import plgvit_mm

from .conftest import DETECTOR, PHOTO, PHOTOS, STORED, serving

pytest.importorskip('gradio')
playwright = pytest.importorskip('playwright.sync_api')
pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror=alert(1)>'
TIMEOUT = 120_000  # milliseconds
playwright.expect.set_options(timeout=TIMEOUT)


@pytest.fixture(scope='module')
def browser():
    if not shutil.which('chromium'):
        pytest.skip('Chromium is not installed')
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which('chromium'))


def open_page(browser, url, **settings):
    """Open the page with no network beyond its server. Return it, and a list of what it asks of other hosts."""
    page = browser.new_page(**settings)
    page.set_default_timeout(TIMEOUT)
    foreign_requests = []

    def block(route):
        foreign_requests.append(route.request.url)
        route.abort()

    page.route(lambda requested: not requested.startswith(url), block)
    page.goto(url)
    return page, foreign_requests


def drop(page, contents):
    files = [dict(name=name, mimeType='image/png', buffer=content) for name, content in contents.items()]
    page.locator('#photos input[type=file]').set_input_files(files)


def expect_summary(page, text):
    playwright.expect(page.locator('#summary textarea, #summary input')).to_have_value(text)


def downloaded_rows(page):
    with page.expect_download() as download:
        page.locator('#download').click()
    assert download.value.suggested_filename == 'counts.csv'
    return list(csv.reader(io.StringIO(download.value.path().read_text(encoding='utf-8-sig'))))


def stored_files():
    return [path for path in Path(os.environ['GRADIO_TEMP_DIR']).rglob('*') if path.is_file()]


def test_photos_are_counted_at_each_threshold_and_deleted_afterwards(browser):
    model = plgvit_mm.load(DETECTOR)
    model.classes[0] = MARKUP
    photos = {'=plate (1).png': PHOTO.read_bytes(), f'{MARKUP}.png': PHOTOS[0].read_bytes()}
    strict, lenient = [model.predict(list(photos.values()), threshold=value) for value in (0.3125, 0.02)]
    assert 0 < sum(map(len, strict)) < sum(map(len, lenient))

    with serving(model, password='open sesame', threshold=0.3125) as url:
        page, foreign_requests = open_page(browser, url, http_credentials=dict(username='me', password='open sesame'))
        playwright.expect(page.get_by_text('100 MB each')).to_be_visible()
        drop(page, {'notes.txt': b'no image', **photos})
        summary = 'Found {} objects? in 2 photos, with a score of {} or more. 1 file failed.'
        expect_summary(page, re.compile(summary.format(sum(map(len, strict)), 0.3125)))
        assert page.locator('#problems textarea').input_value().startswith('notes.txt: cannot read the image')

        page.locator('#threshold input[type=range]').fill('0.02')
        expect_summary(page, re.compile(summary.format(sum(map(len, lenient)), 0.02)))
        pictures = page.locator('#pictures img')
        playwright.expect(pictures).to_have_count(2)
        pictures.first.scroll_into_view_if_needed()
        playwright.expect(pictures.first).to_have_js_property('naturalWidth', lenient[0].draw().width)
        for number, (name, result) in enumerate(zip(photos, lenient, strict=True)):
            cells = page.locator(f'#counts [data-row="{number}"]')
            expected = [name, len(result), *result.counts().values()]
            playwright.expect(cells).to_contain_text([str(value) for value in expected])
        playwright.expect(page.locator('#counts')).to_contain_text(f'Total {MARKUP}', use_inner_text=True)
        assert page.locator('img[src="x"]').count() == 0

        header, failed, *rows = downloaded_rows(page)
        assert [row[0] for row in rows] == ["'=plate (1).png", f'{MARKUP}.png']
        assert [int(row[header.index('total')]) for row in rows] == [len(result) for result in lenient]
        assert failed[header.index('error')].startswith('notes.txt: ')
        assert foreign_requests == []

        assert stored_files()
        page.close()
        deadline = time.monotonic() + TIMEOUT / 1000
        while stored_files() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert stored_files() == []


def test_a_classifier_has_no_threshold_and_new_photos_replace_the_old(browser, monkeypatch):
    model = plgvit_mm.load(STORED / 'classification/epoch_11.pth')
    with serving(model) as url:
        page, _ = open_page(browser, url)
        drop(page, {'a.png': PHOTOS[0].read_bytes(), 'b.png': PHOTOS[1].read_bytes()})
        expect_summary(page, 'Predicted on 2 photos.')
        assert not page.locator('#threshold').is_visible()

        monkeypatch.setattr('plgvit_mm.serving.guard.MAX_REQUEST_BYTES', 10**6)
        drop(page, {'large.png': bytes(2 * 10**6)})
        playwright.expect(page.get_by_text('over the limit of 1 MB').first).to_be_visible()

        drop(page, {'c.png': PHOTO.read_bytes()})
        expect_summary(page, 'Predicted on 1 photo.')
        header, row = downloaded_rows(page)
        assert (row[0], row[header.index(model.predict(PHOTO).name)]) == ('c.png', '1')
        assert PHOTOS[0].read_bytes() not in [path.read_bytes() for path in stored_files()]
        page.close()
