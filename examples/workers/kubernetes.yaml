# What `relay run --on kubernetes` needs of a cluster. docs/reference/workers.md has the settings that go with it.
#
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: Namespace
metadata: { name: relay }
---
# For whoever runs relay, not for the pods: `kubectl create token relay -n relay` gives its login.
apiVersion: v1
kind: ServiceAccount
metadata: { name: relay, namespace: relay }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: relay, namespace: relay }
rules:
  - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/attach], verbs: [create, get] }
  - { apiGroups: [""], resources: [pods/log], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: relay, namespace: relay }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: relay }
subjects:
  - { kind: ServiceAccount, name: relay, namespace: relay }
---
# Each key becomes a variable of the agents. Add yours without writing them here:
#
#   kubectl create secret generic relay-logins -n relay --from-env-file logins.env \
#     --dry-run=client -o yaml | kubectl apply -f -
apiVersion: v1
kind: Secret
metadata: { name: relay-logins, namespace: relay }
---
# Optional: a home folder that keeps logins, sessions and relay's cache of files from one pod to the next.
# Pods on several nodes can share it only if it is ReadWriteMany.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: relay-home, namespace: relay }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 10Gi } }
