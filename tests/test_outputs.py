"""Where commands write: numbered defaults, --force, and inputs that are never replaced."""

import pytest

from plgvit_mm.errors import UserError
from plgvit_mm.outputs import OutputFolder, is_marked, output_file

ENTRIES = ['counts.csv', 'pictures/']


def put(path, text='mine'):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_default_folders_are_numbered_and_marked(tmp_path):
    folders = [OutputFolder(None, tmp_path / 'run.1', ENTRIES).create() for _ in range(3)]
    assert [folder.name for folder in folders] == ['run.1', 'run.1_2', 'run.1_3']
    assert all(is_marked(folder) for folder in folders)


def test_a_default_file_is_numbered_unless_forced(tmp_path):
    default = put(tmp_path / 'best.onnx')
    assert output_file(None, default) == tmp_path / 'best_2.onnx'
    assert output_file(None, default, force=True) == default


def test_a_named_file_needs_force(tmp_path):
    path = put(tmp_path / 'a.json')
    with pytest.raises(UserError, match='a.json: it exists already.*--force'):
        output_file(path, 'unused')
    assert output_file(path, 'unused', force=True) == path


def test_an_input_is_refused_under_any_name(tmp_path):
    labels = put(tmp_path / 'data/val.json')
    (tmp_path / 'link').symlink_to(tmp_path / 'data')
    with pytest.raises(UserError, match='would replace the input'):
        output_file(tmp_path / 'link/val.json', 'unused', force=True, inputs=[labels])


def test_force_removes_only_the_entries(tmp_path):
    folder = OutputFolder(tmp_path / 'out', 'unused', ENTRIES).create()
    stale = put(folder / 'pictures/a.jpg')
    notes = put(folder / 'notes.txt')
    with pytest.raises(UserError, match='--force'):
        OutputFolder(folder, 'unused', ENTRIES)
    with pytest.raises(UserError, match='would replace the input'):
        OutputFolder(folder, 'unused', ENTRIES, force=True, inputs=[stale])

    replacement = OutputFolder(folder, 'unused', ENTRIES, force=True)
    assert stale.exists()
    replacement.create()
    assert not stale.exists()
    assert notes.read_text() == 'mine'


def test_a_users_folder_stays_data_and_keeps_its_subfolders(tmp_path):
    put(tmp_path / 'site/a.jpg')
    folder = OutputFolder(tmp_path / 'site', 'unused', ENTRIES).create()
    assert not is_marked(folder)
    assert is_marked(folder / 'pictures')

    put(tmp_path / 'home/pictures/holiday.jpg')
    with pytest.raises(UserError, match='may hold your own files'):
        OutputFolder(tmp_path / 'home', 'unused', ENTRIES, force=True)
