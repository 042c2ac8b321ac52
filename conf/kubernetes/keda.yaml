# Scales the Deployment `mailers` with the backlog of its queue, past the number of partitions.
# Prometheus must scrape every instance of holdfast, as only a queue's owner reports it.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: mailers
spec:
  scaleTargetRef:
    name: mailers
  # List the group and its topic under `queues:`, so that it is measured before its first worker.
  minReplicaCount: 0
  maxReplicaCount: 200
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: >-
          max(holdfast_queue_ready_records{group="mailers",topic="orders"}) +
          max(holdfast_queue_in_flight_records{group="mailers",topic="orders"})
        threshold: "100" # records for each worker
        # While a queue changes owner there is no value, which must not pass for an empty queue.
        ignoreNullValues: "false"
