//! What the module plans for an `archive:` block.

use serde_json::{Value, json};

use super::applied::{embedded, list, text};
use super::athena::assert_is_the_documented_table;
use super::policy::{ACCOUNT, named};
use super::tofu::Tofu;
use super::tools::Moto;

const KEY_ID: &str = "1234abcd-12ab-34cd-56ef-1234567890ab";

fn module(moto: &Moto) -> Tofu {
    let tofu = Tofu::new("infra", &moto.aws);
    tofu.add_zips(&["audit", "http", "monitor"], "x86_64");
    tofu.succeed(&["get"]);
    tofu
}

fn configure(tofu: &Tofu, blocks: &str, mut variables: Value) {
    variables["config_file"] =
        json!(tofu.write("tidemark.yaml", format!("{blocks}\nsources: {{crm: {{type: http}}}}")));
    variables["allow_no_alarm_emails"] = json!(true);
    tofu.set_variables(variables);
}

#[test]
fn an_archive_is_a_guarded_bucket_a_key_and_a_table_and_changes_no_other_store() {
    let moto = Moto::start();
    let tofu = module(&moto);
    configure(&tofu, "loki: {url: 'https://loki.example.com'}", json!({}));
    let without = tofu.plan();
    configure(&tofu, "archive:", json!({}));

    let with = tofu.plan();

    assert_eq!(without.archive().everything().count(), 0);
    let variables: Vec<_> = without.output("cli_environment").as_object().unwrap().keys().collect();
    assert!(!variables.is_empty() && !variables.iter().any(|name| name.contains("ARCHIVE")), "{variables:?}");
    for kind in [
        "aws_cloudwatch_log_group",
        "aws_dynamodb_table",
        "aws_s3_bucket",
        "aws_s3_bucket_lifecycle_configuration",
        "aws_s3_bucket_policy",
    ] {
        assert_eq!(with.all_but_the_archive().all(kind), without.all(kind));
    }

    let (archive, name) = (with.archive(), format!("tidemark-archive-{ACCOUNT}-us-east-1"));
    let (bucket, arn) = (archive.only("aws_s3_bucket"), format!("arn:aws:s3:::{name}"));
    assert!(bucket["bucket"] == name && bucket["force_destroy"] == false);
    assert_eq!(*with.output("archive_bucket_arn"), arn);
    assert_eq!(archive.only("aws_s3_bucket_versioning")["versioning_configuration"][0]["status"], "Enabled");
    assert!(!archive.has("aws_s3_bucket_lifecycle_configuration"));
    assert!(!archive.has("aws_s3_bucket_object_lock_configuration"));
    let key = archive.only("aws_kms_key");
    assert!(key["customer_master_key_spec"] == "ECC_NIST_P256" && key["key_usage"] == "SIGN_VERIFY");
    assert_is_the_documented_table(archive.only("aws_glue_catalog_table"), &format!("s3://{name}/"));

    let policy = embedded(&archive.only("aws_s3_bucket_policy")["policy"]);
    let [plain, overwrite] = list(&policy["Statement"])[..] else { panic!("{policy}") };
    assert!([plain, overwrite].iter().all(|it| it["Effect"] == "Deny" && it["Principal"] == "*"));
    assert_eq!(plain["Condition"], json!({"Bool": {"aws:SecureTransport": "false"}}));
    assert_eq!(plain["Resource"], json!([arn, format!("{arn}/*")]));
    let of_quarantine = embedded(&without.only("aws_s3_bucket_policy")["policy"]);
    assert_eq!(named(&json!({"Statement": plain}), "Action"), named(&of_quarantine, "Action"));
    assert_eq!(overwrite["Condition"], json!({"Null": {"s3:if-none-match": "true"}}));
    assert_eq!(overwrite["Action"], json!(["s3:PutObject"]));
    assert_eq!(overwrite["Resource"], json!([format!("{arn}/data/*"), format!("{arn}/chains/*")]));
}

#[test]
fn no_key_is_made_if_the_config_has_one_or_signing_is_off() {
    let moto = Moto::start();
    let tofu = module(&moto);
    let foreign = format!("arn:aws:kms:eu-west-1:210987654321:key/{KEY_ID}");
    for (block, signs, granted) in [
        (format!("kms_key: '{foreign}'"), true, json!(foreign)),
        (format!("kms_key: {KEY_ID}"), false, json!(format!("arn:aws:kms:us-east-1:{ACCOUNT}:key/{KEY_ID}"))),
        ("url: a-folder".to_owned(), false, Value::Null),
    ] {
        configure(&tofu, &format!("archive: {{{block}}}"), json!({"sign_archive": signs}));

        let planned = tofu.plan();

        assert!(!planned.has("aws_kms_key"), "{block}");
        assert_eq!(*planned.output("archive_key_arn"), granted);
        let environment = planned.output("cli_environment");
        assert!(environment["TIDEMARK_ARCHIVE_KMS_KEY"].is_null(), "{block}");
        assert!(text(&environment["TIDEMARK_ARCHIVE"]).starts_with("s3://tidemark-archive-"));
    }
}

#[test]
fn a_shared_bucket_or_a_lock_that_does_not_fit_fails_the_plan() {
    let moto = Moto::start();
    let tofu = module(&moto);
    for (blocks, days, remedy) in [
        ("archive: {keep: 30d}", 31, "Lower its days to 30, or raise `archive.keep`"),
        ("quarantine: s3://both/a\narchive: {url: 's3://both/b'}", 9000, "The archive needs a bucket of its own"),
        ("loki: {url: 'https://loki.example.com'}", 1, "archive_object_lock is set, but the config has no archive"),
    ] {
        configure(&tofu, blocks, json!({"archive_object_lock": {"mode": "COMPLIANCE", "days": days}}));

        let refusal = tofu.refusal();

        assert!(refusal.contains(remedy) && refusal.matches("Error:").count() == 1, "{refusal}");
    }
}
