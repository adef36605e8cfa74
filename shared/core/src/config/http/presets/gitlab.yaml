title: GitLab
logs: The audit events of a group, a project or an instance
setup:
  - The log needs Premium or Ultimate.
  - Create an access token with the scope read_api, as the group's Owner, the project's Maintainer, or the instance's administrator.
notes:
  - With a lower role the API shows only that user's own events, and gives no error.
  - A group's log may leave out those of its projects. For your own server, set `url`; with no `group` or `project`, the whole instance is read.
example: |
  with: {group: example}
  token: ${GITLAB_TOKEN}
with:
  group: the group's ID or path
  project: in place of `group`, the project's ID or path

source:
  path: /api/v4/audit_events
  query: {pagination: keyset, order_by: id, sort: desc, per_page: 100}
  token_header: PRIVATE-TOKEN
  pace: 200/1m
  id_field: id
  timestamp_field: created_at
  common:
    user_id: author_id
    user_name: details.author_email
    source_ip: details.ip_address
    action: [event_name, details.event_name]
    outcome: [{field: details.failed_login, failure: "*"}, {field: event_name, failure: "*fail*"}]
  # No `order`, since ids need not follow time.
  watermark: {type: timestamp, param: created_after, until_param: created_before, format: rfc3339_seconds, max_span: 30d}
  paging: {type: link_header}

choices:
  - - needs: url
    - {when: [group], source: {url: "https://gitlab.com", path: "/api/v4/groups/{{group}}/audit_events"}}
    - {when: [project], source: {url: "https://gitlab.com", path: "/api/v4/projects/{{project}}/audit_events"}}
  - - needs: token
