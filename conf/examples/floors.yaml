# Different promises for different topics. The first rule that matches wins.
policy:
  recovery_time: 3d
  rules:
    # Three copies, two of which confirm each write, kept two weeks. A producer that asks for less
    # than acks=all is told so, and a partition that falls below the floor takes no writes.
    - topics: "payments.*"
      min_replicas: 3
      min_in_sync: 2
      min_retention: 14d
      refuse_writes_below_floor: true
      acks: reject
      refuse: [add-partitions]

    # Cheap to lose: producers keep their acks, and retention may be short.
    - topics: "metrics.*"
      acks: keep
      recovery_time: "off"
      audit: [shrink-retention, delete-records]

    # These consumers' positions are as hard to rebuild as their data.
    - groups: "settlement-*"
      refuse: [reset-offsets]
