"""`plgvit test` on a new folder and against an older model, and the files that it must not replace."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import plgvit_mm
from plgvit_mm.data.index.hashes import file_hash
from plgvit_mm.evaluation.results_file import read_results

from ..helpers import plgvit, refusal
from ..stored.outputs import FILES, IMAGES


def stored_model(task, name='model.pth', trained_on=(), validated_on=(), classes=None):
    """Copy a stored checkpoint, with a record of the images that it has seen."""
    checkpoint = torch.load(FILES / task / 'epoch_11.pth', weights_only=True)
    checkpoint['meta']['plgvit'].update(
        trained_on=[file_hash(path) for path in trained_on], validated_on=[file_hash(path) for path in validated_on]
    )
    if classes:
        checkpoint['meta']['dataset_meta']['classes'] = classes
    torch.save(checkpoint, name)
    return name


def report_in(folder):
    return json.loads(Path(folder, 'report.json').read_text())


def test_a_folder_is_scored_without_the_training_images_and_by_class_name(capsys):
    shutil.copytree(IMAGES / 'folders', 'new')
    Path('new/circle').mkdir()  # It comes first, so every class has another number than in the model.
    shutil.copy(IMAGES / 'photo.png', 'new/circle')
    discs = sorted(Path('new/disc').iterdir())
    model = stored_model('classification', trained_on=discs[:2], validated_on=discs[2:])
    assert plgvit('test', model, 'new') == 0

    report = report_in('report')
    images = [path for path in Path('new').glob('[ds]*/*') if path not in discs[:2]]
    results = plgvit_mm.load(model).predict(images)
    wrong = {
        f'{path.parent.name}/{path.name}'
        for path, result in zip(images, results, strict=True)
        if result.name != path.parent.name
    }
    assert [row['images'] for row in report['classes']] == [3, 5]
    assert {row['file'] for row in report['worst']} == wrong
    assert (report['about']['dataset'], report['about']['split']) == ('new', 'whole folder')

    terminal = ' '.join(capsys.readouterr().out.split())
    page = Path('report/report.html').read_text(encoding='utf-8')
    for text in (
        '3 of these images chose the best checkpoint',
        'leave out 2 images that the model was trained on',
        'their labels are not scored: circle.',
        f'{100 * (1 - len(wrong) / 8):.1f}%',
    ):
        assert text in terminal
        assert text in page
    for name in ('report/report.html', 'report/report.json', 'results.jsonl'):
        assert str(Path.cwd()) not in Path(name).read_text(encoding='utf-8')


@pytest.mark.parametrize(
    'task, dataset, figure, key, scale',
    [('segmentation', 'masks', 'mIoU', 'mIoU', 100), ('instances', 'coco', 'mask AP', 'coco/segm_mAP', 1)],
)
def test_a_folder_gets_the_metric_of_its_task(task, dataset, figure, key, scale):
    scores = plgvit_mm.test(stored_model(task), folder=IMAGES / dataset, work_dir='out')
    report = report_in('out')
    assert len(report['images']) == dict(masks=10, coco=6)[dataset]
    assert scale * report['summary'][figure] == pytest.approx(scores[key], abs=scale * 1e-4)
    assert 'no record of its training images' in report['notes'][0]


def test_an_onnx_file_is_compared_with_its_checkpoint_in_another_format_than_it_was_trained_on():
    pytest.importorskip('onnxruntime')
    shutil.copy(FILES / 'detection/epoch_11.onnx', 'new.onnx')
    old = stored_model('detection', 'old.pth', trained_on=[IMAGES / 'voc/JPEGImages/alder.png'])
    assert plgvit('test', 'new.onnx', IMAGES / 'voc', '--against', old) == 0
    report = report_in('report')
    assert len(report['images']) == 5
    assert report['against']['model'] == 'old.pth'
    assert report['summary']['AP50'] > 0
    for figure in report['against']['figures']:
        assert figure['verdict'] == 'within noise'
        assert figure['difference'] == pytest.approx(0, abs=0.01)


def test_two_models_are_compared_on_the_classes_and_images_that_they_share():
    discs = sorted((IMAGES / 'folders/disc').iterdir())
    new = stored_model('classification', 'new.pth', trained_on=discs[:1])
    old = stored_model('classification', 'old.pth', trained_on=discs[1:2], classes=('square', 'disc'))
    plgvit_mm.test(new, folder=IMAGES / 'folders', against=old, work_dir='swapped')
    report = report_in('swapped')
    [accuracy] = report['against']['figures']
    assert len(report['images']) == len(report['against']['changes']) == 8
    assert accuracy['old'] == pytest.approx(1 - accuracy['new'])

    old = stored_model('classification', 'old.pth', classes=('disc', 'star'))
    plgvit_mm.test(new, folder=IMAGES / 'folders', against=old, work_dir='fewer')
    report = report_in('fewer')
    assert [row['file'] for row in report['images']] == [f'disc/{path.name}' for path in discs[1:]]
    assert any('leaves them out: square, star.' in note for note in report['notes'])


def test_a_second_test_keeps_the_first_report_and_names_its_data():
    model = stored_model('classification')
    Path('report.html').write_text('mine')
    assert plgvit('test', model, '--data-root', IMAGES / 'folders', '--against', model) == 0
    assert plgvit('test', model, IMAGES / 'folders') == 0
    assert Path('report.html').read_text() == 'mine'
    assert [len(report_in(folder)['images']) for folder in ('report', 'report_2')] == [2, 10]
    assert 'These are the validation images' in report_in('report')['notes'][0]
    assert report_in('report')['against']['changes'] == []
    first, second = (record.data for record in read_results('.'))
    assert (first.name, first.split, second.split) == ('folders', 'validation', 'whole folder')
    assert first.id != second.id


def test_named_outputs_need_force_and_inputs_are_never_replaced(capsys):
    shutil.copytree(IMAGES / 'coco', 'data')
    model = stored_model('instances')
    labels = Path('data/annotations/val.json')
    before = labels.read_text()
    Path('report.json').write_text('mine')
    assert '--force' in refusal(capsys, 'test', model, 'data', '--work-dir', '.')
    assert '--force' in refusal(capsys, 'test', model, 'data', '--out', 'report.json')
    for data in (['data'], ['--data-root', 'data']):
        assert 'would replace the input' in refusal(capsys, 'test', model, *data, '--out', labels, '--force')
    assert 'would replace the input' in refusal(capsys, 'test', model, 'data', '--show-dir', 'data/val', '--force')
    assert labels.read_text() == before
    assert Path('report.json').read_text() == 'mine'

    shutil.copytree(IMAGES / 'masks', 'masked')
    arguments = ['test', stored_model('segmentation'), 'masked', '--out', 'masked/masks', '--force']
    assert 'would replace the input' in refusal(capsys, *arguments)


def test_the_shipped_detector_needs_a_folder(capsys):
    assert 'plgvit test MODEL FOLDER' in refusal(capsys, 'test', 'plgvit_mm::nano-detector')
    assert 'the model has none of its classes' in refusal(capsys, 'test', 'plgvit_mm::nano-detector', IMAGES / 'yolo')

    shutil.copytree(IMAGES / 'coco', 'data', ignore=shutil.ignore_patterns('train*'))
    labels = Path('data/annotations/val.json')
    labels.write_text(labels.read_text().replace('disc', 'frisbee'))
    assert plgvit('test', 'plgvit_mm::nano-detector', 'data') == 0
    report = report_in('work_dirs/nano-detector/report')
    assert [row['name'] for row in report['classes'] if row['objects']] == ['frisbee']
    assert 'not scored: square.' in report['notes'][-1]


@pytest.mark.parametrize(
    'arguments, message',
    [
        (['nowhere'], 'nowhere: not a folder'),
        (['data', '--data-root', 'data'], 'not both'),
        (['other.pth', 'data'], 'give the other with --against'),
        (['--format', 'coco'], '--format says how to read a folder'),
        (['--against', FILES / 'detection/epoch_11.pth'], 'its task is detection'),
    ],
)
def test_wrong_arguments_are_refused(capsys, arguments, message):
    assert message in refusal(capsys, 'test', FILES / 'classification/epoch_11.pth', *arguments)
