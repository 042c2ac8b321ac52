# In front of MirrorMaker 2's target cluster. Following a partition increase needs no rule, unless
# the topic is compacted. With this one, the mirror also follows that and a shorter retention.
policy:
  rules:
    - principal: mm2
      topics: "primary.*" # the source cluster's alias
      audit: [add-partitions, shrink-retention]
