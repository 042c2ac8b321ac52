# holdfast's configuration. Only upstream.bootstrap is required: every other value that is not
# commented out is the default, and every commented one is an example. docs/configuration.md is the
# reference.
#
#   holdfast check --config holdfast.yaml      finds mistakes
#   holdfast doctor --config holdfast.yaml     tries the cluster, and prints the ACLs that are missing
#   holdfast serve --config holdfast.yaml      runs; SIGHUP reads this file again
#
# A value may hold ${NAME} from the environment, or ${file:PATH}. Durations need a unit: ms, s, m, h
# or d. Sizes take KiB, MiB and GiB.

upstream:
  bootstrap: [kafka-1:9092, kafka-2:9092]

  # Keeps a new holdfast from taking an empty cluster at the same address for the real one.
  # expect_cluster_id: 4L6g3nShT-eMCtK--X86sw

  # holdfast's own login, with which it reads topics' configuration and serves queues. Clients log in
  # as themselves, through it. The names are librdkafka's.
  # credentials:
  #   sasl.mechanism: SCRAM-SHA-512
  #   sasl.username: holdfast
  #   sasl.password: ${file:/run/secrets/kafka-password}

  # A login that a sidecar makes for each client that makes none. docs/logins.md has the mechanisms.
  # relay_credentials:
  #   sasl.mechanism: AWS_MSK_IAM

  # Or take that login, and TLS, from the file that Kafka's own tools use.
  # client_properties: /etc/holdfast/client.properties

  # TLS to the brokers.
  # tls:
  #   enabled: true
  #   ca: /etc/holdfast/kafka-ca.pem
  #   verify_hostname: true
  #   min_version: 1.2
  #   # A client's certificate ends at holdfast. Brokers that ask for one get this, so all clients
  #   # that do not use SASL share its principal.
  #   certificate: /etc/holdfast/relay.pem
  #   key: /etc/holdfast/relay.key
  #   # Or, with tls.client_ca, give holdfast a CA that the brokers trust, as issuer.certificate and
  #   # issuer.key. They then see each client's own subject.

# Clients bootstrap here. Broker N is at this port + 1 + (N mod 1000): 17094 for broker 1.
listen: 127.0.0.1:17092

# What clients are told to dial. A listen address of 0.0.0.0 or [::] needs it.
# advertise: gateway.example

# Ports of your own choice, by node id.
# ports: {1001: 19001, 2001: 19002}

# Health, metrics and commands. Beyond loopback, all but health needs the token.
# admin: 127.0.0.1:17091

# With a certificate, that port speaks only HTTPS.
# admin_tls: {certificate: /etc/holdfast/admin.pem, key: /etc/holdfast/admin.key}

# A topic to which the audit log is copied.
# audit: {topic: holdfast.audit}

# The ledger, the queues and admin.token. Put it on a disk that outlives the cluster's.
# state_dir: /var/lib/holdfast

# One admin token for several instances: a word of 16 to 256 characters.
# admin_token_file: /run/secrets/holdfast-token

# With a url, instances share the ledger, the gate and the queues in Redis. See docs/store.md.
store:
  # url: redis://redis.example:6379
  # username: holdfast
  # password: ${file:/run/secrets/redis-password}
  prefix: holdfast
  timeout: 3s

# Where instances that share a store pass calls to a queue's owner. See docs/fleet.md.
# peer: 0.0.0.0:17090
fleet:
  # advertise: holdfast-1.example
  # secret: the same long random text on every instance
  own_queues: true
  lease: 5s

threads: 1
proxy_protocol: false

log:
  level: info
  # text (logfmt) or json.
  format: text

# TLS from clients.
# tls:
#   certificate: /etc/holdfast/server.pem
#   key: /etc/holdfast/server.key
#   min_version: 1.2
#   client_ca: /etc/holdfast/clients-ca.pem
#   client_auth: required
#   # All brokers on the listen port, told apart by name. The certificate must cover these names.
#   sni: b{id}.kafka.example

limits:
  frame: 100MiB
  memory: 512MiB
  connections: 50000
  requests_in_flight: 1024
  frame_timeout: 60s
  handshake_timeout: 10s
  connect_timeout: 10s
  drain_timeout: 30s
  delivery_timeout: 15m

# With no rules, holdfast forces acks=all and refuses changes that would lose data. docs/policy.md
# lists them.
policy:
  # Start with observe on a live cluster: it changes nothing, and records what it would have done.
  mode: enforce
  approvers: 1   # with 2, a permit needs two tokens

  # Retention must outlast the time that recovery from a disaster takes.
  # recovery_time: 3d

  # The first match wins. What a rule does not name keeps its default.
  # rules:
  #   - {topics: "payments.*", min_replicas: 3, min_in_sync: 2, min_retention: 14d}
  #   - {topics: "metrics.*", acks: keep}
  #   - {topics: "team-a.*", mode: observe}
  #   - {principal: mm2, allow: [add-partitions, shrink-retention]}

# Warnings before retention overtakes a plain consumer group; see docs/consumers.md.
consumers:
  check_interval: 60s
  # ignore: ["console-consumer-*"]

# The recovery gate; docs/recovery.md is its runbook.
gate:
  auto_hold: hold      # or alert, to only report a replaced cluster or a misshapen topic
  standby_lag: 1m      # how far a standby may be behind; see docs/failover.md
  connectors:          # the clients that are let in last
    # client_ids: ["connector-*"]
    # principals: [connect]

# A consumer that subscribes to orders.queue becomes a worker on the topic orders. Queues need no
# entry here. docs/queues.md shows workers.
lanes:
  suffix: .queue

# Who runs share groups: auto, serve or relay. See docs/share-groups.md.
share: auto

queue_defaults:
  ack_mode: implicit   # with explicit, only a verb accepts a record
  lease: 30m
  max_deliveries: 5
  max_outage: 15m      # while every record fails, none is dead-lettered for so long
  backoff: {first: 1s, max: 5m}
  deduplicate: 10m     # records with the same holdfast-id header, by their timestamps
  rate_limit: off      # or deliveries, as 100/s
  max_in_flight: off   # or the records that all workers may hold together
  read_ahead: 8MiB     # records kept ready in memory

queue_limits:
  count: 10000
  abandon_after: 10m   # without a worker; the queue is then unloaded, and keeps its state
  memory: 1GiB
  disk_cache: 4GiB     # in the state folder, for the payloads of records that wait; or off

# Each entry starts from queue_defaults. The first match wins.
# queues:
#   - group: mailers
#     topic: emails
#     start: latest    # or earliest, or a time
#     lease: 2h
#     max_deliveries: 10
#     expire_after: 1d
#     dead_letter_expired: true
#     dead_letter_topic: mail-failures   # in place of emails.dlq
#   - group: billing
#     order: key       # one record of a key at a time, in log order
#     match:
#       headers: {kind: "invoice.*"}
