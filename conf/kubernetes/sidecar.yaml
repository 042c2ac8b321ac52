# An application with holdfast beside it, for Kubernetes 1.29 or later. holdfast starts before the
# application and stops after it.
#
# As it stands, each pod guards its own traffic and forgets its ledger when it is deleted. To share
# one ledger and gate, and to use queues from several pods, give it the `store` and the
# `fleet.secret` of gateway.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast-sidecar
data:
  holdfast.yaml: |
    upstream:
      bootstrap: kafka:9092
      # A new pod cannot otherwise tell an empty cluster from the real one.
      # expect_cluster_id: 4L6g3nShT-eMCtK--X86sw
    limits: {frame: 16MiB, memory: 64MiB}
    log: {format: json}
    fleet: {own_queues: false}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      terminationGracePeriodSeconds: 80 # longer than the application's time and limits.drain_timeout
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: holdfast
          image: holdfast:0.2.0
          restartPolicy: Always
          env:
            - {name: HOLDFAST_CONFIG, value: /etc/holdfast/holdfast.yaml}
          # The admin port is on loopback, where the kubelet's HTTP probes do not reach.
          startupProbe:
            exec: {command: [holdfast, ready]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: holdfast-config, mountPath: /etc/holdfast, readOnly: true}
            # It holds the admin token, so the application must not mount it.
            - {name: holdfast-state, mountPath: /var/lib/holdfast}
      containers:
        - name: shop
          image: shop:1
          env:
            - {name: BOOTSTRAP_SERVERS, value: "127.0.0.1:17092"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: holdfast-config, configMap: {name: holdfast-sidecar}}
        - {name: holdfast-state, emptyDir: {}}
