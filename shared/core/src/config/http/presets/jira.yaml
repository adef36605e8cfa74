title: Jira Cloud
logs: A site's audit records
setup:
  - As a Jira administrator, open id.atlassian.com > Security > API tokens, and create one. It lasts a year at most.
notes:
  - For a scoped token, grant read:audit-log:jira, and set `url` to https://api.atlassian.com/ex/jira/CLOUD_ID/rest/api/3/auditing/record.
example: |
  url: https://example.atlassian.net
  username: admin@example.com
  password: ${JIRA_API_TOKEN}

source:
  path: /rest/api/3/auditing/record
  query: {limit: 1000}
  errors: [{status: 429, means: throttled, wait: 2s}]
  items_field: records
  empty_page_has: limit
  id_field: id
  timestamp_field: created
  common:
    user_id: authorAccountId
    source_ip: remoteAddress
    action: summary
    outcome: [{field: summary, failure: "*failed*"}]
  order: newest_first
  # A bound with no zone gives no records, and no error.
  watermark: {type: timestamp, param: from, until_param: to, format: "%Y-%m-%dT%H:%M:%S%.3f+0000"}
  # No `total_field`: the total may count records that cannot be had.
  paging: {type: offset}

choices: [[needs: username]]
