title: Google Workspace
logs: Activity reports, one stream for each application
setup:
  - In a Google Cloud project, enable the Admin SDK API, create a service account, and download a JSON key for it.
  - In the Admin console, open Security > Access and data control > API controls > Domain-wide delegation.
  - Add the service account's numeric client ID, with the scope https://www.googleapis.com/auth/admin.reports.audit.readonly.
  - Choose an administrator who has the Reports privilege. That is the `subject`.
notes:
  - "`unauthorized_client` means that the delegation is missing. `invalid_grant` means a wrong `subject`, key or clock."
example: |
  with: {service_account: "${file:google-key.json}", subject: admin@example.com}
with:
  service_account: the JSON of the service account's key file
  subject: the address of the administrator that it acts as
secret: [service_account]
reads: [admin, login, token, drive, saml, groups, user_accounts]
streams:
  admin: {}
  login: {}
  # These are often hours late.
  token: &slow {sweep_after: [1h, 3h, 6h, 1d, 4d]}
  calendar: *slow
  groups: *slow
  access_evaluation: {}
  access_transparency: {}
  admin_data_action: {}
  assignments: {}
  chat: {}
  chrome: {}
  chrome_sync: {}
  classroom: {}
  cloud_search: {}
  contacts: {}
  context_aware_access: {}
  data_migration: {}
  data_studio: {}
  directory_sync: {}
  drive: {}
  gcp: {}
  gemini_in_workspace_apps: {}
  gemini_notebook: {}
  gmail: {}
  gplus: {}
  graduation: {}
  groups_enterprise: {}
  jamboard: {}
  keep: {}
  ldap: {}
  meet: {}
  meet_hardware: {}
  mobile: {}
  profile: {}
  rules: {}
  saml: {}
  takeout: {}
  tasks: {}
  user_accounts: {}
  vault: {}
  voice: {}
  workspace_studio: {}

source:
  url: https://admin.googleapis.com
  path: /admin/reports/v1/activity/users/all/applications/{{stream}}
  account: "{{subject}}"
  query: {maxResults: 1000}
  oauth2:
    token_url: "{{service_account.token_uri}}"
    jwt:
      sent_as: grant
      private_key: "{{service_account.private_key}}"
      key_id: "{{service_account.private_key_id}}"
      lifetime: 1h
      claims:
        iss: "{{service_account.client_email}}"
        sub: "{{subject}}"
        aud: https://oauth2.googleapis.com/token
        scope: https://www.googleapis.com/auth/admin.reports.audit.readonly
  pace: 2400/1m
  errors:
    - {status: 503, means: throttled, wait: 5s}
    - {status: 403, is: ["*rateLimitExceeded*", "*quotaExceeded*"], means: throttled, wait: 5s}
  retention: 180d
  sweep_after: [15m, 1h, 6h, 2d]
  items_field: items
  items_optional: true
  # The qualifier only tells apart events of one time.
  id_field: [id.time, id.uniqueQualifier]
  timestamp_field: id.time
  level: [{field: events.0.name, warn: ["*_failure", "suspicious_*", "account_disabled_*", gov_attack_warning]}]
  common:
    user_id: actor.profileId
    user_name: actor.email
    source_ip: ipAddress
    action: events.0.name
    outcome: [{field: events.0.name, success: "*_success", challenge: [login_challenge, login_verification], failure: "*_failure"}]
  order: newest_first
  watermark: {type: timestamp, param: startTime, until_param: endTime, max_span: 30d, within_retention: true}
  paging: {type: token, from: nextPageToken, param: pageToken}
