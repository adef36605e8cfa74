title: Microsoft Entra ID
logs: Interactive sign-ins and directory audits
setup:
  - In the Entra admin center, open App registrations > New registration.
  - Under API permissions, add Microsoft Graph's application permissions AuditLog.Read.All and Directory.Read.All, and grant admin consent.
  - Under Certificates & secrets, add a client secret or upload a certificate.
notes:
  - "Sign-ins need a P1 or P2 licence. Without one, write `streams: [directory_audits]` and `retention: 7d`."
example: |
  with: {tenant_id: "${ENTRA_TENANT_ID}", client_id: "${ENTRA_CLIENT_ID}", client_secret: "${ENTRA_CLIENT_SECRET}"}
with:
  tenant_id: the directory (tenant) ID, a GUID
  client_id: the application (client) ID
  client_secret: the value of a client secret
  certificate: in place of `client_secret`, the certificate that was uploaded, as PEM text
  private_key: that certificate's private key, as PEM text
secret: [client_secret, private_key]
streams:
  sign_ins:
    path: /v1.0/auditLogs/signIns
    query: {$top: 1000}
    timestamp_field: createdDateTime
    watermark: {template: "createdDateTime ge {} and createdDateTime le {until}"}
    common:
      user_id: userId
      user_name: userPrincipalName
      source_ip: ipAddress
      default_action: signIn
      outcome: [{field: status.errorCode, success: 0, challenge: [50072, 50074, 50076, 50079, 50140], failure: "*"}]
  directory_audits:
    path: /v1.0/auditLogs/directoryAudits
    timestamp_field: activityDateTime
    watermark: {template: "activityDateTime ge {} and activityDateTime le {until}"}
    common:
      user_id: [initiatedBy.user.id, initiatedBy.app.servicePrincipalId]
      user_name: initiatedBy.user.userPrincipalName
      source_ip: initiatedBy.user.ipAddress
      action: activityDisplayName
      outcome: [{field: result, success: success, failure: [failure, timeout]}]

source:
  url: https://graph.microsoft.com
  account: "{{tenant_id}}"
  oauth2:
    token_url: https://login.microsoftonline.com/{{tenant_id}}/oauth2/v2.0/token
    client_id: "{{client_id}}"
    scope: https://graph.microsoft.com/.default
  pace: 5/10s
  errors: [{is: "*skip token is null*", means: transient}]
  retention: 30d
  sweep_after: [15m, 1h, 6h, 2d]
  items_field: value
  empty_page_has: "@odata.context"
  id_field: id
  # A longer window is a slow query, which is throttled.
  watermark: {type: timestamp, param: $filter, format: rfc3339_seconds, max_span: 3d, within_retention: true}
  paging: {type: next_url, from: "@odata.nextLink"}

choices:
  - - when: [client_secret]
      source: {oauth2: {client_secret: "{{client_secret}}"}}
    - when: [certificate, private_key]
      source: {oauth2: {jwt: {certificate: "{{certificate}}", private_key: "{{private_key}}"}}}
