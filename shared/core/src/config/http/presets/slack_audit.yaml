title: Slack
logs: The audit log of an Enterprise organization
setup:
  - At api.slack.com/apps, create an app with the user scope auditlogs:read.
  - Have an owner install it on the organization, not on a workspace, and copy the token that starts with xoxp-.
example: |
  token: ${SLACK_TOKEN}
main: audit_logs
streams: {audit_logs: {}}

source:
  url: https://api.slack.com
  path: /audit/v1/logs
  query: {limit: 1000}
  pace: 50/1m
  errors: [{field: error, is: ["ratelimited", "rate_limited"], means: throttled}]
  items_field: entries
  id_field: id
  timestamp_field: date_create
  level: [{field: action, warn: ["*_failed", anomaly]}]
  common:
    user_id: actor.user.id
    user_name: actor.user.email
    source_ip: context.ip_address
    action: action
    outcome: [{field: action, success: user_login, failure: "*_failed"}]
  order: newest_first
  watermark: {type: timestamp, param: oldest, until_param: latest, format: seconds}
  paging: {type: token, from: response_metadata.next_cursor, param: cursor}

choices: [[needs: token]]
