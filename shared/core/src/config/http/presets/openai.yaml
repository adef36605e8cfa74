title: OpenAI
logs: The API platform's audit log
setup:
  - As an owner, open the organization's settings > Data controls, and switch audit logging on.
  - Under Admin keys, create a key that may read audit logs.
notes:
  - Events of the whole tenant are in a stream of their own.
example: |
  token: ${OPENAI_ADMIN_KEY}
main: organization
streams:
  organization: {}
  tenant: {query: {tenant_only: true}}

source:
  url: https://api.openai.com
  path: /v1/organization/audit_logs
  query: {limit: 100}
  errors: [{status: 429, means: throttled, wait: 2s}]
  items_field: data
  id_field: id
  timestamp_field: effective_at
  common:
    user_id: [actor.session.user.id, actor.api_key.user.id, actor.api_key.service_account.id]
    user_name: [actor.session.user.email, actor.api_key.user.email]
    source_ip: actor.session.ip_address
    action: type
    outcome: [{field: type, success: "*.succeeded", failure: "*.failed"}]
  order: newest_first
  watermark: {type: timestamp, param: "effective_at[gte]", until_param: "effective_at[lte]", format: seconds}
  paging: {type: token, from: last_id, param: after, more_field: has_more}

choices: [[needs: token]]
