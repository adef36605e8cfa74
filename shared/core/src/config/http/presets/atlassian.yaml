title: Atlassian
logs: An organization's audit log
setup:
  - At admin.atlassian.com, open Organization settings > API keys, and create a key with the scope read:events:admin.
  - Copy the organization's ID, which is shown with the key. The key lasts a year at most.
example: |
  with: {org_id: "${ATLASSIAN_ORG_ID}"}
  token: ${ATLASSIAN_API_KEY}
with:
  org_id: the organization's ID

source:
  url: https://api.atlassian.com
  path: /admin/v1/orgs/{{org_id}}/events-stream
  query: {limit: 500}
  pace: 50/1m
  retention: 180d
  items_field: data
  empty_page_has: meta
  id_field: id
  timestamp_field: attributes.time
  common:
    user_id: attributes.actor.id
    user_name: attributes.actor.email
    source_ip: attributes.location.ip
    action: attributes.action
    outcome: [{field: attributes.action, success: user_login, failure: "*fail*"}]
  # The cursor follows the order of processing, so it misses no late event. Where the last page has none, the one
  # before is kept: it is not known which of an event's two times `from` goes by.
  watermark:
    type: opaque
    from: meta.next
    param: cursor
    start_param: from
    format: milliseconds
    within_retention: true
    restart_before: 2d
  paging: {type: watermark, ends_when_empty: true}

choices: [[needs: token]]
