# Where Salesforce's records have the common fields. The first entry that fits a record's type counts, and an object
# that none fits is no log of what somebody did. `action` is the type's name without its suffix, unless a field has it.

# EventLogFile, and the CSVs of the Setup pages.
- lines: row
  types: Login
  common: &file
    user_id: [USER_ID, USER_ID_DERIVED]
    user_name: USER_NAME
    # CLIENT_IP is often "Salesforce.com IP" where SOURCE_IP has the address.
    source_ip: [SOURCE_IP, CLIENT_IP, REMOTE_ADDRESS]
    action: EVENT_TYPE
    outcome:
      - &login_code
        field: LOGIN_STATUS
        success: LOGIN_NO_ERROR
        challenge: [LOGIN_TWOFACTOR_REQ, LOGIN_CHALLENGE_ISSUED, LOGIN_CHALLENGE_PENDING, LOGIN_LIGHTNING_LOGIN_REQ]
        failure: "*"
# USER_ID is whom the administrator became.
- lines: row
  types: LoginAs
  common:
    <<: *file
    user_id: [DELEGATED_USER_ID, DELEGATED_USER_ID_DERIVED]
    user_name: DELEGATED_USER_NAME
- lines: row
  types: LoginHistory
  common:
    user_name: USER_NAME
    source_ip: SOURCE_IP
    default_action: Login
    outcome:
      - &login_text
        field: Status
        success: Success
        challenge:
          - "*multi-factor required*"
          - "*two-factor required*"
          - "*activation required*"
          - "*activation pending*"
          - "*lightning login required*"
        failure: "*"
# Its ACTION is a sentence.
- {lines: row, types: SetupAuditTrail, common: {user_name: USER_NAME, action: SECTION}}
- lines: row
  types: "*"
  common:
    <<: *file
    outcome:
      - *login_code
      - &http_status {field: STATUS_CODE, success: ["200", "2??", "3??"], failure: ["4??", "5??"]}
      - &request_status {field: REQUEST_STATUS, success: S, failure: [F, A, N]}
      - &flag {field: SUCCESS, success: ["1", "true"], failure: ["0", "false"]}
      - {<<: *flag, field: IS_SUCCESS}
      - {<<: *flag, field: IS_SUCCESSFUL}
      - &job {field: JOB_STATUS, success: [JobComplete, Success], failure: [Failed, Failure, Aborted]}
      - {<<: *job, field: OPERATION_STATUS}
      - {field: ACCESS_ERROR, failure: "*"}
      - {field: EXCEPTION_CATEGORY, failure: "*"}

- {lines: text, types: "*", common: {user_id: LogUserId, default_action: ApexLog, outcome: {field: Status, success: Success, failure: "*"}}}

# Objects and topics.
- lines: json
  types: [LoginEvent, LoginEventStream, LoginHistory]
  common: &event
    user_id: UserId
    user_name: [Username, User.Username]
    source_ip: SourceIp
    outcome: [*login_text]
- lines: json
  types: [LoginAsEvent, LoginAsEventStream]
  common: {user_name: DelegatedUsername, source_ip: SourceIp}
- lines: json
  types: [IdentityVerificationEvent, VerificationHistory]
  common:
    <<: *event
    outcome: {field: Status, success: [Succeeded, AutomatedSuccess], challenge: [Initiated, InProgress], failure: "*"}
- lines: json
  types: [IdpEventLog, IdentityProviderEventStore]
  common: {<<: *event, outcome: {field: ErrorCode, success: Success, failure: "*"}}
- lines: json
  types: ["CredentialStuffingEvent*", "SessionHijackingEvent*"]
  least_level: error
  common: {<<: *event, source_ip: [SourceIp, CurrentIp], outcome: []}
- lines: json
  types: "*AnomalyEvent*"
  least_level: warn
  common: {<<: *event, outcome: []}
- lines: json
  types: SetupAuditTrail
  common: {user_id: CreatedById, user_name: CreatedBy.Username, action: Action}
# A changed record's own fields, such as a User's Username, are not of who changed it.
- lines: json
  types: ["*ChangeEvent", ChangeEvents, "*__chn"]
  common: {user_id: ChangeEventHeader.commitUser, action: ChangeEventHeader.changeType}
- lines: json
  types: LoginAsEventLog
  common: {user_id: DelegatedUserIdentifier, user_name: DelegatedUserName, source_ip: ClientIp}
- lines: json
  types: "*EventLog"
  common:
    user_id: UserIdentifier
    user_name: UserName
    source_ip: [SourceIp, ClientIp]
    outcome:
      - {<<: *login_code, field: LoginStatus}
      - {<<: *http_status, field: StatusCode}
      - {<<: *request_status, field: RequestStatus}
      - {<<: *flag, field: IsSuccess}
- lines: json
  types: ["?*Event", "*EventStream", "*EventStore"]
  common:
    <<: *event
    outcome:
      - {field: PolicyOutcome, failure: [Block, MeteringBlock]}
      - {<<: *job, field: OperationStatus}
- lines: json
  types: ["*__e", "*History"]
  common: {user_id: CreatedById, user_name: CreatedBy.Username}
