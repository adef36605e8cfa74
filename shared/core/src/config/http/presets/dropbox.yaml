title: Dropbox
logs: A team's event log
setup:
  - In the App Console, create a scoped app with the team scope events.read.
  - As a team administrator, open https://www.dropbox.com/oauth2/authorize?client_id=APP_KEY&response_type=code&token_access_type=offline and copy the code.
  - "Exchange it for a refresh token: curl https://api.dropbox.com/oauth2/token -u APP_KEY -d grant_type=authorization_code -d code=CODE, with the app's secret as the password."
example: |
  with: {client_id: "${DROPBOX_APP_KEY}", client_secret: "${DROPBOX_APP_SECRET}", refresh_token: "${DROPBOX_REFRESH_TOKEN}"}
with:
  client_id: the app's key
  client_secret: its secret
  refresh_token: the team's refresh token
secret: [client_secret, refresh_token]

source:
  url: https://api.dropboxapi.com
  path: /2/team_log/get_events
  method: POST
  body: {limit: 1000}
  oauth2:
    token_url: https://api.dropbox.com/oauth2/token
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    refresh_token: "{{refresh_token}}"
  errors:
    - {status: 409, is: ["*reset*", "*bad_cursor*"], means: stale_position}
    - {status: 429, means: throttled, wait: 2s}
  items_field: events
  timestamp_field: timestamp
  common:
    user_id: [actor.user.team_member_id, actor.admin.team_member_id]
    user_name: [actor.user.email, actor.admin.email]
    source_ip: origin.geo_location.ip_address
    action: event_type..tag
    outcome: [{field: event_type..tag, success: "*_success", failure: ["*_fail", "*_error"]}]
  watermark:
    type: opaque
    from: cursor
    param: cursor
    alone: true
    start_param: time.start_time
    format: rfc3339_seconds
    restart_before: 2d
  paging: {type: watermark, path: /2/team_log/get_events/continue, more_field: has_more, never_overlaps: true}
