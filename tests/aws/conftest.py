import pytest
from support.desk import Desk
from support.emulator import ministack
from support.release_stack import CloudDesk
from support.stack import ScriptedStack
from support.workspace import Workspace


@pytest.fixture(scope="session")
def aws(tmp_path_factory):
    with ministack(tmp_path_factory.mktemp("ministack")) as emulator:
        yield emulator


@pytest.fixture
def empty(tmp_path_factory):
    """An emulator with nothing in it, for a test that needs fixed names."""
    with ministack(tmp_path_factory.mktemp("ministack")) as emulator:
        yield emulator


@pytest.fixture
def deploy(aws, tmp_path_factory):
    """Every test that uses this also shows that the roles allow each call, and that each is within AWS's limits."""
    stacks = []

    def deploy(**parameters):
        stacks.append(ScriptedStack(aws, Workspace(tmp_path_factory.mktemp("stack")), **parameters))
        return stacks[-1]

    yield deploy
    for stack in stacks:
        stack.close()
    assert [call for stack in stacks for call in stack.gateway.refused] == []


@pytest.fixture
def stack(deploy):
    return deploy()


@pytest.fixture
def open_desk(aws, here, model):
    """`kind` is folder, s3 or bedrock. As with `deploy`, any call that a policy refuses fails the test."""
    desks = []

    def open_desk(kind, pipeline=None):
        if kind == "folder":
            return Desk(here, model)
        desks.append(CloudDesk(pipeline.here if pipeline else here, model, aws, kind, pipeline))
        return desks[-1]

    yield open_desk
    for desk in desks:
        desk.close()
    assert [call for desk in desks for call in desk.gateway.refused] == []
