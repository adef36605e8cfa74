//! Every client through a proxy.

use serde_json::json;
use tidemark_standins::middle::{Authority, Front, Proxy, ProxySettings};
use tidemark_tests::world::{Outcomes, Storage, World};

use super::rig::{Client, HOST, Rig, api_source, api_with};
use crate::elf::{Files, logins};

/// Nothing listens here.
const CLOSED: &str = "http://127.0.0.1:1";

fn guarded() -> Proxy {
    Proxy::new(ProxySettings { login: Some("me:hunter2/@:x".to_owned()), ..Default::default() })
}

fn with_login(url: &str, password: &str) -> String {
    url.replace("//", &format!("//me:{password}@"))
}

fn right_login(url: &str) -> String {
    with_login(url, "hunter2%2F%40:x")
}

/// A client whose stand-in is behind TLS that it trusts.
fn secured(mut rig: Rig) -> (Rig, Front) {
    let ca = Authority::named("ours");
    let front = rig.behind(&ca.issue(HOST), None);
    rig.set(json!({"tls": {"ca": ca.pem()}}));
    (rig, front)
}

#[test]
fn a_name_that_only_the_proxy_knows_is_reached_through_a_tunnel() {
    let ca = Authority::named("ours");
    for mut rig in Rig::each() {
        let (proxy, front) = (guarded(), Front::new(&rig.backend, &ca.issue("far.test"), None));
        let url = front.url().replace(HOST, "far.test");
        rig.point_at(&url);

        rig.set(json!({"tls": {"ca": ca.pem()}, "proxy": right_login(&proxy.url())})).assert_delivers();

        assert!(proxy.has_carried(&url));
    }
}

#[test]
fn the_key_applies_to_plain_http_on_loopback_whatever_the_environment_says() {
    for mut rig in Rig::each() {
        let proxy = guarded();
        rig.environment = vec![("NO_PROXY", HOST.to_owned()), ("HTTP_PROXY", CLOSED.to_owned())];

        rig.set(json!({"proxy": right_login(&proxy.url())})).assert_delivers();

        assert!(proxy.has_carried(&rig.backend));
    }
}

#[test]
fn a_proxy_may_itself_be_behind_tls() {
    let ca = Authority::named("ours");
    for client in [Client::Api, Client::PubSub] {
        let (mut rig, proxy) = (Rig::new(client), guarded());
        let (front, before_proxy) =
            (rig.behind(&ca.issue(HOST), None), Front::new(&proxy.url(), &ca.issue(HOST), None));

        rig.set(json!({"tls": {"ca": ca.pem()}, "proxy": right_login(&before_proxy.url())})).assert_delivers();

        assert!(proxy.has_carried(&front.url()));
    }
}

#[test]
fn https_proxy_serves_every_client_unless_no_proxy_names_the_host() {
    for is_exempt in [false, true] {
        for (mut rig, front) in Rig::each().map(secured) {
            let proxy = guarded();
            rig.environment.push(("HTTPS_PROXY", right_login(&proxy.url())));
            rig.environment.extend(is_exempt.then(|| ("NO_PROXY", format!("other.test,{HOST}"))));

            rig.assert_delivers();

            assert_eq!(proxy.has_carried(&front.url()), !is_exempt);
        }
    }
}

#[test]
fn a_407_is_tried_once_names_the_key_and_shows_no_password() {
    for (mut rig, _front) in Rig::each().map(secured) {
        let proxy = guarded();
        rig.environment.push(("HTTPS_PROXY", proxy.url()));
        rig.assert_fails(&["wants credentials (407)", "HTTPS_PROXY"]);
        assert_eq!(proxy.connection_count(), 1);

        let key = format!("`proxy` under `{}`", rig.client.block());
        rig.set(json!({"proxy": with_login(&proxy.url(), "hunter3")}));
        let finished = rig.assert_fails(&["refused the credentials (407)", &key]);
        assert_eq!(proxy.connection_count(), 2);
        assert!(!format!("{finished:?}").contains("hunter3"));
    }
}

#[test]
fn a_proxy_that_is_down_or_forbids_the_host_is_named() {
    for (mut rig, front) in Rig::each().map(secured) {
        let proxy = Proxy::new(ProxySettings { forbids: true, ..Default::default() });
        rig.environment = vec![("HTTPS_PROXY", proxy.url())];
        rig.assert_fails(&["refused the tunnel", "HTTPS_PROXY"]);
        rig.environment = vec![("HTTPS_PROXY", CLOSED.to_owned())];
        rig.assert_fails(&["no way through the proxy", "refused", "HTTPS_PROXY"]);

        let finished = rig.set(json!({"proxy": right_login(CLOSED)})).assert_fails(&["127.0.0.1:1/", "`proxy` under"]);

        assert!(!format!("{finished:?}").contains("hunter2"));
        assert_eq!(front.connection_count(), 0);
    }
}

#[test]
fn a_sources_proxy_carries_nothing_for_another_source_for_loki_or_for_aws() {
    let (mut world, proxy) = (World::new("").stored_in(Storage::Aws), Proxy::new(ProxySettings::default()));
    let server = api_with(&world, Default::default(), 1..=3).serve();
    let (direct, mut proxied) = (api_source(&server.url()), api_source(&server.url()));
    proxied["proxy"] = json!(proxy.url());
    world.sources = format!("proxied: {proxied}\ndirect: {direct}");

    world.invoke("proxied", None).unwrap().assert_caught_up();
    assert!(proxy.has_carried(&server.url()) && proxy.connection_count() == 1);
    drop(proxy);

    assert_eq!(world.invoke("direct", None).unwrap().assert_caught_up().delivered(), 3);
}

#[test]
fn an_instance_url_on_plain_http_gets_no_token_without_allow_http() {
    let (mut world, proxy) = (World::new(&logins("")), Proxy::new(ProxySettings::default()));
    let far = world.config["orgs"]["prod"]["login_url"].as_str().unwrap().replace(HOST, "far.test");
    world.salesforce.configure(|settings| settings.instance_url = Some(far.clone()));
    world.config["orgs"]["prod"]["proxy"] = json!(proxy.url());
    world.add_hourly("Login", 3, 5);

    world.run().assert_failed("`allow_http: true` under `orgs.prod`");
    assert!(!proxy.has_carried(&far));

    world.config["orgs"]["prod"]["allow_http"] = json!(true);
    assert_eq!(world.run().assert_caught_up().delivered(), 5);
}
