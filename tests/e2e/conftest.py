import pytest
from brokers import Broker
from rig import Rig


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    short = ["group.consumer.min.session.timeout.ms=1000", "group.consumer.session.timeout.ms=3000"]
    short += ["group.consumer.min.heartbeat.interval.ms=100", "group.consumer.heartbeat.interval.ms=300"]
    started = Broker(tmp_path_factory.mktemp("kafka"), [*short, "log.cleaner.backoff.ms=200"]).wait()
    yield started
    started.stop()


@pytest.fixture
def make_rig(broker, tmp_path):
    rigs = []

    def make(address=None, **settings):
        rigs.append(Rig(address or broker.address, tmp_path, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(make_rig):
    return make_rig()
