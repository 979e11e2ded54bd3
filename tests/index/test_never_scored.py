"""No image that a model was trained on is ever scored, whatever happens to the data in between."""

import random
import shutil
from pathlib import Path

import pytest
from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.registry import DATASETS
from PIL import Image

import plgvit_mm
from plgvit_mm.checkpoints.fitting import read_model_checkpoint
from plgvit_mm.checkpoints.metadata import read_metadata
from plgvit_mm.config.loading import load_config
from plgvit_mm.data.index.hashes import file_hash
from plgvit_mm.engine.runner import PLGViTRunner
from plgvit_mm.engine.running import build_runner
from plgvit_mm.engine.seen_images import hashes_of, leaving_out

from ..folders import put
from ..helpers import NARROW, plgvit, refusal
from .project import add_to_class_folders, add_to_yolo, class_of, classes_by_number, datasets, init, number_of, records


class RandomUser:
    """Changes a folder of YOLO labels as people do between two runs."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = ('cat', 'dog')
        self.next_number = 20
        self.deleted = []
        add_to_yolo(range(20))

    def some_images(self, count):
        return self.random.sample(sorted(Path('data/images').iterdir()), count)

    def new_stem(self):
        return f'{self.random.getrandbits(32):x}_{{}}'

    def remove(self, image):
        number = number_of(image)
        image.unlink()
        Path('data/labels', f'{image.stem}.txt').unlink()
        return number

    def add(self):
        add_to_yolo(range(self.next_number, self.next_number + 5), names=self.names)
        self.next_number += 5

    def rename(self):
        for image in self.some_images(8):
            content = image.read_bytes()
            number = self.remove(image)
            stem = self.new_stem()
            add_to_yolo([number], names=self.names, stem=stem)
            Path('data/images', f'{stem.format(number)}.png').write_bytes(content)

    def copy(self):
        [image] = self.some_images(1)
        stem = self.new_stem().format('copy')
        shutil.copy(image, image.with_stem(stem))
        shutil.copy(f'data/labels/{image.stem}.txt', f'data/labels/{stem}.txt')

    def delete(self):
        self.deleted += [self.remove(image) for image in self.some_images(1)]

    def restore(self):
        add_to_yolo(self.deleted, names=self.names, stem=self.new_stem())
        self.deleted = []

    def export_again(self):
        self.names = self.names[::-1]
        put(Path('data/classes.txt'), '\n'.join(self.names))
        for image in Path('data/images').iterdir():
            label = self.names.index(class_of(number_of(image)))
            put(Path('data/labels', f'{image.stem}.txt'), f'{label} 0.5 0.5 0.5 0.5\n')

    def update(self):
        plgvit_mm.init(update='my.py')

    def split_anew(self):
        self.add()
        init(force=True)

    def act(self):
        moves = [self.add, self.rename, self.copy, self.delete, self.restore, self.export_again, self.update]
        self.random.choice([*moves, self.update, self.split_anew])()


@pytest.mark.parametrize('seed', range(4))
def test_random_changes_never_bring_a_trained_image_into_a_score(seed):
    """It builds the datasets as the Runner does, and knows each image by a number in its pixels, not by its hash."""
    user = RandomUser(seed)
    init()
    cfg = load_config('my.py')
    trained_numbers = set()
    trained_hashes = frozenset()
    scores = 0
    for _ in range(12):
        user.act()
        if user.random.random() < 0.4:
            train = DATASETS.build(dict(cfg.train_dataloader.dataset, pipeline=[]))
            trained_numbers |= set(classes_by_number(train))
            trained_hashes |= hashes_of(train)
        try:
            scored = DATASETS.build(dict(leaving_out(cfg.test_dataloader, trained_hashes).dataset, pipeline=[]))
        except plgvit_mm.UserError as error:
            assert 'has been trained on all' in str(error)
            continue
        classes = classes_by_number(scored)
        assert not trained_numbers & set(classes)
        assert classes == {number: class_of(number) for number in classes}
        scores += 1
    assert trained_numbers
    assert scores >= 6


def test_an_image_that_is_saved_again_in_place_keeps_its_split():
    add_to_class_folders(range(10))
    init()
    build = datasets()
    held_out = classes_by_number(build('val'))
    for path in Path('data').glob('*/*'):
        Image.open(path).save(path, compress_level=0)
    assert classes_by_number(build('val')) == held_out
    assert plgvit_mm.init(update='my.py').added == {}
    assert classes_by_number(build('val')) == held_out


def make_narrow():
    model = dict(backbone=dict(arch=dict(NARROW, _delete_=True)), head=dict(in_channels=128))
    loaders = 'train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)'
    put(Path('narrow.py'), f"_base_ = './my.py'\nmodel = {model!r}\n{loaders}\n")


def test_a_checkpoint_remembers_its_images_through_from_and_test_leaves_them_out(capsys):
    add_to_class_folders(range(6), 'data/train')
    add_to_class_folders(range(6, 8), 'data/val')
    init()
    make_narrow()
    first_images = {file_hash(path) for path in Path('data/train').glob('*/*')}
    assert plgvit('train', 'narrow.py', '--work-dir', 'first') == 0
    assert f'Data: 6 train and 2 val images from {Path("data").absolute()}.' in capsys.readouterr().out
    assert Path('first/.plgvit-output').exists()

    shutil.rmtree('data')
    add_to_class_folders(range(10, 14), 'data/train')
    add_to_class_folders([0, 1, 2, 20, 21], 'data/val')
    init(force=True)
    second = plgvit_mm.train('narrow.py', work_dir='second', start='first/best.pth')
    assert 'Left out 3 val images that the model has been trained on.' in capsys.readouterr().out
    second_images = {item['img_hash'] for item in records(datasets()('train'))}
    assert set(read_metadata(read_model_checkpoint(str(second.best))).trained_on) == first_images | second_images

    assert plgvit('test', second.best) == 0
    assert 'Data: 2 val images' in capsys.readouterr().out
    Path('data/val/cat/p20.png').unlink()
    assert 'Images of val that are gone' in refusal(capsys, 'test', second.best)


def test_a_run_that_fails_to_start_leaves_the_next_one_its_own_folder(monkeypatch):
    add_to_class_folders(range(6))
    init()
    make_narrow()
    settings = load_config('narrow.py').to_dict()

    def full_disk(runner):
        raise OSError(28, 'No space left on device')

    with monkeypatch.context() as patch, pytest.raises(plgvit_mm.UserError, match='No space left'):
        patch.setattr(PLGViTRunner, 'dump_config', full_disk)
        build_runner(Config(dict(settings, work_dir='full', experiment_name='same'), filename='narrow.py'))
    runner = build_runner(Config(dict(settings, work_dir='roomy', experiment_name='same'), filename='narrow.py'))
    assert Path(runner.visualizer.get_backend('LocalVisBackend')._save_dir).is_relative_to(Path('roomy').absolute())
    assert Path(MMLogger.get_current_instance().log_file).is_relative_to(Path('roomy').absolute())
