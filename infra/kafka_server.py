"""Apache Kafka: one node in KRaft mode, from Apache's own jars."""

import os
import subprocess
import tempfile
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from infra.server import HOST, InfraError, Server, program

VERSION = "4.1.1"

_USER, _PASSWORD, _MECHANISM = "cinga", "loopback-only", "SCRAM-SHA-512"
_CLUSTER_ID = "Y2luZ2EtbG9vcGJhY2stMQ"
# On two cores, the optimising compiler and a parallel collector would take more from the pipeline than they give.
_JVM_FLAGS = ["-Xms512m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


def jars() -> Path:
    """The folder of Kafka's jars, which Maven fetches once."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cinga" / f"kafka-{VERSION}"
    if not folder.exists():
        maven = program("mvn", "maven")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = Path(scratch, "jars")
            pom = Path(__file__).with_name("pom.xml")
            goal = ["dependency:copy-dependencies", f"-Dkafka.version={VERSION}", f"-DoutputDirectory={fetched}"]
            result = subprocess.run([maven, "-q", "-B", "-f", pom, *goal], capture_output=True, text=True)
            if result.returncode:
                cause = (result.stdout or result.stderr).partition("\n")[0]
                raise InfraError(f"Maven could not fetch Kafka {VERSION}: {cause}")
            fetched.rename(folder)
    return folder


def java() -> list[str]:
    """The start of a command that runs Java with Kafka's jars."""
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [program("java", "openjdk-17-jdk-headless"), *_JVM_FLAGS, quiet, "-cp", f"{jars()}/*"]


class KafkaServer(Server):
    name = "kafka"
    variable = "CINGA_KAFKA"

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port()}"

    @property
    def tls_address(self) -> str:
        """The same broker, for a client with `tls_options`."""
        return f"{HOST}:{self.port('tls')}"

    @property
    def tls_options(self) -> dict[str, str]:
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(self.authority),
            "sasl.mechanism": _MECHANISM,
            "sasl.username": _USER,
            "sasl.password": _PASSWORD,
        }

    def command(self) -> list[str]:
        settings = self.folder / "server.properties"
        settings.write_text("".join(f"{name}={value}\n" for name, value in self._settings().items()))
        if not self.data.exists():
            login = f"--add-scram={_MECHANISM}=[name={_USER},password={_PASSWORD}]"
            self.set_up([*java(), "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", settings, login])
        return [*java(), "kafka.Kafka", str(settings)]

    def answers(self) -> bool:
        try:
            return bool(AdminClient({"bootstrap.servers": self.address, "log_level": 0}).list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def _settings(self) -> dict[str, object]:
        controller = f"{HOST}:{self.port('controller')}"
        clients = f"PLAINTEXT://{self.address},SASL_SSL://{self.tls_address}"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{clients},CONTROLLER://{controller}",
            "advertised.listeners": clients,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": _MECHANISM,
            f"listener.name.sasl_ssl.{_MECHANISM.lower()}.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificate(),
            "log.dirs": self.data,
            "log.retention.bytes": 256 << 20,
            "log.segment.bytes": 64 << 20,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "num.partitions": 4,
            "num.network.threads": 2,
            "num.io.threads": 2,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "group.initial.rebalance.delay.ms": 0,
            # After a kill, the node cannot register again until its earlier session has run out.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
        }
