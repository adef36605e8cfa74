title: JumpCloud
logs: Directory Insights events of all services
setup:
  - In the Admin Portal, as an administrator who may read, open your initials > My API Key, and generate one.
  - Or create a service account under Settings, and copy its client's ID and secret, and the organization's ID.
notes:
  - For the EU, set `url` to https://api.eu.jumpcloud.com.
example: |
  token: ${JUMPCLOUD_API_KEY}
with:
  org_id: the organization's ID, for a provider's key or a service account
  client_id: for a service account, in place of `token`, the client's ID
  client_secret: its secret
secret: [client_secret]

source:
  url: https://api.jumpcloud.com
  path: /insights/directory/v1/events
  method: POST
  body: {service: [all], limit: 1000, sort: ASC}
  token_header: x-api-key
  errors: [{status: 429, means: throttled, wait: 2s}]
  retention: 90d
  sweep_after: [15m, 1h, 6h, 2d]
  id_field: id
  timestamp_field: timestamp
  common:
    user_id: initiated_by.id
    user_name: [initiated_by.email, initiated_by.username, username]
    source_ip: client_ip
    action: event_type
    outcome: [{field: success, success: "true", failure: "false"}]
  order: oldest_first
  watermark: {type: timestamp, param: start_time, until_param: end_time, format: rfc3339_seconds, within_retention: true}
  paging:
    type: token
    header: X-Search_after
    param: search_after
    token_as: json
    # The header comes with the last page too.
    ends_when_empty: true
    # Software events have no id.
    never_overlaps: true

choices:
  - - needs: token
    - when: [client_id, client_secret]
      source:
        account: "{{org_id}}"
        headers: {x-org-id: "{{org_id}}"}
        oauth2:
          token_url: https://admin-oauth.id.jumpcloud.com/oauth2/token
          client_id: "{{client_id}}"
          client_secret: "{{client_secret}}"
          scope: api
          basic_auth: true
  - - {}
    - {when: [org_id], source: {account: "{{org_id}}", headers: {x-org-id: "{{org_id}}"}}}
