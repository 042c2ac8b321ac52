# Three instances behind one Service, which share the Redis of redis.yaml. Clients use
# holdfast.holdfast.svc:9092. Apply both in the namespace holdfast, after making their secrets:
#
#   kubectl -n holdfast create secret generic holdfast \
#     --from-literal=admin-token=$(openssl rand -hex 32) \
#     --from-literal=fleet-secret=$(openssl rand -hex 32) \
#     --from-literal=redis-password=$(openssl rand -hex 32)
apiVersion: v1
kind: ConfigMap
metadata:
  name: holdfast
data:
  holdfast.yaml: |
    upstream:
      bootstrap: kafka.kafka.svc:9092
    listen: 0.0.0.0:9092
    advertise: holdfast.${POD_NAMESPACE}.svc
    admin: 0.0.0.0:17091
    admin_token_file: /run/secrets/holdfast/admin-token
    peer: 0.0.0.0:17090
    fleet:
      advertise: ${POD_IP}
      secret: ${file:/run/secrets/holdfast/fleet-secret}
    store:
      url: redis://holdfast-redis:6379
      password: ${file:/run/secrets/holdfast/redis-password}
    threads: 2
    log: {format: json}
---
apiVersion: v1
kind: Service
metadata:
  name: holdfast
spec:
  selector: {app: holdfast}
  ports: # one for each broker, at the listen port + 1 + its id
    - {name: bootstrap, port: 9092}
    - {name: broker-0, port: 9093}
    - {name: broker-1, port: 9094}
    - {name: broker-2, port: 9095}
    - {name: broker-3, port: 9096}
---
# For Prometheus and operators, who need the instances most when Kafka is down and none is ready.
apiVersion: v1
kind: Service
metadata:
  name: holdfast-admin
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: holdfast}
  ports:
    - {name: admin, port: 17091}
---
# Each instance keeps the gate's state on a disk of its own too, so that a lost Redis cannot open it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: holdfast
spec:
  replicas: 3
  serviceName: holdfast-admin
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: holdfast}
  template:
    metadata:
      labels: {app: holdfast}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 55 # longer than the sleep below and limits.drain_timeout
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: holdfast}
      containers:
        - name: holdfast
          image: holdfast:0.2.0
          env:
            - {name: HOLDFAST_CONFIG, value: /etc/holdfast/holdfast.yaml}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports:
            - {name: bootstrap, containerPort: 9092}
            - {name: peer, containerPort: 17090}
            - {name: admin, containerPort: 17091}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          lifecycle:
            preStop: # until the Service has stopped sending new connections
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi} # more than limits.memory and queue_limits.memory together
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/holdfast, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/holdfast, readOnly: true}
            - {name: state, mountPath: /var/lib/holdfast}
      volumes:
        - {name: config, configMap: {name: holdfast}}
        - {name: secrets, secret: {secretName: holdfast, defaultMode: 0440}}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: holdfast
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: holdfast}
