//! No command of the operator's, and nothing that the monitor writes, shows a secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{api_error, is_download, is_login, is_query};
use tidemark_standins::{Fault, Reply, Request, RequestExt};
use tidemark_tests::world::{Finished, World};

use super::monitor::MONITOR;
use super::operator::{CRM, Crm, Operator};
use crate::elf::{LOGIN, logins};

const PASSWORD: &str = "hunter2-loki-password";
const API_KEY: &str = "crm-key-0123456789";

#[test]
fn credentials_that_a_failing_server_echoes_show_in_no_output_and_no_stored_object() {
    type Echo = fn(&str) -> Reply;
    type Endpoint = fn(&Request) -> bool;
    let cases: [(Endpoint, Echo); 5] = [
        (is_login, |echo| Reply::json(400, &json!({"error": "invalid_client", "error_description": echo}))),
        (is_query, |echo| api_error(400, "MALFORMED_QUERY", echo)),
        (is_download, |echo| api_error(403, "INSUFFICIENT_ACCESS", echo)),
        (is_push, |echo| Reply::text(401, echo.to_owned())),
        (|request| request.header("x-api-key").is_some(), |echo| Reply::text(403, echo.to_owned())),
    ];
    for (endpoint, echo) in cases {
        let mut world = World::in_real_time(&logins(""));
        let crm = Crm::join(&mut world);
        let with_key = format!(r#""type":"http","headers":{{"X-Api-Key":"{API_KEY}"}}"#);
        world.sources = world.sources.replace(r#""type":"http""#, &with_key);
        (world.config["loki"]["username"], world.config["loki"]["password"]) = (json!("7"), json!(PASSWORD));
        world.add_ancient(3, &["a"]);
        world.run();
        world.accept_old_rows();
        for traffic in [world.salesforce.traffic(), world.loki.traffic(), crm.api.traffic()] {
            traffic.intercept(move |request| {
                let header = request.header("authorization").or(request.header("x-api-key"));
                let sent = header.map_or_else(|| String::from_utf8_lossy(request.body()), Into::into);
                endpoint(request).then(|| Fault::answer(echo(&format!("you sent {sent}"))))
            });
        }

        let (from, mut everything) = (format!("--from={}", world.now() - jiff::SignedDuration::from_hours(9)), vec![]);
        for arguments in [
            &["doctor"][..],
            &["backfill", "elf", &from, "--dry-run"],
            &["backfill", "elf", &from],
            &["state", "delete", LOGIN],
            &["run"],
            &["status"],
            &["status", "--json"],
            &["state", "show"],
            &["state", "set", CRM, "junk"],
            &["quarantine", "list"],
            &["quarantine", "replay"],
        ] {
            everything.push(format!("{:?}", Finished::of(world.command(arguments).env("TIDEMARK_LOG", "trace"))));
        }
        let monitor = world.deploy(MONITOR, 60);
        everything.extend([monitor.invoke(json!({})).to_string(), monitor.logs()]);
        everything.push(format!("{:?} {:?}", world.quarantine.objects(), world.loki.entries()));
        everything.extend([LOGIN, CRM].map(|key| world.checkpoints.get(key).to_string()));

        assert!(everything[0].contains("[secret]"), "the doctor should have met the echo: {}", everything[0]);
        let basic = BASE64_STANDARD.encode(format!("7:{PASSWORD}"));
        let fixed = vec![PASSWORD.to_owned(), basic, API_KEY.to_owned(), world.salesforce.settings().client_secret];
        for secret in [fixed, world.salesforce.issued_tokens()].concat() {
            // A message that is cut short would keep only the start.
            let leak = everything.iter().find(|text| text.contains(&secret[..secret.len().min(40)]));
            assert_eq!(leak, None, "{secret} shows");
        }
    }
}
