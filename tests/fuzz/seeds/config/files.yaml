state: state
loki:
  url: https://loki.example.com
  username: "123456"
  password: pw-value
  max_line_bytes: 262144
  structured_metadata: true
  labels: {environment: prod}
orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: abc
    client_secret: def
sources:
  elf:
    type: eventlogfile
    every: 15m
    interval: Hourly
    event_types: ["*"]
    exclude: [Login]
    skip_after_failures: 36
