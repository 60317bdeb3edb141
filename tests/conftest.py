import pytest
from hypothesis import HealthCheck, settings

from gpusw.targets.devices import why_no_cuda

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests if there is none")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_cuda()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(reason)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
