# Every value of the chart, none at its default. The servers' ports are closed.
image: {repository: registry.invalid/sframe, tag: "1.0", pullPolicy: Always, pullSecrets: [{name: pull}]}
frequency: 499
interval: 1s
memoryLimit: 200M
labels: {cluster: "eu: 1", shard: 7}
podLabels: [example.com/tier]
extraArgs: [--pod-label=app]
store: {hostPath: /srv/profiles, age: 1d, size: 100M}
http: {address: 127.0.0.1, port: 7000, tokenSecret: given}
pyroscope: {url: "https://127.0.0.1:4040", tenant: team, user: 12345, secret: given, caKey: ca.crt, passwordKey: password}
parca: {url: "https://127.0.0.1:7070", secret: given, caKey: ca.crt}
offCpu: true
goLabels: [tenant]
otlp: {url: "https://127.0.0.1:4318", tenant: team, secret: given, caKey: ca.crt, tokenKey: token}
seccompProfile: {type: Localhost, localhostProfile: sframe.json}
appArmorProfile: {type: Localhost, localhostProfile: sframe}
seLinuxOptions: {type: sframe_t}
resources: {limits: {memory: 250Mi}}
nodeSelector: {pool: a}
tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [b]}]}]
priorityClassName: system-node-critical
podAnnotations: {example.com/owner: team}
