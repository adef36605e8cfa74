//! The module's variables. Only the config's check runs here, so the other zips hold no function.

use serde_json::{Value, json};

use super::applied::{embedded, list, text};
use super::packaging::package_debug_builds;
use super::policy::{ACCOUNT, allows, assert_no_wildcard_action, listing, named};
use super::tofu::Tofu;
use super::tools::Moto;

const STREAM: &str = "
state: dynamodb://own-table
quarantine: s3://own-bucket/deep/prefix/
loki: {url: 'https://loki.example.com', bearer_token: '${aws-ssm:loki-token:3}'}
archive: {url: 's3://own-archive/a/b', keep: 30d, kms_key: 1234abcd-12ab-34cd-56ef-1234567890ab}
monitor: {every: 10m}
audit: {every: 2h}
orgs:
  prod:
    login_url: https://example.my.salesforce.com
    client_id: app
    client_secret: ${aws-sm:arn:aws:secretsmanager:us-east-1:210987654321:secret:shared#key}
sources:
  stream: {type: pubsub, topics: [/event/ApiAnomalyEvent]}
";

/// The key, the network and the boundary are made in the same apply, so the module must plan without their ARNs.
const EVERY_OPTION: &str = r#"
module "key" {
  source = "../infra/modules/key"
  name   = "audit-eu"
}
resource "aws_vpc" "this" { cidr_block = "10.0.0.0/16" }
resource "aws_security_group" "this" { vpc_id = aws_vpc.this.id }
resource "aws_subnet" "this" {
  vpc_id     = aws_vpc.this.id
  cidr_block = "10.0.0.0/24"
}
resource "aws_iam_policy" "boundary" {
  policy = jsonencode({ Version = "2012-10-17", Statement = [{ Effect = "Allow", Action = "s3:GetObject", Resource = "*" }] })
}

module "tidemark" {
  source                   = "../infra"
  config_file              = "../tidemark.yaml"
  package_dir              = "../dist"
  name                     = "audit-eu"
  architecture             = "arm64"
  memory_mb                = 512
  timeout_seconds          = 120
  function_sizes           = { monitor = { memory_mb = 192 }, audit = { timeout_seconds = 900 } }
  feed_schedules           = { "stream:/event/ApiAnomalyEvent" = "2m" }
  vpc                      = { subnet_ids = [aws_subnet.this.id], security_group_ids = [aws_security_group.this.id] }
  kms_key_arn              = module.key.arn
  secret_kms_key_arns      = [module.key.arn]
  vpc_release_seconds      = 1
  permissions_boundary_arn = aws_iam_policy.boundary.arn
  sign_archive             = true
  archive_object_lock      = { mode = "GOVERNANCE", days = 30 }
  log_retention_days       = 7
  alarm_emails             = ["ops@example.com"]
  deletion_protection      = false
  tags                     = { team = "security" }
}
"#;

#[test]
fn every_option_reaches_its_resources() {
    let moto = Moto::start();
    let tofu = Tofu::new("own", &moto.aws);
    tofu.write("own/main.tf", EVERY_OPTION);
    tofu.write("tidemark.yaml", STREAM);
    tofu.add_zips(&["audit", "pubsub"], "arm64");
    package_debug_builds(&tofu.path("built"), &["tidemark-monitor"]);
    let built = std::fs::read_dir(tofu.path("built")).unwrap().next().unwrap().unwrap().path();
    std::fs::rename(built, tofu.path("dist/tidemark-monitor-1.2.3-arm64.zip")).unwrap();
    tofu.succeed(&["get"]);
    tofu.leave_out_the_bucket_policies();

    let (planned, applied) = (tofu.plan(), tofu.apply());

    let key = &applied.only("aws_kms_key")["arn"];
    let each = |kind, pointer| -> Vec<Value> {
        applied.all(kind).iter().map(|it| it.pointer(pointer).cloned().unwrap_or_default()).collect()
    };
    for (kind, pointer, expected) in [
        ("aws_dynamodb_table", "/name", &json!("own-table")),
        ("aws_dynamodb_table", "/server_side_encryption/0/kms_key_arn", key),
        ("aws_s3_bucket_object_lock_configuration", "/rule/0/default_retention/0/mode", &json!("GOVERNANCE")),
        ("aws_s3_bucket_object_lock_configuration", "/rule/0/default_retention/0/days", &json!(30)),
        ("aws_glue_catalog_table", "/database_name", &json!("audit_eu")),
        ("aws_glue_catalog_table", "/storage_descriptor/0/location", &json!("s3://own-archive/a/b/data/")),
        ("aws_lambda_function", "/environment/0/variables/TIDEMARK_ARCHIVE", &json!("s3://own-archive/a/b/")),
        (
            "aws_s3_bucket_server_side_encryption_configuration",
            "/rule/0/apply_server_side_encryption_by_default/0/kms_master_key_id",
            key,
        ),
        ("aws_cloudwatch_log_group", "/kms_key_id", key),
        ("aws_cloudwatch_log_group", "/retention_in_days", &json!(7)),
        ("aws_sns_topic", "/kms_master_key_id", key),
        ("aws_sns_topic_subscription", "/endpoint", &json!("ops@example.com")),
        ("aws_iam_role", "/permissions_boundary", &applied.only("aws_iam_policy")["arn"]),
        ("aws_lambda_function", "/architectures/0", &json!("arm64")),
        ("aws_lambda_function", "/vpc_config/0/subnet_ids/0", &applied.only("aws_subnet")["id"]),
    ] {
        assert!(each(kind, pointer).iter().all(|it| it == expected), "{kind}{pointer}: {:?}", each(kind, pointer));
    }
    for (part, bucket, expires) in [
        (applied.all_but_the_archive(), "own-bucket", "deep/prefix/ledger/"),
        (applied.archive(), "own-archive", "a/b/data/"),
    ] {
        assert_eq!(part.only("aws_s3_bucket")["bucket"], bucket);
        assert_eq!(part.only("aws_s3_bucket_lifecycle_configuration")["rule"][0]["filter"][0]["prefix"], expires);
    }
    // From the plan, since the bucket's tags do not come back from moto.
    for kind in [
        "aws_cloudwatch_log_group",
        "aws_cloudwatch_metric_alarm",
        "aws_dynamodb_table",
        "aws_glue_catalog_database",
        "aws_iam_role",
        "aws_lambda_function",
        "aws_s3_bucket",
        "aws_scheduler_schedule_group",
        "aws_sns_topic",
    ] {
        assert!(planned.all(kind).iter().all(|it| it["tags"]["team"] == "security"), "{kind}");
    }
    let function = |name| applied.find("aws_lambda_function", "function_name", name);
    let (stream, monitor) = (function("audit-eu-pubsub"), function("audit-eu-monitor"));
    assert_eq!(
        [stream, monitor, function("audit-eu-audit")].map(|it| json!([it["memory_size"], it["timeout"]])),
        [json!([512, 120]), json!([192, 60]), json!([512, 900])]
    );
    assert_eq!(applied.find("aws_scheduler_schedule", "name", "audit")["schedule_expression"], "rate(120 minutes)");
    let heartbeat = applied.find("aws_cloudwatch_metric_alarm", "metric_name", "Heartbeat");
    assert!(heartbeat["period"] == 600 && heartbeat["namespace"] == "Tidemark/audit-eu");

    let policy = applied.policy_of(&stream["role"]);
    for (action, resource) in [
        ("s3:PutObject", "arn:aws:s3:::own-bucket/deep/prefix/items/stream/1.json"),
        ("s3:PutObject", "arn:aws:s3:::own-archive/a/b/data/source=stream/1.json.gz"),
        ("s3:GetObject", "arn:aws:s3:::own-archive/a/b/chains/stream/1.json"),
        ("ssm:GetParameter", &format!("arn:aws:ssm:us-east-1:{ACCOUNT}:parameter/loki-token")),
        ("secretsmanager:GetSecretValue", "arn:aws:secretsmanager:us-east-1:210987654321:secret:shared-Ab12Cd"),
    ] {
        assert!(allows(&policy, action, resource), "{action} on {resource}: {policy}");
    }
    assert!(!allows(&policy, "s3:PutObject", "arn:aws:s3:::own-bucket/config/tidemark.yaml"));
    assert!(!allows(&policy, "s3:PutObject", "arn:aws:s3:::own-archive/data/source=stream/1.json.gz"));
    let signing = list(&policy["Statement"]).into_iter().filter(|it| list(&it["Action"]).contains(&&json!("kms:Sign")));
    let signing: Value = signing.map(|it| it["Resource"].clone()).collect();
    assert_eq!(signing, json!([[format!("arn:aws:kms:us-east-1:{ACCOUNT}:key/1234abcd-12ab-34cd-56ef-1234567890ab")]]));
    let of_monitor = applied.policy_of(&monitor["role"]);
    // Whether each may get, put and delete an object there, and list the folder.
    for (folder, source_may, monitor_may) in [
        ("items", [false, true, false, true], [false, false, false, true]),
        ("bookmarks", [true, true, false, true], [false, false, false, true]),
        ("history", [false, true, false, true], [false; 4]),
        ("ledger", [true, true, false, true], [false; 4]),
        ("owing", [false, true, true, true], [false; 4]),
    ] {
        let object = format!("arn:aws:s3:::own-bucket/deep/prefix/{folder}/stream");
        let names = listing("own-bucket", &format!("deep/prefix/{folder}/"));
        let calls = [("GetObject", &object), ("PutObject", &object), ("DeleteObject", &object), ("ListBucket", &names)];
        let may = |policy: &Value| calls.map(|(action, resource)| allows(policy, &format!("s3:{action}"), resource));
        assert_eq!([may(&policy), may(&of_monitor)], [source_may, monitor_may], "{folder}");
    }
    assert!(named(&policy, "Resource").contains(text(key)));
    assert!(named(&policy, "Action").contains("ec2:CreateNetworkInterface"));
    assert_no_wildcard_action(&applied);
    let for_logs = &embedded(&applied.only("aws_kms_key")["policy"])["Statement"][1];
    let groups = text(&for_logs["Condition"]["ArnLike"]["kms:EncryptionContext:aws:logs:arn"]).trim_end_matches('*');
    assert_eq!(for_logs["Principal"]["Service"], "logs.us-east-1.amazonaws.com");
    assert!(each("aws_cloudwatch_log_group", "/arn").iter().all(|arn| text(arn).starts_with(groups)));

    let log = tofu.assert_destroys();
    let steps = [
        r#"aws_lambda_function.this["pubsub"]: Destruction complete"#,
        r#"vpc_release["pubsub"].terraform_data.this: Destruction complete"#,
        r#"aws_iam_role_policy.function["pubsub"]: Destroying"#,
    ];
    assert!(steps.map(|step| log.find(step).unwrap()).is_sorted(), "{log}");
}

#[test]
fn the_example_as_it_stands_plans_a_bucket_that_refuses_plain_http() {
    let moto = Moto::start();
    let tofu = Tofu::new("infra/example", &moto.aws);
    tofu.add_zips(&["audit", "eventlogfile", "eventlog-objects", "monitor"], "x86_64");
    tofu.succeed(&["get"]);
    tofu.set_variables(json!({"alarm_emails": ["ops@example.com"]}));

    let planned = tofu.plan();

    assert_eq!(planned.all("aws_lambda_function").len(), 4);
    let policy = embedded(&planned.only("aws_s3_bucket_policy")["policy"]);
    let [statement] = list(&policy["Statement"])[..] else { panic!("{policy}") };
    assert!(statement["Effect"] == "Deny" && statement["Principal"] == "*");
    assert_eq!(statement["Condition"], json!({"Bool": {"aws:SecureTransport": "false"}}));
    let bucket = format!("arn:aws:s3:::{}", text(&planned.only("aws_s3_bucket")["bucket"]));
    assert_eq!(statement["Resource"], json!([bucket, format!("{bucket}/*")]));
    let actions = named(&policy, "Action");
    assert!(["s3:GetObject", "s3:PutObject", "s3:ListBucket"].iter().all(|action| actions.contains(action)));
    assert_no_wildcard_action(&planned);
}

#[test]
fn a_bad_variable_a_missing_zip_or_a_bad_config_fails_the_plan() {
    let moto = Moto::start();
    let tofu = Tofu::new("infra", &moto.aws);
    tofu.succeed(&["get"]);
    let bad = json!({
        "config_file": "absent.yaml", "name": "Tide_mark", "memory_mb": 64, "timeout_seconds": 901,
        "function_sizes": {"http": {"memory_mb": 20_000}}, "architecture": "amd64",
        "vpc": {"subnet_ids": [], "security_group_ids": ["sg-1"]}, "kms_key_arn": "alias/mine",
        "secret_kms_key_arns": ["mine"], "permissions_boundary_arn": "boundary", "log_retention_days": 10,
        "alarm_emails": ["ops"], "tags": {"aws:owner": "me"}, "archive_object_lock": {"mode": "legal", "days": 1},
        "package_release": {"url": "http://example.com"}, "vpc_release_seconds": -1, "history_concurrency": 41,
        "environment": {"TIDEMARK_STATE": "elsewhere"}, "existing_bucket": {"name": "mine", "prefix": "no-slash"},
    });
    tofu.set_variables(bad.clone());
    let refusal = tofu.refusal();
    for name in bad.as_object().unwrap().keys() {
        assert!(refusal.contains(&format!(" {name} must ")), "{name}: {refusal}");
    }

    tofu.add_zips(&["monitor"], "x86_64");
    let config = tofu.write("tidemark.yaml", STREAM);
    tofu.set_variables(
        json!({"config_file": config, "function_sizes": {"pub-sub": {}}, "allow_no_alarm_emails": true}),
    );
    let refusal = tofu.refusal();
    assert!(refusal.contains("one tidemark-pubsub-VERSION-x86_64.zip; run infra/package.py"), "{refusal}");
    assert!(refusal.contains("function_sizes names a function that the config does not need"), "{refusal}");

    tofu.write("tidemark.yaml", STREAM.replace("${aws-ssm:loki-token:3}", "hunter2").replace("10m", "90s"));
    let refusal = tofu.refusal();
    assert!(refusal.contains("loki.bearer_token: this is a literal secret") && refusal.contains("monitor.every"));
    assert!(refusal.matches("Error:").count() == 1 && !refusal.contains("hunter2"), "{refusal}");
}
