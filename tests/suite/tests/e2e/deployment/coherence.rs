//! The example, from its zips to its destruction. It is one test because an apply takes over a minute.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tidemark_standins::salesforce::{ApexLog, Record};
use tidemark_standins::{Api, Cosmos, Server, api, loki};
use tidemark_tests::aws::Aws;
use tidemark_tests::world::{World, days, mins, secs};

use super::applied::{Applied, list, text};
use super::packaging::package_debug_builds;
use super::policy::{allows, assert_no_wildcard_action, named};
use super::stack::Stack;
use super::tofu::Tofu;
use super::tools::Moto;
use super::watching::{assert_alarms_match, assert_dashboard_matches};
use super::{archived, audit};
use crate::elf::{Files, csv};

const CONFIG: &str = "infra/example/tidemark.yaml";
const LOKI_TOKEN: &str = "loki-token-4f1c";
const CRM_KEY: &str = "crm-key-9b2e";
const QUARANTINE_KEY: &str = "quarantine-key-5d0c7e1b94a3f6285d0c7e1b";
const COMMENTED_OUT: &str = "old-password-77aa";

/// Sources with something to read, and their secrets in AWS.
struct Customer {
    world: World,
    loki_secret: String,
    secret_values: Vec<String>,
    _servers: [Server; 2],
}

impl Customer {
    fn new(aws: &Aws) -> Self {
        let mut world = World::in_real_time("");
        let auth = api::Auth::Header("X-Api-Key".into(), CRM_KEY.into());
        let crm = Api::new(world.standin_clock(), api::Settings { auth, ..Default::default() });
        let cosmos = Cosmos::new(world.standin_clock(), 1);
        let (servers, account) = ([crm.serve(), cosmos.serve()], cosmos.settings());
        let org_secret = world.salesforce.settings().client_secret;

        world.config["allow_overlap"] = json!(true);
        let loki_secret = aws.create_secret(&json!({"token": LOKI_TOKEN}).to_string());
        world.loki.configure(|settings| settings.auth = loki::Auth::Bearer(LOKI_TOKEN.into()));
        world.config["loki"]["bearer_token"] = json!(format!("${{aws-sm:{loki_secret}#token}}"));
        world.config["orgs"]["prod"]["client_secret"] =
            json!(format!("${{aws-ssm:{}}}", aws.create_parameter(&org_secret)));
        world.config["quarantine_key"] = json!(format!("${{aws-sm:{}}}", aws.create_secret(QUARANTINE_KEY)));
        world.config["archive"] = json!({"keep": archived::KEEP.0});
        world.config["loki"]["max_bytes_per_day"] = json!("1GB");
        audit::make_prompt(&mut world, aws);
        // `off` would come back as `false` from a copy that Terraform had encoded.
        world.sources = format!(
            "# password: {COMMENTED_OUT}
elf: {{type: eventlogfile, sweep_after: 30m}}
audit: {{type: eventlog_objects, every: PT1H, objects: [LoginHistory]}}
debug: {{type: apexlog, sweep_after: 2m}}
orders: {{type: cosmos, endpoint: '{}', key: '${{aws-sm:{}}}', database: {}, container: {}}}
crm:
  type: http
  url: {}{}
  headers: {{X-Api-Key: '${{aws-sm:{}}}'}}
  items_field: data.items
  id_field: id
  timestamp_field: created_at
  watermark: {{type: integer, param: since, max_jump: off}}",
            servers[1].url(),
            aws.create_secret(&account.key),
            account.database,
            account.container,
            servers[0].url(),
            api::EVENTS_PATH,
            aws.create_secret(CRM_KEY),
        );

        let earlier = world.now() - mins(20);
        world.add_hourly("Login", 3, 5);
        world.add_hourly("API", 3, 7);
        // The first is in the archive alone, and the second also goes to the quarantine.
        world.add_text(4, csv(&[("ancient", world.now() - days(9), ""), ("future", world.now() + days(1), "")]));
        world.salesforce.insert_all("LoginHistory", (0..3).map(|_| Record::at(earlier)));
        world.salesforce.add_apex_log(ApexLog::new(earlier, "a log"));
        crm.generate(4, earlier, secs(1));
        cosmos.generate(0, 6);
        let secret_values =
            [LOKI_TOKEN, audit::READ_TOKEN, CRM_KEY, QUARANTINE_KEY, COMMENTED_OUT, &org_secret, &account.key]
                .map(str::to_owned)
                .into();
        Self { world, loki_secret, secret_values, _servers: servers }
    }
}

#[test]
fn the_example_applies_delivers_within_its_policies_is_watched_and_destroys() {
    let moto = Moto::start();
    let (mut customer, tofu) = (Customer::new(&moto.aws), Tofu::new("infra/example", &moto.aws));
    tofu.write(CONFIG, customer.world.config_text());
    let feed_schedules = json!({"elf:Login": "5m"});
    tofu.set_variables(json!({"feed_schedules": feed_schedules, "allow_no_alarm_emails": true}));
    package_debug_builds(&tofu.path("dist"), &[]);
    tofu.succeed(&["get"]);
    tofu.succeed(&["validate"]);
    tofu.leave_out_the_bucket_policies();

    let applied = tofu.apply();

    tofu.assert_plan_is_empty();
    assert_scheduled(&applied);
    assert_stored_safely(&applied);
    archived::assert_only_records_expire(&applied);
    assert_every_arn_is_an_output(&applied);
    let state = fs::read_to_string(tofu.path("infra/example/terraform.tfstate")).unwrap();
    assert!(customer.secret_values.iter().all(|secret| !state.contains(secret)));

    let stack = Stack::start(&applied, &tofu.path("infra/example"), &moto.aws);
    let bucket = moto.aws.bucket(text(&applied.all_but_the_archive().only("aws_s3_bucket")["bucket"]));
    assert_delivers(&stack, &applied.all_but_the_archive(), &customer.world, &moto.aws);
    assert_monitor_and_command_line_agree(&stack);
    let monitor_log = stack.functions["tidemark-monitor"].emulator.logs();
    assert_alarms_match(&applied, &monitor_log);
    assert_dashboard_matches(&applied, &monitor_log);

    let archive = customer.world.config["archive"].take();
    tofu.write(CONFIG, customer.world.config_text());
    archived::assert_survives_its_removal(&tofu, &applied);
    customer.world.config["archive"] = archive;

    // A further apply changes the config under a warm function.
    let warm = || stack.functions["tidemark-eventlog-objects"].emulator.function_pid().unwrap();
    let (before, world) = (warm(), &mut customer.world);
    world.salesforce.insert_all("SetupAuditTrail", [Record::at(world.now() - mins(20))]);
    world.sources = world.sources.replace("[LoginHistory]", "[SetupAuditTrail]");
    tofu.write(CONFIG, world.config_text());
    tofu.set_variables(
        json!({"feed_schedules": feed_schedules, "allow_no_alarm_emails": true, "deletion_protection": false}),
    );
    tofu.apply();
    assert_eq!(delivered(&stack, "source-audit"), json!({"audit:SetupAuditTrail": 1}));
    assert_eq!(warm(), before);

    assert_reads_a_rotated_secret(&stack, &customer, &moto.aws);
    archived::assert_outlasts_an_outage(&stack, &customer.world, &bucket);
    audit::assert_repairs(&stack, &customer.world, "API");
    assert_policies_fit_the_calls(&stack);
    archived::assert_functions_can_only_add(&stack, &applied);
    assert_no_wildcard_action(&applied);

    // moto lists versions without the URL encoding that S3 offers, and a destroy never ends on a key with `%` in it.
    archived::remove_versions_with_a_percent_sign(&applied, &moto.aws);
    bucket.list("").iter().filter(|key| key.contains('%')).for_each(|key| bucket.delete(key));
    assert!(!bucket.list("quarantine/").is_empty(), "the destroy must have objects to remove");
    tofu.assert_destroys();
}

fn assert_scheduled(applied: &Applied) {
    let mut rates = Vec::new();
    for schedule in applied.all("aws_scheduler_schedule") {
        let target = &schedule["target"][0];
        rates.push([text(&target["input"]), text(&schedule["schedule_expression"])]);
        assert!(allows(&applied.policy_of(&target["role_arn"]), "lambda:InvokeFunction", text(&target["arn"])));
        assert_eq!(target["retry_policy"], json!([{"maximum_event_age_in_seconds": 60, "maximum_retry_attempts": 0}]));
    }
    rates.sort();
    let expected = [
        [r#"{"feed":"Login","source":"elf"}"#, "rate(5 minutes)"],
        [r#"{"source":"audit"}"#, "rate(60 minutes)"],
        [r#"{"source":"crm"}"#, "rate(5 minutes)"],
        [r#"{"source":"debug"}"#, "rate(1 minute)"],
        [r#"{"source":"elf"}"#, "rate(15 minutes)"],
        [r#"{"source":"orders"}"#, "rate(1 minute)"],
        ["{}", "rate(5 minutes)"],
        ["{}", "rate(60 minutes)"],
    ];
    assert_eq!(rates, expected);

    for function in applied.all("aws_lambda_function") {
        let name = text(&function["function_name"]);
        let invocation = applied.find("aws_lambda_function_event_invoke_config", "function_name", name);
        assert!(invocation["maximum_retry_attempts"] == 0 && invocation["maximum_event_age_in_seconds"] == 60);
        assert_eq!(function["runtime"], "provided.al2023");
        let group = applied.find("aws_cloudwatch_log_group", "name", &format!("/aws/lambda/{name}"));
        assert_eq!(group["retention_in_days"], 30);
        let stream = format!("{}:log-stream:any", text(&group["arn"]));
        assert!(allows(&applied.policy_of(&function["role"]), "logs:PutLogEvents", &stream));
    }
}

fn assert_stored_safely(applied: &Applied) {
    let table = applied.only("aws_dynamodb_table");
    assert_eq!(table["billing_mode"], "PAY_PER_REQUEST");
    assert!(table["deletion_protection_enabled"] == true && table["point_in_time_recovery"][0]["enabled"] == true);

    let (archive, rest) = (applied.archive(), applied.all_but_the_archive());
    for part in [&archive, &rest] {
        assert_eq!(part.only("aws_s3_bucket")["force_destroy"], false);
        for block in ["block_public_acls", "block_public_policy", "ignore_public_acls", "restrict_public_buckets"] {
            assert_eq!(part.only("aws_s3_bucket_public_access_block")[block], true);
        }
        let encryption = &part.only("aws_s3_bucket_server_side_encryption_configuration")["rule"][0];
        assert_eq!(encryption["apply_server_side_encryption_by_default"][0]["sse_algorithm"], "AES256");
    }
    let rules = list(&rest.only("aws_s3_bucket_lifecycle_configuration")["rule"]);
    let expiry: Value =
        rules.iter().map(|it| json!([it["filter"][0]["prefix"], it["expiration"][0]["days"]])).collect();
    assert_eq!(expiry, json!([["quarantine/ledger/", 14]]));
}

fn assert_every_arn_is_an_output(applied: &Applied) {
    let outputs = applied.output("tidemark").to_string();
    for arn in applied.everything().flat_map(|it| [&it["arn"], &it["dashboard_arn"]]).filter(|arn| arn.is_string()) {
        assert!(outputs.contains(&arn.to_string()), "{arn} is in no output");
    }
}

/// Fires a schedule, and gives the count that each feed delivered on its way to catching up.
#[track_caller]
fn delivered(stack: &Stack, schedule: &str) -> Value {
    let reply = stack.tick(schedule);
    let feeds = list(&reply["feeds"]);
    assert!(!feeds.is_empty() && feeds.iter().all(|feed| feed["outcome"] == "caught_up"), "{reply}");
    feeds.iter().map(|feed| (text(&feed["key"]), feed["delivered"].clone())).collect()
}

fn assert_delivers(stack: &Stack, applied: &Applied, world: &World, aws: &Aws) {
    assert_eq!(delivered(stack, "feed-elf-Login"), json!({"elf:Login": 7}));
    assert_eq!(delivered(stack, "source-elf"), json!({"elf:API": 7, "elf:Login": 0}));
    assert_eq!(delivered(stack, "source-audit"), json!({"audit:LoginHistory": 3}));
    assert_eq!(delivered(stack, "source-debug"), json!({"debug": 1}));
    assert_eq!(delivered(stack, "source-crm"), json!({"crm": 4}));
    assert_eq!(delivered(stack, "source-orders"), json!({"orders": 6}));
    // A sweep, which reads the ledger back. It falls due by Salesforce's clock.
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(21), "a late log"));
    world.salesforce.configure(|settings| settings.clock_skew = mins(3));
    assert_eq!(delivered(stack, "source-debug"), json!({"debug": 1}));

    assert_eq!(world.loki.stored_count(), 27);
    world.assert_nothing_sent_twice();
    assert!(aws.table(text(&applied.only("aws_dynamodb_table")["name"])).get("elf:Login").is_some());
    let bucket = aws.bucket(text(&applied.only("aws_s3_bucket")["bucket"]));
    assert_eq!(bucket.list("quarantine/items/").len(), 1);
    assert!(!bucket.list("quarantine/ledger/").is_empty());
    assert!(!bucket.list("quarantine/bookmarks/").is_empty());
}

fn assert_reads_a_rotated_secret(stack: &Stack, customer: &Customer, aws: &Aws) {
    aws.update_secret(&customer.loki_secret, r#"{"token": "rotated"}"#);
    customer.world.loki.configure(|settings| settings.auth = loki::Auth::Bearer("rotated".into()));
    customer.world.add_hourly_with("Login", 2, 2, |file| file.created(customer.world.now() - mins(10)));
    let before = customer.world.loki.stored_count();

    // This tick fails if the function still holds the old token.
    stack.tick("feed-elf-Login");
    delivered(stack, "feed-elf-Login");

    assert_eq!(customer.world.loki.stored_count(), before + 2);
}

fn assert_monitor_and_command_line_agree(stack: &Stack) {
    let flags = |health: &Value| -> Value {
        list(&health["feeds"]).iter().map(|feed| (text(&feed["key"]), feed["flags"].clone())).collect()
    };
    let expected = json!({
        "elf:API": [], "elf:Login": ["quarantined"], "audit:LoginHistory": [], "debug": [], "orders": [], "crm": [],
    });
    assert_eq!(flags(&stack.tick("monitor")), expected);

    let status = stack.cli(&["status", "--json"]).assert_status(1);
    assert_eq!(flags(&serde_json::from_str(&status.stdout).unwrap()), expected);
}

fn assert_policies_fit_the_calls(stack: &Stack) {
    let (mut granted, mut called) = (BTreeSet::new(), BTreeSet::new());
    for (name, function) in &stack.functions {
        function.assert_keeps_to_its_policy(name);
        granted.extend(named(&function.policy, "Action"));
        called.extend(function.calls().into_iter().map(|(action, _)| action));
    }
    // Lambda writes the logs itself.
    let idle: Vec<_> = granted.into_iter().filter(|action| !called.contains(*action)).collect();
    assert_eq!(idle, ["logs:CreateLogStream", "logs:PutLogEvents"]);

    let of_monitor = named(&stack.functions["tidemark-monitor"].policy, "Action");
    let of_monitor: Vec<_> = of_monitor.into_iter().filter(|action| !action.starts_with("logs:")).collect();
    assert_eq!(of_monitor, ["dynamodb:Scan", "s3:GetObject", "s3:ListBucket", "secretsmanager:GetSecretValue"]);
}
