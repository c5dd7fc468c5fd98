import pytest
from sweep_support import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.gate.touch()
