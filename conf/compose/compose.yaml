# One Kafka broker that can be reached only through holdfast. On this machine, clients use
# 127.0.0.1:17092. A container does too, with `network_mode: service:holdfast`.
#
#   docker compose up --wait
#   docker compose exec holdfast holdfast status
#
# The status page, http://127.0.0.1:17091/, asks for the token as its password:
#
#   docker compose exec holdfast cat /var/lib/holdfast/admin.token
name: holdfast

services:
  holdfast:
    build: ../..
    image: holdfast:0.2.0
    restart: unless-stopped
    depends_on: [kafka]
    environment:
      HOLDFAST_UPSTREAM: kafka:9092
      HOLDFAST_LISTEN: 0.0.0.0:17092
      HOLDFAST_ADVERTISE: 127.0.0.1
      HOLDFAST_ADMIN: 0.0.0.0:17091
    ports:
      - 127.0.0.1:17091:17091 # admin
      - 127.0.0.1:17092:17092 # bootstrap
      - 127.0.0.1:17094:17094 # broker 1, at the listen port + 1 + its id
    networks: [default, brokers]
    volumes: ["holdfast:/var/lib/holdfast"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 50s # longer than limits.drain_timeout

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    networks: [brokers]
    volumes: ["kafka:/var/lib/kafka/data"]

networks:
  brokers:
    internal: true

volumes:
  holdfast:
  kafka:
