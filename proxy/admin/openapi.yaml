openapi: 3.1.0
info:
  title: holdfast admin API
  version: "1"
  description: |
    What the `holdfast` commands and the status page call. With `--json`, a command prints the answer
    of its route. Later releases add members and routes, and remove none.

    Every POST needs a token whose role allows it: see `x-role`. Every GET but health needs a token too,
    unless it comes from loopback, names a loopback host and has no `x-role`. Durations are in milliseconds. In a pattern, `*` stands for any text and `?`
    for one byte. A body may have 32 MiB.

    A query parameter or a member is never ignored. One that its route does not list, that is given twice,
    has another type, or cannot take effect beside another, is answered with 400.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:17091
security:
  - token: []
tags:
  - {name: instance, description: This process.}
  - {name: tokens, description: Who may do what.}
  - {name: ledger, description: "Topics, drift and the audit log."}
  - {name: permits, description: Letting refused changes through.}
  - {name: queues, description: Work queues.}
  - {name: recovery, description: The recovery gate.}

paths:
  /healthz:
    get:
      operationId: getHealth
      tags: [instance]
      summary: Whether the process answers
      security: []
      responses:
        "200": {description: It does., content: {text/plain: {schema: {type: string}}}}
  /readyz:
    get:
      operationId: getReadiness
      tags: [instance]
      summary: Whether clients can connect
      security: []
      responses:
        "200": {description: They can., content: {text/plain: {schema: {type: string}}}}
        "503": {description: Why they cannot., content: {text/plain: {schema: {type: string}}}}
  /metrics:
    get:
      operationId: getMetrics
      tags: [instance]
      summary: Metrics, in Prometheus's text format
      responses:
        "200": {description: The metrics., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /:
    get:
      operationId: getStatusPage
      tags: [instance]
      summary: The status page, whose files are under /page/
      security: [{token: []}, {browser: []}]
      responses:
        "200": {description: The page., content: {text/html: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/openapi.yaml:
    get:
      operationId: getDescription
      tags: [instance]
      summary: This description
      responses:
        "200": {description: OpenAPI 3.1., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/status:
    get:
      operationId: getStatus
      tags: [instance]
      summary: The state of each part, with its warnings
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/whoami:
    get:
      operationId: showCaller
      tags: [tokens]
      summary: The name and role of the request's token
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tokens:
    get:
      operationId: listTokens
      x-role: admin
      tags: [tokens]
      summary: The tokens' names and roles
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/TokenList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tokens/add:
    post:
      operationId: addToken
      x-role: admin
      tags: [tokens]
      summary: Make a token
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewToken"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/tokens/revoke:
    post:
      operationId: revokeToken
      x-role: admin
      tags: [tokens]
      summary: End a token
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenRevocation"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/RevokedToken"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/topics:
    get:
      operationId: listTopics
      tags: [ledger]
      summary: How well each topic is kept, the worst first
      parameters:
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/fresh"}
        - {name: weak, in: query, description: Only those that are not sound., schema: {type: boolean}}
        - {name: deleted, in: query, description: Deleted ones instead., schema: {type: boolean}}
        - {name: limit, in: query, description: "By default, all.", schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/TopicList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/drift:
    get:
      operationId: listDrift
      tags: [ledger]
      summary: What was weakened behind holdfast's back
      parameters:
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/fresh"}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/DriftList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/drift/accept:
    post:
      operationId: acceptDrift
      x-role: approver
      tags: [ledger]
      summary: Make drift the new record
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DriftChoice"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/AcceptedDrift"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/ledger:
    get:
      operationId: exportLedger
      tags: [ledger]
      summary: The records, in the form that an import takes
      parameters:
        - {$ref: "#/components/parameters/match"}
        - {$ref: "#/components/parameters/fresh"}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Export"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/ledger/import:
    post:
      operationId: importLedger
      x-role: admin
      tags: [ledger]
      summary: Replace the records that are listed, all or none
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit:
    get:
      operationId: searchAudit
      tags: [ledger]
      summary: The newest lines of the audit log that match, oldest first
      parameters:
        - {$ref: "#/components/parameters/verdict"}
        - {$ref: "#/components/parameters/action"}
        - {$ref: "#/components/parameters/topic"}
        - {$ref: "#/components/parameters/group"}
        - {$ref: "#/components/parameters/principal"}
        - {$ref: "#/components/parameters/client"}
        - {$ref: "#/components/parameters/instance"}
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/since_ms"}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/before"}
        - {$ref: "#/components/parameters/operator"}
        - {$ref: "#/components/parameters/text"}
        - {name: oldest, in: query, description: "The oldest that match instead. The response's seq is then the next after.", schema: {type: boolean}}
        - {name: limit, in: query, schema: {type: integer, minimum: 0, maximum: 10000, default: 100}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditPage"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/audit/summary:
    get:
      operationId: summariseAudit
      tags: [ledger]
      summary: The lines that match, counted by principal, verdict and action
      parameters:
        - {$ref: "#/components/parameters/verdict"}
        - {$ref: "#/components/parameters/action"}
        - {$ref: "#/components/parameters/topic"}
        - {$ref: "#/components/parameters/group"}
        - {$ref: "#/components/parameters/principal"}
        - {$ref: "#/components/parameters/client"}
        - {$ref: "#/components/parameters/instance"}
        - {$ref: "#/components/parameters/id"}
        - {$ref: "#/components/parameters/operator"}
        - {$ref: "#/components/parameters/text"}
        - {$ref: "#/components/parameters/since_ms"}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/before"}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/AuditSummary"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/permits:
    get:
      operationId: listPermits
      tags: [permits]
      summary: The approvals and overrides that are in force
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/PermitList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/approve:
    post:
      operationId: approve
      x-role: approver
      tags: [permits]
      summary: Let one change through, once
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ApprovalRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Permit"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/override:
    post:
      operationId: override
      x-role: approver
      tags: [permits]
      summary: Let changes through for a while, even with no store
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/OverrideRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Permit"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/revoke:
    post:
      operationId: revoke
      x-role: approver
      tags: [permits]
      summary: End an approval or an override
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Revocation"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Revoked"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/queues:
    get:
      operationId: listQueues
      tags: [queues]
      summary: Each queue's figures
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/show:
    get:
      operationId: showQueue
      tags: [queues]
      summary: One queue, with its partitions and workers
      parameters:
        - {name: group, in: query, required: true, schema: {type: string}}
        - {name: topic, in: query, description: Needed if the group has several., schema: {type: string}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/dead-letters:
    post:
      operationId: listDeadLetters
      x-role: queues
      tags: [queues]
      summary: Dead letters that are neither redriven nor discarded
      description: It changes nothing. It is a POST because it shows records, and so needs the token.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterList"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/find:
    post:
      operationId: findRecords
      x-role: queues
      tags: [queues]
      summary: Where single records are, and why they wait
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/FindRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/FoundRecords"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/settings:
    get:
      operationId: showQueueSettings
      tags: [queues]
      summary: A queue's settings, and where each comes from
      parameters:
        - {name: group, in: query, required: true, schema: {type: string}}
        - {name: topic, in: query, description: "Without it, what holds for any topic.", schema: {type: string}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueSettings"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/set:
    post:
      operationId: setQueueSettings
      x-role: queues
      tags: [queues]
      summary: Store settings for a group, or for one of its queues
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/SettingsChange"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueSettings"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/discard:
    post:
      operationId: discardDeadLetters
      x-role: queues
      tags: [queues]
      summary: Give up dead letters for good
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DiscardRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/purge:
    post:
      operationId: purgeQueue
      x-role: queues
      tags: [queues]
      summary: Skip every unfinished record
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/QueueName"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/pause:
    post:
      operationId: pauseQueue
      x-role: queues
      tags: [queues]
      summary: Deliver nothing more
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/QueueName"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/resume:
    post:
      operationId: resumeQueue
      x-role: queues
      tags: [queues]
      summary: Deliver again
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/QueueName"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/replay:
    post:
      operationId: replayQueue
      x-role: queues
      tags: [queues]
      summary: Go back to a time or an offset
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/redrive:
    post:
      operationId: redriveQueue
      x-role: queues
      tags: [queues]
      summary: Return dead letters to this group
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RedriveRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/eject:
    post:
      operationId: ejectQueue
      x-role: queues
      tags: [queues]
      summary: Hand the group over to plain consumers
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/QueueName"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/queues/delete:
    post:
      operationId: deleteQueue
      x-role: queues
      tags: [queues]
      summary: Forget the queue and its unfinished records
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/QueueName"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/QueueChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/fleet:
    get:
      operationId: showFleet
      tags: [queues]
      summary: The instances, and which owns each group; 404 with the embedded store
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Fleet"}}}
        default: {$ref: "#/components/responses/Error"}

  /api/v1/gate/check:
    post:
      operationId: checkGate
      x-role: admin
      tags: [recovery]
      summary: Compare the cluster with the ledger and the policy
      description: It changes nothing, but can take holdfast's credentials to another address.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/CheckRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Check"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/gate/hold:
    post:
      operationId: holdGate
      x-role: admin
      tags: [recovery]
      summary: Keep all applications out
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/HoldRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/GateChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/gate/open:
    post:
      operationId: openGate
      x-role: admin
      tags: [recovery]
      summary: Let the next applications in
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/OpenRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/GateChange"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/gate/decide:
    post:
      operationId: decideGroups
      x-role: admin
      tags: [recovery]
      summary: Set where held groups go on from
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/DecisionRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decision"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/gate/adopt:
    post:
      operationId: adoptCluster
      x-role: admin
      tags: [recovery]
      summary: Accept the cluster as it is, and record what was lost
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/AdoptionRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Adoption"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/restore:
    post:
      operationId: restoreTopics
      x-role: admin
      tags: [recovery]
      summary: Create the missing topics, in their recorded shape
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/RestoreRequest"}}}
      responses:
        "200":
          description: Success.
          content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/failover:
    post:
      operationId: failOver
      x-role: admin
      tags: [recovery]
      summary: Move all instances to a standby that MirrorMaker fills
      description: It takes holdfast's credentials, and from then on its clients, to that address.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/FailoverRequest"}}}
      responses:
        "200":
          description: The report, which says whether anything has moved.
          content: {application/json: {schema: {$ref: "#/components/schemas/Failover"}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The word in admin.token in the state folder, or one from tokens/add."}
    browser: {type: http, scheme: basic, description: "Any user, and the token as password. It only reads."}

  parameters:
    match: {name: match, in: query, description: A pattern for topics' names., schema: {type: string, minLength: 1}}
    fresh: {name: fresh, in: query, description: Scan the cluster first., schema: {type: boolean}}
    verdict: {name: verdict, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    action: {name: action, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    topic: {name: topic, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    group: {name: group, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    principal: {name: principal, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    client: {name: client, in: query, description: A pattern for client ids., schema: {type: string, minLength: 1}}
    instance: {name: instance, in: query, description: A pattern., schema: {type: string, minLength: 1}}
    id: {name: id, in: query, description: Of a refusal or a permit., schema: {type: string, minLength: 1}}
    operator: {name: operator, in: query, description: A pattern for tokens' names., schema: {type: string, minLength: 1}}
    text: {name: text, in: query, description: "Text that any member has, in any case.", schema: {type: string, minLength: 1}}
    since_ms: {name: since_ms, in: query, description: The greatest age., schema: {type: integer, minimum: 0}}
    after: {name: after, in: query, description: Only lines with a higher seq., schema: {type: integer, minimum: 0}}
    before: {name: before, in: query, description: Only lines with a lower seq., schema: {type: integer, minimum: 0}}

  responses:
    Error:
      description: |
        400, a mistake in the request; 401, no token or a wrong one; 403, a role that is too low, or another origin's page;
        404, no such thing; 405, another method; 409, not possible as things stand; 503, the store or the
        cluster failed, so try again.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {type: string}}}

  schemas:
    Time: {type: string, format: date-time}
    Names: {type: array, items: {type: string}}
    Warnings: {type: array, items: {type: string}, description: Sentences for an operator.}
    Settings: {type: object, additionalProperties: {type: string}, description: In Kafka's own units.}
    Reason: {type: string, description: For the audit log; up to 1000 bytes.}
    Operator: {type: string, description: "In a request, a claim that is kept as `claimed`. Elsewhere, the name of a token."}
    Kind: {enum: [topic, group, broker, cluster]}
    Stage: {enum: [held, consumers, producers, all]}
    Action:
      enum: [shrink-retention, recreate-topic, weaken-replication, delete-topic, delete-records,
             add-partitions, reset-offsets, end-transaction, alter-cluster]

    Status:
      type: object
      required: [holdfast, policy, traffic, cluster, relay, store, gate, ledger, consumers, queues]
      properties:
        holdfast: {$ref: "#/components/schemas/InstanceStatus"}
        policy: {$ref: "#/components/schemas/PolicyStatus"}
        traffic: {$ref: "#/components/schemas/TrafficStatus"}
        cluster: {$ref: "#/components/schemas/ClusterStatus"}
        login: {$ref: "#/components/schemas/LoginStatus"}
        relay: {$ref: "#/components/schemas/RelayStatus"}
        store: {$ref: "#/components/schemas/StoreStatus"}
        gate: {$ref: "#/components/schemas/GateStatus"}
        ledger: {$ref: "#/components/schemas/LedgerStatus"}
        consumers: {$ref: "#/components/schemas/ConsumersStatus"}
        queues: {$ref: "#/components/schemas/QueuesStatus"}
        fleet: {$ref: "#/components/schemas/Fleet"}
    InstanceStatus:
      type: object
      required: [version, uptime_ms, ready, mode]
      properties:
        version: {type: string}
        uptime_ms: {type: integer}
        ready: {type: boolean}
        cause: {type: string, description: Why it is not ready.}
        mode: {enum: [enforce, observe]}
    PolicyStatus:
      type: object
      required: [digest, warnings]
      properties:
        digest: {type: string, description: The same on instances whose policies are.}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Role:
      enum: [viewer, queues, approver, admin]
    Caller:
      type: object
      required: [name, role]
      properties:
        name: {type: [string, "null"], description: Null without a token.}
        role: {$ref: "#/components/schemas/Role"}
    TokenList:
      type: object
      required: [tokens]
      properties:
        tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
    Token:
      type: object
      required: [name, role]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        added: {$ref: "#/components/schemas/Time"}
        added_by: {type: string}
    TokenRequest:
      type: object
      required: [name, role]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    NewToken:
      type: object
      required: [name, role, token]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        token: {type: string, description: It is never shown again.}
    TokenRevocation:
      type: object
      required: [name]
      properties:
        name: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    RevokedToken:
      type: object
      required: [name]
      properties:
        name: {type: string}
    TrafficStatus:
      type: object
      description: Counts since the start.
      required: [requests, bytes_to_brokers, bytes_to_clients, forced_writes, refused_writes,
                 unheard_failures, refused_changes]
      properties:
        requests: {type: integer}
        bytes_to_brokers: {type: integer}
        bytes_to_clients: {type: integer}
        forced_writes: {type: integer, description: Produce requests whose acks were raised.}
        refused_writes: {type: integer}
        unheard_failures: {type: integer, description: Records with acks=0 that were given up.}
        refused_changes: {type: integer}
    ClusterStatus:
      type: object
      required: [state, id, brokers, warnings]
      properties:
        state: {enum: [connected, unreachable, wrong cluster, locked out]}
        id: {type: [string, "null"]}
        response_age_ms: {type: integer, description: "Of the last check, which is made every 3 s."}
        brokers: {type: array, items: {$ref: "#/components/schemas/Broker"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    LoginStatus:
      type: object
      description: Present when holdfast has a SASL login, for itself or for clients.
      required: [warnings]
      properties:
        own: {$ref: "#/components/schemas/Login"}
        relay: {$ref: "#/components/schemas/Login"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Login:
      type: object
      required: [mechanism]
      properties:
        mechanism: {type: string}
        principal: {type: string, description: Absent when only the brokers can tell it.}
        source: {type: string, description: "Where the token, the keys or the ticket came from."}
        expires_in_ms: {type: integer}
    Broker:
      type: object
      required: [node, address]
      properties:
        node: {type: integer}
        address: {type: string}
    RelayStatus:
      type: object
      required: [bootstrap, tls, connections, memory_bytes, brokers, warnings]
      properties:
        bootstrap: {type: string}
        tls: {type: boolean}
        connections: {type: integer}
        memory_bytes: {type: integer}
        brokers: {$ref: "#/components/schemas/Names"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    StoreStatus:
      type: object
      required: [kind, warnings]
      properties:
        kind: {type: string}
        address: {type: string}
        prefix: {type: string}
        id: {type: string}
        up: {type: boolean}
        durable: {type: boolean}
        warnings: {$ref: "#/components/schemas/Warnings"}
    GateStatus:
      type: object
      required: [stage, warnings]
      properties:
        stage: {$ref: "#/components/schemas/Stage"}
        closed_unix_ms: {type: integer}
        decided_groups: {type: integer}
        waiting_groups: {type: integer}
        held_topics: {type: integer}
        adopted: {type: boolean, description: Whether what it holds has been adopted.}
        failed_over_unix_ms: {type: integer}
        failed_over_to: {type: string, description: The address that the last failover was given.}
        warnings: {$ref: "#/components/schemas/Warnings"}
    LedgerStatus:
      type: object
      required: [store, topics, weak_topics, drifted_topics, deleted_topics, approvals, overrides,
                 warnings]
      properties:
        store: {enum: [ok, down, not open]}
        topics: {type: integer}
        weak_topics: {type: integer, description: All that are not sound.}
        at_risk_topics: {type: integer}
        drifted_topics: {type: integer}
        missing_topics: {type: integer, description: "Of those, the ones that the cluster no longer has."}
        deleted_topics: {type: integer}
        approvals: {type: integer}
        overrides: {type: integer}
        fresh_since: {$ref: "#/components/schemas/Time"}
        warnings: {$ref: "#/components/schemas/Warnings"}
        watcher: {type: string, description: The instance that watches the cluster.}
    ConsumersStatus:
      type: object
      description: Plain consumer groups. The figures are there once this instance has checked them.
      required: [checked, warnings]
      properties:
        checked: {enum: [here, "by the ledger's watcher", "off"]}
        groups: {type: integer}
        groups_at_risk: {type: integer}
        groups_overtaken: {type: integer}
        last_check_unix_ms: {type: integer}
        check_took_ms: {type: integer}
        warnings: {$ref: "#/components/schemas/Warnings"}
    QueuesStatus:
      type: object
      required: [queues, abandoned, workers, unfinished, warnings, notes]
      properties:
        queues: {type: integer}
        abandoned: {type: integer, description: 'Of those, the abandoned and the retired.'}
        workers: {type: integer}
        unfinished: {type: integer}
        lane_suffix: {type: string}
        warnings: {$ref: "#/components/schemas/Warnings"}
        notes: {type: array, items: {type: string}, description: Worth knowing but no trouble.}

    TopicList:
      type: object
      required: [topics, warnings]
      properties:
        topics: {type: array, items: {$ref: "#/components/schemas/Topic"}}
        total: {type: integer, description: How many there are without the limit.}
        fresh_since: {$ref: "#/components/schemas/Time"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Topic:
      type: object
      required: [name, protection, summary, concerns, partitions, replicas, drifted]
      properties:
        name: {type: string}
        id: {type: string}
        protection: {enum: [sound, weak, below-floor, at-risk]}
        summary: {type: string}
        concerns: {$ref: "#/components/schemas/Names"}
        partitions: {type: integer}
        replicas: {type: integer, description: The fewest of any partition.}
        records: {type: integer, description: By the recorded offsets.}
        drifted: {type: boolean}
        held: {type: boolean, description: Whether the recovery gate holds this topic by name.}
        deleted: {$ref: "#/components/schemas/Time"}
    DriftList:
      type: object
      required: [drift, warnings]
      properties:
        drift: {type: array, items: {$ref: "#/components/schemas/Drift"}}
        fresh_since: {$ref: "#/components/schemas/Time"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Drift:
      type: object
      required: [kind, action, text]
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        resource: {type: string}
        action: {$ref: "#/components/schemas/Action"}
        key: {type: string}
        old: {type: string}
        new: {type: string}
        text: {type: string}
        detail: {type: string}
        rule: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    DriftChoice:
      type: object
      required: [reason]
      properties:
        topics: {$ref: "#/components/schemas/Names"}
        cluster: {type: boolean, description: Accept another cluster id.}
        all: {type: boolean, description: All drift. It takes no topics.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    AcceptedDrift:
      type: object
      required: [accepted]
      properties:
        accepted: {type: array, items: {$ref: "#/components/schemas/AuditLine"}}
    Export:
      type: object
      required: [ledger, warnings]
      properties:
        ledger: {$ref: "#/components/schemas/Ledger"}
        fresh_since: {$ref: "#/components/schemas/Time"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Ledger:
      type: object
      required: [format, topics]
      properties:
        format: {type: integer}
        cluster_id: {type: string}
        topics: {type: array, items: {$ref: "#/components/schemas/Record"}}
    Record:
      type: object
      required: [name, partitions, replicas]
      properties:
        name: {type: string}
        id: {type: string}
        gone: {type: boolean}
        internal: {type: boolean}
        partitions: {type: integer}
        replicas: {type: integer}
        config: {$ref: "#/components/schemas/Settings"}
        inherited: {$ref: "#/components/schemas/Settings"}
    Import:
      type: object
      required: [ledger]
      properties:
        ledger: {$ref: "#/components/schemas/Ledger"}
        dry_run: {type: boolean}
        prune: {type: boolean, description: Also forget the deleted topics that are not listed.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Imported:
      type: object
      required: [dry_run, added, changed, dropped, unchanged]
      properties:
        dry_run: {type: boolean}
        added: {$ref: "#/components/schemas/Names"}
        changed: {$ref: "#/components/schemas/Names"}
        dropped: {$ref: "#/components/schemas/Names"}
        unchanged: {type: integer}
        cluster_id: {type: string, description: If it changed.}
    AuditPage:
      type: object
      required: [lines, more, seq, warnings]
      properties:
        lines: {type: array, items: {$ref: "#/components/schemas/AuditLine"}}
        more: {type: boolean, description: Whether older lines match too.}
        seq: {type: integer, description: Of the newest line of the log.}
        warnings: {$ref: "#/components/schemas/Warnings"}
    AuditLine:
      type: object
      description: It has those members that apply. docs/ledger.md lists the verdicts.
      required: [verdict]
      properties:
        seq: {type: integer}
        time: {$ref: "#/components/schemas/Time"}
        last_time: {$ref: "#/components/schemas/Time"}
        count: {type: integer}
        verdict: {type: string}
        principal: {type: string}
        client: {type: string}
        address: {type: string}
        operator: {$ref: "#/components/schemas/Operator"}
        reason: {$ref: "#/components/schemas/Reason"}
        kind: {$ref: "#/components/schemas/Kind"}
        resource: {type: string}
        partition: {type: integer}
        action: {type: string}
        key: {type: string}
        old: {type: string}
        new: {type: string}
        text: {type: string}
        detail: {type: string}
        rule: {type: string}
        api: {type: string}
        result: {enum: [done, failed, partial, unknown, validated]}
        id: {type: string, description: Of the refusal.}
        command: {type: string, description: What would let it through.}
        permit: {type: string}
        to: {type: string}
        match: {type: string}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
        expires: {$ref: "#/components/schemas/Time"}
        expires_ms: {type: integer}
        instance: {type: string, description: That wrote the line.}
        claimed: {type: string, description: The name that the caller gave for itself.}
        emergency: {type: boolean}
        requested_ttl_ms: {type: integer}
        policy: {type: string, description: The new policy's digest.}
    AuditSummary:
      type: object
      required: [summary, warnings]
      properties:
        summary: {type: array, items: {$ref: "#/components/schemas/AuditCount"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    AuditCount:
      type: object
      required: [principal, verdict, action, count, clients, resources]
      properties:
        principal: {type: string}
        verdict: {type: string}
        action: {type: string}
        count: {type: integer}
        last_time: {$ref: "#/components/schemas/Time"}
        clients: {$ref: "#/components/schemas/Names"}
        resources: {$ref: "#/components/schemas/Names"}

    PermitList:
      type: object
      required: [approvals, overrides, requests, warnings]
      properties:
        requests: {type: array, items: {$ref: "#/components/schemas/Permit"}, description: They wait for a second name.}
        approvals: {type: array, items: {$ref: "#/components/schemas/Permit"}}
        overrides: {type: array, items: {$ref: "#/components/schemas/Permit"}}
        fresh_since: {$ref: "#/components/schemas/Time"}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Permit:
      type: object
      description: An override has match and actions. An approval has action and kind.
      required: [permit, reason, operator, expires, expires_ms]
      properties:
        permit: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
        address: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        expires_ms: {type: integer, description: Unix time.}
        id: {type: string, description: Of the refusal.}
        action: {$ref: "#/components/schemas/Action"}
        kind: {$ref: "#/components/schemas/Kind"}
        resource: {type: string}
        to: {type: string}
        text: {type: string}
        emergency: {type: boolean, description: One name granted it where two are needed.}
        requested_ttl_ms: {type: integer, description: "Only while it waits for a second name, and covers nothing."}
        spent_partitions: {type: array, items: {type: integer}}
        match: {type: string}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
        instance: {type: string, description: That granted the override.}
        binds: {enum: [fleet, instance], description: "Of an override: instance, until it is in the store."}
    ApprovalRequest:
      type: object
      description: Either id, or permit, or action with kind and resource.
      required: [reason]
      properties:
        permit: {type: string, minLength: 1, description: Of an approval or override that waits for a second name.}
        id: {type: string, minLength: 1, description: Of the refusal.}
        action: {$ref: "#/components/schemas/Action"}
        kind: {$ref: "#/components/schemas/Kind"}
        resource: {type: string}
        to: {type: string, description: "KEY=VALUE: only this new value."}
        ttl_ms: {type: integer, minimum: 1, description: By default 10 minutes; at most 7 days.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    OverrideRequest:
      type: object
      required: [match, actions, reason]
      properties:
        match: {type: string, description: A pattern.}
        actions: {type: array, items: {$ref: "#/components/schemas/Action"}}
        emergency: {type: boolean, description: "Where policy.approvers is 2, takes effect with one name."}
        ttl_ms: {type: integer, minimum: 1, description: By default 30 minutes; at most a day.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Revocation:
      type: object
      required: [permit]
      properties:
        permit: {type: string}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Revoked:
      type: object
      required: [permit, revoked]
      properties:
        permit: {type: string}
        revoked: {enum: [approval, override]}
        warnings: {$ref: "#/components/schemas/Warnings"}
        instance: {type: string}
        binds: {enum: [fleet, instance], description: Who knows of the revocation.}

    Fleet:
      type: object
      description: Only showFleet gives groups.
      required: [instance, owns_queues, instances, warnings]
      properties:
        instance: {type: string, description: The one that answers.}
        owns_queues: {type: boolean}
        instances: {type: array, items: {$ref: "#/components/schemas/Instance"}}
        groups: {type: array, items: {$ref: "#/components/schemas/OwnedGroup"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Instance:
      type: object
      required: [id, address, state, groups, queues, workers]
      properties:
        id: {type: string}
        address: {type: string, description: Of its peer port.}
        state: {enum: [up, stopping]}
        groups: {type: integer}
        queues: {type: integer}
        workers: {type: integer}
    OwnedGroup:
      type: object
      required: [group, owner]
      properties:
        group: {type: string}
        owner: {type: [string, "null"]}
    QueueList:
      type: object
      required: [queues]
      properties:
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    Queue:
      type: object
      description: Only showQueue gives partitions and holders.
      required: [group, topic, state, workers, ready, in_flight, retrying, delayed, blocked,
                 dead_letters, dead_letters_unwritten, at_risk, oldest_age_ms, memory_bytes, totals,
                 warnings]
      properties:
        group: {type: string}
        topic: {type: string}
        state: {enum: [up, paused, down, abandoned, retired]}
        note: {type: string, description: What it skipped when it began and how to replay that.}
        workers: {type: integer}
        ready: {type: integer, description: Records that wait for a worker.}
        in_flight: {type: integer}
        retrying: {type: integer}
        delayed: {type: integer}
        blocked: {type: integer, description: Behind another record of their key.}
        dead_letters: {type: integer}
        dead_letters_unwritten: {type: integer}
        failed_in_a_row: {type: integer, description: About how many deliveries have failed since the last accept.}
        behind_transaction: {type: integer, description: Unreadable until an open transaction ends.}
        at_risk: {type: integer, description: Soon deleted by retention.}
        oldest_age_ms: {type: integer}
        memory_bytes: {type: integer}
        totals: {$ref: "#/components/schemas/QueueTotals"}
        warnings: {$ref: "#/components/schemas/Warnings"}
        partitions: {type: array, items: {$ref: "#/components/schemas/QueuePartition"}}
        holders: {type: array, items: {$ref: "#/components/schemas/Holder"}}
        owner: {type: [string, "null"], description: The instance; null with the embedded store.}
    QueueTotals:
      type: object
      description: Counts over the queue's life.
      required: [accepted, dead_lettered, redriven, gone, expired, filtered, duplicates, deliveries,
                 failures, malformed_headers, ids_evicted, rewinds, skipped, reopened]
      properties:
        accepted: {type: integer}
        dead_lettered: {type: integer}
        redriven: {type: integer}
        gone: {type: integer}
        expired: {type: integer}
        filtered: {type: integer}
        duplicates: {type: integer}
        deliveries: {type: integer}
        failures: {type: integer}
        malformed_headers: {type: integer}
        ids_evicted: {type: integer}
        rewinds: {type: integer}
        skipped: {type: integer}
        reopened: {type: integer}
        discarded: {type: integer}
    QueuePartition:
      type: object
      required: [partition, floor, cursor, end]
      properties:
        partition: {type: integer}
        floor: {type: integer, description: The lowest unfinished offset.}
        cursor: {type: integer, description: The next offset to read.}
        end: {type: integer}
    Holder:
      type: object
      required: [name, holds, oldest]
      properties:
        name: {type: string}
        holds: {type: integer}
        oldest: {type: array, items: {$ref: "#/components/schemas/Origin"}}
    Origin:
      type: object
      required: [partition, offset, deliveries]
      properties:
        partition: {type: integer}
        offset: {type: integer}
        deliveries: {type: integer}
    QueueName:
      type: object
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string, description: Needed if the group has several.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    RedriveRequest:
      type: object
      description: A letter must match each member that is given.
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string}
        offset: {type: integer, minimum: 0, description: "Of one letter, as the list gives it."}
        key: {type: string}
        id: {type: string, minLength: 1, description: The header holdfast-id.}
        cause: {type: string, description: "As in the header holdfast-cause, such as rejected."}
        limit: {type: integer, minimum: 1, description: The oldest go first.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    DiscardRequest:
      type: object
      description: Either all, or members that a letter must match.
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string}
        offset: {type: integer, minimum: 0, description: "Of one letter, as the list gives it."}
        key: {type: string}
        id: {type: string, minLength: 1, description: The header holdfast-id.}
        cause: {type: string, description: "As in the header holdfast-cause, such as rejected."}
        limit: {type: integer, minimum: 1, description: The oldest go first.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
        all: {type: boolean}
    FindRequest:
      type: object
      description: At least one of key, id, offset and state.
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string}
        key: {type: string}
        id: {type: string, minLength: 1, description: The header holdfast-id.}
        offset: {type: integer, minimum: 0, description: In the queue's topic.}
        partition: {type: integer, minimum: 0}
        state: {$ref: "#/components/schemas/RecordState"}
        time_ms: {type: integer, minimum: 0, description: "Unix time to look from, in place of the first unfinished record."}
        limit: {type: integer, minimum: 1, maximum: 10000, default: 100}
        whole: {type: boolean, description: "With headers, and with keys and values uncut."}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    RecordState:
      enum:
        [unread, ready, held, in-transaction, retrying, delayed, blocked, dead-lettering, dead-lettered, finished]
    FoundRecords:
      type: object
      required: [records]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/QueueRecord"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    SettingsChange:
      type: object
      required: [group, settings]
      properties:
        group: {type: string}
        topic: {type: string, description: "Without it, for all of the group's queues."}
        settings:
          type: object
          description: Values as in the configuration. Null removes a stored one.
          additionalProperties: {type: [string, "null"]}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    QueueSettings:
      type: object
      required: [group, topic, settings, warnings]
      properties:
        group: {type: string}
        topic: {type: [string, "null"]}
        settings: {type: array, items: {$ref: "#/components/schemas/QueueSetting"}}
        warnings: {$ref: "#/components/schemas/Warnings"}
    QueueSetting:
      type: object
      required: [name, value, source]
      properties:
        name: {type: string}
        value: {type: string, description: Empty if it is not set.}
        source: {enum: [default, queue_defaults, queues, group, topic], description: The last two are stored.}
        operator: {type: string}
        time: {$ref: "#/components/schemas/Time"}
    QueueChange:
      type: object
      required: [group, topic, count]
      properties:
        group: {type: string}
        topic: {type: string}
        count: {type: integer, description: "At most this many records are replayed, redriven, discarded, repeated after an eject, or dropped."}
        warnings: {$ref: "#/components/schemas/Warnings"}
    ReplayRequest:
      type: object
      description: Either time_ms or offset.
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string}
        partition: {type: integer, minimum: 0, description: "By default, all."}
        time_ms: {type: integer, minimum: 0, description: Unix time.}
        offset: {type: integer, minimum: 0}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    DeadLetterRequest:
      type: object
      required: [group]
      properties:
        group: {type: string}
        topic: {type: string}
        offset: {type: integer, minimum: 0, description: The next of an earlier answer.}
        key: {type: string}
        id: {type: string, minLength: 1, description: The header holdfast-id.}
        cause: {type: string, description: "As in the header holdfast-cause, such as rejected."}
        whole: {type: boolean, description: "With headers, and with keys and values uncut."}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
        limit: {type: integer, minimum: 1, maximum: 10000, default: 100}
    DeadLetterList:
      type: object
      required: [dead_letters]
      properties:
        dead_letters: {type: array, items: {$ref: "#/components/schemas/QueueRecord"}}
        next: {type: integer, description: Absent at the end.}
        warnings: {$ref: "#/components/schemas/Warnings"}
    QueueRecord:
      type: object
      description: |
        It has those members that are known. Key and value are cut at 200 bytes, with U+FFFD for bytes that
        are not text. With `whole` they are uncut, and one that is not text comes in base64 instead.
      required: [state]
      properties:
        state: {$ref: "#/components/schemas/RecordState"}
        why: {type: string}
        origin: {$ref: "#/components/schemas/Origin"}
        offset: {type: integer, description: In the dead-letter topic.}
        written_unix_ms: {type: integer}
        due_unix_ms: {type: integer}
        worker: {type: string}
        cause: {type: string}
        error: {type: string, description: What a worker sent with its last failure.}
        key: {type: [string, "null"]}
        key_base64: {type: string}
        value: {type: [string, "null"]}
        value_base64: {type: string}
        value_bytes: {type: integer}
        is_cut: {type: boolean}
        headers: {type: array, items: {$ref: "#/components/schemas/RecordHeader"}}
    RecordHeader:
      type: object
      required: [name]
      properties:
        name: {type: string}
        value: {type: [string, "null"]}
        value_base64: {type: string}

    CheckRequest:
      type: object
      properties:
        against: {type: string, description: "HOST:PORT of another cluster."}
    Check:
      type: object
      required: [passed, failed, stage, verdicts]
      properties:
        passed: {type: boolean}
        is_standby: {type: boolean, description: "The cluster has another id, and was judged as a copy."}
        failed: {type: integer}
        next: {type: string, description: "What to do, if adopting has accepted every problem."}
        stage: {$ref: "#/components/schemas/Stage"}
        verdicts: {type: array, items: {$ref: "#/components/schemas/Verdict"}}
    Verdict:
      type: object
      required: [kind, name, verdict, lost_records, problems]
      properties:
        kind: {enum: [cluster, topic, group, queue]}
        name: {type: string}
        verdict: {enum: [pass, unchecked, unready, wrong, lost]}
        lost_records: {type: integer}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        accepted: {type: boolean, description: Whether an adoption has accepted its problems.}
        note: {type: string, description: "On a standby: a topic's lag, or where a group goes on from."}
        repeated_records: {type: integer, description: "On a standby: at most."}
        newest_unix_ms: {type: integer, description: The time of the last record of a copy that could not be compared.}
    Problem:
      type: object
      required: [code, text, next]
      properties:
        code: {type: string}
        text: {type: string}
        next: {type: string}
    HoldRequest:
      type: object
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    OpenRequest:
      type: object
      required: [stage]
      properties:
        stage: {enum: [consumers, producers, all]}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    GateChange:
      type: object
      required: [stage]
      properties:
        stage: {$ref: "#/components/schemas/Stage"}
        undecided: {$ref: "#/components/schemas/Names"}
        warning: {type: string, description: Why the other instances have not been told.}
        next: {type: string}
    DecisionRequest:
      type: object
      required: [group, decision, reason]
      properties:
        group: {type: string, description: A pattern.}
        decision: {enum: [resume, replay, skip]}
        time_ms: {type: integer, minimum: 0, description: Unix time to replay from.}
        topics: {$ref: "#/components/schemas/Names"}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Decision:
      type: object
      required: [decision, groups]
      properties:
        decision: {enum: [resume, replay, skip]}
        groups: {type: array, items: {$ref: "#/components/schemas/DecidedGroup"}}
        warning: {type: string, description: Why the other instances have not been told.}
    DecidedGroup:
      type: object
      required: [group, moved]
      properties:
        group: {type: string}
        moved: {type: integer, description: Offsets that were changed.}
        unset: {type: integer, description: Partitions in which it is left without an offset.}
        error: {type: string}
    AdoptionRequest:
      type: object
      required: [reason]
      properties:
        drop_missing: {type: boolean}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Adoption:
      type: object
      required: [verdicts, lost_records, stage, is_holding]
      properties:
        verdicts: {type: array, items: {$ref: "#/components/schemas/Verdict"}}
        lost_records: {type: integer}
        stage: {$ref: "#/components/schemas/Stage"}
        is_holding: {type: boolean}
        warning: {type: string, description: Why the other instances have not been told.}
    FailoverRequest:
      type: object
      required: [to]
      properties:
        to: {type: string, description: "HOST:PORT of a broker of the standby."}
        dry_run: {type: boolean, description: Only a dry run needs no reason.}
        force: {type: boolean}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Failover:
      type: object
      required: [moved, stage, cluster_id, lost_records, is_loss_exact, repeated_records, verdicts]
      properties:
        moved: {type: boolean}
        stage: {$ref: "#/components/schemas/Stage"}
        cluster_id: {type: string, description: The standby's.}
        lost_records: {type: integer}
        is_loss_exact: {type: boolean}
        repeated_records: {type: integer, description: "At most, over all groups and queues."}
        verdicts: {type: array, items: {$ref: "#/components/schemas/Verdict"}}
        obstacle: {type: string, description: "The worst problem that stops a failover, unless it is forced."}
        warning: {type: string, description: What is left undone.}
    RestoreRequest:
      type: object
      properties:
        dry_run: {type: boolean}
        topics: {type: object, description: Only the topics that are its keys.}
        reason: {$ref: "#/components/schemas/Reason"}
        operator: {$ref: "#/components/schemas/Operator"}
    Restored:
      type: object
      required: [topics]
      properties:
        topics: {type: array, items: {$ref: "#/components/schemas/RestoredTopic"}}
    RestoredTopic:
      type: object
      required: [name, result, partitions, replicas, config]
      properties:
        name: {type: string}
        result: {enum: [created, missing, exists, differs, failed]}
        partitions: {type: integer}
        replicas: {type: integer}
        config: {$ref: "#/components/schemas/Settings"}
        error: {type: string}
