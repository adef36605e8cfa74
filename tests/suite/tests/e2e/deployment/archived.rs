//! The archive of the applied example, while its functions run.

use serde_json::{Value, json};
use tidemark_standins::loki;
use tidemark_tests::aws::{Aws, Bucket};
use tidemark_tests::world::{Finished, World, mins};

use super::applied::{Applied, list, text};
use super::policy::{allows, listing};
use super::stack::Stack;
use super::tofu::Tofu;
use super::tools::python;
use crate::elf::Files;

/// In days, rounded up.
pub(super) const KEEP: (&str, u64) = ("399d 1h", 400);

fn bucket_of(applied: &Applied) -> String {
    text(&applied.archive().only("aws_s3_bucket")["bucket"]).to_owned()
}

pub(super) fn assert_only_records_expire(applied: &Applied) {
    let archive = applied.archive();
    let [rule] = list(&archive.only("aws_s3_bucket_lifecycle_configuration")["rule"])[..] else {
        panic!("not one rule")
    };
    assert!(rule["status"] == "Enabled" && rule["filter"][0]["prefix"] == "data/", "{rule}");
    assert_eq!(rule["expiration"][0]["days"], KEEP.1);
    assert_eq!(rule["noncurrent_version_expiration"][0]["noncurrent_days"], KEEP.1);
    assert!(list(&rule["transition"]).is_empty() && list(&rule["noncurrent_version_transition"]).is_empty());
}

/// Loki is down for two polls and a backfill. The function then reads them back, and checks a signature on the way.
pub(super) fn assert_outlasts_an_outage(stack: &Stack, world: &World, quarantine: &Bucket) {
    let (auth, before) = (world.loki.settings().auth, world.loki.stored_count());
    world.loki.configure(|settings| settings.auth = loki::Auth::Bearer("another".into()));
    for (hours_ago, age, owed) in [(7, mins(9), 2), (8, mins(8), 4)] {
        world.add_hourly_with("Login", hours_ago, 2, |file| file.created(world.now() - age));
        let reply = stack.tick("feed-elf-Login");
        assert_eq!(reply["feeds"][0]["owed"], owed, "{reply}");
    }
    world.add_hourly("Login", 100, 3);
    let (from, to) = (world.hour(101).to_string(), world.hour(99).to_string());
    let backfill = stack.cli(&["backfill", "elf", "--from", &from, "--to", &to]);
    let reminders = || quarantine.list("quarantine/owing/").len();
    assert_eq!(reminders(), 1, "{backfill:?}");

    world.loki.configure(|settings| settings.auth = auth.clone());
    stack.tick("source-elf");

    assert_eq!((world.loki.stored_count() - before, reminders()), (7, 0));
    let verified = stack.cli(&["archive", "verify", "--json"]).assert_status(0).stdout;
    let verified: Value = serde_json::from_str(&verified).unwrap();
    assert!(verified["signatures_checked"] == true && verified["unsigned"] == 0, "{verified}");
}

pub(super) fn assert_functions_can_only_add(stack: &Stack, applied: &Applied) {
    let name = bucket_of(applied);
    let (bucket, key) = (format!("arn:aws:s3:::{name}"), text(&applied.output("tidemark")["archive_key_arn"]));
    for (function_name, function) in &stack.functions {
        let (policy, is_source) = (&function.policy, function_name != "tidemark-monitor");
        for (folder, is_its_own) in [("data", is_source), ("chains", is_source), ("doctor", false)] {
            let may = |action| allows(policy, action, &format!("{bucket}/{folder}/any"));
            let actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:DeleteObjectVersion"];
            assert_eq!(json!(actions.map(may)), json!([is_its_own, is_its_own, false, false]), "{function_name}");
        }
        // With no prefix, or S3 would answer 403 for an absent manifest.
        assert_eq!(allows(policy, "s3:ListBucket", &bucket), is_source, "{function_name}");
        assert_eq!(allows(policy, "kms:Sign", key), is_source, "{function_name}");
        assert!(!allows(policy, "kms:Sign", &format!("{key}0")));
        assert_eq!(function.calls().iter().any(|(_, resource)| resource.starts_with(&bucket)), is_source);
        assert!(!function.overwritten().iter().any(|arn| arn.starts_with(&bucket)), "the bucket's policy denies that");
    }
    // No folder is granted in vain.
    let objects =
        ["s3:GetObject", "s3:PutObject"].map(|it| ["data", "chains"].map(|at| (it, format!("{bucket}/{at}/"))));
    for (action, start) in objects.into_iter().flatten().chain([("s3:ListBucket", listing(&name, "chains/"))]) {
        for function in ["tidemark-eventlogfile", "tidemark-audit"] {
            let is_called =
                stack.functions[function].calls().iter().any(|it| it.0 == action && it.1.starts_with(&start));
            assert!(is_called, "{function}: no {action} on {start}");
        }
    }
}

/// The config now lacks its `archive:` block, while `deletion_protection` is on.
pub(super) fn assert_survives_its_removal(tofu: &Tofu, applied: &Applied) {
    let refusal = tofu.run(&["apply", "-auto-approve", "-refresh=false"]).assert_status(1).stderr;

    assert!(refusal.contains("deletion_protection"), "{refusal}");
    let left = tofu.state();
    assert_eq!(Vec::from_iter(left.archive().everything()), Vec::from_iter(applied.archive().everything()));
    for kind in ["aws_s3_object", "aws_lambda_function", "aws_iam_role_policy"] {
        assert_eq!(left.all(kind), applied.all(kind), "the deployment must go on archiving");
    }
}

pub(super) fn remove_versions_with_a_percent_sign(applied: &Applied, aws: &Aws) {
    let script = "import boto3, sys
for version in boto3.resource('s3').Bucket(sys.argv[1]).object_versions.all():
    if '%' in version.object_key:
        version.delete()";
    let mut command = python();
    command.env("AWS_ENDPOINT_URL", aws.endpoint()).args(["-c", script, &bucket_of(applied)]);
    Finished::of(&mut command).assert_status(0);
}
