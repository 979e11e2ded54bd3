"""The HTTP API of `plgvit serve`, and what the server refuses."""

import base64
import http.client
import io
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

import plgvit_mm
from plgvit_mm.serving import limits
from plgvit_mm.serving.storage import temporary_storage

from .conftest import DETECTOR, PHOTO, PHOTOS, STORED, serving

pytest.importorskip('gradio')
httpx = pytest.importorskip('httpx')


def client_of(url):
    return httpx.Client(base_url=url, trust_env=False, timeout=120)


@pytest.fixture(scope='module')
def client(detector):
    with serving(detector, threshold=0.1) as url, client_of(url) as client:
        yield client


def uploads(*paths):
    return [('files', (path.name, path.read_bytes())) for path in paths]


def test_the_answer_is_what_infer_writes(client):
    plgvit_mm.infer(DETECTOR, PHOTOS[:3], out_dir='out', score_thr=0.1, pictures=False)
    expected = [json.loads(line) for line in Path('out/predictions.jsonl').read_text().splitlines()]
    for record in expected:
        assert record['objects']
        record['file'] = Path(record['file']).name
    assert client.post('/predict', files=uploads(*PHOTOS[:3])).json() == expected


def test_the_model_is_described(client, detector):
    description = client.get('/model').json()
    assert (description['task'], description['threshold']) == ('detection', 0.1)
    assert description['classes'] == detector.classes


def test_eight_clients_at_once_each_get_their_own_answer(client, detector):
    jobs = [(photo, 0.02 + 0.03 * number) for number, photo in enumerate(PHOTOS[:8])]
    expected = [detector.predict(photo, threshold=threshold).to_dict()['objects'] for photo, threshold in jobs]
    assert len({json.dumps(objects) for objects in expected if objects}) >= 6

    def ask(job):
        photo, threshold = job
        answer = client.post('/predict', params=dict(threshold=threshold), files=uploads(photo) * 3)
        return [record['objects'] for record in answer.json()]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, jobs)) == [[objects] * 3 for objects in expected]


def test_bad_files_are_named_and_the_rest_are_done(client, monkeypatch):
    monkeypatch.setattr('plgvit_mm.serving.service.MAX_FILE_BYTES', limits.MEGABYTE)
    content = PHOTO.read_bytes()
    files = {'notes.txt': b'text', 'empty.png': b'', 'cut.png': content[:200], 'big.png': content + bytes(10**6)}
    files['好.png'] = content
    *bad, good = client.post('/predict', files=[('files', item) for item in files.items()]).json()
    for name, record in zip(files, bad, strict=False):
        assert set(record) == {'file', 'error'}
        assert record['error'].startswith(f'{name}: ')
    assert bad[3]['error'] == 'big.png: the file is over the limit of 1 MB.'
    assert good['file'] == '好.png'
    assert good['objects']


def test_a_count_at_the_models_limit_has_a_note(client, detector, monkeypatch):
    monkeypatch.setattr(detector.backend, 'detector', replace(detector.backend.detector, max_objects=1))
    for record in client.post('/predict', files=uploads(PHOTO, PHOTO)).json():
        [note] = record['notes']
        assert "reached the model's limit of 1 objects" in note


@pytest.mark.parametrize(
    'request_parts, status, message',
    [
        (dict(params=dict(threshold=2)), 422, 'less than or equal to 1'),
        (dict(params=dict(threshold='nan')), 422, 'threshold'),
        (dict(params=dict(treshold=0.5)), 400, 'The only parameter'),
        (dict(data=dict(threshold='0.5')), 400, 'any threshold in the URL'),
        (dict(files=dict(image=b'x')), 400, 'in a field named'),
        (dict(files=[('files', b'x')] * (limits.MAX_FILES + 1)), 400, 'Too many files'),
        (dict(files=None, content=iter([b'x'])), 411, 'Content-Length'),
        (dict(headers=dict(origin='http://localhost:1')), 403, 'other websites'),
        (dict(headers=dict(host='photos.example')), 403, 'only as localhost'),
    ],
)
def test_a_bad_request_is_refused(client, request_parts, status, message):
    answer = client.post('/predict', **{'files': uploads(PHOTO), **request_parts})
    assert answer.status_code == status
    assert message in answer.text


@pytest.mark.parametrize('route', ['/predict', '/gradio_api/upload'])
def test_a_large_request_is_refused_before_it_is_sent(client, route):
    connection = http.client.HTTPConnection(urlsplit(str(client.base_url)).netloc, timeout=60)
    connection.request('POST', route, headers={'Content-Length': str(limits.MAX_REQUEST_BYTES + 1)})
    answer = connection.getresponse()
    assert answer.status == 413
    assert b'over the limit of 1,000 MB' in answer.read()
    connection.close()


def test_only_uploaded_files_are_served(client):
    [uploaded] = client.post('/gradio_api/upload', files=uploads(PHOTO)).json()
    assert client.get(f'/gradio_api/file={uploaded}').content == PHOTO.read_bytes()

    private = Path('private.txt').absolute()
    private.write_text('private')
    folder = Path(uploaded).parent
    roundabout = f'{folder}/{os.path.relpath(private, folder)}'.replace('..', '%2E%2E')
    for name in (private, private.name, roundabout, DETECTOR, client.base_url.join('model')):
        event = dict(fn_index=0, session_hash='a', data=[[dict(path=str(name).replace('%2E', '.'))]])
        for answer in (client.get(f'/gradio_api/file={name}'), client.post('/gradio_api/queue/join', json=event)):
            assert answer.status_code == 403
            assert 'only the files that were uploaded' in answer.text


@pytest.mark.parametrize('route', ['/monitoring/summary', '/gradio_api/openapi.json', '/gradio_api/file/a', '/docs'])
def test_the_routes_that_the_page_does_not_need_are_closed(client, route):
    answer = client.get(route)
    assert answer.status_code == 404
    assert 'The page is at /' in answer.text


def test_analytics_are_off(client):
    assert client.get('/config').json()['analytics_enabled'] is False


def test_a_password_guards_every_route_and_the_uploads_go_with_the_server(detector):
    with serving(detector, password='sésame ouvre') as url, client_of(url) as client:
        for login in (None, ('me', 'wrong'), ('sésame ouvre', '')):
            for route in ('/', '/config', '/model'):
                assert client.get(route, auth=login).status_code == 401
            for route in ('/predict', '/gradio_api/upload'):
                assert client.post(route, files=uploads(PHOTO), auth=login).status_code == 401
        assert client.get('/model', headers=dict(authorization='Basic x')).status_code == 401

        client.auth = ('anyone', 'sésame ouvre')
        assert client.post('/predict', files=uploads(PHOTO)).json()[0]['objects']
        [uploaded] = client.post('/gradio_api/upload', files=uploads(PHOTO)).json()
        assert Path(uploaded).exists()
    assert not Path(uploaded).parents[1].exists()


def test_idle_files_are_deleted():
    with temporary_storage() as storage:
        idle = storage.new_folder('idle').parent
        busy = storage.new_folder('busy').parent
        broken_off = storage.root / 'partial'
        broken_off.touch()
        long_ago = time.time() - limits.MAX_IDLE_SECONDS - 1
        for path in (idle, busy, broken_off):
            os.utime(path, (long_ago, long_ago))
        storage.new_folder('busy')
        storage.delete_idle()
        assert list(storage.root.iterdir()) == [busy]


def test_a_segmenters_answer_holds_its_mask():
    model = plgvit_mm.load(STORED / 'segmentation/epoch_11.pth')
    with serving(model) as url, client_of(url) as client:
        [record] = client.post('/predict', files=uploads(PHOTO)).json()
    expected = model.predict(PHOTO)
    png = base64.b64decode(record['mask'].removeprefix('data:image/png;base64,'))
    np.testing.assert_array_equal(Image.open(io.BytesIO(png)), expected.mask_image())
    assert record['regions'] == expected.to_dict()['regions'] != []
