# Loki rules over the common fields. docs/detections.md says how to install and tune them.
#
# A rule sees an entry at its event's time, so its window must reach further back than the source is late. Counts go by
# `source` and `event_type`, since Salesforce can report one login three times. `hour` is the clock hour of the events.
groups:
  - name: Tidemark detections
    interval: 30m
    rules:
      - alert: ManyFailedLogins
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, hour) (count_over_time(
            {source=~"eventlog_objects|pubsub|cosmos|http"}
            | outcome="failure" | action=~`(?i)(user_|admin_|failed_)?login([._](success|succeeded|fail.*|attempt))?|.*(login.failed|failed_login).*|sign.?in(attempt| failed)?|user.session.start|UserLoggedIn|UserLoginFailed|authentication|s|f|fp|fu|100[056]`
            | user_name!="" or user_id!=""
            | label_format hour=`{{ __timestamp__ | date "2006-01-02T15" }}` [4h])) >= 10
        labels: &guessing {severity: warning, technique: T1110.001}
        annotations: &failed_logins
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} failed to log in {{ $value }} times in the hour {{ $labels.hour }} ({{ $labels.event_type }})."
          meaning: Somebody may be guessing this user's password, or a program is using an old one.
          technique: "T1110.001, Brute Force: Password Guessing"
          threshold: 10 failures of one user in one clock hour. An MFA prompt is no failure.
          response: Look at the addresses. If they are not the user's, block them, and reset the password if a success follows.

      - alert: OneAddressFailsForManyUsers
        expr: |-
          count by (job, org, source, event_type, source_ip) (
            sum by (job, org, source, event_type, source_ip, user_name, user_id) (count_over_time(
              {source=~"eventlog_objects|pubsub|cosmos|http"}
              | outcome="failure" | action=~`(?i)(user_|admin_|failed_)?login([._](success|succeeded|fail.*|attempt))?|.*(login.failed|failed_login).*|sign.?in(attempt| failed)?|user.session.start|UserLoggedIn|UserLoginFailed|authentication|s|f|fp|fu|100[056]`
              | source_ip!="" [4h]))) >= 10
        labels: &spraying {severity: critical, technique: T1110.003}
        annotations: &many_users
          summary: "{{ $labels.source_ip }} failed to log in as {{ $value }} users ({{ $labels.event_type }})."
          meaning: A common or leaked password may be being tried on many accounts. An office's shared address can do this too.
          technique: "T1110.003, Brute Force: Password Spraying"
          threshold: 10 users from one address within the rule's window.
          response: Export what the address did. Reset each account that it logged in to, and block it unless it is yours.

      - alert: MfaRefusedRepeatedly
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, hour) (count_over_time(
            {source=~"eventlog_objects|pubsub|http"}
            | outcome="failure"
            | json tm_code="status.errorCode" | __error__=""
            | action=~`IdentityVerification|Verification|authentication|user.authentication.auth_via_mfa|user.mfa.okta_verify.deny_push|gd_auth_(failed|rejected)` or tm_code="500121"
            | label_format hour=`{{ __timestamp__ | date "2006-01-02T15" }}` [4h])) >= 5
        labels: {severity: critical, technique: T1621}
        annotations:
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} refused or failed MFA {{ $value }} times in the hour {{ $labels.hour }} ({{ $labels.event_type }})."
          meaning: A prompt follows a right password, so somebody may have it and be waiting for a tired yes.
          technique: T1621, Multi-Factor Authentication Request Generation
          threshold: 5 refused, failed or unanswered prompts of one user in one clock hour, in Salesforce, Okta, Entra ID, Duo or Auth0.
          response: Call the user. Unless it was them, reset the password, end their sessions, and look for a prompt that was approved.

      - alert: LoginAs
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id) (count_over_time(
            {source=~"eventlog_objects|pubsub|http"}
            | action=~`LoginAs|suOrgAdminLogin|user.session.impersonation.initiate` [4h])) >= 1
        labels: &valid_accounts {severity: warning, technique: T1078.004}
        annotations: &login_as
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} logged in as another user ({{ $labels.event_type }})."
          meaning: What an administrator does in such a session is logged under the other user's name.
          technique: "T1078.004, Valid Accounts: Cloud Accounts"
          threshold: Each one, in Salesforce or Okta.
          response: Match it to a support request. The entry's line says whose account it was; export that user's records of the time.

      - alert: LargeExport
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id) (count_over_time(
            {source=~"eventlog_objects|pubsub", event_type=~"(?i)(ReportEvent|ApiEvent|BulkApiResultEvent).*"}
            | json tm_operation="Operation", tm_rows="RowsProcessed" | __error__=""
            | action=~`(?i)BulkApiResult` or (tm_operation=~`ReportExported.*|Query(All)?` and tm_rows=~`[0-9]{5,}.*|.*E.*`) [4h])) >= 1
        labels: &collection {severity: warning, technique: T1213}
        annotations: &large_export
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} took many records out of Salesforce ({{ $labels.event_type }})."
          meaning: This is how customer data leaves, with a departing employee or a stolen token. Backups and integrations do it too.
          technique: T1213, Data from Information Repositories
          threshold: One exported report or one query of 10,000 rows or more. A BulkApiResultEvent has no count, so each one.
          response: Read the report's name or the query in the line, and ask the user's manager. Leave known integrations out by `user_name`.

      - alert: AdminRightsGranted
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source="eventlog_objects", event_type=~"(?i)SetupAuditTrail"}
            | action=~`PermSetEnableUserPerm|PermSetGroupUserPermEnabled|profilePermChanged.*|changedprofileforuser.*`
            |~ `(?i)(Modify ?All ?Data|View ?All ?Data|Manage ?Users|Author ?Apex) permission was changed from disabled|to System Administrator` [4h])) >= 1
          or
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source=~"eventlog_objects|pubsub", event_type=~"(?i)PermissionSetEvent.*"}
            |~ `"Operation":"(PermsEnabled|AssignedToUsers)"` |~ `ModifyAllData|ViewAllData|ManageUsers|AuthorApex` [4h])) >= 1
          or
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source="http"} | outcome!="failure"
            | action=~`(user.account|group).privilege.grant|Add (eligible )?member to role.?|ASSIGN_ROLE|GRANT_ADMIN_PRIVILEGE|business.add_admin|role_change_to_(admin|owner)` [4h])) >= 1
        labels: {severity: critical, technique: T1098.003}
        annotations:
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} granted an administrator's rights: {{ $labels.action }} ({{ $labels.event_type }})."
          meaning: Modify All Data and the like open every record, and an intruder grants them to an account that nobody watches.
          technique: "T1098.003, Account Manipulation: Additional Cloud Roles"
          threshold: Each one, in Salesforce, Okta, Entra ID, Google Workspace, GitHub or Slack.
          response: Match it to an approved change. If there is none, take the right back, and export what both accounts did since.

      - alert: NewAppOrToken
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source=~"eventlog_objects|http"} | outcome!="failure"
            | action=~`insertConnectedApplication|system.api_token.create|app.oauth2.client.lifecycle.create|(Consent to application|Add service principal credentials).?|AUTHORIZE_API_CLIENT_ACCESS|(oauth_application|integration_installation).create|personal_access_token.access_granted|app_installed|api_key.created` [4h])) >= 1
        labels: {severity: warning, technique: T1098.001}
        annotations:
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} added an app or a token: {{ $labels.action }} ({{ $labels.event_type }})."
          meaning: An app's or a token's access needs no MFA, and outlasts a reset of the password.
          technique: "T1098.001, Account Manipulation: Additional Cloud Credentials"
          threshold: Each one, in Salesforce, Okta, Entra ID, Google Workspace, GitHub, Slack or OpenAI.
          response: Ask who owns it and what it may read. Revoke it if nobody does.

      - alert: MfaSwitchedOff
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source="eventlog_objects", event_type=~"(?i)SetupAuditTrail"}
            |~ `(?i)(Multi|Two)-?Factor[^"]* from (enabled to disabled|on to off)|Waive Multi-Factor[^"]* from disabled` [4h])) >= 1
          or
          sum by (job, org, source, event_type, user_name, user_id, action) (count_over_time(
            {source="http"} | outcome!="failure"
            | action=~`(user|system).mfa.factor.deactivate|user.mfa.factor.reset_all|Disable Strong Authentication.?|TURN_OFF_2_STEP_VERIFICATION|2sv_disable|(org|business).disable_two_factor_requirement|bypass_create` [4h])) >= 1
        labels: {severity: critical, technique: T1556.006}
        annotations:
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} switched MFA off or reset it: {{ $labels.action }} ({{ $labels.event_type }})."
          meaning: A password alone may now do. Talking a help desk into a reset is a common way in.
          technique: "T1556.006, Modify Authentication Process: Multi-Factor Authentication"
          threshold: Each one, in Salesforce, Okta, Entra ID, Google Workspace, GitHub or Duo.
          response: Confirm it with the affected user by another channel, and look at where their next login came from.

      - alert: LoggingSwitchedOff
        expr: |-
          sum by (job, source, event_type, user_name, user_id, action) (count_over_time(
            {source="http"} | outcome!="failure"
            | action=~`system.log_stream.lifecycle.(deactivate|delete)|audit_log_streaming.destroy|Set-(AdminAuditLogConfig|MailboxAuditBypassAssociation)` [4h])) >= 1
        labels: {severity: critical, technique: T1562.008}
        annotations:
          summary: "{{ $labels.user_name }} {{ $labels.user_id }} stopped or changed audit logging: {{ $labels.action }} ({{ $labels.event_type }})."
          meaning: What is done from here on may leave no record.
          technique: "T1562.008, Impair Defenses: Disable or Modify Cloud Logs"
          threshold: Each one, in Okta, GitHub or Microsoft 365. Give the others `expect_every`, which flags a log that falls silent.
          response: Switch it on again. Unless it was an approved change, treat the account as taken over.

      # Salesforce stores these hours after their events.
      - alert: SalesforceThreatEvent
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, level) (count_over_time(
            {source=~"eventlog_objects|pubsub", event_type=~"(?i).*(Anomaly|CredentialStuffing|SessionHijacking)Event.*"}
            | level=~"warn|error" [24h])) >= 1
        labels: {severity: critical, technique: T1078.004}
        annotations:
          summary: "Salesforce reports a threat to {{ $labels.user_name }} {{ $labels.user_id }}: {{ $labels.event_type }}."
          meaning: Salesforce has seen a login with a leaked password, a session that changed hands, or a user's unusual report, query or login.
          technique: "T1078.004, Valid Accounts: Cloud Accounts"
          threshold: Each one.
          response: Read `Summary` in the line. For `level` error, reset the password and end the user's sessions first.

  # A Daily file holds events from up to two days ago.
  - name: Tidemark detections in files
    interval: 2h
    rules:
      - alert: ManyFailedLogins
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id, hour) (count_over_time(
            {source="eventlogfile", event_type="Login"}
            | outcome="failure"
            | user_name!="" or user_id!=""
            | label_format hour=`{{ __timestamp__ | date "2006-01-02T15" }}` [48h])) >= 10
        labels: *guessing
        annotations: *failed_logins

      - alert: OneAddressFailsForManyUsers
        expr: |-
          count by (job, org, source, event_type, source_ip) (
            sum by (job, org, source, event_type, source_ip, user_name, user_id) (count_over_time(
              {source="eventlogfile", event_type="Login"}
              | outcome="failure"
              | source_ip!="" [48h]))) >= 10
        labels: *spraying
        annotations: *many_users

      - alert: LoginAs
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id) (count_over_time(
            {source="eventlogfile", event_type="LoginAs"} [48h])) >= 1
        labels: *valid_accounts
        annotations: *login_as

      - alert: LargeExport
        expr: |-
          sum by (job, org, source, event_type, user_name, user_id) (count_over_time(
            {source="eventlogfile", event_type="Report"}
            | json tm_origin="ORIGIN", tm_rows="ROW_COUNT" | __error__=""
            | tm_origin=~`ReportExported.*` and tm_rows=~`[0-9]{5,}` [48h])) >= 1
          or
          sum by (job, org, source, event_type, user_name, user_id) (count_over_time(
            {source="eventlogfile", event_type=~"BulkApi|BulkApi2"}
            | json tm_operation="OPERATION_TYPE", tm_rows="ROWS_PROCESSED", tm_records="RECORDS_PROCESSED" | __error__=""
            | tm_operation=~`(?i)query.*` and (tm_rows=~`[0-9]{5,}` or tm_records=~`[0-9]{5,}`) [48h])) >= 1
        labels: *collection
        annotations: *large_export
