import pytest

pytest.register_assert_rewrite("tests.server", "tests.spec", "tests.reading")
