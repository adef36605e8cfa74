title: Tailscale
logs: The configuration audit log
setup:
  - In the admin console, open Settings > Trust credentials, and create an OAuth client with the scope logs:configuration:read.
  - An API access token, as `token`, works too, but lasts 90 days at most.
example: |
  with: {client_id: "${TAILSCALE_CLIENT_ID}", client_secret: "${TAILSCALE_CLIENT_SECRET}"}
with:
  client_id: the OAuth client's ID, in place of `token`
  client_secret: its secret
  tailnet: the tailnet's ID; by default the credential's own
secret: [client_secret]
defaults: {tailnet: "-"}

source:
  url: https://api.tailscale.com
  path: /api/v2/tailnet/{{tailnet}}/logging/configuration
  errors: [{status: 429, means: throttled, wait: 2s}]
  retention: 90d
  items_field: logs
  timestamp_field: eventTime
  common:
    user_id: actor.id
    user_name: actor.loginName
    action: action
    outcome: [{field: error, failure: "*"}]
  order: oldest_first
  # One reply holds a whole window, which is therefore kept short.
  watermark: {type: timestamp, param: start, until_param: end, format: rfc3339_seconds, max_span: 7d, within_retention: true}
  paging: {type: none}

choices:
  - - needs: token
    - when: [client_id, client_secret]
      source:
        oauth2:
          token_url: "{{origin}}/api/v2/oauth/token"
          client_id: "{{client_id}}"
          client_secret: "{{client_secret}}"
          scope: logs:configuration:read
