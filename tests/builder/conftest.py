import pytest

from tests.builder.harness import Model


@pytest.fixture(params=["ours", "arm"])
def model(request):
    if request.param == "ours":
        return Model()
    return Model(request.getfixturevalue("arm"), request.getfixturevalue("tmp_path"))
