title: PagerDuty
logs: An account's audit records
setup:
  - As an administrator, open Integrations > API Access Keys, and create a read-only key.
  - Or, under App Registration, create a Scoped OAuth app with the scope audit_records.read.
notes:
  - A 402 means that the plan has no audit trail.
  - "For the EU, set `url` to https://api.eu.pagerduty.com, and for OAuth `with: {region: eu}`."
example: |
  token: ${PAGERDUTY_API_KEY}
with:
  client_id: for OAuth, in place of `token`, the app's client ID
  client_secret: its secret
  subdomain: the account's name, as in NAME.pagerduty.com
  region: us, the default, or eu
secret: [client_secret]
defaults: {region: us}

source:
  url: https://api.pagerduty.com
  path: /audit/records
  headers: {Accept: "application/vnd.pagerduty+json;version=2"}
  query: {limit: 100}
  token_scheme: Token token=
  pace: 960/1m
  retention: 365d
  items_field: records
  id_field: id
  timestamp_field: execution_time
  level: [{field: action, warn: "*fail*"}]
  common:
    user_id: actors.0.id
    source_ip: execution_context.remote_address
    action: action
  order: newest_first
  watermark:
    type: timestamp
    param: since
    until_param: until
    format: "%Y-%m-%dT%H:%M:%S%.3fZ"
    max_span: 30d
    within_retention: true
  paging: {type: token, from: next_cursor, param: cursor}

choices:
  - - needs: token
    - when: [client_id, client_secret, subdomain]
      source:
        account: "{{subdomain}}"
        oauth2:
          token_url: https://identity.pagerduty.com/oauth/token
          client_id: "{{client_id}}"
          client_secret: "{{client_secret}}"
          scope: as_account-{{region}}.{{subdomain}} audit_records.read
