//! The audit's function: when it is deployed, and what its role lets it do.

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::loki::{Auth, Reading};
use tidemark_standins::salesforce::LogFile;
use tidemark_tests::aws::Aws;
use tidemark_tests::world::{World, days, mins};

use super::applied::{Applied, list, text};
use super::packaging::package_debug_builds;
use super::policy::{allows, item, named};
use super::stack::Stack;
use super::tofu::Tofu;
use super::tools::Moto;
use crate::elf::{Files, csv, logins};

const FUNCTION: &str = "tidemark-audit";
const LOKI: &str = "loki: {url: 'https://loki.example.com'}";
pub(super) const READ_TOKEN: &str = "read-token-31d8";

/// Makes what was polled a moment ago due for an audit, which needs a token of its own.
pub(super) fn make_prompt(world: &mut World, aws: &Aws) {
    world.config["audit"] = json!({"after": "1h"});
    world.config["loki"]["visible_after"] = json!("0s");
    world.config["loki"]["read"] = json!({"bearer_token": format!("${{aws-sm:{}}}", aws.create_secret(READ_TOKEN))});
    world.loki.configure(|settings| {
        settings.reading = Reading::As(Auth::Bearer(READ_TOKEN.into()));
        settings.query_ingesters_within = days(30);
    });
}

/// Loki has lost a row of the feed, and a file has surfaced further back than its `sweep_after` reaches.
pub(super) fn assert_repairs(stack: &Stack, world: &World, event_type: &str) {
    let key = format!("elf:{event_type}");
    let lost = world.loki.entries().into_iter().find(|it| it.label("event_type") == Some(event_type)).unwrap();
    assert_eq!(world.loki.erase(|it| it.line == lost.line), 1);
    // In the same hour, since the schedule repairs no span of which Loki has nothing.
    let hour = Timestamp::from_second(lost.timestamp.as_second() / 3600 * 3600).unwrap();
    let rows = csv(&[("late-1", hour + mins(1), ""), ("late-2", hour + mins(2), "")]);
    world.salesforce.add_file(LogFile::hourly(event_type, hour, rows).sequence(2).created(hour + mins(70)));
    let shown = || world.loki.entries().iter().filter(|it| it.label("event_type") == Some(event_type)).count();
    let before = shown();
    let of_feed = |reply: &Value| -> Value {
        let feed = list(&reply["feeds"]).into_iter().find(|it| it["key"] == key);
        feed.unwrap_or_else(|| panic!("{reply}")).clone()
    };
    let is_flagged = || list(&of_feed(&stack.tick("monitor"))["flags"]).contains(&&json!("missing"));

    let found = of_feed(&stack.tick("audit"));

    assert!(found["verdict"] == "repaired" && found["repaired"] == 3, "{found}");
    assert!(is_flagged());
    let confirmed = of_feed(&stack.tick("audit"));
    assert_eq!(confirmed["verdict"], "complete", "{confirmed}");
    assert!(!is_flagged());
    assert_eq!(shown(), before + 3);
}

#[test]
fn it_is_deployed_with_its_own_role_schedule_and_alarm_where_a_destination_can_be_read() {
    let moto = Moto::start();
    let tofu = Tofu::new("infra", &moto.aws);
    tofu.succeed(&["get"]);
    let plan = |blocks: &str| {
        let config = tofu.write("tidemark.yaml", format!("{blocks}\nsources: {{crm: {{type: http}}}}"));
        tofu.set_variables(json!({"config_file": config, "allow_no_alarm_emails": true, "memory_mb": 128}));
        tofu.plan()
    };
    let names_it = |planned: &Applied| planned.everything().any(|it| it.to_string().contains(FUNCTION));

    // These need no zip of it.
    tofu.add_zips(&["http", "monitor"], "x86_64");
    for blocks in [&format!("{LOKI}\naudit: false"), "otlp: {url: 'https://collector.example.com'}"] {
        let planned = plan(blocks);
        assert!(!names_it(&planned), "{blocks}");
        assert_eq!(planned.all("aws_scheduler_schedule").len(), 2, "{blocks}");
        // An audit by hand raises it too.
        planned.find("aws_cloudwatch_metric_alarm", "metric_name", "FlagMissing");
    }

    tofu.add_zips(&["audit"], "x86_64");
    let planned = plan(LOKI);
    let function = planned.find("aws_lambda_function", "function_name", FUNCTION);
    assert_eq!(json!([function["memory_size"], function["timeout"]]), json!([256, 420]));
    planned.find("aws_iam_role", "name", "tidemark-audit-us-east-1");
    planned.find("aws_cloudwatch_log_group", "name", "/aws/lambda/tidemark-audit");
    let schedule = planned.find("aws_scheduler_schedule", "name", "audit");
    assert!(schedule["schedule_expression"] == "rate(60 minutes)" && schedule["target"][0]["input"] == "{}");
    let alarm = planned.find("aws_cloudwatch_metric_alarm", "alarm_name", "tidemark-errors-audit");
    assert_eq!(alarm["dimensions"], json!({"FunctionName": FUNCTION}));
}

/// The example's own test has an archive.
#[test]
fn without_an_archive_it_repairs_within_a_policy_that_lets_it_move_no_cursor() {
    let moto = Moto::start();
    let (mut world, tofu) = (World::in_real_time(&logins("sweep_after: 30m")), Tofu::new("infra/example", &moto.aws));
    let org_secret = moto.aws.create_secret(&world.salesforce.settings().client_secret);
    world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{aws-sm:{org_secret}}}"));
    make_prompt(&mut world, &moto.aws);
    world.add_hourly("Login", 3, 5);
    tofu.write("infra/example/tidemark.yaml", world.config_text());
    tofu.set_variables(json!({"allow_no_alarm_emails": true}));
    package_debug_builds(&tofu.path("dist"), &[FUNCTION, "tidemark-eventlogfile", "tidemark-monitor"]);
    tofu.succeed(&["get"]);
    tofu.leave_out_the_bucket_policies();
    let applied = tofu.apply();
    let stack = Stack::start(&applied, &tofu.path("infra/example"), &moto.aws);
    stack.tick("source-elf");

    assert_repairs(&stack, &world, "Login");

    stack.functions.iter().for_each(|(name, function)| function.assert_keeps_to_its_policy(name));
    let (policy, outputs) = (&stack.functions[FUNCTION].policy, applied.output("tidemark"));
    let table = text(&outputs["table_arn"]);
    for (key, is_its_own) in [
        ("audit/elf:Login", true),
        ("repair/elf:Login", true),
        ("budget/loki", true),
        ("elf:Login", false),
        ("audit:LoginHistory", false),
        ("backfill/elf/1-2:Login", false),
    ] {
        let may = ["PutItem", "UpdateItem", "DeleteItem"]
            .map(|it| allows(policy, &format!("dynamodb:{it}"), &item(table, key)));
        assert_eq!(may, [is_its_own, is_its_own, false], "{key}");
    }
    // Whether it may get, put and delete an object there.
    for (folder, expected) in [
        ("audits/elf", [true, true, false]),
        ("bookmarks/elf%3ALogin", [true, false, false]),
        ("history/elf%3ALogin", [true, true, false]),
        ("items/repair%2Felf%3ALogin", [true, true, false]),
        ("ledger/audit%2Felf%3ALogin", [true, true, false]),
        ("ledger/audit%3ALoginHistory", [true, false, false]),
        ("ledger/audit%3ALoginHistory/1/place", [true, true, false]),
        ("owing/elf", [false; 3]),
    ] {
        let object = format!("{}/quarantine/{folder}/any", text(&outputs["bucket_arn"]));
        let may = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"].map(|action| allows(policy, action, &object));
        assert_eq!(may, expected, "{folder}");
    }
    assert!(!named(policy, "Action").iter().any(|action| action.starts_with("kms:")));

    // What the CronJob runs.
    stack.cli(&["audit", "--from", "55h", "--to", "6h", "--repair"]).assert_status(0);
}
