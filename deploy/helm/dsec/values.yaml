# docs/operations.md has an example, and says what a node's pod needs.

image:
  # Both are required. Build the image with deploy/Containerfile.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# What gateways and nodes know each other by: `openssl rand -hex 32`.
secret: ""
# The first API key: `echo dsec_$(openssl rand -hex 32)`.
adminKey: ""
# In place of those two, a Secret with the keys `secret` and `admin-key`.
existingSecret: ""

# A Secret with tls.crt and tls.key. Without it clients speak plain HTTP to the gateways.
tlsSecret: ""

# A Secret with the key `token`, which Prometheus sends for /metrics on the port `api` of every pod.
# Without it each pod makes its own.
metricsSecret: ""

etcd:
  # Required. The chart runs no etcd. Do not name Kubernetes' own.
  urls: []
  prefix: /dsec
  # A Secret with ca.crt, and the client's tls.crt and tls.key.
  tlsSecret: ""

store:
  # Required: s3://BUCKET/PREFIX, or a folder beneath /shared.
  location: ""
  # What every node mounts at /shared, such as {persistentVolumeClaim: {claimName: images}}.
  volume: {}
  s3Endpoint: ""
  s3Region: ""
  # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  credentialsSecret: ""

# Tables of docs/settings.md for both roles, such as {sandbox: {memory_mb: 2048}}.
settings: {}

gateway:
  replicas: 2
  service:
    type: ClusterIP
    port: 7437
    annotations: {}
  resources:
    requests: {cpu: "1", memory: 512Mi}
  nodeSelector: {}
  tolerations: []

node:
  # On the host. It holds the node's name, its cache and its sandboxes' disks.
  dataDir: /var/lib/dsec
  # For a create's node_labels.
  labels: {}
  # Sandboxes count as this pod's, so request what the host can spare. With a limit on memory, set
  # settings.memory.limit_mb below it: a container that reaches its limit is killed whole.
  resources: {}
  # The pod is privileged, and takes the host for its own. Label the hosts that are meant for it.
  nodeSelector:
    dsec: node
  tolerations: []
  priorityClassName: ""
  # Replacing a node's pod ends its sandboxes, so an upgrade waits until you delete each.
  updateStrategy:
    type: OnDelete
