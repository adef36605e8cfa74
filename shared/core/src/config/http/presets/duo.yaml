title: Duo
logs: Authentication, activity and telephony logs
setup:
  - As an owner, open Applications in the Admin Panel, and add the Admin API.
  - Tick Grant read log, and copy the integration key, the secret key and the API hostname.
notes:
  - Duo holds back the last two minutes, so events arrive that much later.
example: |
  url: https://api-xxxxxxxx.duosecurity.com
  with: {integration_key: "${DUO_INTEGRATION_KEY}", secret_key: "${DUO_SECRET_KEY}"}
with:
  integration_key: the application's integration key
  secret_key: its secret key
secret: [secret_key]
streams:
  authentication:
    items_field: response.authlogs
    id_field: txid
    # `timestamp` has only seconds.
    timestamp_field: isotimestamp
    level: [{field: result, warn: [denied, failure], error: [fraud, error]}]
    paging: {token_as: list}
    common:
      user_id: user.key
      user_name: [email, user.name]
      source_ip: access_device.ip
      action: event_type
      outcome: [{field: result, success: success, failure: [denied, failure, fraud, error]}]
  activity:
    id_field: activity_id
    level: [{field: outcome.result, warn: FAILURE}]
    common:
      user_id: actor.key
      user_name: actor.name
      source_ip: access_device.ip.address
      action: [action.name, action]
      outcome: [{field: outcome.result, success: SUCCESS, failure: FAILURE}]
  telephony:
    id_field: telephony_id
    common:
      action: type

source:
  path: /admin/v2/logs/{{stream}}
  query: {limit: 1000, sort: "ts:asc"}
  hmac:
    key: "{{secret_key}}"
    algorithm: sha512
    # Version 5. The last line hashes the X-Duo-* headers, of which none is sent; like the body, they are empty.
    message: "{date}\n{method}\n{host}\n{path}\n{sorted_query}\n{body_hash}\n{body_hash}"
    headers: {Date: "{date}"}
    username: "{{integration_key}}"
  pace: 50/1m
  errors: [{field: code, is: "429??", means: throttled}]
  retention: 180d
  settle_window: 2m
  items_field: response.items
  empty_page_has: response.metadata
  timestamp_field: ts
  order: oldest_first
  watermark: {type: timestamp, param: mintime, until_param: maxtime, format: milliseconds, within_retention: true}
  paging: {type: token, from: response.metadata.next_offset, param: next_offset}
