"""Exported files predict and score as their checkpoints do."""

import json
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import plgvit_mm

from .. import folders
from ..helpers import ROOT, log_of, plgvit, python, refusal, state_of
from ..stored.outputs import FILES, IMAGES
from ..tasks.relabelled import MASK_RCNN, relabelled_data

onnx = pytest.importorskip('onnx')
onnxruntime = pytest.importorskip('onnxruntime')


def exported(config, checkpoint, *flags):
    assert plgvit('export', config, checkpoint, '--out', 'model.onnx', '--tracer', *flags) == 0
    return onnxruntime.InferenceSession('model.onnx')


@torch.no_grad()
def upstream_sample(checkpoint, image):
    """Return what the PyTorch model's own ``test_step`` predicts."""
    backend = plgvit_mm.load(checkpoint, device='cpu').backend
    with backend.scope():
        return backend.model.test_step(backend.prepare(image))[0]


def test_the_backbone_takes_any_size(trained):
    config, checkpoint = trained('faster_rcnn')
    session = exported(config, checkpoint, '--backbone')
    backbone = plgvit_mm.load(checkpoint, device='cpu').backend.model.backbone
    sizes = np.random.default_rng(0).integers(32, 300, (6, 2)).tolist()
    for size in [(32, 32), (224, 224), (56, 448), *sizes]:
        x = torch.randn(2, 3, *size)
        for output, expected in zip(session.run(None, dict(input=x.numpy())), backbone(x), strict=True):
            np.testing.assert_allclose(output, expected.detach(), atol=1e-4)


@pytest.mark.parametrize('name', ['upernet', 'retinanet', 'faster_rcnn'])
def test_the_whole_model_predicts_what_infer_does(trained, name):
    config, checkpoint = trained(name)
    folders.photo(Path('photo.png'), 4)
    image = cv2.imread('photo.png')
    session = exported(config, checkpoint, '--image', 'photo.png')
    assert json.loads(session.get_modelmeta().custom_metadata_map['classes']) == list(folders.CLASSES)
    outputs = session.run(None, dict(image=image[None, ..., ::-1].transpose(0, 3, 1, 2).astype(np.float32)))
    sample = upstream_sample(checkpoint, image)
    if name == 'upernet':
        np.testing.assert_allclose(outputs[0][0], sample.seg_logits.data, atol=1e-4)
        assert (outputs[1][0] == sample.pred_sem_seg.data[0].numpy()).mean() > 0.999
    else:
        objects = sample.pred_instances
        assert len(objects) > 3
        np.testing.assert_allclose(outputs[1], objects.scores, atol=1e-5)
        assert np.abs(outputs[0][:, None] - objects.bboxes.numpy()).max(2).min(1).max() < 0.01


@pytest.mark.parametrize(
    'name, flags',
    [
        ('gfl', ['--batch', '--tracer']),
        ('mask_rcnn', ['--batch', '--tracer']),
        ('classifier', ['--tracer']),
        pytest.param('mask_rcnn', ['--batch'], marks=pytest.mark.slow),
    ],
)
def test_a_loaded_file_predicts_as_its_checkpoint(trained, name, flags):
    checkpoint = trained(name)[1]
    assert plgvit('export', checkpoint, '--out', 'model.onnx', *flags) == 0
    assert onnx.load('model.onnx').opset_import[0].version == (17 if '--tracer' in flags else 18)
    assert str(ROOT).encode() not in Path('model.onnx').read_bytes()

    folders.photo(Path('photo.png'), 4)
    image = cv2.resize(cv2.imread('photo.png'), (201, 133))
    threshold = 0 if name == 'gfl' else 0.05  # after one epoch, GFL's scores are still very low
    result = plgvit_mm.load('model.onnx').predict(image, threshold=threshold)
    expected = plgvit_mm.load(checkpoint).predict(image, threshold=threshold)
    assert len(expected.scores) >= 1
    np.testing.assert_allclose(result.scores, expected.scores, atol=1e-4)
    if name == 'mask_rcnn':
        assert expected.masks.any()
        assert (result.masks != expected.masks).sum() <= 0.01 * expected.masks.sum()


@pytest.mark.parametrize('options', [{}, dict(tta=True), dict(tile=48)])
def test_a_detectors_file_scores_as_its_checkpoint(options):
    options = dict(options, data_root=IMAGES / 'yolo')
    expected = plgvit_mm.test(FILES / 'detection/epoch_11.pth', work_dir='checkpoint', **options)
    scores = plgvit_mm.test(FILES / 'detection/epoch_11.onnx', work_dir='onnx', **options)
    assert expected['coco/bbox_mAP'] > 0
    assert scores == pytest.approx(expected, abs=1e-3, nan_ok=True)
    assert json.loads(Path('onnx/results.jsonl').read_text())['tta'] == options.get('tta', False)


def test_a_classifiers_file_scores_as_its_checkpoint(trained):
    checkpoint = trained('classifier')[1]
    plgvit_mm.export(checkpoint, out='model.onnx', tracer=True)
    assert plgvit_mm.test('model.onnx') == pytest.approx(plgvit_mm.test(checkpoint, work_dir='out'))
    with pytest.raises(plgvit_mm.UserError, match='--tta needs a detector'):
        plgvit_mm.test('model.onnx', tta=True)


def test_a_file_predicts_without_importing_pytorch():
    arguments = ['infer', str(FILES / 'detection/epoch_11.onnx'), str(IMAGES / 'photo.png')]
    code = f"import sys, plgvit_mm.cli as cli; print(cli.main({arguments}), 'torch' in sys.modules)"
    assert python(code).splitlines()[-1] == '0 False'


def table_of(exported_file):
    """Return the header of a reduced export's table, and the numbers of its two rows: score, size and time."""
    header, full_row, reduced_row = exported_file.lines[-3:]
    full = [float(cell) for cell in full_row.split()[1:]]
    reduced = [float(cell) for cell in reduced_row.split()[1:]]
    return header, full, reduced


def run_the_manuals_example():
    """Run the example on best.onnx and photo.jpg, and return its variables."""
    examples = re.findall(r'```python\n(.*?)```', (ROOT / 'docs/deploy.md').read_text(), re.DOTALL)
    variables = {}
    exec(next(code for code in examples if 'onnxruntime' in code), variables)
    return variables


@pytest.fixture(scope='module')
def int8_mask_rcnn(tmp_path_factory):
    """Gives a Mask R-CNN's data and its export to int8. The checkpoint does not name its task."""
    folder = tmp_path_factory.mktemp('int8')
    data = relabelled_data(folder)
    return data, plgvit_mm.export(MASK_RCNN, data_root=data, out=folder / 'int8.onnx', precision='int8', tracer=True)


def test_a_reduced_mask_rcnn_is_scored_on_its_masks(int8_mask_rcnn):
    data, exported_file = int8_mask_rcnn
    scores = plgvit_mm.test(MASK_RCNN, data_root=data, work_dir='out')
    assert 0.1 < scores['coco/segm_mAP'] < scores['coco/bbox_mAP'] - 0.1
    header, (full_score, _, _), _ = table_of(exported_file)
    assert 'coco/segm_mAP' in header
    assert full_score == pytest.approx(scores['coco/segm_mAP'], abs=0.03)


@pytest.mark.parametrize('stored_name', ['instances', 'detection'])
def test_a_file_with_masks_is_for_instance_segmentation(int8_mask_rcnn, stored_name):
    model = onnx.load(int8_mask_rcnn[1].path)
    [entry] = [entry for entry in model.metadata_props if entry.key == 'task']
    assert entry.value == '"instances"'
    entry.value = json.dumps(stored_name)  # 'detection' is what earlier releases wrote
    onnx.save(model, 'model.onnx')
    assert plgvit_mm.load('model.onnx').task == 'instances'


def test_the_manuals_example_reads_an_int8_file(int8_mask_rcnn):
    shutil.copy(int8_mask_rcnn[1], 'best.onnx')
    cv2.imwrite('photo.jpg', cv2.imread(str(IMAGES / 'photo.png')))
    expected = plgvit_mm.load('best.onnx').predict('photo.jpg', threshold=0)
    assert len(expected) > 0
    assert run_the_manuals_example()['names'] == expected.names


@pytest.mark.slow
@pytest.mark.parametrize('precision, tracer', [('int8', True), ('fp16', True), ('fp16', False)])
def test_a_reduced_file_is_smaller_and_predicts_almost_the_same(trained, precision, tracer):
    checkpoint = trained('semantic_fpn')[1]
    exported_file = plgvit_mm.export(checkpoint, out='small.onnx', precision=precision, tracer=tracer)
    _, (full_score, full_size, _), (reduced_score, reduced_size, _) = table_of(exported_file)
    assert reduced_score == pytest.approx(full_score, abs=3)
    assert reduced_size < full_size
    folders.photo(Path('photo.png'), 4)
    labels = plgvit_mm.load(exported_file).predict('photo.png').labels
    expected = plgvit_mm.load(checkpoint).predict('photo.png').labels
    assert (labels == expected).mean() > 0.9


def test_a_reduced_file_says_where_to_get_a_missing_validation_split(trained, capsys):
    flags = '--precision', 'int8', '--out', 'small.onnx', '--cfg-options', 'val_dataloader=None'
    assert 'give its config' in refusal(capsys, 'export', trained('semantic_fpn')[1], *flags)
    assert not Path('small.onnx').exists()


def test_the_manuals_example_finds_the_boxes_of_a_larger_photo(trained):
    config, checkpoint = trained('faster_rcnn')
    shutil.copy(checkpoint, 'best.pth')
    assert plgvit('export', config, 'best.pth', '--tracer') == 0
    folders.photo(Path('photo.jpg'), 4)
    cv2.imwrite('photo.jpg', cv2.resize(cv2.imread('photo.jpg'), (192, 128)))
    boxes = run_the_manuals_example()['boxes']
    expected = upstream_sample('best.pth', cv2.imread('photo.jpg')).pred_instances.bboxes.numpy()
    assert np.abs(boxes[:, None] - expected).max(2).min(1).max() < 0.05


def test_a_graph_that_differs_is_not_written(trained, capsys, monkeypatch):
    from plgvit_mm.exporting.graphs import ClassifierGraph

    forward = ClassifierGraph.forward
    monkeypatch.setattr(ClassifierGraph, 'forward', lambda self, image: forward(self, image.flip(1) * 0.5))
    assert 'differ from PyTorch' in refusal(capsys, 'export', *trained('classifier'), '--out', 'model.onnx', '--tracer')
    assert not Path('model.onnx').exists()


def test_the_tracer_takes_over_from_an_exporter_that_fails(trained, monkeypatch):
    from plgvit_mm.exporting import conversion

    def fail(*arguments, **names):
        raise torch.onnx.OnnxExporterError('a guard on data')

    monkeypatch.setattr(conversion, '_with_current_exporter', fail)
    checkpoint = trained('classifier')[1]
    assert onnx.load(plgvit_mm.export(checkpoint, out='model.onnx').path).opset_import[0].version == 17


def test_the_benchmark_times_checkpoints_and_exported_files(capsys):
    files = [str(FILES / 'detection/epoch_11.pth'), str(FILES / 'detection/epoch_11.onnx')]
    command = ['benchmark', '--models', *files, '--rounds', 2, '--images', '.']
    assert 'no folder with images' in refusal(capsys, *command)
    for number in range(3):
        folders.photo(Path(f'{number}.png'), number)
    assert plgvit(*command, '--json', 'out.json') == 0
    output = capsys.readouterr().out
    rows = json.loads(Path('out.json').read_text())['results'][0]['rows']
    assert [row['name'] for row in rows] == files
    for row in rows:
        assert row['images_a_second'] == pytest.approx(6000 / sum(row['ms']))
        assert f'{row["images_a_second"]:.1f}' in output


def test_safetensors_start_another_task(trained):
    config, checkpoint = trained('upernet')
    assert plgvit('export', config, checkpoint, '--out', 'backbone.safetensors') == 0
    frozen = ['--cfg-options', 'optim_wrapper.optimizer.lr=0.0']
    detector = trained('faster_rcnn')[0]
    assert plgvit('train', detector, '--pretrained', 'backbone.safetensors', '--work-dir', 'next', *frozen) == 0
    assert re.search(r'Loaded (\d+)/\1 backbone tensors', log_of('next'))
    after = state_of('next/epoch_1.pth')
    assert all(torch.equal(after[key], value) for key, value in state_of(checkpoint).items() if 'backbone' in key)
