"""Reading AGAR's plates and its official lists."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from plgvit_mm.data.formats import AGARDataset, agar
from plgvit_mm.errors import UserError


def plates(root, split, **kwargs):
    dataset = AGARDataset(split, data_root=str(root), **kwargs)
    return {Path(item['img_path']).stem: item for item in map(dataset.get_data_info, range(len(dataset)))}


@pytest.fixture
def full(samples):
    """The full download's layout."""
    Path('agar/training_lists').mkdir(parents=True)
    Path('agar/dataset').mkdir()
    for path in (samples / 'agar/AGAR_representative').rglob('*.j*'):
        shutil.copyfile(path, f'agar/dataset/{path.name}')
    Path('agar/dataset/annotations.json').write_text('{"images": []}')
    Path('agar/training_lists/higher_resolution_train.txt').write_text('["349", "1399", "734"]')
    Path('agar/training_lists/higher_resolution_val.txt').write_bytes(b'\xef\xbb\xbf971\r\n518\r\n')
    return Path('agar')


def test_without_lists_the_split_is_seeded_and_stated(samples, monkeypatch):
    log = []
    monkeypatch.setattr(agar, 'print_log', lambda line, _: log.append(line))
    train = plates(samples / 'agar', 'train')
    val = plates(samples / 'agar', 'val')
    both = train | val
    assert train.keys().isdisjoint(val)
    assert len(both) == 23
    assert '1399' not in both  # It is uncountable.
    assert len(val) in (5, 6)
    assert plates(samples / 'agar', 'val') == val
    assert plates(samples / 'agar', 'val', seed=1).keys() != val.keys()

    counts = Counter()
    for plate in both.values():
        counts.update(agar.CLASSES[instance['bbox_label']] for instance in plate['instances'])
    assert [counts[name] for name in agar.CLASSES] == [621, 121, 64, 139, 204]
    assert both['14380']['instances'][0]['bbox'] == [958, 566, 1160, 768]
    for text in ('by seed 0', '1 uncountable plates', '24 Contamination boxes'):
        assert text in ''.join(log[:2])


@pytest.mark.parametrize('below', ['', 'dataset'])
def test_official_lists_in_both_forms(full, below):
    assert list(plates(full / below, 'train')) == ['349', '734']
    val = plates(full / below, 'val')
    assert list(val) == ['971', '518']
    assert len(val['518']['instances']) == 298


@pytest.mark.parametrize(
    'change, message',
    [
        (lambda label: label.update({'class': 'S.pyogenes'}), "349.json: label 1: unknown category 'S.pyogenes'"),
        (lambda label: label.pop('width'), "349.json: label 1: the field 'width' is missing"),
        (lambda label: label.update(x=None), '349.json: label 1: x is None'),
        (lambda _: Path('agar/dataset/349.jpg').unlink(), '349.json: its photo'),
        (lambda _: Path('agar/dataset/734.json').unlink(), 'train.txt: the plates 734 have no JSON'),
        (lambda _: Path('agar/training_lists/higher_resolution_val.txt').unlink(), 'the other split'),
        (lambda _: Path('agar/training_lists/higher_resolution_val.txt').write_text('734'), 'in the training list too'),
    ],
)
def test_faults_are_named(full, change, message):
    path = full / 'dataset/349.json'
    plate = json.loads(path.read_text())
    change(plate['labels'][1])
    path.write_text(json.dumps(plate))
    with pytest.raises(UserError, match=message):
        plates(full, 'train')
