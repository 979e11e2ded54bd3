"""A ZIP file is unpacked into a folder of its own, or refused with nothing written."""

import os
import stat
import zipfile
from pathlib import Path

import pytest

from plgvit_mm.data.discovery import archives
from plgvit_mm.errors import UserError


def archive_of(files):
    with zipfile.ZipFile('export.zip', 'w') as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Path('export.zip')


def link_entry():
    entry = zipfile.ZipInfo('link')
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def test_the_same_archive_keeps_its_folder_and_another_gets_a_new_one():
    folder = archives.unpack(archive_of({'labels\\a.txt': 'first'}), Path('project'))
    assert folder == Path('project/export')
    assert (folder / 'labels/a.txt').read_text() == 'first'

    (folder / 'labels/a.txt').write_text('corrected')
    assert archives.unpack(Path('export.zip'), Path('project')) == folder
    assert archives.unpack(archive_of({'labels/a.txt': 'second'}), Path('project')) == Path('project/export_2')
    assert (folder / 'labels/a.txt').read_text() == 'corrected'


@pytest.mark.parametrize('name', ['../outside.txt', 'a\\..\\..\\outside.txt', 'C:/outside.txt', link_entry()])
def test_an_entry_that_leads_outside_is_refused(name):
    with pytest.raises(UserError, match='export.zip: .* leads out of the folder'):
        archives.unpack(archive_of({'a.txt': '', name: 'text'}), Path('project'))
    assert list(Path().rglob('*.txt')) == []


def test_an_archive_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(archives, 'MAX_UNPACKED_BYTES', 1000)
    with pytest.raises(UserError, match='The limits are'):
        archives.unpack(archive_of({'a.txt': 'x' * 1001}), Path('project'))


def test_a_damaged_archive_leaves_nothing_behind():
    archive = archive_of({'a.txt': 'sound', 'b.txt': 'second'})
    archive.write_bytes(archive.read_bytes().replace(b'second', b'broken'))
    with pytest.raises(UserError, match="export.zip: cannot unpack: .*'b.txt'"):
        archives.unpack(archive, Path('project'))
    assert os.listdir('project') == []
