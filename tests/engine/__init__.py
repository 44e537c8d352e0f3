import pytest

pytest.register_assert_rewrite("tests.engine.any_device", "tests.engine.random_model")
