//! The first release's module is applied, and then today's over it.

use std::fs;

use serde_json::json;
use tidemark_tests::world::Finished;

use super::applied::text;
use super::packaging::package_debug_builds;
use super::tofu::Tofu;
use super::tools::{Moto, in_checkout, python};

const STORES: [&str; 3] = ["aws_dynamodb_table", "aws_s3_bucket", "aws_cloudwatch_log_group"];

#[test]
fn an_upgrade_destroys_no_table_bucket_or_log_group() {
    let moto = Moto::start();
    let tofu = Tofu::new("infra/example", &moto.aws);
    fs::rename(tofu.path("infra"), tofu.path("today")).unwrap();
    let released = in_checkout("tests/suite/fixtures/release/infra.tar.gz");
    Finished::of(python().args(["-m", "tarfile", "--extract"]).arg(released).arg(tofu.path(""))).assert_status(0);
    tofu.write("infra/plain_http_override.tf", "resource \"aws_s3_bucket_policy\" \"this\" {\n  count = 0\n}\n");
    tofu.add_zips(&["eventlogfile", "eventlog-objects", "monitor"], "x86_64");
    tofu.succeed(&["get"]);
    let before = tofu.apply();
    let table = moto.aws.table(text(&before.only("aws_dynamodb_table")["name"]));
    let bucket = moto.aws.bucket(text(&before.only("aws_s3_bucket")["bucket"]));
    table.put(json!({"pk": {"S": "elf:Login"}}));
    bucket.put("quarantine/items/kept.json", "{}");

    for kept in ["terraform.tfstate", "tidemark.yaml"].map(|name| format!("example/{name}")) {
        fs::rename(tofu.path("infra").join(&kept), tofu.path("today").join(&kept)).unwrap();
    }
    fs::remove_dir_all(tofu.path("infra")).unwrap();
    fs::rename(tofu.path("today"), tofu.path("infra")).unwrap();
    tofu.leave_out_the_bucket_policies();
    // The changelog's steps: package again, and name who hears of alarms.
    tofu.add_zips(&["audit"], "x86_64");
    package_debug_builds(&tofu.path("dist"), &["tidemark-monitor"]);
    tofu.set_variables(json!({"alarm_emails": ["ops@example.com"]}));
    tofu.succeed(&["get"]);
    let log = tofu.succeed(&["apply", "-auto-approve"]);

    assert!(log.contains(" 0 destroyed."), "{log}");
    let after = tofu.state();
    for kind in STORES {
        before.all(kind).iter().for_each(|store| _ = after.find(kind, "arn", text(&store["arn"])));
    }
    assert!(table.get("elf:Login").is_some() && bucket.get("quarantine/items/kept.json").is_some());

    // To name the module's own bucket as an existing one is to take it out of the module.
    let existing = format!("  existing_bucket = {{ name = {:?} }}\n", bucket.name());
    tofu.write("infra/example/existing_override.tf", format!("module \"tidemark\" {{\n{existing}}}\n"));
    let refusal = tofu.run(&["apply", "-auto-approve", "-refresh=false"]).assert_status(1).stderr;
    assert!(refusal.contains("This would delete the bucket"), "{refusal}");
    let left = tofu.state();
    assert!(
        ["aws_s3_bucket_public_access_block", "aws_s3_bucket_lifecycle_configuration"].iter().all(|it| left.has(it))
    );
}
