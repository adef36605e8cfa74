title: GitHub
logs: An organization's or an enterprise's audit log
setup:
  - The log needs GitHub Enterprise Cloud.
  - "For a token: as an owner, open Settings > Developer settings, and create a classic token with the scope read:audit_log."
  - "For an App: create one with read access to the organization's Administration, generate its private key, and install it. The installation's ID ends the URL of its settings page."
notes:
  - "Git events are kept for 7 days, so a longer pause raises `gap`. With `query: {include: web}` they are left out."
  - GitHub may take only a classic token for an enterprise's log.
example: |
  with: {org: example}
  token: ${GITHUB_TOKEN}
with:
  org: the organization's name, in place of a whole `url`
  enterprise: the enterprise's slug, in place of `org`
  app_id: for an App, in place of `token`, its ID or client ID
  installation_id: the ID of its installation
  private_key: its private key, as PEM text
secret: [private_key]
main: audit_log
streams: {audit_log: {}}

source:
  headers: {Accept: application/vnd.github.v3+json}
  query: {include: all, order: asc, per_page: 100}
  pace: 1750/1h
  retention: 180d
  short_lived: {retention: 7d, param: include, values: [all, git]}
  id_field: _document_id
  # Either can be missing. The order follows the first.
  timestamp_field: ["@timestamp", created_at]
  common:
    user_id: actor_id
    user_name: actor
    source_ip: actor_ip
    action: action
    outcome: [{field: action, failure: ["*fail*", "*denied*"]}]
  order: oldest_first
  watermark: {type: timestamp, param: phrase, template: "created:>={}", format: rfc3339_seconds}
  paging: {type: link_header, never_overlaps: true}

choices:
  - - needs: url
    - {when: [org], source: {url: "https://api.github.com", path: "/orgs/{{org}}/audit-log"}}
    - {when: [enterprise], source: {url: "https://api.github.com", path: "/enterprises/{{enterprise}}/audit-log"}}
  - - needs: token
    - when: [app_id, installation_id, private_key]
      source:
        oauth2:
          token_url: "{{origin}}/app/installations/{{installation_id}}/access_tokens"
          jwt: {sent_as: bearer, private_key: "{{private_key}}", claims: {iss: "{{app_id}}"}}
          json: true
          token_field: token
