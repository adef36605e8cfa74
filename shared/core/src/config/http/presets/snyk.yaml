title: Snyk
logs: The audit log of an organization or a group
setup:
  - On an Enterprise plan, open Settings > Service accounts, and create one whose role may view audit logs.
  - Copy its API key, or its OAuth client's ID and secret. The organization's or group's ID is under Settings > General.
notes:
  - For another region, set `url` to https://api.us.snyk.io, https://api.eu.snyk.io or https://api.au.snyk.io.
  - "Snyk leaves out api.access events. A second source with `query: {events: api.access}` reads them."
example: |
  with: {org_id: "${SNYK_ORG_ID}"}
  token: ${SNYK_TOKEN}
with:
  org_id: the organization's ID
  group_id: in place of `org_id`, the group's ID
  client_id: for OAuth, in place of `token`, the client's ID
  client_secret: its secret
secret: [client_secret]

source:
  url: https://api.snyk.io
  path: /rest/orgs/{{org_id}}/audit_logs/search
  query: {version: "2024-10-15", size: 100, sort_order: ASC}
  token_scheme: token
  pace: 1620/1m
  retention: 90d
  items_field: data.items
  items_optional: true
  timestamp_field: created
  common:
    user_id: [user_id, userId]
    action: event
    outcome: [{field: event, failure: "*fail*"}]
  order: oldest_first
  watermark: {type: timestamp, param: from, until_param: to, format: rfc3339_seconds, within_retention: true}
  paging: {type: next_url, from: links.next, never_overlaps: true}

choices:
  - - {}
    - {when: [org_id]}
    - {when: [group_id], source: {path: "/rest/groups/{{group_id}}/audit_logs/search"}}
  - - needs: token
    - when: [client_id, client_secret]
      source:
        oauth2: {token_url: "{{origin}}/oauth2/token", client_id: "{{client_id}}", client_secret: "{{client_secret}}"}
