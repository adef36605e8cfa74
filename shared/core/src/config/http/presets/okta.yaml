title: Okta
logs: The System Log
setup:
  - "For a token: in the Admin Console, as a read-only administrator, open Security > API > Tokens and create one."
  - "For OAuth: under Applications, create an API Services app. Choose Public key / Private key, and add a key."
  - Grant that app the scope okta.logs.read and an administrator's role that may read the log. DPoP may stay on.
example: |
  url: https://example.okta.com
  token: ${OKTA_TOKEN}
with:
  client_id: for OAuth, in place of `token`, the app's client ID
  private_key: its private key, as PEM text or a JWK
  key_id: that key's ID, if the app has several
secret: [private_key]
main: system_log
streams: {system_log: {}}

source:
  path: /api/v1/logs
  token_scheme: SSWS
  query: {sortOrder: ASCENDING, limit: 1000}
  retention: 90d
  id_field: uuid
  timestamp_field: published
  level: [{field: severity, warn: WARN, error: ERROR}, {field: outcome.result, warn: [FAILURE, DENY]}]
  common:
    user_id: actor.id
    user_name: actor.alternateId
    source_ip: client.ipAddress
    action: eventType
    outcome: [{field: outcome.result, success: [SUCCESS, ALLOW], challenge: CHALLENGE, failure: [FAILURE, DENY]}]
  # Events are sorted by when they were stored, so `published` can go back. Only the link is safe.
  watermark: {type: opaque, start_param: since}
  paging: {type: link_header, ends_when_empty: true}

choices:
  - - needs: token
    - when: [client_id, private_key, key_id]
      source:
        oauth2:
          token_url: "{{origin}}/oauth2/v1/token"
          client_id: "{{client_id}}"
          scope: okta.logs.read
          jwt: {private_key: "{{private_key}}"}
          dpop: true
  - - {}
    - {when: [key_id], source: {oauth2: {jwt: {key_id: "{{key_id}}"}}}}
