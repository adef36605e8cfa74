//! Where secrets come from, and where they must never go.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use tidemark_standins::loki::{Auth, is_push};
use tidemark_standins::salesforce::{api_error, is_download, is_login, is_query};
use tidemark_standins::{Fault, Reply, Request, RequestExt, Salesforce};
use tidemark_tests::aws::{Aws, REGION};
use tidemark_tests::world::{Finished, Outcomes, World, mins};

use crate::elf::{Files, LOGIN, logins};

type Endpoint = fn(&Request) -> bool;

const PASSWORD: &str = "hunter2/loki+pass";

fn require_loki_password(world: &mut World, reference: &str) {
    world.loki.configure(|settings| settings.auth = Auth::Basic { user: "7".into(), password: PASSWORD.into() });
    world.config["loki"]["username"] = json!("7");
    world.config["loki"]["password"] = json!(reference);
}

#[test]
fn references_are_resolved_from_secrets_manager_ssm_a_file_and_the_environment() {
    let (mut world, aws) = (World::in_real_time(&logins("")), Aws::connect());
    let (org, file) = (world.salesforce.settings(), world.add_hourly("Login", 3, 3));
    let secret = aws.create_secret(&json!({"token": PASSWORD}).to_string());
    require_loki_password(&mut world, &format!("${{aws-sm:{secret}#token}}"));
    world.write("user", "7\n");
    world.config["loki"]["username"] = json!("${file:user}");
    world.config["loki"]["labels"] = json!({"stage": "eu-${STAGE}"});
    let prod = &mut world.config["orgs"]["prod"];
    prod["client_id"] = json!(format!("${{aws-sm:{}}}", aws.create_secret(&org.client_id)));
    prod["client_secret"] = json!(format!("${{aws-ssm:{}}}", aws.create_parameter(&org.client_secret)));

    Finished::of(world.command(&["run"]).env("STAGE", "live")).assert_status(0);

    world.assert_delivered_once(&[&file]);
    assert_eq!(world.loki.entries()[0].label("stage"), Some("eu-live"));
}

#[test]
fn an_arn_is_read_in_its_own_region() {
    let (mut world, aws) = (World::in_real_time(&logins("")), Aws::connect());
    let (org, file) = (world.salesforce.settings(), world.add_hourly("Login", 3, 3));
    let arn = format!("arn:aws:secretsmanager:{REGION}:123456789012:secret:{}", aws.create_secret(&org.client_secret));
    world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{aws-sm:{arn}}}"));

    Finished::of(world.command(&["run"]).env("AWS_REGION", "eu-west-1")).assert_status(0);

    world.assert_delivered_once(&[&file]);
}

#[test]
fn only_the_references_that_the_running_source_needs_are_resolved() {
    Aws::connect();
    let mut world = World::new("live: {type: eventlogfile, org: prod}\ntrial: {type: eventlogfile, org: sandbox}");
    world.config["orgs"]["sandbox"] = world.config["orgs"]["prod"].clone();
    world.config["orgs"]["sandbox"]["client_secret"] = json!("${aws-sm:never/created}");
    world.add_hourly("Login", 3, 3);

    world.invoke("live", None).unwrap().assert_caught_up();
    let error = world.invoke("trial", None).unwrap_err().to_string();

    assert!(error.starts_with("tidemark.yaml:") && error.contains("never/created"), "{error}");
}

#[test]
fn a_warm_function_reads_a_secret_once_and_again_after_it_has_been_rotated() {
    let (mut world, aws) = (World::new(&logins("")), Aws::connect());
    let name = aws.create_secret(&world.salesforce.settings().client_secret);
    world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{aws-sm:{name}}}"));
    let calls = world.tap_aws();
    for _ in 0..2 {
        world.run().assert_caught_up();
        world.advance(mins(1));
    }
    assert_eq!(calls.requests().len(), 1);

    aws.update_secret(&name, "rotated-secret");
    world.salesforce.configure(|settings| settings.client_secret = "rotated-secret".into());
    world.salesforce.expire_tokens();
    world.run();

    world.run().assert_caught_up();
}

/// The credentials in a request, as a server would see them.
fn credentials_in(request: &Request) -> Vec<String> {
    if let Some((_, credential)) = request.header("authorization").and_then(|header| header.split_once(' ')) {
        return vec![credential.to_owned()];
    }
    let fields = url::form_urlencoded::parse(request.body());
    fields.filter(|(name, _)| name == "client_secret" || name == "assertion").map(|(_, value)| value.into()).collect()
}

#[test]
fn secrets_that_a_server_echoes_appear_nowhere() {
    type Echo = fn(&str) -> Reply;
    let oauth_error: Echo = |echo| Reply::json(400, &json!({"error": "invalid_grant", "error_description": echo}));
    let cases: [(Endpoint, Echo, bool); 7] = [
        (is_login, oauth_error, false),
        (is_login, oauth_error, true),
        (is_query, |echo| api_error(400, "MALFORMED_QUERY", echo), false),
        (is_query, |echo| Reply::json(200, &json!({"done": echo})), false),
        (is_download, |echo| Reply::text(200, format!("\"EVENT_TYPE\"\n\"{echo}")), false),
        (is_push, |echo| Reply::text(401, format!("{echo} {PASSWORD}")), false),
        (is_push, |echo| Reply::text(400, format!("entry too far behind: {echo} {PASSWORD}")), false),
    ];
    for (endpoint, echo, is_signed) in cases {
        let mut world = World::in_real_time(&logins("skip_after_failures: 1, skip_after: 0"));
        require_loki_password(&mut world, PASSWORD);
        if is_signed {
            world.use_jwt_bearer();
        }
        world.add_hourly_with("Login", 3, 3, |file| file.created(world.hour(2)).length(0.0));
        let echoed = Arc::new(Mutex::new(Vec::new()));
        for traffic in [world.salesforce.traffic(), world.loki.traffic()] {
            let echoed = echoed.clone();
            traffic.intercept(move |request| {
                let credentials = endpoint(request).then(|| credentials_in(request))?;
                echoed.lock().extend(credentials.clone());
                Some(Fault::answer(echo(&format!("you sent {}", credentials.concat()))))
            });
        }

        let run = Finished::of(world.command(&["run", "--json"]).env("TIDEMARK_LOG", "trace"));

        let everything = format!("{run:?} {} {:?}", world.checkpoints.get(LOGIN), world.quarantine.objects());
        let was_noticed = run.status == Some(1) || everything.contains("you sent [secret]");
        assert!(was_noticed && !echoed.lock().is_empty(), "{everything}");
        let fixed = vec![PASSWORD.to_owned(), world.salesforce.settings().client_secret];
        for secret in [echoed.lock().clone(), world.salesforce.issued_tokens(), fixed].concat() {
            // A message that is cut short would keep only the start.
            assert!(!everything.contains(&secret[..secret.len().min(40)]), "{secret} is in {everything}");
        }
    }
}

#[test]
fn credentials_follow_no_redirect() {
    for endpoint in [is_login as Endpoint, is_query, is_download, is_push] {
        for status in [302, 307] {
            let mut world = World::new(&logins(""));
            require_loki_password(&mut world, PASSWORD);
            world.add_hourly("Login", 3, 3);
            let elsewhere = Salesforce::new(world.standin_clock()).serve();
            let redirect = Fault::answer(Reply::empty(status).with_header("location", &elsewhere.url()));
            world.salesforce.traffic().fault_every(endpoint, redirect.clone());
            world.loki.traffic().fault_every(endpoint, redirect);

            world.run().assert_failed(&status.to_string());

            assert_eq!(elsewhere.connection_count(), 0);
        }
    }
}

#[test]
fn a_token_follows_no_next_page_link_to_another_origin() {
    for scheme in ["http:", ""] {
        let world = World::new(&logins(""));
        let elsewhere = Salesforce::new(world.standin_clock()).serve();
        let link = format!("{scheme}//{}/services/data/v62.0/query/01g-1", elsewhere.address());
        let page = json!({"totalSize": 2, "done": false, "records": [], "nextRecordsUrl": link});
        world.salesforce.traffic().fault_every(is_query, Fault::answer(Reply::json(200, &page)));

        world.run().assert_failed("another origin");

        assert_eq!(elsewhere.connection_count(), 0);
    }
}
