# The store of gateway.yaml. Keep its disk apart from the brokers': the cluster is rebuilt from it.
# While it restarts, relaying goes on and queues wait. docs/store.md covers Sentinel.
apiVersion: v1
kind: Service
metadata:
  name: holdfast-redis
spec:
  selector: {app: holdfast-redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: holdfast-redis
spec:
  serviceName: holdfast-redis
  selector:
    matchLabels: {app: holdfast-redis}
  template:
    metadata:
      labels: {app: holdfast-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2
          # With these, an ack that was confirmed survives a crash.
          command: [redis-server, --appendonly, "yes", --appendfsync, always,
                    --maxmemory-policy, noeviction, --maxmemory, 1gb,
                    --dir, /data, --requirepass, $(PASSWORD)]
          env:
            - {name: PASSWORD, valueFrom: {secretKeyRef: {name: holdfast, key: redis-password}}}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
