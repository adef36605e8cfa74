//! Records a function's AWS calls in IAM's terms, and judges them by a policy.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemark_standins::{Reply, Request, RequestExt, Service};
use tidemark_tests::aws::{Aws, REGION};

use super::applied::{Applied, embedded, list, text};

/// moto's.
pub(super) const ACCOUNT: &str = "123456789012";

/// AWS answers it whatever the policy.
pub(super) const WHO_AM_I: &str = "sts:GetCallerIdentity";

/// Stands between a bucket's ARN and the prefix that is listed in it, or a table's and the key that is written.
const UNDER: &str = " under ";

/// The resource of an `s3:ListBucket`.
pub(super) fn listing(bucket: &str, prefix: &str) -> String {
    format!("arn:aws:s3:::{bucket}{UNDER}{prefix}")
}

/// The resource of a write to a table.
pub(super) fn item(table_arn: &str, key: &str) -> String {
    format!("{table_arn}{UNDER}{key}")
}

/// A proxy in front of moto.
pub(super) struct Recorder {
    pub aws: Aws,
    /// Actions, each with the ARN that it was called on.
    pub calls: Mutex<BTreeSet<(String, String)>>,
    /// The objects that were put without `If-None-Match`.
    pub overwritten: Mutex<BTreeSet<String>>,
}

impl Service for Recorder {
    fn handle(&self, request: Request) -> Reply {
        let reply = self.aws.forward(&request);
        let (action, resource) = call(&request, &serde_json::from_slice(&reply.body.to_bytes()).unwrap_or_default());
        if action == "s3:PutObject" && request.header("if-none-match").is_none() {
            self.overwritten.lock().insert(resource.clone());
        }
        self.calls.lock().insert((action, resource));
        reply
    }
}

/// A call that is not known here gets a name that no policy allows.
fn call(request: &Request, reply: &Value) -> (String, String) {
    let input: Value = serde_json::from_slice(request.body()).unwrap_or_default();
    let arn = |arn: &Value| arn.as_str().unwrap_or_default().to_owned();
    match request.header("x-amz-target").and_then(|target| target.split_once('.')) {
        Some(("DynamoDB_20120810", action)) => {
            let batch = input["RequestItems"].as_object().and_then(|tables| tables.keys().next());
            let table = batch.cloned().unwrap_or_else(|| arn(&input["TableName"]));
            let table = format!("arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{table}");
            let key = ["Item", "Key"].iter().find_map(|member| input[member]["pk"]["S"].as_str());
            (format!("dynamodb:{action}"), key.map_or_else(|| table.clone(), |key| item(&table, key)))
        }
        Some(("secretsmanager", action)) => (format!("secretsmanager:{action}"), arn(&reply["ARN"])),
        Some(("AmazonSSM", action)) => (format!("ssm:{action}"), arn(&reply["Parameter"]["ARN"])),
        Some(("TrentService", action)) => (format!("kms:{action}"), arn(&input["KeyId"])),
        Some((service, action)) => (format!("{service}:{action}"), String::new()),
        None if request.body().starts_with(b"Action=GetCallerIdentity&") => (WHO_AM_I.to_owned(), String::new()),
        None if request.method().as_str() == "GET" && request.param("list-type").is_some() => {
            let prefix = request.param("prefix").unwrap_or_default();
            ("s3:ListBucket".to_owned(), listing(request.path().trim_matches('/'), &prefix))
        }
        None => {
            let action = request.param("x-id").unwrap_or_else(|| request.method().as_str().to_owned());
            // A name's own `%` is escaped in the URL.
            (format!("s3:{action}"), format!("arn:aws:s3:::{}", request.path().trim_matches('/').replace("%25", "%")))
        }
    }
}

/// A statement with any condition but one on a listing's prefix or an item's key is taken to allow nothing.
pub(super) fn allows(policy: &Value, action: &str, resource: &str) -> bool {
    let (resource, within) = resource.split_once(UNDER).map_or((resource, None), |(arn, within)| (arn, Some(within)));
    let (operator, key) = match action.starts_with("dynamodb:") {
        true => ("ForAllValues:StringLike", "dynamodb:LeadingKeys"),
        false => ("StringLike", "s3:prefix"),
    };
    let any_matches = |patterns: &Value, name: &str| {
        list(patterns).iter().any(|pattern| matches(text(pattern).as_bytes(), name.as_bytes()))
    };
    list(&policy["Statement"]).iter().any(|statement| {
        let condition = &statement["Condition"];
        let patterns = &condition[operator][key];
        let is_known = *condition == json!({operator: {key: patterns}});
        statement["Effect"] == "Allow"
            && (condition.is_null() || (is_known && within.is_some_and(|within| any_matches(patterns, within))))
            && list(&statement["Action"]).iter().any(|allowed| *allowed == action)
            && any_matches(&statement["Resource"], resource)
    })
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|taken| matches(rest, &name[taken..])),
        ([wanted, rest @ ..], [first, more @ ..]) => (*wanted == b'?' || wanted == first) && matches(rest, more),
        _ => pattern.is_empty() && name.is_empty(),
    }
}

/// One member of every statement: `Action` or `Resource`.
pub(super) fn named<'a>(policy: &'a Value, member: &str) -> BTreeSet<&'a str> {
    list(&policy["Statement"]).into_iter().flat_map(|statement| list(&statement[member])).map(text).collect()
}

#[track_caller]
pub(super) fn assert_no_wildcard_action(applied: &Applied) {
    // A key has the policy that KMS gives it, which leaves every decision to IAM.
    let resources = applied.everything().filter(|resource| resource["key_usage"].is_null());
    let documents = resources.flat_map(|resource| [&resource["policy"], &resource["assume_role_policy"]]);
    let policies: Vec<_> = documents.filter(|it| it.as_str().is_some_and(|it| !it.is_empty())).map(embedded).collect();
    assert!(!policies.is_empty());
    for policy in policies {
        assert!(list(&policy["Statement"]).iter().all(|it| it["NotAction"].is_null()), "{policy}");
        assert!(named(&policy, "Action").iter().all(|action| !action.contains(['*', '?'])), "{policy}");
    }
}
