# Build the image from deploy/Containerfile, and push it to a registry of your own.
image:
  repository: ""  # Required
  tag: ""         # The chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: []

frequency: 19
interval: 15s
# Keep it below resources.limits.memory.
memoryLimit: 256M
# For every sample, as in `cluster: eu-1`.
labels: {}
# Keys of pod labels to copy to samples.
podLabels: []
# The same for the pprof labels of goroutines.
goLabels: []
offCpu: false
extraArgs: []

# Each node keeps its own profiles, which also carries pushes through outages and restarts.
store:
  hostPath: /var/lib/sframe
  age: 31d
  size: 1G

http:
  # "[::]" in an IPv6 cluster.
  address: 0.0.0.0
  port: 7071
  # A Secret whose key `token` is the bearer token. If empty, the chart makes one.
  tokenSecret: ""
  # A Secret of the type kubernetes.io/tls, to serve HTTPS with.
  tlsSecret: ""

# `secret` names a Secret, and the values that end in `Key` name its keys.
# Over http://, a token or a password needs `allowPlaintext`.
pyroscope:
  url: ""
  tenant: ""
  user: ""
  secret: ""
  caKey: ""
  certKey: ""
  keyKey: ""
  tokenKey: ""
  passwordKey: ""
  allowPlaintext: false
parca:
  url: ""
  tenant: ""
  user: ""
  secret: ""
  caKey: ""
  certKey: ""
  keyKey: ""
  tokenKey: ""
  passwordKey: ""
  allowPlaintext: false
otlp:
  url: ""
  tenant: ""
  user: ""
  secret: ""
  caKey: ""
  certKey: ""
  keyKey: ""
  tokenKey: ""
  passwordKey: ""
  allowPlaintext: false

# docs/privileges.md says what each is for. The agent gives SYS_ADMIN up as it starts, unless the
# node's kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
capabilities:
  - BPF
  - PERFMON
  - SYS_PTRACE
  - DAC_READ_SEARCH
  - CHECKPOINT_RESTORE
  - SYSLOG
  - IPC_LOCK
  - SYS_ADMIN
# Whether a runtime's default profile lets bpf and perf_event_open through depends on its version.
seccompProfile:
  type: Unconfined
# The default profile hides the files of processes that run under any other.
appArmorProfile:
  type: Unconfined
seLinuxOptions:
  type: spc_t

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  # No CPU limit: a throttled agent loses samples.
  limits:
    memory: 320Mi

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podAnnotations: {}
