//! Objects that give a user only some of their rows, with no sign.

use tidemark_standins::salesforce::{FieldType, Object, Record, api_error, user_id};
use tidemark_standins::{Fault, RequestExt};
use tidemark_tests::world::{World, mins};

fn reading(object: &str) -> World {
    World::in_real_time(&format!("audit: {{type: eventlog_objects, objects: [{object}]}}"))
}

fn log_in(world: &World, username: &str) {
    world.salesforce.insert("LoginHistory", Record::at(world.now() - mins(5)).set("UserId", user_id(username)));
}

#[track_caller]
fn assert_doctor(world: &World, status: i32, phrases: &[&str]) {
    let words = world.cli(&["doctor"]).assert_status(status).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(phrases.iter().all(|phrase| words.contains(phrase)), "{words}");
}

#[test]
fn doctor_fails_for_a_user_who_sees_only_its_own_logins() {
    let world = reading("LoginHistory");
    log_in(&world, &world.salesforce.settings().username);
    log_in(&world, "other@example.com");

    world.salesforce.grant_only(&["ViewAllData"]);
    assert_doctor(&world, 1, &["only its own", "Monitor Login History"]);

    for permission in ["MonitorLoginHistory", "ManageUsers"] {
        world.salesforce.grant_only(&[permission]);
        assert_doctor(&world, 0, &["ok source audit, LoginHistory"]);
    }
}

#[test]
fn where_permissions_cannot_be_read_the_logins_of_two_users_are_proof() {
    let world = reading("LoginHistory");
    world.salesforce.traffic().fault_every(
        |request| request.param("q").is_some_and(|soql| soql.contains("UserPermissionAccess")),
        Fault::answer(api_error(400, "INVALID_TYPE", "not supported")),
    );
    log_in(&world, &world.salesforce.settings().username);
    assert_doctor(&world, 0, &["warning source audit, LoginHistory", "Monitor Login History"]);

    log_in(&world, "other@example.com");

    assert_doctor(&world, 0, &["ok source audit, LoginHistory"]);
}

#[test]
fn so_it_does_for_sessions_and_tokens() {
    for (object, user, grant) in
        [("AuthSession", "UsersId", "Manage Users"), ("OauthToken", "UserId", "Customize Application")]
    {
        let world = reading(object);
        world.salesforce.define(Object::ordinary(object, "CreatedDate").field(user, FieldType::Reference));
        assert_doctor(&world, 0, &[&format!("ok source audit, {object}")]);

        world.salesforce.grant_only(&["MonitorLoginHistory"]);

        assert_doctor(&world, 1, &["only its own", grant]);
    }
}

#[test]
fn doctor_warns_of_a_custom_object_whose_sharing_is_private() {
    for (sharing, verdict) in [("Private", "warning"), ("ReadWrite", "ok")] {
        let world = reading("MyAudit__c");
        let definitions = Object::ordinary("EntityDefinition", "LastModifiedDate");
        let fields = [("QualifiedApiName", "MyAudit__c"), ("InternalSharingModel", sharing)];
        world.salesforce.define(fields.iter().fold(definitions, |it, (name, _)| it.field(name, FieldType::String)));
        let row = fields.iter().fold(Record::at(world.now() - mins(5)), |row, (name, value)| row.set(name, *value));
        world.salesforce.insert("EntityDefinition", row);
        world.salesforce.grant_only(&[]);

        assert_doctor(&world, 0, &[&format!("{verdict} source audit, MyAudit__c")]);
    }
}
