# All that mnme's Kubernetes guard needs. See docs/guards/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: mnme
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mnme
  namespace: mnme
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mnme-guard
rules:
  # To cordon, to read health, and to find a node whose name has another domain than the inventory's.
  - apiGroups: ['']
    resources: [nodes]
    verbs: [get, list, patch]
  # To see who is still on a node.
  - apiGroups: ['']
    resources: [pods]
    verbs: [list]
  # Only for evictAtOnce and onGraceExpiry: evict.
  - apiGroups: ['']
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mnme-guard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mnme-guard
subjects:
  - kind: ServiceAccount
    name: mnme
    namespace: mnme
