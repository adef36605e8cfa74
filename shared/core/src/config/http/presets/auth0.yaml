title: Auth0
logs: A tenant's log events
setup:
  - In the dashboard, open Applications, and create a Machine to Machine application.
  - Authorize it for the Auth0 Management API, with the scope read:logs.
notes:
  - Logs are kept for 1 to 30 days, by plan. Set `retention` to yours; until then a pause of over a day raises `gap`.
example: |
  url: https://example.us.auth0.com
  with: {client_id: "${AUTH0_CLIENT_ID}", client_secret: "${AUTH0_CLIENT_SECRET}"}
with:
  client_id: the application's client ID
  client_secret: its client secret
secret: [client_secret]

source:
  path: /api/v2/logs
  query: {take: 100}
  oauth2:
    token_url: "{{origin}}/oauth/token"
    audience: "{{origin}}/api/v2/"
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    json: true
  pace: 2/1s
  retention: 30d
  short_lived: {retention: 1d}
  id_field: log_id
  timestamp_field: date
  # The codes of failures start with f.
  level: [{field: type, warn: ["f*", "limit_*", pwd_leak, "*_failed", "*_rejected"]}]
  common:
    user_id: user_id
    user_name: user_name
    source_ip: ip
    action: type
    outcome:
      - field: type
        success: ["s*", "*_succeed"]
        challenge: [gd_start_auth, "gd_send_*", mfar]
        failure: ["f*", "limit_*", pwd_leak, "*_failed", "*_failure", "*_rejected"]
  watermark:
    type: opaque
    start_param: from
    # A log's id holds the time at which it was stored. This one comes before all of that second.
    format: "900%Y%m%d%H%M%S000000000000000000000000000000000000000"
    within_retention: true
    restart_before: 1h
  paging: {type: link_header, ends_when_empty: true}
