# For the brokers' namespace: only holdfast's gateway, and the brokers themselves, may reach them.
# Change `app: kafka` to your brokers' labels. Other policies that select them can still let more in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-holdfast
spec:
  podSelector:
    matchLabels: {app: kafka}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: kafka}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: holdfast}
          podSelector:
            matchLabels: {app: holdfast}
      ports:
        - {port: 9092}
