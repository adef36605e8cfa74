//! How the module reads a config. That part has no provider, so each plan is quick.

use std::fs;

use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::engine::App;
use tidemark_core::model::time::parse_duration;
use tidemark_core::net::Runtime;
use tidemark_tests::aws::Aws;

use super::applied::text;
use super::tofu::Tofu;
use super::tools::in_checkout;

const ORG: &str =
    "orgs: {prod: {login_url: 'https://a.my.salesforce.com', client_id: a, client_secret: '${aws-sm:sf}'}}";

fn reading(config: &str, mut variables: Value) -> Tofu {
    let tofu = Tofu::new("infra/modules/config", &Aws::connect());
    variables["config_file"] = json!(tofu.write("tidemark.yaml", config));
    tofu.set_variables(variables);
    tofu
}

pub(super) fn needs(config: &str, variables: Value) -> Value {
    reading(config, variables).plan().output("needs").clone()
}

/// Asserts that the plan names these settings and no other, each with its remedy. Gives all that it said.
#[track_caller]
pub(super) fn assert_refused(config: &str, variables: Value, expected: &[(&str, &str)]) -> String {
    let refusal = reading(config, variables).refusal();
    let (_, problems) = refusal.split_once("cannot be deployed: - ").unwrap_or_else(|| panic!("{refusal}"));
    let problems: Vec<_> = problems.split(" - ").collect();
    for (setting, remedy) in expected {
        let is_it = |problem: &&str| problem.starts_with(&format!("{setting}: ")) && problem.contains(remedy);
        assert!(problems.iter().any(is_it), "{setting}: {problems:#?}");
    }
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    refusal
}

#[tokio::test]
async fn each_type_has_its_own_binary_and_the_products_default_schedule() {
    let config = format!(
        "{ORG}
loki: {{url: 'https://loki.example.com'}}
sources:
  a: {{type: eventlogfile, event_types: [API]}}
  b: {{type: eventlog_objects, objects: [SetupAuditTrail]}}
  c: {{type: apexlog}}
  d: {{type: pubsub, topics: [/event/Order__e]}}
  e: {{type: cosmos, endpoint: 'https://a.example.com', key: '${{aws-sm:key}}', database: a, container: b}}
  g: {{type: limits}}
  f: {{type: http, preset: slack_audit, token: '${{aws-sm:slack}}'}}"
    );
    let needs = needs(&config, json!({}));

    let config = Config::parse("tidemark.yaml", config.as_bytes()).unwrap();
    for (source, every) in App::new(Runtime::system()).schedules(&config).await.unwrap() {
        assert_eq!(needs["schedules"][format!("source-{source}")]["minutes"], every.as_secs() / 60, "{source}");
    }
    let crates = fs::read_dir(in_checkout("functions")).unwrap().map(|it| it.unwrap().file_name());
    let mut crates: Vec<_> = crates.map(|name| name.into_string().unwrap()).filter(|name| name != "cli").collect();
    crates.sort();
    assert_eq!(needs["functions"].as_object().unwrap().keys().cloned().collect::<Vec<_>>(), crates);
}

#[test]
fn a_misspelt_block_or_an_own_function_for_no_source_fails_the_plan() {
    let expected = [("archvie", "no such key"), ("own_functions[\"okta\"]", "no such source")];
    assert_refused("archvie: {}\nsources: {crm: {type: http}}", json!({"own_functions": ["okta"]}), &expected);
}

#[test]
fn every_audit_may_read_what_says_which_feeds_there_are_and_only_its_own_tokens() {
    let config = "archive:\nsources:
  a: {type: http, token: '${aws-sm:a}', stall_after: '${aws-ssm:stall}'}
  b: {type: http, token: '${aws-sm:b}'}";

    let functions = &needs(config, json!({"own_functions": ["b"]}))["functions"];

    assert_eq!(functions["audit"], json!({"secrets": ["a"], "parameters": ["stall"]}));
    assert_eq!(functions["audit-b"], json!({"secrets": ["b"], "parameters": ["stall"]}));
}

#[test]
fn durations_are_read_as_the_product_reads_them() {
    let spellings = ["60s", "300", "5m", "1h30m", "1h 30m", "1.5h", "2d", "1w", "PT5M", "P1DT2H", "P2D", "10 minutes"];
    let sources = spellings.iter().enumerate().map(|(at, every)| format!("  s{at}: {{type: http, every: {every}}}\n"));

    let needs = needs(&format!("sources:\n{}", sources.collect::<String>()), json!({}));

    for (at, every) in spellings.iter().enumerate() {
        let minutes = parse_duration(every).unwrap().as_secs() / 60;
        assert_eq!(needs["schedules"][format!("source-s{at}")]["minutes"], minutes, "{every}");
    }
}

#[test]
fn an_every_that_the_scheduler_cannot_express_fails_with_the_reason() {
    let config = "monitor: {every: 2d}
sources:
  fast: {type: http, every: 30s}
  odd: {type: http, every: 1m30s}
  month: {type: http, every: P1M}
  hidden: {type: http, every: '${aws-ssm:every}'}";
    let expected = [
        ("sources.fast.every", "whole minutes, and this is 30 seconds; use 1m"),
        ("sources.odd.every", "whole minutes, and this is 90 seconds; use 2m"),
        ("sources.month.every", "write a plain duration"),
        ("sources.hidden.every", "write a plain duration"),
        ("monitor.every", "use 1d or less"),
    ];
    assert_refused(config, json!({}), &expected);
}

#[test]
fn the_ledger_expires_after_twice_the_last_sweep_of_any_source() {
    for (source, days) in [
        ("type: apexlog, sweep_after: 0", 14),
        ("type: eventlogfile, sweep_after: 8d", 16),
        ("type: http, sweep_after: [P7DT1H, 3600]", 15),
        ("type: eventlog_objects, sweep_after: [1h, 2w], objects: [A, {name: B, sweep_after: 1h}]", 28),
        ("type: eventlog_objects, objects: [A, {name: B, sweep_after: [1h, 30d]}]", 60),
    ] {
        let config = format!("{ORG}\nsources: {{usual: {{type: apexlog}}, other: {{{source}}}}}");
        assert_eq!(needs(&config, json!({}))["ledger_days"], days, "{source}");
    }
}

#[test]
fn a_feed_that_the_source_polls_can_have_its_own_schedule() {
    let config = format!(
        "{ORG}
sources:
  elf: {{type: eventlogfile, exclude: [Lightning*]}}
  audit: {{type: eventlog_objects, objects: [LoginHistory, {{name: LoginEvent}}]}}
  stream: {{type: pubsub, topics: [/event/Order__e]}}
  debug: {{type: apexlog}}"
    );
    let good = json!({"elf:API": "2m", "audit:LoginEvent": "3m", "stream:/event/Order__e": "4m"});
    let needs = needs(&config, json!({"feed_schedules": good}));
    let feeds = needs["schedules"].as_object().unwrap().iter().filter(|(name, _)| name.starts_with("feed-"));
    let feeds: Vec<_> =
        feeds.map(|(name, it)| (&name[..name.len() - 9], text(&it["function"]), text(&it["input"]))).collect();
    let expected = [
        ("feed-audit-LoginEvent", "eventlog-objects", r#"{"feed":"LoginEvent","source":"audit"}"#),
        ("feed-elf-API", "eventlogfile", r#"{"feed":"API","source":"elf"}"#),
        ("feed-stream-event-Order__e", "pubsub", r#"{"feed":"/event/Order__e","source":"stream"}"#),
    ];
    assert_eq!(feeds, expected);

    let bad = ["elf:LightningError", "audit:ApiEvent", "debug:Log", "elff:API", "elf"];
    let settings = bad.map(|key| format!("feed_schedules[\"{key}\"]"));
    let variables = json!({"feed_schedules": bad.into_iter().map(|key| (key, "5m")).collect::<Value>()});
    assert_refused(&config, variables, &settings.each_ref().map(|setting| (setting.as_str(), "no such feed")));
}

#[test]
fn a_function_is_granted_only_the_secrets_that_it_resolves() {
    let config = "state: ${STATE}
quarantine_key: ${aws-ssm:/aside}
loki:
  url: https://loki.example.com
  username: ${aws-sm:loki#user}
  password: ${aws-sm:loki#token}
  read: {url: '${aws-ssm:/querier}', password: '${aws-sm:reader}'}
orgs:
  prod: {client_secret: '${aws-sm:prod}'}
  test: {username: a, private_key: '${aws-ssm:/test/key}'}
  local: {client_secret: '${ONLY_ON_MY_LAPTOP}'}
sources:
  elf: &elf
    type: eventlogfile
    org: prod
    exclude: ['${aws-ssm:/excluded}']
    transforms: [{action: hash, fields: [USER_NAME], salt: '${aws-sm:salt}'}]
  elf2: {<<: *elf, org: test}
  debug: {type: apexlog, org: test, expect_every: '${aws-ssm:/expected}'}
  crm: {type: http, headers: {Authorization: 'Bearer ${aws-sm:crm}', X-Note: '$${aws-sm:escaped}'}}
  orders: {type: cosmos, entra: {client_secret: '${aws-sm:entra}'}}";

    let expected = json!({
        "eventlogfile": {"secrets": ["loki", "prod", "salt"], "parameters": ["/aside", "/excluded", "/test/key"]},
        "apexlog": {"secrets": ["loki"], "parameters": ["/aside", "/expected", "/test/key"]},
        "http": {"secrets": ["crm", "loki"], "parameters": ["/aside"]},
        "cosmos": {"secrets": ["entra", "loki"], "parameters": ["/aside"]},
        "monitor": {"secrets": ["loki"], "parameters": ["/excluded", "/expected"]},
        "audit": {
            "secrets": ["crm", "entra", "loki", "prod", "reader", "salt"],
            "parameters": ["/aside", "/excluded", "/expected", "/querier", "/test/key"],
        },
    });
    assert_eq!(needs(config, json!({}))["functions"], expected);
}

#[test]
fn the_monitor_gets_no_secret_of_the_archive_and_those_of_otlp_only_without_a_loki() {
    let config = "otlp: {url: '${aws-ssm:/collector}', headers: {Authorization: 'Bearer ${aws-sm:otlp}'}}
archive: {signing_key: '${aws-sm:signing}'}
sources: {crm: {type: http}}";
    let loki = "loki: {url: 'https://loki.example.com', bearer_token: '${aws-sm:loki}'}";

    let [without, with] = ["", loki].map(|loki| needs(&format!("{loki}\n{config}"), json!({}))["functions"].clone());

    assert_eq!(without["http"], json!({"secrets": ["otlp", "signing"], "parameters": ["/collector"]}));
    assert_eq!(without["monitor"], json!({"secrets": ["otlp"], "parameters": ["/collector"]}));
    assert_eq!(with["http"], json!({"secrets": ["loki", "otlp", "signing"], "parameters": ["/collector"]}));
    assert_eq!(with["monitor"], json!({"secrets": ["loki"], "parameters": []}));
    assert_eq!([&without["audit"], &with["audit"]], [&without["http"], &with["http"]]);
}

#[test]
fn the_audit_is_scheduled_when_and_as_often_as_the_product_runs_it() {
    let (loki, otlp) = ("loki: {url: 'https://loki.example.com'}", "otlp: {url: 'https://collector.example.com'}");
    let with_loki = ["", "true", "On", "{}", "{every: 1h30m}", "{repair: false}", "false", "no", "OFF", "'false'"];
    let with_loki = with_loki.map(|block| format!("{loki}\naudit: {block}"));
    let others = [loki, "archive:", "archive:\naudit: off", otlp, &format!("{otlp}\naudit: {{every: 30s}}"), ""];
    for blocks in with_loki.iter().map(String::as_str).chain(others) {
        let config = format!("{blocks}\nsources: {{crm: {{type: http, preset: slack_audit, token: '${{aws-sm:a}}'}}}}");

        let needs = needs(&config, json!({}));

        let every = Config::parse("tidemark.yaml", config.as_bytes()).unwrap().audit_every();
        assert_eq!(needs["schedules"]["audit"]["minutes"], json!(every.map(|it| it.as_secs() / 60)), "{blocks}");
        assert_eq!(needs["functions"]["audit"].is_object(), every.is_some(), "{blocks}");
    }
}

#[test]
fn an_audit_that_the_plan_cannot_read_or_schedule_is_refused() {
    let references = [("audit.every", "write a plain duration"), ("audit.after", "takes no references")];
    for (block, expected) in [
        ("'${aws-ssm:audits}'", &[("audit", "write true, false, or")][..]),
        ("[6h]", &[("audit", "write true, false, or")]),
        ("{every: 90s}", &[("audit.every", "use 2m")]),
        ("{every: '${aws-ssm:every}', after: [6h, '${aws-ssm:after}']}", &references),
    ] {
        assert_refused(&format!("archive:\naudit: {block}\nsources: {{crm: {{type: http}}}}"), json!({}), expected);
    }
}

#[test]
fn a_token_that_only_a_person_audits_with_is_granted_to_nobody_and_may_be_in_their_environment() {
    let config = "audit: false
loki: {url: 'https://loki.example.com', read: {username: '${READER}', password: '${aws-sm:reader}'}}
sources: {crm: {type: http}}";

    let nothing = json!({"secrets": [], "parameters": []});
    assert_eq!(needs(config, json!({}))["functions"], json!({"http": nothing, "monitor": nothing}));
}

#[test]
fn the_archive_is_read_as_the_product_reads_it() {
    let (in_account, id) = ("eu-west-1:210987654321", "mrk-1234abcd12ab34cd56ef1234567890ab");
    let by_arn = format!("archive: {{kms_key: 'arn:aws:kms:{in_account}:key/{id}'}}");
    for (block, pointer, expected) in [
        ("", "", Value::Null),
        ("archive:", "", json!({"place": null, "keep_days": null, "has_key": false, "kms_key": null})),
        ("archive: {url: /var/archive}", "/place", Value::Null),
        ("archive: {url: 's3://b.1//a/b/'}", "/place", json!({"bucket": "b.1", "prefix": "a/b"})),
        ("archive: {keep: 1h}", "/keep_days", json!(1)),
        ("archive: {keep: 52w}", "/keep_days", json!(364)),
        ("archive: {signing_key: '${aws-sm:signing}'}", "/has_key", json!(true)),
        (&format!("archive: {{kms_key: {id}}}"), "/kms_key/id", json!(id)),
        (&by_arn, "/kms_key", json!({"in_account": in_account, "id": id})),
    ] {
        let config = format!("{block}\nsources: {{crm: {{type: http, preset: slack_audit, token: '${{aws-sm:a}}'}}}}");

        let needs = needs(&config, json!({}));

        assert_eq!(needs["archive"].pointer(pointer), Some(&expected), "{block}");
        let config = Config::parse("tidemark.yaml", config.as_bytes()).unwrap();
        assert_eq!(needs["archive"].is_object(), config.has_archive(), "{block}");
        assert_eq!(needs["has_destination"], !config.prints_entries(), "{block}");
    }
}

#[test]
fn an_archive_that_the_plan_cannot_place_expire_or_sign_is_refused() {
    let (url, keep) = (("archive.url", "write a plain s3://"), ("archive.keep", "write a plain duration"));
    let kms_key = ("archive.kms_key", "write its ARN");
    for (block, expected) in [
        ("{url: '${aws-ssm:url}', keep: '${aws-ssm:keep}', kms_key: '${aws-ssm:key}'}", &[url, keep, kms_key][..]),
        ("{url: 's3://logs/${STAGE}', keep: 0, kms_key: mine}", &[url, keep, kms_key]),
        ("{url: 's3://Logs/*', signing_key: ''}", &[url, ("archive.signing_key", "this is empty")]),
        ("s3://logs", &[("archive", "`key: value` lines")]),
    ] {
        assert_refused(&format!("archive: {block}\nsources: {{crm: {{type: http}}}}"), json!({}), expected);
    }
}

#[test]
fn a_literal_secret_fails_the_plan_and_is_not_shown() {
    let config = r#"
quarantine_key: hunter2
loki:
  url: https://me:hunter2@loki.example.com
  password: hunter2
  bearer_token: hunter2$${x}
  read: {url: 'https://me:hunter2@loki.example.com', password: hunter2, bearer_token: hunter2}
archive: {signing_key: hunter2}
otlp:
  url: https://collector.example.com/v1/logs?token=hunter2
  headers: {Authorization: Basic hunter2, api-key: hunter2, X-Scope-OrgID: team, X-Routing-Key: eu}
  proxy: http://me:hunter2@proxy.example.com
  tls: {client_key: hunter2}
orgs:
  prod: {client_secret: hunter2, proxy: 'http://me:hunter2@proxy.example.com', tls: {client_key: hunter2}}
  unused: {private_key: hunter2, proxy: 'http://me:${aws-sm:proxy}@proxy.example.com'}
sources:
  elf: {type: eventlogfile, org: prod, transforms: [{action: drop_field}, {action: hash, salt: hunter2}]}
  orders: {type: cosmos, key: hunter2, entra: {client_secret: hunter2}}
  crm:
    type: http
    url: https://api.example.com/v1?limit=5&sig=hunter2&code=hunter2&country_code=NL
    token: hunter2
    password: 12345
    oauth2: {client_secret: hunter2}
    headers: {Accept: application/json, X-Api-Key: hunter2, Cookie: hunter2, X-Client: Bearer hunter2}
    query: {access_token: hunter2, sort_key: id, signed: true, code: 404}
    body: {filter: {deep: [{passphrase: hunter2}]}, auth: {user: me, word: hunter2}}
  text: {type: http, body: '{"login": {"secret": "hunter2"}, "limit": 5}'}"#;
    let settings = [
        "quarantine_key",
        "loki.url",
        "loki.password",
        "loki.bearer_token",
        "loki.read.url",
        "loki.read.password",
        "loki.read.bearer_token",
        "archive.signing_key",
        "otlp.url.token",
        "otlp.headers.Authorization",
        "otlp.headers.api-key",
        "otlp.proxy",
        "otlp.tls.client_key",
        "orgs.prod.client_secret",
        "orgs.prod.proxy",
        "orgs.prod.tls.client_key",
        "orgs.unused.private_key",
        "sources.elf.transforms.1.salt",
        "sources.orders.key",
        "sources.orders.entra.client_secret",
        "sources.crm.url.sig",
        "sources.crm.url.code",
        "sources.crm.token",
        "sources.crm.password",
        "sources.crm.oauth2.client_secret",
        "sources.crm.headers.X-Api-Key",
        "sources.crm.headers.Cookie",
        "sources.crm.headers.X-Client",
        "sources.crm.query.access_token",
        "sources.crm.body.passphrase",
        "sources.crm.body.auth",
        "sources.text.body.secret",
    ];
    // Only a guess from a name can be overruled.
    let variables =
        json!({"not_secret": ["sources.crm.query.sort_key", "sources.crm.token", "otlp.headers.X-Routing-Key"]});

    let refusal = assert_refused(config, variables, &settings.map(|setting| (setting, "write ${aws-sm:NAME}")));

    assert!(!refusal.contains("hunter2"), "{refusal}");
}

#[test]
fn what_cannot_work_on_lambda_fails_with_the_remedy() {
    let config = "
loki: {url: '${LOKI_URL}', read: {password: '${READ_TOKEN}'}}
otlp: {headers: {Authorization: '${OTLP_TOKEN}'}}
archive: {signing_key: '${file:signing.pem}'}
quarantine_key: ${file:aside.key}
orgs: {prod: {private_key: '${file:key.pem}'}, test: {}}
sources:
  elf: {type: eventlogfile, org: prod}
  debug: {type: apexlog, sweep_after: [1h, '${aws-ssm:sweep}']}
  crm: {type: http, token: '${aws-sm:team/*}'}
  typo: {type: eventlog}";
    let expected = [
        ("loki.url", "neither your environment variables nor your files; use ${aws-sm:NAME}"),
        ("loki.read.password", "neither your environment variables nor your files"),
        ("orgs.prod.private_key", "neither your environment variables nor your files"),
        ("quarantine_key", "neither your environment variables nor your files"),
        ("otlp.headers", "neither your environment variables nor your files"),
        ("archive.signing_key", "neither your environment variables nor your files"),
        ("sources.debug.sweep_after", "write plain durations"),
        ("sources.debug.org", "write the name of an entry under `orgs:`"),
        ("sources.crm.token", "not the name or ARN of one secret"),
        ("sources.typo.type", "write one of apexlog, cosmos"),
    ];
    assert_refused(config, json!({}), &expected);
    assert_refused("sources:\n", json!({}), &[("sources", "nothing to poll")]);
}

#[test]
fn the_table_and_the_bucket_take_the_names_that_the_config_gives() {
    for (places, expected) in [
        ("state: here\nquarantine: /there", json!([null, null])),
        ("state: dynamodb://mine/\nquarantine: s3://b.1/a/b/", json!(["mine", {"bucket": "b.1", "prefix": "a/b"}])),
        ("quarantine: s3://bare", json!([null, {"bucket": "bare", "prefix": null}])),
    ] {
        let needs = needs(&format!("{places}\nsources: {{crm: {{type: http}}}}"), json!({}));
        assert_eq!(json!([needs["table"], needs["quarantine"]]), expected);
    }
}
