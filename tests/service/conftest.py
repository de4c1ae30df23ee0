from tests.core.conftest import cell, cell_in_process, finger, force_toml, model_zip  # noqa: F401
