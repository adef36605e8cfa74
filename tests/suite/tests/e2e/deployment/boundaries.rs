//! A platform team's deployment: zips from a release, stores and a topic of their own, and one source set apart.
//! It is one test because an apply takes over a minute.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tidemark_standins::{Reply, Request, RequestExt, Service, serve};
use tidemark_tests::process::isolated;
use tidemark_tests::world::{Finished, World};

use super::applied::{Applied, list, text};
use super::history::assert_backfills_and_audits_in_spans;
use super::packaging::package_debug_builds;
use super::policy::{ACCOUNT, allows, assert_no_wildcard_action, item, named};
use super::stack::Operator;
use super::tofu::Tofu;
use super::tools::{Moto, in_checkout};
use crate::elf::source;

const ZIP: &str = concat!("tidemark-monitor-", env!("CARGO_PKG_VERSION"), "-x86_64.zip");
const THEIR_ROOT: &str = r#"
variable "release" {}
variable "table" {}
variable "bucket" {}

resource "aws_sns_topic" "theirs" { name = "on-call" }
resource "aws_vpc" "this" { cidr_block = "10.0.0.0/16" }
resource "aws_security_group" "this" { vpc_id = aws_vpc.this.id }
resource "aws_subnet" "this" {
  vpc_id     = aws_vpc.this.id
  cidr_block = "10.0.0.0/24"
}

module "tidemark" {
  source              = "../infra"
  config_file         = "../tidemark.yaml"
  package_release     = { url = var.release }
  existing_table      = { name = var.table }
  existing_bucket     = { name = var.bucket, prefix = "logs/" }
  existing_topic      = { arn = aws_sns_topic.theirs.arn }
  environment         = { TEAM = "security" }
  own_functions       = { "slack.eu" = { vpc = { subnet_ids = [aws_subnet.this.id], security_group_ids = [aws_security_group.this.id] } } }
  vpc_release_seconds = 0
  history_concurrency = 2
}

output "tidemark" { value = module.tidemark }
"#;

/// The files of a folder, as a release's page serves them.
struct Release(PathBuf);

impl Service for Release {
    fn handle(&self, request: Request) -> Reply {
        let file = fs::read(self.0.join(request.path().trim_start_matches('/')));
        file.map_or(Reply::empty(404), |bytes| Reply::new(200, "application/octet-stream", bytes))
    }
}

fn list_checksums(folder: &std::path::Path) {
    Finished::of(isolated("/bin/sh").args(["-c", "sha256sum -- *.zip >SHA256SUMS"]).current_dir(folder))
        .assert_status(0);
}

#[test]
fn a_team_deploys_a_release_into_what_it_has_and_a_refused_config_changes_nothing() {
    let moto = Moto::start();
    let (aws, tofu) = (&moto.aws, Tofu::new("theirs", &moto.aws));
    let slack = "slack.eu: {type: http, preset: slack_audit, paused: true, token: '${aws-sm:slack}'}";
    let mut world = World::in_real_time(&format!("{}\n{slack}", source("event_types: [API, Login], interval: Hourly")));
    let org_secret = aws.create_secret(&world.salesforce.settings().client_secret);
    world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{aws-sm:{org_secret}}}"));
    world.config["loki"]["labels"] = json!({"team": "${TEAM}"});
    world.config["archive"] = json!({});
    super::audit::make_prompt(&mut world, aws);
    let (table, bucket, release) = (aws.create_table(), aws.create_bucket(), tofu.path("release"));
    package_debug_builds(&release, &["tidemark-audit", "tidemark-eventlogfile", "tidemark-http", "tidemark-monitor"]);
    list_checksums(&release);
    let server = serve(Arc::new(Release(release)));
    tofu.write("theirs/main.tf", THEIR_ROOT);
    tofu.write("tidemark.yaml", world.config_text());
    tofu.set_variables(json!({"release": server.url(), "table": table.name(), "bucket": bucket.name()}));
    tofu.succeed(&["get"]);
    tofu.leave_out_the_bucket_policies();

    let applied = tofu.apply();

    let rest = applied.all_but_the_archive();
    assert!(["aws_dynamodb_table", "aws_s3_bucket", "aws_sns_topic_policy"].iter().all(|kind| !rest.has(kind)));
    let topic = json!([applied.only("aws_sns_topic")["arn"]]);
    assert!(applied.all("aws_cloudwatch_metric_alarm").iter().all(|alarm| alarm["alarm_actions"] == topic));
    assert_one_source_is_apart(&applied);
    assert_people_have_policies(&applied, bucket.name());
    assert_backfills_and_audits_in_spans(&Operator::of(&applied, aws), &applied, &world);
    assert!(bucket.list("").iter().all(|key| key.starts_with("logs/")));

    // The plan cannot tell, and the machine that downloaded the zips is gone.
    fs::remove_dir_all(tofu.path("theirs/.terraform/tidemark")).unwrap();
    let live = bucket.get("logs/config/tidemark.yaml").unwrap();
    world.sources =
        world.sources.replace("interval: Hourly", "intervall: Hourly, every: 20m").replace("sm:slack", "sm:new");
    tofu.write("tidemark.yaml", world.config_text());
    let refusal = tofu.run(&["apply", "-auto-approve", "-refresh=false"]).assert_status(1).stderr;

    assert!(refusal.contains("BadConfig") && refusal.contains("intervall"), "{refusal}");
    assert_eq!(bucket.get("logs/config/tidemark.yaml").unwrap(), live);
    let left = tofu.state();
    for kind in ["aws_iam_role_policy", "aws_lambda_function", "aws_scheduler_schedule"] {
        assert_eq!(left.all(kind), applied.all(kind), "{kind}");
    }
}

fn assert_one_source_is_apart(applied: &Applied) {
    let mut seen = Vec::new();
    for function in applied.all("aws_lambda_function") {
        let (name, policy) = (text(&function["function_name"]), applied.policy_of(&function["role"]));
        let is_its_own = name.contains("slack-eu");
        let secret = format!("arn:aws:secretsmanager:us-east-1:{ACCOUNT}:secret:slack-Ab12Cd");
        assert_eq!(allows(&policy, "secretsmanager:GetSecretValue", &secret), is_its_own, "{name}");
        assert_eq!(list(&function["vpc_config"]).len(), usize::from(is_its_own), "{name}");
        assert_eq!(named(&policy, "Action").contains("ec2:DeleteNetworkInterface"), is_its_own, "{name}");
        assert_eq!(function["environment"][0]["variables"]["TEAM"], "security");
        for schedule in
            applied.all("aws_scheduler_schedule").iter().filter(|it| it["target"][0]["arn"] == function["arn"])
        {
            seen.push(json!([name.split("-eu").next(), schedule["target"][0]["input"], schedule["state"]]));
        }
    }
    let expected = json!([
        ["tidemark-audit", r#"{"except":["slack.eu"]}"#, "ENABLED"],
        ["tidemark-audit-slack", r#"{"source":"slack.eu"}"#, "DISABLED"],
        ["tidemark-eventlogfile", r#"{"source":"elf"}"#, "ENABLED"],
        ["tidemark-monitor", "{}", "ENABLED"],
        ["tidemark-source-slack", r#"{"source":"slack.eu"}"#, "DISABLED"],
    ]);
    assert_eq!(json!(seen), expected);
    assert_no_wildcard_action(applied);
}

fn assert_people_have_policies(applied: &Applied, bucket: &str) {
    let outputs = applied.output("tidemark");
    let [reader, operator]: [Value; 2] =
        ["read_only_policy", "operator_policy"].map(|name| serde_json::from_str(text(&outputs[name])).unwrap());
    let (object, table) = (|key: &str| format!("arn:aws:s3:::{bucket}/{key}"), text(&outputs["table_arn"]));
    for (action, resource, expected) in [
        ("dynamodb:Scan", table.to_owned(), [true, true]),
        ("dynamodb:DeleteItem", item(table, "elf:Login"), [false, true]),
        ("s3:GetObject", object("logs/quarantine/items/elf/1.json"), [true, true]),
        ("s3:DeleteObject", object("logs/quarantine/items/elf/1.json"), [false, true]),
        ("s3:PutObject", object("logs/config/tidemark.yaml"), [false, false]),
        ("s3:GetObject", object("another-team/report.csv"), [false, false]),
        ("s3:DeleteObject", format!("{}/data/any", text(&outputs["archive_bucket_arn"])), [false, false]),
        ("states:StartExecution", text(&outputs["state_machine_arn"]).to_owned(), [false, true]),
    ] {
        assert_eq!([&reader, &operator].map(|it| allows(it, action, &resource)), expected, "{action} on {resource}");
    }
    assert!(!named(&reader, "Action").contains("secretsmanager:GetSecretValue"));
}

#[test]
fn a_download_is_kept_only_if_it_is_what_the_release_lists() {
    let folder = tempfile::tempdir().unwrap();
    let (served, kept) = (folder.path().join(ZIP), folder.path().join("kept"));
    fs::write(&served, "as released").unwrap();
    list_checksums(folder.path());
    let server = serve(Arc::new(Release(folder.path().to_owned())));
    let download = |zip: &str, pin: &str| {
        let mut command = isolated(in_checkout("infra/download-zip"));
        command.envs([("RELEASE", &*server.url()), ("ZIP", zip), ("CHECKSUMS_SHA256", pin)]).env("FOLDER", &kept);
        Finished::of(&mut command).assert_status(1).stderr
    };

    assert!(download(ZIP, &"0".repeat(64)).contains("does not have package_release.checksums_sha256"));
    assert!(download("tidemark-monitor-9.9.9-x86_64.zip", "").contains("the release that the module itself is from"));
    fs::write(&served, "changed since").unwrap();
    assert!(download(ZIP, "").contains("is not the file that the release's SHA256SUMS lists"));
    assert_eq!(fs::read_dir(&kept).unwrap().count(), 0);
}

#[test]
fn zips_come_from_s3_and_with_none_the_plan_says_what_to_give() {
    let moto = Moto::start();
    let (tofu, bucket) = (Tofu::new("infra", &moto.aws), moto.aws.create_bucket());
    let config = tofu.write("tidemark.yaml", "otlp: {url: 'https://a.example.com'}\nsources: {crm: {type: http}}");
    let mut variables = json!({"config_file": config, "allow_no_alarm_emails": true});
    tofu.set_variables(variables.clone());
    tofu.succeed(&["get"]);

    let refusal = tofu.refusal();
    assert!(["package_release", "package_s3", "package_dir"].iter().all(|it| refusal.contains(it)), "{refusal}");
    assert_eq!(refusal.matches("Error:").count(), 1, "{refusal}");

    [ZIP, &ZIP.replace("monitor", "http")].iter().for_each(|zip| bucket.put(&format!("zips/{zip}"), *zip));
    let layer = format!("arn:aws:lambda:us-east-1:{ACCOUNT}:layer:certificates:3");
    variables["package_s3"] = json!({"bucket": bucket.name(), "prefix": "zips/"});
    variables["layers"] = json!([layer]);
    tofu.write(
        "tidemark.yaml",
        "otlp: {url: 'https://a.example.com', tls: {ca: '${file:/opt/ca.pem}'}}\nsources: {crm: {type: http}}",
    );
    tofu.set_variables(variables);
    let planned = tofu.plan();
    let monitor = planned.find("aws_lambda_function", "function_name", "tidemark-monitor");
    assert_eq!(json!([monitor["s3_bucket"], monitor["s3_key"]]), json!([bucket.name(), format!("zips/{ZIP}")]));
    assert!(monitor["layers"] == json!([layer]) && monitor["source_code_hash"].is_string());
}
