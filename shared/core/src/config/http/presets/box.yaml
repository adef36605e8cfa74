title: Box
logs: Enterprise events
setup:
  - In the Developer Console, create a Platform App that uses Server Authentication (Client Credentials Grant).
  - Give it App + Enterprise Access and the scope Manage enterprise properties.
  - Have an administrator authorize it, in the Admin Console under Integrations.
notes:
  - The stream cannot be asked from a time, so the first run reads all 14 days. Without an archive, what is too old for Loki goes to the quarantine.
example: |
  with: {enterprise_id: "${BOX_ENTERPRISE_ID}", client_id: "${BOX_CLIENT_ID}", client_secret: "${BOX_CLIENT_SECRET}"}
with:
  enterprise_id: the enterprise ID, in the app's general settings
  client_id: the app's client ID
  client_secret: its client secret
secret: [client_secret]

source:
  url: https://api.box.com
  path: /2.0/events
  account: "{{enterprise_id}}"
  query: {stream_type: admin_logs_streaming, limit: 500}
  oauth2:
    token_url: "{{origin}}/oauth2/token"
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    fields: {box_subject_type: enterprise, box_subject_id: "{{enterprise_id}}"}
  pace: 1000/1m
  retention: 14d
  items_field: entries
  empty_page_has: next_stream_position
  id_field: event_id
  timestamp_field: created_at
  level: [{field: event_type, warn: ["*FAILED*", SHIELD_ALERT, "*MALICIOUS*"]}]
  common:
    user_id: created_by.id
    user_name: created_by.login
    source_ip: ip_address
    action: event_type
    outcome: [{field: event_type, success: [LOGIN, ADMIN_LOGIN], failure: "*FAILED*"}]
  watermark: {type: opaque, from: next_stream_position, param: stream_position, start: 0}
  paging: {type: watermark, ends_when_empty: true}
