title: Cloudflare
logs: An account's audit log, version 2
setup:
  - In the dashboard, open Manage Account > Account API Tokens, and create a token with Account Settings Read.
  - The account's ID is on its overview page.
example: |
  with: {account_id: 023e105f4ecef8ad9ca31a8372d0c353}
  token: ${CLOUDFLARE_TOKEN}
with:
  account_id: the account's ID, in place of a whole `url`
main: audit_logs
streams: {audit_logs: {}}

source:
  query: {direction: asc, limit: 100}
  pace: 1200/5m
  retention: 540d
  items_field: result
  id_field: id
  timestamp_field: action.time
  common:
    user_id: actor.id
    user_name: actor.email
    source_ip: [actor.ip_address, actor.ip]
    action: action.type
    outcome: [{field: action.result, success: [success, "true"], failure: [failure, "false"]}]
  order: oldest_first
  watermark: {type: timestamp, param: since, until_param: before, format: rfc3339_seconds}
  paging: {type: token, from: [result_info.cursor, result_info.cursors.after], param: cursor}

choices:
  - - needs: url
    - when: [account_id]
      source: {url: "https://api.cloudflare.com", path: "/client/v4/accounts/{{account_id}}/logs/audit"}
  - - needs: token
