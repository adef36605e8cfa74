//! The objects that every org starts with, each with a few of its real fields.

use super::{Object, Schema};
use crate::salesforce::schema::FieldType::{Boolean, DateTime, Double, Int, Picklist, Reference, String, TextArea};

const BIG_OBJECTS: [&str; 13] = [
    "ApiEvent",
    "BulkApiResultEventStore",
    "FileEventStore",
    "IdentityProviderEventStore",
    "IdentityVerificationEvent",
    "LightningUriEvent",
    "ListViewEvent",
    "LoginAsEvent",
    "LoginEvent",
    "LogoutEvent",
    "PermissionSetEventStore",
    "ReportEvent",
    "UriEvent",
];

/// Named like some of the Big Objects, but ordinary.
const THREAT_STORES: [&str; 4] =
    ["ApiAnomalyEventStore", "CredentialStuffingEventStore", "ReportAnomalyEventStore", "SessionHijackingEventStore"];

const EVENT_LOG_OBJECTS: [&str; 3] = ["AuraRequestEventLog", "LoginEventLog", "RestApiEventLog"];

pub(in crate::salesforce) fn standard_schemas() -> Vec<Schema> {
    let login_anomalies = Object { since: 64, ..threat_store("LoginAnomalyEventStore") };
    let ordinary = [login_history(), setup_audit_trail(), my_audit(), idp_event_log(), login_anomalies]
        .into_iter()
        .chain(THREAT_STORES.map(threat_store));
    let objects = ordinary.chain(BIG_OBJECTS.map(big_object)).chain(EVENT_LOG_OBJECTS.map(event_log_object));
    let apex_log = Schema { tooling: true, ..apex_log().schema() };
    objects.map(Object::schema).chain([apex_log]).collect()
}

pub(super) fn login_history() -> Object {
    Object { key_prefix: "0Ya", ..Object::ordinary("LoginHistory", "LoginTime") }
        .field("UserId", Reference)
        .field("LoginType", Picklist)
        .unfilterable_field("Status", String)
        .unfilterable_field("SourceIp", String)
        .unfilterable_field("Browser", String)
}

fn setup_audit_trail() -> Object {
    Object { key_prefix: "0Ym", only_counts: true, ..Object::ordinary("SetupAuditTrail", "CreatedDate") }
        .field("CreatedById", Reference)
        .field("CreatedBy.Username", String)
        .field("Action", String)
        .field("Section", String)
        .unfilterable_field("Display", String)
}

fn my_audit() -> Object {
    Object::ordinary("MyAudit__c", "CreatedDate")
        .field("SystemModstamp", DateTime)
        .field("Name", String)
        .field("Amount__c", Double)
        .field("Approved__c", Boolean)
        .field("Detail__c", TextArea)
}

/// Named like an Event Log Object, but ordinary.
fn idp_event_log() -> Object {
    Object { key_prefix: "0Yu", ..Object::ordinary("IdpEventLog", "Timestamp") }
        .field("IdentityUsed", String)
        .field("InitiatedBy", Picklist)
}

fn threat_store(name: &str) -> Object {
    Object { key_prefix: "0Pl", time_field: "CreatedDate".into(), ..Object::ordinary(name, "EventDate").milliseconds() }
        .field("CreatedDate", DateTime)
        .field("EventIdentifier", String)
        .field("Username", String)
        .field("Score", Double)
        .field("Summary", TextArea)
}

fn big_object(name: &str) -> Object {
    Object::big(name).unfilterable_field("Username", String).unfilterable_field("SourceIp", String)
}

fn event_log_object(name: &str) -> Object {
    Object::event_log(name).field("RequestIdentifier", String).field("UserName", String).field("RunTime", Double)
}

fn apex_log() -> Object {
    Object { key_prefix: "07L", ..Object::ordinary("ApexLog", "SystemModstamp") }
        .field("StartTime", DateTime)
        .field("LastModifiedDate", DateTime)
        .field("DurationMilliseconds", Int)
        .field("LogLength", Int)
        .field("LogUserId", Reference)
        .field("LogUser.Username", String)
        .field("Application", String)
        .field("Location", Picklist)
        .field("Operation", String)
        .field("Request", String)
        .field("RequestIdentifier", String)
        .field("Status", String)
}
