title: Bitwarden
logs: An organization's event log
setup:
  - As an owner, open the Admin Console > Settings > Organization info > View API key.
  - Copy the client_id, which starts with "organization.", and the client_secret.
notes:
  - For the EU, set `url` to https://api.bitwarden.eu and `oauth2.token_url` to https://identity.bitwarden.eu/connect/token.
  - For your own server, set them to https://HOST/api/public/events and https://HOST/identity/connect/token. It gives only 50 events of one instant; more raise `gap`.
example: |
  with: {client_id: "${BITWARDEN_CLIENT_ID}", client_secret: "${BITWARDEN_CLIENT_SECRET}"}
with:
  client_id: the organization's client ID
  client_secret: its client secret
secret: [client_secret]

source:
  url: https://api.bitwarden.com
  path: /public/events
  account: "{{client_id}}"
  oauth2:
    token_url: https://identity.bitwarden.com/connect/token
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    scope: api.organization
  pace: 400/1m
  # Clients upload their events once a minute, and much later if they were offline.
  sweep_after: [5m, 1h, 6h, 2d, 6d]
  items_field: data
  empty_page_has: object
  timestamp_field: date
  # A wrong password, and a wrong second factor.
  common:
    user_id: actingUserId
    source_ip: ipAddress
    action: type
    outcome: [{field: type, success: 1000, failure: [1005, 1006]}]
  order: newest_first
  watermark: {type: timestamp, param: start, until_param: end, format: "%Y-%m-%dT%H:%M:%S%.3fZ", max_span: 366d}
  paging: {type: token, from: continuationToken, param: continuationToken, never_overlaps: true, loses_ties: true}
