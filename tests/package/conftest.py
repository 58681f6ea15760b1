import importlib.util
import sys
import sysconfig

import pytest
from plugin import file, pytest_report_header  # noqa: F401


class _SkipWithoutSafetensors:
    """An import hook that skips whichever test or module comes to need the library."""

    def find_spec(self, name, path=None, target=None):
        if name == "safetensors":
            pytest.skip("safetensors has no free-threaded wheel", allow_module_level=True)


if sysconfig.get_config_var("Py_GIL_DISABLED") and not importlib.util.find_spec("safetensors"):
    sys.meta_path.append(_SkipWithoutSafetensors())

    @pytest.fixture(autouse=True)
    def _skip_where_a_subprocess_would_save(request):
        if "file" in request.fixturenames:
            importlib.import_module("safetensors")
