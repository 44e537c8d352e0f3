import pytest
import torch

from tests.engine.random_model import RandomModel
from tests.gpu.models import Qwen35


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(scope="session")
def dense(gpu, tmp_path_factory):
    return RandomModel(tmp_path_factory.mktemp("dense"), chats=True)


@pytest.fixture(scope="session")
def hybrid(gpu, tmp_path_factory):
    return Qwen35(tmp_path_factory.mktemp("hybrid"))
