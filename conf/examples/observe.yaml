# The first step in front of a cluster that is in use. Nothing is changed or refused, and
# `holdfast audit --summary` shows what would have been. Topics that are ready enforce already.
policy:
  mode: observe
  rules:
    - {topics: "payments.*", mode: enforce}
