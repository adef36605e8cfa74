title: 1Password
logs: Audit events, sign-in attempts and item usage
setup:
  - In a Business account, open Integrations > Directory > Events Reporting, and add an integration.
  - Issue a token with the event types of the streams that you read.
notes:
  - For another region, set `url` to https://events.1password.eu, https://events.1password.ca or https://events.ent.1password.com.
example: |
  token: ${ONEPASSWORD_TOKEN}
main: auditevents
streams:
  auditevents:
    common:
      user_id: [actor_uuid, actor_details.uuid]
      user_name: actor_details.email
      source_ip: session.ip
      action: action
  signinattempts:
    path: /api/v2/signinattempts
    common:
      user_id: target_user.uuid
      user_name: target_user.email
      source_ip: client.ip_address
      default_action: signinattempt
      outcome:
        - {field: type, challenge: mfa_missing}
        - {field: category, success: [success, "*_success"], failure: "*_failed"}
  itemusages:
    path: /api/v2/itemusages
    common:
      user_id: user.uuid
      user_name: user.email
      source_ip: client.ip_address
      action: action

source:
  url: https://events.1password.com
  path: /api/v2/auditevents
  method: POST
  body: {limit: 1000}
  pace: 600/1m
  retention: 120d
  items_field: items
  id_field: uuid
  timestamp_field: timestamp
  watermark: {type: opaque, from: cursor, param: cursor, alone: true, start_param: start_time}
  paging: {type: watermark, more_field: has_more, ends_when_empty: true}

choices: [[needs: token]]
