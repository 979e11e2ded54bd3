"""The report's page in a real browser: its controls, its narrow layout, and that it shows what report.json has."""

import json
import shutil
from pathlib import Path

import pytest

from plgvit_mm.evaluation.against import compare_reports
from plgvit_mm.evaluation.box_report import box_report
from plgvit_mm.evaluation.class_report import image_report, pixel_report
from plgvit_mm.evaluation.page import write_figures, write_report

from .made_up import classified, detected, photo, random_detections, segmented, square

playwright = pytest.importorskip('playwright.sync_api')
pytestmark = pytest.mark.slow
expect = playwright.expect
expect.set_options(timeout=60_000)

MARKUP = '</script><img src=x onerror="document.title=1">{{ 1 + 1 }} 猫'


@pytest.fixture(scope='module')
def browser():
    if not shutil.which('chromium'):
        pytest.skip('Chromium is not installed')
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which('chromium'))


@pytest.fixture
def show(browser):
    """Opens a report on a phone's screen. No script may fail, and no other file may be asked for."""
    page = browser.new_page(viewport=dict(width=390, height=800))
    page.set_default_timeout(120_000)  # for a busy machine
    problems = []
    page.on('pageerror', lambda error: problems.append(error))
    page.on('request', lambda request: request.url.endswith('report.html') or problems.append(request.url))

    def open_report(report, title='A title'):
        page.goto(write_report(report, title, Path('out')).absolute().as_uri())
        page.wait_for_selector('body[data-ready]')
        assert page.evaluate('document.documentElement.scrollWidth') <= 390
        return page

    yield open_report
    page.close()
    assert not problems


def saved(report):
    write_figures(report, Path('other'))
    return json.loads(Path('other/report.json').read_text())


def rows_of(page, table):
    return page.eval_on_selector_all(f'{table} tbody tr', 'rows => rows.map(r => [...r.cells].map(c => c.textContent))')


def files_in(page, section='#gallery'):
    return page.locator(f'{section} strong').all_text_contents()


def assert_page_shows(page, figures, unit):
    assert page.text_content('#reading') == figures['reading']
    for name, value, interval, _ in rows_of(page, '#figures'):
        scale = 100 if value.endswith('%') else 1
        shown = [float(text.removesuffix('%')) / scale for text in (value, *interval.split(' to '))]
        assert shown == pytest.approx([figures['summary'][name], *figures['intervals'][name]], abs=0.051 / scale)

    kinds = [int(row[1].replace(',', '')) for row in rows_of(page, '#kinds')]
    assert kinds[1:] == list(figures['errors'].values())
    matrix = [[int(text.replace(',', '') or 0) for text in row[1:]] for row in rows_of(page, '#confusion')]
    assert matrix == figures['confusion']

    headings = page.locator('#classes thead th').all_text_contents()
    rows = {row[0]: dict(zip(headings, row, strict=True)) for row in rows_of(page, '#classes')}
    for expected in figures['classes']:
        for column in (unit, 'predicted', 'right'):
            assert rows[expected['name']][column] == f'{expected[column]:,}'
    assert f'Matching images: {len(figures["worst"])} of' in page.text_content('#tally')
    assert files_in(page) == [image['file'] for image in figures['worst']][:24]


def test_a_detectors_page_follows_the_threshold(show):
    images = [random_detections(photo(f'{seed}.png', 520, 520), seed) for seed in range(30)]
    meta = dict(classes=['a', 'b', 'c'], score_thr=0.437)
    report = box_report(images, meta)
    page = show(report)
    assert_page_shows(page, saved(report), 'objects')
    assert page.text_content('#flag') == '--score-thr 0.437'

    page.fill('#threshold', '19')
    assert page.text_content('#flag') == '--score-thr 0.2'
    lower = saved(box_report(images, dict(meta, score_thr=0.2)))
    assert lower['errors'] != report.errors
    assert_page_shows(page, lower, 'objects')
    page.click('#more')
    for kind, count in lower['errors'].items():
        assert page.locator(f'#gallery rect.{kind.replace(" ", "-")}:not(.label)').count() == count

    page.click('#reset')
    assert page.text_content('#reading') == report.reading


def plates(missed):
    objects = [(square(20 * index), 0) for index in range(6)]
    detections = [(box, 0, 0.9) for box, _ in objects]
    images = [
        detected(photo('exact.png'), objects[:4], detections[:4]),
        detected(photo('high.png'), objects[:1], detections[:3]),
        detected(photo('low.png'), objects, detections[missed:]),
    ]
    return box_report(images, dict(classes=['colony']))


def test_a_detectors_images_can_be_filtered_sorted_and_enlarged(show):
    page = show(plates(missed=3))
    assert files_in(page) == ['low.png', 'high.png']
    assert files_in(page, '#suspects') == ['high.png', 'high.png']
    for choice, files in dict(
        background=['high.png'], low=['low.png'], all=['low.png', 'high.png', 'exact.png']
    ).items():
        page.select_option('#show', choice)
        assert files_in(page) == files
    page.select_option('#sort', 'name')
    assert files_in(page) == ['exact.png', 'high.png', 'low.png']
    page.fill('#search', 'HIG')
    assert files_in(page) == ['high.png']

    page.locator('#counts circle', has_text='low.png').click()
    expect(page.locator('#viewer-note')).to_have_text('3 missed; counted 3 of 6, 3 too low.')
    expect(page.locator('#viewer rect')).to_have_count(6)
    page.select_option('#layer', 'wrong')
    expect(page.locator('#viewer rect')).to_have_count(3)
    page.fill('#zoom', '3')
    expect(page.locator('#viewer .picture')).to_have_css('width', f'{3 * 366}px')
    page.click('#close')
    expect(page.locator('#viewer')).to_be_hidden()


def test_a_comparison_shows_what_was_mended(show):
    report = plates(missed=1)
    report.against = compare_reports(report, saved(plates(missed=3)))
    page = show(report)
    assert 'Every difference is within noise' in page.text_content('#comparison')
    assert ['recall', '72.7%', '90.9%', '+18.2'] in [row[:4] for row in rows_of(page, '#differences')]
    page.click('[data-show=mended]')
    assert files_in(page) == ['low.png']
    assert page.locator('#gallery .pointer').count() == 2
    page.click('[data-show=broken]')
    assert files_in(page) == []


def test_a_segmenters_page_shows_the_wrong_pixels(show):
    images = [segmented(photo(f'{columns}.png'), columns) for columns in (0, 10, 40)]
    report = pixel_report(images, dict(classes=['sky', 'sea']))
    report.training = [dict(title='Training loss', steps=[10, 20], values=[0.9, 0.4])]
    page = show(report)
    assert_page_shows(page, saved(report), 'pixels')
    assert page.locator('#training circle').count() == 2
    painted_pixels = """async (overlay) => {
        await overlay.decode();
        const context = new OffscreenCanvas(200, 60).getContext('2d');
        context.drawImage(overlay, 0, 0);
        return context.getImageData(0, 0, 200, 60).data.filter((alpha, index) => index % 4 == 3 && alpha).length;
    }"""
    assert page.eval_on_selector('#gallery .overlay', painted_pixels) == 40 * 60

    page.click('#gallery button')
    expect(page.locator('#viewer-note')).to_have_text('20.0% of the pixels are wrong, most often sky taken for sea.')
    page.select_option('#layer', 'truth')
    expect(page.locator('#viewer-key')).to_have_text('skysea')


def test_a_classifiers_page_names_both_classes_and_keeps_names_as_text(show):
    file = photo('<b>&"a\'.png')
    report = image_report([classified(photo('a.png'), 0, 0), classified(file, 0, 1, 0.75)], dict(classes=[MARKUP, 'b']))
    report.notes = [MARKUP]
    page = show(report, MARKUP)
    assert_page_shows(page, saved(report), 'images')
    assert page.text_content('#gallery figcaption') == f'{file}Labelled {MARKUP}, predicted b (0.75).'
    assert page.title() == page.text_content('h1') == page.text_content('.note') == MARKUP


def test_eighty_classes_are_readable_on_a_phone(show):
    file = photo('a.png')
    images = [classified(file, label, label) for label in range(80)] + [classified(file, 57, 3)]
    page = show(image_report(images, dict(classes=[f'a long name for the class {label}' for label in range(80)])))
    assert rows_of(page, '#classes')[0][:2] == ['a long name for the class 57', '50.0%']
    assert page.locator('#classes .curve').count() == 80
    assert rows_of(page, '#confusion') == [
        ['a long name for the class 57', 'a long name for the class 3', '1', 'wrong class']
    ]
    assert page.locator('#classes thead').bounding_box()['height'] < 40

    name = page.locator('#classes tbody th').first
    left = name.bounding_box()['x']
    assert page.eval_on_selector(
        '.scroll:has(#classes)', 'frame => { frame.scrollLeft = 999; return frame.scrollLeft }'
    )
    assert name.bounding_box()['x'] == left
