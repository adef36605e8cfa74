title: Confluence Cloud
logs: A site's audit records
setup:
  - As a Confluence administrator, open id.atlassian.com > Security > API tokens, and create one. It lasts a year at most.
notes:
  - For a scoped token, grant read:audit-log:confluence, and set `url` to https://api.atlassian.com/ex/confluence/CLOUD_ID/wiki/rest/api/audit.
example: |
  url: https://example.atlassian.net
  username: admin@example.com
  password: ${CONFLUENCE_API_TOKEN}

source:
  path: /wiki/rest/api/audit
  query: {limit: 1000}
  errors: [{status: 429, means: throttled, wait: 2s}]
  items_field: results
  empty_page_has: limit
  timestamp_field: creationDate
  common:
    user_id: author.accountId
    user_name: author.username
    source_ip: remoteAddress
    action: summary
    outcome: [{field: summary, failure: "*failed*"}]
  order: newest_first
  watermark: {type: timestamp, param: startDate, until_param: endDate, format: milliseconds}
  # No `page_size`: the server may lower the limit, and a short page need not be the last.
  paging: {type: offset, param: start}

choices: [[needs: username]]
