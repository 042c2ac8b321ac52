# For the brokers' namespace: only holdfast's gateway, and the brokers themselves, may reach them.
# Change `app: kafka` to your brokers' labels.
#
# Policies add up, so this closes nothing that another policy opens. Strimzi makes one that opens
# every listener: there, use close-strimzi.tmpl in place of this file.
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
