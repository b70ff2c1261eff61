# An OpenTelemetry Collector that keeps profiles in ClickHouse 26.2 or later. Run it with:
#
#   otelcol-contrib --feature-gates=service.profilesSupport --config=collector.yaml
#
# The hottest functions of one service on one night are then:
#
#   SELECT FunctionNames[1] AS function, sum(arraySum(Values)) / 1e9 AS seconds
#   FROM otel.otel_profiles
#   WHERE ServiceName = 'postgresql' AND SampleType = 'cpu'
#     AND Timestamp BETWEEN '2027-01-31 02:00:00' AND '2027-01-31 02:10:00'
#   GROUP BY function ORDER BY seconds DESC LIMIT 20

extensions:
  bearertokenauth:
    filename: /etc/otelcol/token

receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:POD_IP}:4318
        tls:
          cert_file: /etc/otelcol/tls.crt
          key_file: /etc/otelcol/tls.key
        auth:
          authenticator: bearertokenauth

exporters:
  clickhouse:
    endpoint: tcp://clickhouse:9000
    username: otel
    password: ${env:CLICKHOUSE_PASSWORD}
    database: otel
    ttl: 336h
    # The Collector then answers only once the rows are stored. While ClickHouse is down it answers
    # 503, and the intervals wait in the agents' folders, where a restart does not lose them.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

service:
  extensions: [bearertokenauth]
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [clickhouse]
