# Kafka, Redis and PostgreSQL on loopback, for those who have Docker.
# UNTESTED: only its syntax has been checked, and it has never been run. The tested way is `make infra-up`.
#
#   docker compose up --wait
#   export CINGA_KAFKA=127.0.0.1:9092 CINGA_REDIS=redis://127.0.0.1:6379/0
#   export CINGA_DB=postgresql://cinga:cinga@127.0.0.1:5432/cinga
#   cinga run
services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_NUM_PARTITIONS: 4
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server 127.0.0.1:9092 --list
      interval: 5s
      retries: 20

  redis:
    image: redis:7
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: redis-cli ping
      interval: 5s

  postgres:
    image: postgres:15
    ports: ["127.0.0.1:5432:5432"]
    environment:
      POSTGRES_USER: cinga
      POSTGRES_PASSWORD: cinga
      POSTGRES_DB: cinga
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username cinga
      interval: 5s

volumes:
  ledger:
