# Each preset is a source's settings. The user's own are laid over them, key by key.

okta:
  path: /api/v1/logs
  token_scheme: SSWS
  query: {sortOrder: ASCENDING, limit: 1000}
  retention: 90d
  id_field: uuid
  timestamp_field: published
  # Events are sorted by when they were stored, so `published` can go back. Only the link is safe.
  watermark: {type: opaque, start_param: since}
  paging: {type: link_header}

github_audit:
  headers: {Accept: application/vnd.github.v3+json}
  query: {include: all, order: asc, per_page: 100}
  retention: 180d
  id_field: _document_id
  # Either can be missing. The order follows the first.
  timestamp_field: ["@timestamp", created_at]
  order: oldest_first
  watermark: {type: timestamp, param: phrase, template: "created:>={}", format: rfc3339_seconds}
  paging: {type: link_header}

slack_audit:
  url: https://api.slack.com
  path: /audit/v1/logs
  query: {limit: 1000}
  items_field: entries
  id_field: id
  timestamp_field: date_create
  order: newest_first
  watermark: {type: timestamp, param: oldest, until_param: latest, format: seconds}
  paging: {type: token, from: response_metadata.next_cursor, param: cursor}

1password:
  url: https://events.1password.com
  path: /api/v2/auditevents
  method: POST
  body: {limit: 1000}
  retention: 120d
  items_field: items
  id_field: uuid
  timestamp_field: timestamp
  watermark: {type: opaque, from: cursor, param: cursor, alone: true, start_param: start_time}
  paging: {type: watermark, more_field: has_more}

cloudflare:
  query: {direction: asc, limit: 100}
  retention: 540d
  items_field: result
  id_field: id
  timestamp_field: action.time
  order: oldest_first
  watermark: {type: timestamp, param: since, until_param: before, format: rfc3339_seconds}
  paging: {type: token, from: [result_info.cursor, result_info.cursors.after], param: cursor}

# Items that are kept for less than `retention`, and what asks for them.
short_lived:
  github_audit: {param: include, values: [all, git], retention: 7d}
