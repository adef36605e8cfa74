//! A deployment that would tell nobody, deliver nowhere or forget too soon.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use crate::deployment::tofu::Tofu;
use crate::deployment::tools::Moto;

const CONFIG: &str = "infra/example/tidemark.yaml";
const ORG: &str =
    "orgs: {prod: {login_url: 'https://a.my.salesforce.com', client_id: a, client_secret: '${aws-sm:sf}'}}";

fn example(moto: &Moto) -> Tofu {
    let tofu = Tofu::new("infra/example", &moto.aws);
    tofu.add_zips(&["audit", "eventlogfile", "eventlog-objects", "monitor"], "x86_64");
    tofu.succeed(&["get"]);
    tofu
}

#[test]
fn the_plan_fails_with_nobody_to_alarm_or_no_destination_unless_that_is_meant() {
    let moto = Moto::start();
    let tofu = example(&moto);
    tofu.write(CONFIG, format!("{ORG}\nsources: {{elf: {{type: eventlogfile}}}}"));

    let refusal = tofu.refusal();

    for remedy in ["Set alarm_emails", "allow_no_alarm_emails = true", "`loki:`", "allow_no_destination = true"] {
        assert!(refusal.contains(remedy), "{refusal}");
    }
    tofu.set_variables(json!({"allow_no_alarm_emails": true, "allow_no_destination": true}));
    tofu.succeed(&["plan"]);
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn the_bucket_keeps_the_ledger_for_as_long_as_a_folder_does() {
    let moto = Moto::start();
    let tofu = example(&moto);
    tofu.set_variables(json!({"alarm_emails": ["ops@example.com"]}));
    for objects in ["[LoginHistory]", "[{name: LoginHistory, sweep_after: [10d, 1h]}], sweep_after: 20d"] {
        let source = format!("audit: {{type: eventlog_objects, objects: {objects}}}");
        tofu.write(CONFIG, format!("loki: {{url: 'https://loki.example.com'}}\n{ORG}\nsources: {{{source}}}"));
        let planned = tofu.plan();
        let rule = &planned.only("aws_s3_bucket_lifecycle_configuration")["rule"][0];
        let life = days(rule["expiration"][0]["days"].as_i64().unwrap());

        // A folder's ledger is pruned when it is written to.
        let world = World::new(&source);
        let deliver_after = |pause| {
            world.advance(pause);
            world.salesforce.insert("LoginHistory", Record::at(world.now() - mins(5)));
            assert_eq!(world.run().delivered(), 1);
        };
        deliver_after(mins(0));
        let first = files_below(&world.folder().join("aside/ledger"));
        deliver_after(life - hours(1));
        assert!(first.iter().all(|file| file.is_file()), "{objects}: gone before {life:#}");
        deliver_after(hours(2));
        assert!(!first.iter().any(|file| file.exists()), "{objects}: still there after {life:#}");
    }
}
