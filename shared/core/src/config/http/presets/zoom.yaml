title: Zoom
logs: Operation logs, and sign-ins and sign-outs
setup:
  - On a Pro plan or higher, open the App Marketplace > Develop > Build App, and create a Server-to-Server OAuth app.
  - Add the scopes report:read:operation_logs:admin and report:read:user_activities:admin, and activate the app.
example: |
  with: {account_id: "${ZOOM_ACCOUNT_ID}", client_id: "${ZOOM_CLIENT_ID}", client_secret: "${ZOOM_CLIENT_SECRET}"}
with:
  account_id: the account ID on the app's credentials page
  client_id: the app's client ID
  client_secret: its client secret
secret: [client_secret]
streams:
  operations:
    path: /v2/report/operationlogs
    items_field: operation_logs
    common:
      user_name: operator
      action: action
  activities:
    path: /v2/report/activities
    items_field: activity_logs
    common:
      user_name: email
      source_ip: ip_address
      action: type
      outcome: [{field: type, success: Sign in, failure: "*fail*"}]

source:
  url: https://api.zoom.us
  account: "{{account_id}}"
  query: {page_size: 300}
  oauth2:
    token_url: https://zoom.us/oauth/token
    grant_type: account_credentials
    fields: {account_id: "{{account_id}}"}
    client_id: "{{client_id}}"
    client_secret: "{{client_secret}}"
    basic_auth: true
  pace: 40/1s
  errors:
    - {field: code, is: "429", means: throttled, wait: 1s}
    - {field: message, is: "*page?token*", means: stale_position}
  retention: 180d
  empty_page_has: page_size
  # Errors come under status 200 too, and even the code 200 is one.
  error_field: code
  timestamp_field: time
  order: newest_first
  watermark:
    type: timestamp
    param: from
    until_param: to
    format: "%Y-%m-%d"
    # A day in case `to` is left out, and 14 hours in case the days are not those of UTC.
    margin: 38h
    max_span: 27d
    within_retention: true
  paging: {type: token, from: next_page_token, param: next_page_token, never_overlaps: true}
