# For the Collector's contrib build 0.165, and ClickHouse 26.2 or later:
#   otelcol-contrib --feature-gates=service.profilesSupport --config collector.yaml

receivers:
  otlp:
    protocols:
      http:
        # Give the address that the agents reach, and `tls` beyond a network that you trust.
        endpoint: ${env:OTLP_ADDRESS:-127.0.0.1:4318}

exporters:
  clickhouse:
    endpoint: ${env:CLICKHOUSE_URL:-tcp://127.0.0.1:9000}
    username: ${env:CLICKHOUSE_USER:-default}
    password: ${env:CLICKHOUSE_PASSWORD:-}
    database: otel
    ttl: 744h
    # The agents' stores are the queue. So they hear of success only once ClickHouse has the rows.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false
    timeout: 20s

service:
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [clickhouse]
