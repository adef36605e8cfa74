title: HCP Terraform
logs: An organization's audit trail
setup:
  - In the organization's settings, open API tokens, and create an audit trail token or an organization token.
notes:
  - A 404 means that the plan has no audit trail. Terraform Enterprise has none.
  - A user's or a team's token may give an empty list and no error. `expect_every` then raises `silent`.
example: |
  token: ${HCP_TERRAFORM_TOKEN}

source:
  url: https://app.terraform.io
  path: /api/v2/organization/audit-trail
  pace: 30/1s
  retention: 14d
  items_field: data
  empty_page_has: pagination
  id_field: id
  timestamp_field: timestamp
  common:
    user_id: auth.accessor_id
    user_name: auth.description
    action: resource.action
    outcome: [{field: resource.action, failure: ["*fail*", errored]}]
  order: newest_first
  watermark: {type: timestamp, param: since, format: "%Y-%m-%dT%H:%M:%S%.3fZ", within_retention: true}
  paging: {type: token, from: pagination.next_page, param: "page[number]", total_field: pagination.total_count}

choices: [[needs: token]]
