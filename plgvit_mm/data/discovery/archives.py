"""Unpacks the ZIP file that a labelling tool exports, within limits, and only into its own new folder."""

import hashlib
import itertools
import os
import shutil
import stat
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ...errors import UserError

MAX_UNPACKED_BYTES = 50 * 2**30
MAX_FILES = 1_000_000
# Images hardly shrink in a ZIP file, and labels about tenfold. Only a small archive may grow more than this.
MAX_GROWTH = 200
_SMALL_BYTES = 2**28

_ORIGIN_FILE = '.plgvit-archive'  # holds the fingerprint of the archive that a folder was unpacked from
_ENCRYPTED_FLAG = 0x1
_UTF8_FLAG = 0x800
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)


def is_archive(path: Path) -> bool:
    """Return whether a path is a ZIP file, by its name."""
    return path.suffix.lower() == '.zip' and path.is_file()


def unpack(archive: Path, parent: Path) -> Path:
    """Unpack a ZIP file into a new folder that is named after it, and return that folder.

    A folder that was unpacked from the same content earlier is used again, with any changes made to it since.
    No existing file is ever replaced, and a failure leaves nothing behind.

    Args:
        archive: The ZIP file.
        parent: Where to create the folder.

    Raises:
        UserError: If the archive is damaged, is too large, or has an entry that leads out of the folder.
    """
    try:
        with zipfile.ZipFile(archive) as opened:
            entries = _checked_entries(archive, opened)
            fingerprint = _fingerprint(entries)
            folder = _choose_folder(parent, archive.stem, fingerprint)
            if not folder.exists():
                _extract(archive, opened, entries, folder, fingerprint)
    except _ZIP_ERRORS as error:
        raise UserError(
            f'{archive}: cannot unpack: {error}. If another program opens it, unpack it there, and give the folder.'
        ) from error
    except OSError as error:
        raise UserError(f'{archive}: cannot unpack into {parent}: {error.strerror or error}.') from error
    return folder


def _path_of(entry: zipfile.ZipInfo) -> PurePosixPath:
    """Return an entry's path. Windows may write backslashes, and macOS writes UTF-8 without saying so."""
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode('cp437').decode()
    return PurePosixPath(name.replace('\\', '/'))


def _checked_entries(archive: Path, opened: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    """Return the files of an archive by their paths, or raise if unpacking them would not be safe."""
    entries = {}
    for entry in opened.infolist():
        path = _path_of(entry)
        if entry.filename.endswith(('/', '\\')) or not path.parts:
            continue
        has_drive = any(part[1:2] == ':' for part in path.parts)
        if path.is_absolute() or '..' in path.parts or has_drive or stat.S_ISLNK(entry.external_attr >> 16):
            raise UserError(
                f'{archive}: {entry.filename!r} is a link, or leads out of the folder. Nothing is unpacked.'
            )
        if entry.flag_bits & _ENCRYPTED_FLAG:
            raise UserError(f'{archive}: it needs a password. Unpack it yourself, and give the folder.')
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Python unpacks the other methods without a bound on memory.
            raise UserError(f'{archive}: it has an unusual compression. Unpack it yourself, and give the folder.')
        if path in entries:
            raise UserError(f'{archive}: it holds {entry.filename!r} twice. Nothing is unpacked.')
        entries[path] = entry

    size = sum(entry.file_size for entry in entries.values())
    limit = min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_GROWTH * archive.stat().st_size))
    if size > limit or len(entries) > MAX_FILES:
        raise UserError(
            f'{archive}: it holds {len(entries):,} files of {size / 2**30:,.1f} GiB. The limits are {MAX_FILES:,} '
            f'files, {MAX_UNPACKED_BYTES >> 30} GiB and {MAX_GROWTH} times the size of the archive. '
            'If you trust it, unpack it yourself, and give the folder.'
        )
    return entries


def _fingerprint(entries: dict[PurePosixPath, zipfile.ZipInfo]) -> str:
    listing = sorted((str(path), entry.file_size, entry.CRC) for path, entry in entries.items())
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _choose_folder(parent: Path, name: str, fingerprint: str) -> Path:
    """Return the first of ``name``, ``name_2`` and so on that is free, or that holds this archive's content."""
    folder = parent / name
    for number in itertools.count(2):
        origin = folder / _ORIGIN_FILE
        if not os.path.lexists(folder) or (origin.is_file() and origin.read_bytes() == fingerprint.encode()):
            break
        folder = parent / f'{name}_{number}'
    return folder


def _extract(
    archive: Path,
    opened: zipfile.ZipFile,
    entries: dict[PurePosixPath, zipfile.ZipInfo],
    folder: Path,
    fingerprint: str,
) -> None:
    """Write the files to a hidden folder, and rename that to ``folder`` once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    size = sum(entry.file_size for entry in entries.values())
    if size > shutil.disk_usage(folder.parent).free:
        raise UserError(
            f'{archive}: unpacking needs {size / 2**30:,.1f} GiB, which {folder.parent} does not have free.'
        )

    with tempfile.TemporaryDirectory(prefix='.unpacking-', dir=folder.parent) as temporary:
        unfinished = Path(temporary, 'content')
        unfinished.mkdir()
        for path, entry in entries.items():
            target = unfinished / path
            target.parent.mkdir(parents=True, exist_ok=True)
            # zipfile reads no more than the size that the entry declares.
            with opened.open(entry) as source, target.open('xb') as stream:
                shutil.copyfileobj(source, stream)
        (unfinished / _ORIGIN_FILE).write_text(fingerprint, encoding='ascii')
        unfinished.rename(folder)
