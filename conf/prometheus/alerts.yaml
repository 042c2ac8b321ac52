# Prometheus alerts for holdfast. Name this file under rule_files, or put its groups into a
# PrometheusRule. They assume no job name. docs/monitoring.md describes the metrics.
#
# critical: records are being lost or soon will be, or applications are shut out.
# warning: somebody should look today.  info: worth knowing, and no cause to wake anyone.
#
# What all of a job's instances see alike is taken by job, so that 500 sidecars raise one alert.

groups:
  - name: holdfast-relay
    rules:
      - alert: HoldfastDown
        expr: up == 0 and on (job, instance) last_over_time(holdfast_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "holdfast at {{ $labels.instance }} cannot be scraped."
          description: It is down, or Prometheus's token is no longer its admin token.

      - alert: HoldfastNotReady
        expr: holdfast_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Clients cannot connect to holdfast at {{ $labels.instance }}."
          description: holdfast status gives the cause.

      - alert: HoldfastClusterOutOfSight
        expr: holdfast_cluster_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} cannot reach or log in to the cluster."
          description: Guarded changes are refused, and queues wait. Run holdfast doctor.

      - alert: HoldfastLoginProviderDown
        expr: holdfast_login_provider_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} cannot renew its {{ $labels.login }} login."
          description: The last credential serves until it expires. holdfast status has the cause.

      - alert: HoldfastBrokerWithoutPort
        expr: holdfast_brokers_without_port > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Clients of {{ $labels.instance }} cannot reach {{ $value }} of the brokers."
          description: A broker's port is taken. holdfast status names it; set another under ports.

      - alert: HoldfastWritesLost
        expr: sum by (job) (increase(holdfast_unheard_failures_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Records with acks=0 were given up, and their producers were not told.
          description: The log names the topic and the error. Such producers should use acks=all.

      - alert: HoldfastLimitHit
        expr: sum by (job, instance, limit) (increase(holdfast_limit_hits_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} keeps hitting {{ $labels.limit }}."
          description: Raise the limit, or find the client that needs so much.

      - alert: HoldfastConnectionsNearLimit
        expr: |
          (holdfast_connections / holdfast_connections_limit > 0.9)
          or on (job, instance)
          (process_open_fds / process_max_fds > 0.9 and on (job, instance) holdfast_build_info)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} will soon turn connections away."
          description: Raise limits.connections or the limit on open files, or add an instance.

  - name: holdfast-data
    rules:
      - alert: HoldfastGateClosed
        expr: min by (job) (holdfast_gate_stage) < 3
        labels: {severity: critical}
        annotations:
          summary: The recovery gate holds applications.
          description: holdfast status says why, and gives the next command.

      - alert: HoldfastTopicHeld
        expr: max by (job) (holdfast_gate_held_topics) > 0
        labels: {severity: critical}
        annotations:
          summary: "The gate holds {{ $value }} topics that came back in another shape."
          description: holdfast status names them, and gives the next command.

      - alert: HoldfastClusterReplaced
        expr: max by (job) (holdfast_cluster_id_changed) == 1
        labels: {severity: critical}
        annotations:
          summary: The cluster is not the one that the ledger records.
          description: Run holdfast gate check.

      - alert: HoldfastTopicsAtRisk
        expr: max by (job) (holdfast_topics{protection="at-risk"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} topics lack a leader, or keep next to nothing."
          description: holdfast topics lists them first.

      - alert: HoldfastTopicsWeak
        expr: max by (job, protection) (holdfast_topics{protection=~"weak|below-floor"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} topics are {{ $labels.protection }}."
          description: holdfast topics says what each one lacks.

      - alert: HoldfastDrift
        expr: max by (job) (holdfast_drifted_topics) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} topics were weakened behind holdfast's back."
          description: See holdfast drift list. Undo the change, or accept it.

      - alert: HoldfastLedgerStale
        expr: time() - max by (job) (holdfast_ledger_fresh_timestamp_seconds) > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some topics have not been looked at for an hour, so drift would go unseen.
          description: holdfast status gives the cause.

      - alert: HoldfastPoliciesDiffer
        expr: max by (job) (holdfast_policy_differs) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Instances have different policies, so a verdict depends on which one a client reaches.
          description: holdfast status names the instance. Give all the same policy.

      - alert: HoldfastAuditTopicFailing
        expr: max by (job) (holdfast_audit_topic_failing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The audit log is not reaching its topic.
          description: holdfast status gives the cause.

      - alert: HoldfastChangeRefused
        expr: sum by (job, action) (increase(holdfast_guard_findings_total{verdict="refused"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A change was refused as {{ $labels.action }}."
          description: holdfast audit says who asked, and how to approve it.

      - alert: HoldfastWritesRefused
        expr: sum by (job) (increase(holdfast_guard_writes_total{verdict="refused"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy keeps refusing a producer's writes.
          description: holdfast audit --summary says whose.

      - alert: HoldfastOverrideInForce
        expr: max by (job) (holdfast_permits{kind="override"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: An override has been letting refused changes through for an hour.
          description: See holdfast permits, and revoke it if its emergency is over.

  - name: holdfast-store
    rules:
      - alert: HoldfastStoreDown
        expr: min by (job) (holdfast_store_up) == 0 or min by (job) (holdfast_ledger_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: holdfast cannot use its store, or the ledger in it.
          description: Records are still relayed. Queues wait, and guarded changes are refused.

      - alert: HoldfastStoreNotDurable
        expr: min by (job) (holdfast_store_durable) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis could lose acks that it has confirmed, and their records would come again.
          description: holdfast status names the setting of Redis to change.

      - alert: HoldfastStoreSlow
        expr: |
          histogram_quantile(0.9,
            sum by (job, le) (rate(holdfast_store_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One commit in ten takes {{ $value | humanizeDuration }} or more."
          description: Every ack waits for a commit. Look at the store's disk.

  - name: holdfast-fleet
    rules:
      - alert: HoldfastGroupsUnowned
        expr: max by (job) (holdfast_fleet_unowned_groups) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No instance serves the queues of {{ $value }} groups."
          description: Start one that may own queues. holdfast status lists those that run.

      - alert: HoldfastLeaseLapsing
        expr: increase(holdfast_fleet_lease_lapses_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} keeps losing its queues."
          description: It is being paused, or its way to Redis is bad. Each time, records come again.

      - alert: HoldfastPeersUnreachable
        expr: increase(holdfast_fleet_peer_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "holdfast at {{ $labels.instance }} cannot reach the owner of some queues."
          description: Its workers wait. holdfast status names the instance and the cause.

  - name: holdfast-consumers
    rules:
      - alert: HoldfastConsumerRecordsAtRisk
        expr: max by (job, group, topic) (holdfast_consumer_at_risk_records) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Retention will soon delete records that {{ $labels.group }} has not read."
          description: >-
            Add consumers, or lengthen the retention of {{ $labels.topic }}. Delete the group if it
            is no longer used.

      - alert: HoldfastConsumerOvertaken
        expr: max by (job, group, topic) (holdfast_consumer_overtaken_records) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Records left {{ $labels.topic }} before {{ $labels.group }} had read them."
          description: >-
            Move the group to the start of the log before its consumers return, or they may skip
            the rest too.

      # A group's own counter appears with its first skip, which increase() would not see.
      - alert: HoldfastConsumerRecordsSkipped
        expr: sum by (job) (increase(holdfast_consumer_resets_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A consumer group's offset was out of range, and it skipped records.
          description: holdfast audit --verdict group-skipped names the group and the offsets.

      - alert: HoldfastConsumersUnchecked
        expr: max by (job) (holdfast_consumer_check_incomplete) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some consumer groups could be overtaken by retention without a warning.
          description: holdfast status gives the cause.

  - name: holdfast-queues
    rules:
      - alert: HoldfastQueueDown
        expr: max by (job, group, topic) (holdfast_queue_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.group }} on {{ $labels.topic }} cannot be loaded."
          description: holdfast queue show gives the cause.

      - alert: HoldfastQueueRecordsAtRisk
        expr: max by (job, group, topic) (holdfast_queue_at_risk_records) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Retention will soon delete records that {{ $labels.group }} has not finished."
          description: "Add workers, or lengthen the retention of {{ $labels.topic }}."

      - alert: HoldfastQueueRecordsGone
        expr: sum by (job, group, topic) (increase(holdfast_queue_gone_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Records left {{ $labels.topic }} before {{ $labels.group }} had finished them."
          description: Retention, compaction or an operator deleted them. The log has the count.

      - alert: HoldfastQueueFailing
        expr: max by (job, group, topic) (holdfast_queue_probing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every record of {{ $labels.topic }} fails in {{ $labels.group }}."
          description: Mend what its workers need before max_outage ends. It then speeds up by itself.

      - alert: HoldfastQueueStalled
        expr: |
          max by (job, group, topic) (holdfast_queue_ready_records) > 0
          and sum by (job, group, topic) (increase(holdfast_queue_accepted_total[10m])) == 0
          and max by (job, group, topic) (holdfast_queue_paused) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} records of {{ $labels.topic }} wait, and {{ $labels.group }} accepts none."
          description: holdfast queue show says whether it has workers, and what they hold.

      - alert: HoldfastQueueDeadLetters
        expr: sum by (job, group, topic) (increase(holdfast_queue_dead_lettered_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} has given up on records of {{ $labels.topic }}."
          description: Look at them on the status page, and redrive them once the cause is mended.

      - alert: HoldfastQueueWarning
        expr: |
          max by (job, group, topic) (
            holdfast_queue_warnings and holdfast_queue_up == 1 unless holdfast_queue_probing == 1
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.group }} on {{ $labels.topic }} has a lasting warning."
          description: It is full, or cannot read, mirror or dead-letter. See holdfast queue show.
