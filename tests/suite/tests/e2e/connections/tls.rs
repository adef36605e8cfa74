//! Every client over TLS.

use serde_json::json;
use tidemark_standins::middle::{Authority, Front, Identity};
use tidemark_standins::{Fault, Reply, any_request};
use tidemark_tests::world::{Storage, World, days};

use super::rig::{Client, HOST, Rig, api_source, api_with, client_keys};
use crate::elf::{Files, csv, logins};

fn trusting(ca: &Authority) -> serde_json::Value {
    json!({"tls": {"ca": ca.pem()}})
}

#[test]
fn an_unknown_issuer_is_tried_once_and_names_tls_ca_which_then_mends_it() {
    let (ca, other) = (Authority::named("ours"), Authority::named("other"));
    for mut rig in Rig::each() {
        let front = rig.behind(&ca.issue(HOST), None);
        let key = format!("`tls.ca` under `{}`", rig.client.block());

        rig.assert_fails(&["certificate", &key]);
        assert_eq!(front.connection_count(), 1);
        rig.set(trusting(&other)).assert_fails(&["unknown issuer", &key]);

        rig.set(json!({"tls": {"ca": other.pem() + &ca.pem()}})).assert_delivers();
    }
}

#[test]
fn an_expired_certificate_and_a_wrong_name_are_tried_once_and_named() {
    let ca = Authority::named("ours");
    for mut rig in Rig::each() {
        for (identity, cause) in [(ca.issue_expired(HOST), "has expired"), (ca.issue("other.test"), "other.test")] {
            let front = rig.behind(&identity, None);

            rig.set(trusting(&ca)).assert_fails(&["TLS certificate", cause]);

            assert_eq!(front.connection_count(), 1);
        }
    }
}

#[test]
fn a_server_that_wants_a_client_certificate_is_told_from_one_that_refuses_ours() {
    let (ca, clients) = (Authority::named("ours"), Authority::named("clients"));
    for mut rig in Rig::each() {
        let _front = rig.behind(&ca.issue(HOST), Some(&clients));

        rig.set(trusting(&ca)).assert_fails(&["wants a client certificate", "`tls.client_cert`"]);
        rig.set(client_keys(&ca, &ca.issue("me")))
            .assert_fails(&["refused the client certificate", "`tls.client_cert`"]);

        rig.set(client_keys(&ca, &clients.issue("me"))).assert_delivers();
    }
}

#[test]
fn a_front_that_refuses_a_client_certificate_with_a_page_is_understood() {
    let (ca, mut rig) = (Authority::named("ours"), Rig::new(Client::Loki));
    let _front = rig.behind(&ca.issue(HOST), Some(&ca));
    let page = Reply::new(400, "text/html", "<html><title>400 The SSL certificate error</title></html>");
    rig.world.loki.traffic().fault_every(any_request, Fault::answer(page));

    rig.set(client_keys(&ca, &ca.issue("me"))).assert_fails(&["status 400", "`tls.client_cert`"]);
}

#[test]
fn ssl_cert_file_serves_every_client_and_tls_ca_is_trusted_beside_it() {
    let (ca, other) = (Authority::named("ours"), Authority::named("other"));
    for keys in [json!({}), trusting(&other)] {
        for mut rig in Rig::each() {
            let _front = rig.behind(&ca.issue(HOST), None);
            rig.environment.push(("SSL_CERT_FILE", rig.world.write("roots.pem", ca.pem()).display().to_string()));

            rig.set(keys.clone()).assert_delivers();
        }
    }
}

#[test]
fn a_machine_with_no_roots_needs_none_for_plain_http_or_a_private_ca() {
    let ca = Authority::named("ours");
    for is_secure in [false, true] {
        let mut rig = Rig::new(Client::Api);
        rig.environment.push(("SSL_CERT_FILE", "/dev/null".to_owned()));
        let _front = is_secure.then(|| rig.behind(&ca.issue(HOST), None));
        if is_secure {
            rig.assert_fails(&["no CA certificates", "`tls.ca`"]);
            rig.set(trusting(&ca));
        }
        rig.assert_delivers();
    }
}

#[test]
fn a_self_signed_certificate_can_be_its_own_ca_while_its_name_and_dates_hold() {
    let mut rig = Rig::new(Client::Api);
    for (host, is_expired, cause) in [("other.test", false, "another name"), (HOST, true, "has expired")] {
        let identity = Identity::self_signed(host, is_expired);
        let _front = rig.behind(&identity, None);
        rig.set(json!({"tls": {"ca": identity.certificate}})).assert_fails(&[cause]);
    }
    let identity = Identity::self_signed(HOST, false);
    let _front = rig.behind(&identity, None);
    rig.assert_fails(&["self-signed", "`tls.ca`"]);

    rig.set(json!({"tls": {"ca": identity.certificate}})).assert_delivers();
}

#[test]
fn one_blocks_ca_and_certificate_serve_no_other_on_the_same_origin() {
    let (ca, mut world) = (Authority::named("ours"), World::new(""));
    let server = api_with(&world, Default::default(), 1..=3).serve();
    let front = Front::new(&server.url(), &ca.issue(HOST), Some(&ca));
    let source = |keys: serde_json::Value| {
        let mut source = api_source(&front.url());
        source.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        source
    };
    let [whole, half, none] = [client_keys(&ca, &ca.issue("me")), trusting(&ca), json!({})].map(source);
    world.config["loki"]["tls"] = whole["tls"].clone();
    world.sources = format!("whole: {whole}\nhalf: {half}\nnone: {none}");
    let error_of = |name| world.invoke(name, None).unwrap().feeds.remove(0).error;

    assert_eq!(error_of("whole"), None);
    assert!(error_of("half").unwrap().contains("`tls.client_key` under `sources.half`"));
    assert!(error_of("none").unwrap().contains("`tls.ca` under `sources.none`"));
}

#[test]
fn the_doctor_goes_by_each_blocks_keys() {
    let ca = Authority::named("ours");
    for mut rig in Rig::each() {
        let _front = rig.behind(&ca.issue(HOST), Some(&ca));
        let said = rig.cli(&["doctor"]).assert_status(1).stdout;
        assert!(said.contains("`tls.ca`"), "{said}");

        rig.set(client_keys(&ca, &ca.issue("me"))).cli(&["doctor"]).assert_status(0);
    }
}

#[test]
fn backfill_ship_replay_and_the_monitor_go_by_the_keys() {
    let (ca, mut world) = (Authority::named("ours"), World::in_real_time(&logins("")).stored_in(Storage::Aws));
    let keys = client_keys(&ca, &ca.issue("me"));
    let [_loki, org] = [("/loki", "url"), ("/orgs/prod", "login_url")].map(|(block, key)| {
        let block = world.config.pointer_mut(block).unwrap();
        let front = Front::new(block[key].as_str().unwrap(), &ca.issue(HOST), Some(&ca));
        (block[key], block["tls"]) = (json!(front.url()), keys["tls"].clone());
        front
    });
    world.salesforce.configure(|settings| settings.instance_url = Some(org.url()));
    world.add_hourly("Login", 50, 5);
    let count = |world: &World| world.loki.entries().len();

    world
        .cli(&["backfill", "elf", "--from", &world.hour(60).to_string(), "--to", &world.hour(40).to_string()])
        .assert_status(0);
    assert_eq!(count(&world), 5);

    world.write("Login.csv", csv(&[("new", world.now(), ""), ("old", world.now() - days(2), "")]));
    world.config["loki"]["max_age"] = json!("1d");
    world.cli(&["ship", "Login.csv", "--event-type", "Login"]);
    assert_eq!(count(&world), 6);

    world.config["loki"]["max_age"] = json!("7d");
    world.cli(&["quarantine", "replay"]).assert_status(0);
    assert_eq!(count(&world), 7);

    world.deploy("tidemark-monitor", 60).invoke(json!({}));
    assert!(world.loki.entries().iter().any(|entry| entry.label("source") == Some("monitor")));
}
