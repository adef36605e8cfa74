title: Zendesk
logs: An account's audit log
setup:
  - On an Enterprise plan, as an administrator, open Admin Center > Apps and integrations > APIs > OAuth clients.
  - Add a confidential client, and copy its identifier and secret.
notes:
  - An API token works until Zendesk retires it on 2027-04-30. Write EMAIL/token as `username`, and the token as `password`.
example: |
  url: https://example.zendesk.com
  with: {client_id: "${ZENDESK_CLIENT_ID}", client_secret: "${ZENDESK_CLIENT_SECRET}"}
with:
  client_id: the OAuth client's identifier
  client_secret: its secret
secret: [client_secret]

source:
  path: /api/v2/audit_logs
  query: {sort: created_at, "page[size]": 100}
  pace: 700/1m
  # Events have been seen to surface up to half an hour late.
  sweep_after: [5m, 30m, 6h, 2d]
  items_field: audit_logs
  empty_page_has: meta
  id_field: id
  timestamp_field: created_at
  level: [{field: change_description, warn: ["*fail*", "*unsuccessful*"]}]
  common:
    user_id: actor_id
    source_ip: ip_address
    action: action
  order: oldest_first
  watermark: {type: timestamp, param: "filter[created_at][]", until_param: "filter[created_at][]", format: rfc3339_seconds}
  paging: {type: next_url, from: links.next, more_field: meta.has_more}

choices:
  - - needs: username
    - when: [client_id, client_secret]
      source:
        oauth2:
          token_url: "{{origin}}/oauth/tokens"
          client_id: "{{client_id}}"
          client_secret: "{{client_secret}}"
          scope: read
          json: true
