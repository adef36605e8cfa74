title: Workday
logs: User activity
setup:
  - In the task Edit Tenant Setup - System, tick Enable User Activity Logging.
  - Create an integration system user, in a security group that may view the domain System Auditing.
  - In the task Register API Client for Integrations, choose the scope System and Non-Expiring Refresh Tokens.
  - In Manage Refresh Tokens for Integrations, generate one for that user. View API Clients shows the host and the tenant.
example: |
  url: https://wd2-impl-services1.workday.com
  with: {tenant: example, client_id: "${WORKDAY_CLIENT_ID}", client_secret: "${WORKDAY_CLIENT_SECRET}", refresh_token: "${WORKDAY_REFRESH_TOKEN}"}
with:
  tenant: the tenant's name
  client_id: the API client's ID
  client_secret: its secret
  refresh_token: the integration user's refresh token
secret: [client_secret, refresh_token]

source:
  path: /ccx/api/privacy/v1/{{tenant}}/activityLogging
  query: {limit: 1000, instancesReturned: 1}
  oauth2:
    token_url: "{{origin}}/ccx/oauth2/{{tenant}}/token"
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    refresh_token: "{{refresh_token}}"
    basic_auth: true
  errors: [{status: 429, means: throttled, wait: 2s}]
  retention: 30d
  items_field: data
  # No `id_field`: many events share a `taskId`.
  timestamp_field: requestTime
  level: [{field: activityAction, warn: "*fail*"}]
  common:
    user_name: systemAccount
    source_ip: ipAddress
    action: activityAction
  order: oldest_first
  watermark: {type: timestamp, param: from, until_param: to, format: rfc3339_seconds}
  paging: {type: offset, page_size: 1000, total_field: total, max_rows: 10000, never_overlaps: true}
