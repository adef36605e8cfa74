//! `tidemark doctor`.

use serde_json::json;
use tidemark_standins::api::is_listing;
use tidemark_standins::loki::Auth;
use tidemark_standins::salesforce::{self, api_error, is_describe, is_download, is_query};
use tidemark_standins::{Fault, Request};
use tidemark_tests::world::{Storage, World};

use super::operator::{Crm, Says};
use crate::elf::{Files, logins};

const OTHERS: &str = "\naudit: {type: eventlog_objects, allow_overlap: true, \
                      objects: [SetupAuditTrail, LoginEvent, LoginEventLog]}\
                      \ndebug: {type: apexlog}";

fn sound(storage: Storage) -> (World, Crm) {
    let mut world = World::in_real_time(&(logins("allow_overlap: true") + OTHERS)).stored_in(storage);
    world.add_hourly("Login", 3, 5);
    let crm = Crm::join(&mut world);
    crm.add(&world, 1..=3);
    (world, crm)
}

#[test]
fn a_sound_setup_passes_every_check_and_only_the_test_line_is_left_behind() {
    for storage in Storage::BOTH {
        let (world, _crm) = sound(storage);

        let doctor = world.cli(&["doctor"]).assert_status(0).says(&[
            "ok state, lease",
            "ok quarantine, write",
            "ok loki, push",
            "ok org prod, login",
            "ok org prod, quota",
            "ok source elf, listing",
            "ok source elf, download",
            "ok source audit, SetupAuditTrail",
            "ok source audit, LoginEvent:",
            "ok source audit, LoginEventLog",
            "warning source debug, ApexLog",
            "ok source crm, first page",
        ]);

        assert!(doctor.stdout.lines().all(|line| line.chars().count() <= 100));
        let [line] = &world.loki.entries()[..] else { panic!("one line should be sent") };
        assert!(line.label("source") == Some("doctor") && line.metadata.contains_key("level"));
        world.cli(&["state", "show"]).says(&["There are no checkpoints."]);
        assert!(world.quarantine.objects().is_empty());
    }
}

#[test]
fn each_failure_names_its_remedy_and_the_other_checks_still_run() {
    fn refuse(world: &World, endpoint: fn(&Request) -> bool, status: u16, code: &str) {
        world.salesforce.traffic().fault_every(endpoint, Fault::answer(api_error(status, code, "no")));
    }
    type Break = fn(&mut World, &Crm);
    let cases: [(Break, &str, &str); 14] = [
        (|w, _| w.config["state"] = json!("dynamodb://never-created"), "state, lease", "check"),
        (|w, _| w.config["quarantine"] = json!("s3://never-created/x"), "quarantine, write", "check"),
        (|w, _| w.config["state"] = json!(w.write("plain", "").join("state")), "state, lease", "check"),
        (|w, _| w.config["quarantine"] = json!(w.write("plain", "").join("aside")), "quarantine, write", "check"),
        (|w, _| w.loki.configure(|it| it.auth = Auth::Bearer("wanted".into())), "loki, push", "check"),
        (|w, _| w.loki.configure(|it| it.allow_metadata = false), "loki, push", "structured_metadata"),
        (|w, _| w.config["orgs"]["prod"]["client_secret"] = json!("mistaken"), "org prod, login", "credentials"),
        (|w, _| w.config["orgs"]["prod"]["client_secret"] = json!("${NEVER_SET}"), "org prod, config", "NEVER_SET"),
        (|w, _| w.salesforce.exhaust_quota(), "org prod, quota", "api_reserve"),
        (
            |w, _| {
                w.sources = w.sources.replacen("event_types", "interval: Hourly, event_types", 1);
                w.salesforce.configure(|it| it.hourly_files = false)
            },
            "source elf, listing",
            "Daily",
        ),
        (|w, _| refuse(w, is_query, 400, "INVALID_TYPE"), "source elf, listing", "View Event Log Files"),
        (|w, _| refuse(w, is_download, 403, "INSUFFICIENT_ACCESS"), "source elf, download", "permissions"),
        (|w, _| refuse(w, is_describe, 404, "NOT_FOUND"), "source audit, LoginEvent:", "check"),
        (|_, crm| drop(crm.api.traffic().fault_every(is_listing, Fault::status(401, "no"))), "source crm", "check"),
    ];
    let lacks_remedy = |(spoil, check, remedy): &&(Break, &str, &str)| {
        let (mut world, crm) = sound(Storage::Folders);
        spoil(&mut world, &crm);
        let doctor = world.cli(&["doctor"]).assert_status(1).says(&["state, lease", "source crm"]);
        let findings = doctor.stdout.replace("\n         ", " ");
        !findings.lines().any(|line| line.starts_with(&format!("FAILED   {check}")) && line.contains(remedy))
    };
    assert_eq!(cases.iter().filter(lacks_remedy).map(|case| (case.1, case.2)).collect::<Vec<_>>(), []);
}

#[test]
fn a_quarantine_key_that_is_lacking_is_a_warning_and_one_that_cannot_be_read_a_failure() {
    let mut world = World::in_real_time(&logins("transforms: [{action: mask, fields: [CLIENT_IP]}]"));
    world.add_hourly("Login", 3, 5);
    world.cli(&["doctor"]).assert_status(0).says(&["warning source elf, transforms", "`quarantine_key`"]);

    world.config["quarantine_key"] = json!("${NEVER_SET}");

    world.cli(&["doctor"]).assert_status(1).says(&["FAILED quarantine, write", "NEVER_SET"]);
}

#[test]
fn every_org_is_checked_and_doubts_are_warnings() {
    let mut world = World::in_real_time("elf: {type: eventlogfile, org: prod, event_types: [Login, Report]}");
    world.add_hourly("Login", 3, 5);
    world.salesforce.configure(|settings| settings.api_calls_by_others = 95_000);
    world.add_org("sandbox", salesforce::Settings { can_view_limits: false, ..salesforce::Settings::org(2) });

    world.cli(&["doctor"]).assert_status(0).says(&[
        "warning org prod, quota",
        "ok org sandbox, login",
        "View Setup and Configuration",
        "warning source elf, entitlement",
        "no Report file",
    ]);
}
