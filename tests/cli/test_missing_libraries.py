"""What a command says when a library is not installed."""

import pytest

import plgvit_mm
from plgvit_mm.cli.failures import explain
from plgvit_mm.errors import needs_extra


@pytest.mark.parametrize(
    'error, advice',
    [
        (ModuleNotFoundError(name='mmengine'), 'pip install plgvit-mm'),
        (ImportError('libGL.so.1: cannot open shared object file'), 'apt install libgl1 libglib2.0-0'),
    ],
)
def test_a_missing_library_of_the_full_install_is_explained(error, advice):
    assert explain(error).endswith(advice)


def test_any_other_failed_import_keeps_its_traceback():
    assert explain(ModuleNotFoundError(name='plgvit_mm.misspelt')) is None


@pytest.mark.parametrize('has_torch, advice', [(True, r"'plgvit-mm\[serve\]'$"), (False, 'pip install gradio$')])
def test_the_advice_for_an_extra_never_adds_pytorch(monkeypatch, has_torch, advice):
    if not has_torch:
        monkeypatch.setattr('plgvit_mm.errors.find_spec', lambda name: None)
    with pytest.raises(plgvit_mm.UserError, match=advice), needs_extra('serve'):
        raise ModuleNotFoundError(name='gradio')
