title: Microsoft 365
logs: The unified audit log, from the Management Activity API
setup:
  - In Microsoft Purview, open Audit, and check that recording is on.
  - In the Entra admin center, open App registrations > New registration.
  - Under API permissions, add the Office 365 Management APIs' application permission ActivityFeed.Read, and ActivityFeed.ReadDlp for the details of DLP.All. Grant admin consent.
  - Under Certificates & secrets, add a client secret or upload a certificate.
notes:
  - The first run starts each stream's subscription. Nothing from before that can be had, and the first events may take 12 hours. Later ones usually take 60 to 90 minutes.
  - A subscription that is found stopped is started again, and raises `gap`. A start removes a webhook that the app had, so give Tidemark an app of its own.
  - For a government cloud, set `url`, `oauth2.token_url` and `oauth2.scope`.
example: |
  with: {tenant_id: "${M365_TENANT_ID}", client_id: "${M365_CLIENT_ID}", client_secret: "${M365_CLIENT_SECRET}"}
with:
  tenant_id: the directory (tenant) ID, a GUID
  client_id: the application (client) ID
  client_secret: the value of a client secret
  certificate: in place of `client_secret`, the certificate that was uploaded, as PEM text
  private_key: that certificate's private key, as PEM text
secret: [client_secret, private_key]
streams:
  Audit.AzureActiveDirectory: {}
  Audit.Exchange: {}
  Audit.SharePoint: {}
  Audit.General: {}
  DLP.All: {}

source:
  url: https://manage.office.com
  path: /api/v1.0/{{tenant_id}}/activity/feed/subscriptions/content
  query: {contentType: "{{stream}}", PublisherIdentifier: "{{tenant_id}}"}
  query_in_links: PublisherIdentifier
  oauth2:
    token_url: https://login.microsoftonline.com/{{tenant_id}}/oauth2/v2.0/token
    client_id: "{{client_id}}"
    scope: https://manage.office.com/.default
  pace: 2000/1m
  errors:
    - {field: error.code, is: AF429, means: throttled, wait: 5s}
    - {field: error.code, is: AF50000, means: transient}
    - {field: error.code, is: [AF20022, AF20023], means: needs_setup}
    - {field: error.code, is: AF20051, means: expired}
  retention: 7d
  id_field: Id
  timestamp_field: CreationTime
  common:
    user_id: UserKey
    user_name: UserId
    source_ip: [ClientIP, ClientIPAddress, ActorIpAddress]
    action: Operation
    outcome:
      # A failed login has the ResultStatus of the request, which is a success.
      - {field: ErrorNumber, challenge: [50072, 50074, 50076, 50079, 50140]}
      - {field: Operation, failure: "*Failed"}
      - {field: ResultStatus, success: [Success, Succeeded, "True"], failure: [Failed, Failure, "False"]}
  watermark:
    type: timestamp
    from: contentCreated
    param: startTime
    until_param: endTime
    format: "%Y-%m-%dT%H:%M:%S"
    max_span: 24h
    within_retention: true
  # The reference spells it both ways.
  paging: {type: next_url, header: [NextPageUri, NextPageUrl]}
  fetch:
    from: contentUri
    setup: {path: "/api/v1.0/{{tenant_id}}/activity/feed/subscriptions/start"}

choices:
  - - when: [client_secret]
      source: {oauth2: {client_secret: "{{client_secret}}"}}
    - when: [certificate, private_key]
      source: {oauth2: {jwt: {certificate: "{{certificate}}", private_key: "{{private_key}}"}}}
