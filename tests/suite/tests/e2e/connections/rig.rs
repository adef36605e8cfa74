//! One of Tidemark's clients, with a stand-in behind it that has records to give.

use std::any::Any;

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_standins::api::{self, Auth, Item, TOKEN_PATH};
use tidemark_standins::middle::{Authority, Front, Identity};
use tidemark_standins::pubsub::event_schema;
use tidemark_standins::{Api, Cosmos, PubSub};
use tidemark_tests::world::{Finished, World, mins};

use crate::elf::Files;

pub(super) const HOST: &str = "127.0.0.1";
pub(super) const RECORDS: u32 = 3;
const TOPIC: &str = "/event/LoginEventStream";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Client {
    Loki,
    /// The login, the REST API and a download.
    Salesforce,
    PubSub,
    Cosmos,
    EntraToken,
    Api,
    ApiToken,
}

impl Client {
    pub(super) const ALL: [Self; 7] =
        [Self::Loki, Self::Salesforce, Self::PubSub, Self::Cosmos, Self::EntraToken, Self::Api, Self::ApiToken];

    /// Where its keys are written.
    pub(super) fn block(self) -> &'static str {
        match self {
            Self::Loki => "loki",
            Self::Salesforce | Self::PubSub => "orgs.prod",
            _ => "sources.it",
        }
    }
}

pub(super) struct Rig {
    pub world: World,
    pub client: Client,
    /// The stand-in's own URL.
    pub backend: String,
    pub source: Value,
    pub environment: Vec<(&'static str, String)>,
    _server: Box<dyn Any>,
}

/// An API whose items have these ids.
pub(super) fn api_with(world: &World, settings: api::Settings, ids: std::ops::RangeInclusive<u32>) -> Api {
    let api = Api::new(world.standin_clock(), settings);
    api.add_all(ids.map(|id| Item::new(id, world.now() - mins(30))));
    api
}

pub(super) fn api_source(origin: &str) -> Value {
    json!({
        "type": "http", "url": format!("{origin}/v1/events"), "items_field": "data.items", "id_field": "id",
        "timestamp_field": "created_at",
        "watermark": {"type": "integer", "from": "id", "param": "since", "max_jump": 1000},
    })
}

pub(super) fn client_keys(ca: &Authority, identity: &Identity) -> Value {
    json!({"tls": {"ca": ca.pem(), "client_cert": identity.certificate, "client_key": identity.key}})
}

impl Rig {
    pub(super) fn each() -> impl Iterator<Item = Self> {
        Client::ALL.into_iter().map(Self::new)
    }

    pub(super) fn new(client: Client) -> Self {
        println!("{client:?}");
        let world = World::in_real_time("");
        let (source, url, server): (Value, String, Box<dyn Any>) = match client {
            Client::Salesforce => {
                world.add_hourly("Login", 3, RECORDS.into());
                let url = world.config["orgs"]["prod"]["login_url"].as_str().unwrap().to_owned();
                (json!({"type": "eventlogfile", "event_types": ["Login"]}), url, Box::new(()))
            }
            Client::PubSub => {
                let bus = PubSub::new(&world.salesforce);
                bus.define(TOPIC, &event_schema("LoginEventStream", &[("Name", "string")]));
                bus.configure(|settings| settings.keepalive_after = SignedDuration::from_millis(100));
                for number in 0..RECORDS {
                    bus.publish(
                        TOPIC,
                        &json!({"CreatedDate": world.now().as_millisecond(), "Name": format!("e{number}")}),
                    );
                }
                let server = bus.serve();
                let source = json!({"type": "pubsub", "topics": [TOPIC], "idle": "30s", "endpoint": server.url()});
                (source, server.url(), Box::new(server))
            }
            Client::Cosmos | Client::EntraToken => {
                let cosmos = Cosmos::new(world.standin_clock(), 1);
                assert_eq!(cosmos.generate(0, RECORDS).count(), RECORDS as usize);
                let (server, account) = (cosmos.serve(), cosmos.settings());
                let entra = json!({
                    "tenant_id": account.tenant_id, "client_id": account.client_id,
                    "client_secret": account.client_secret, "authority": server.url(),
                });
                let source = json!({
                    "type": "cosmos", "endpoint": server.url(), "entra": entra,
                    "database": account.database, "container": account.container,
                });
                (source, server.url(), Box::new(server))
            }
            Client::Loki | Client::Api | Client::ApiToken => {
                let (client_id, client_secret) = ("tidemark".into(), "the-secret".into());
                let auth =
                    Auth::OAuth2 { client_id, client_secret, as_basic_auth: false, scope: None, lifetime: mins(30) };
                let server = api_with(&world, api::Settings { auth, ..Default::default() }, 1..=RECORDS).serve();
                let mut source = api_source(&server.url());
                source["oauth2"] = json!({"token_url": server.url() + TOKEN_PATH, "client_id": "tidemark", "client_secret": "the-secret"});
                (source, server.url(), Box::new(server))
            }
        };
        let backend =
            if client == Client::Loki { world.config["loki"]["url"].as_str().unwrap().to_owned() } else { url };
        Self { world, client, backend, source, environment: Vec::new(), _server: server }
    }

    /// Puts TLS between this client and its stand-in.
    pub(super) fn behind(&mut self, identity: &Identity, clients: Option<&Authority>) -> Front {
        let front = Front::new(&self.backend, identity, clients);
        self.point_at(&front.url());
        front
    }

    pub(super) fn point_at(&mut self, url: &str) {
        match self.client {
            Client::Loki => self.world.config["loki"]["url"] = json!(url),
            Client::Salesforce => {
                self.world.salesforce.configure(|settings| settings.instance_url = Some(url.to_owned()));
                self.world.config["orgs"]["prod"]["login_url"] = json!(url);
            }
            Client::PubSub | Client::Cosmos => self.source["endpoint"] = json!(url),
            Client::EntraToken => self.source["entra"]["authority"] = json!(url),
            Client::Api => self.source["url"] = json!(format!("{url}/v1/events")),
            Client::ApiToken => self.source["oauth2"]["token_url"] = json!(format!("{url}{TOKEN_PATH}")),
        }
    }

    /// Writes keys into this client's block.
    pub(super) fn set(&mut self, keys: Value) -> &mut Self {
        let block = match self.client {
            Client::Loki => &mut self.world.config["loki"],
            Client::Salesforce | Client::PubSub => &mut self.world.config["orgs"]["prod"],
            _ => &mut self.source,
        };
        block.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self
    }

    pub(super) fn cli(&mut self, arguments: &[&str]) -> Finished {
        self.world.sources = format!("it: {}", self.source);
        Finished::of(self.world.command(arguments).envs(self.environment.clone()))
    }

    #[track_caller]
    pub(super) fn assert_delivers(&mut self) -> Finished {
        let finished = self.cli(&["run", "--json"]).assert_status(0);
        assert_eq!(self.world.loki.entries().len(), RECORDS as usize, "{finished:?}");
        finished
    }

    /// Asserts that a poll fails with these words, blames no URL, and ships nothing.
    #[track_caller]
    pub(super) fn assert_fails(&mut self, words: &[&str]) -> Finished {
        let finished = self.cli(&["run", "--json"]).assert_status(1);
        let report = finished.json_lines().remove(0);
        let error = report["feeds"][0]["error"].as_str().unwrap_or_else(|| panic!("{report}"));
        assert!(words.iter().all(|words| error.contains(words)), "{words:?} in: {error}");
        assert!(!["URL", "url`", "`endpoint`"].iter().any(|blame| error.contains(blame)), "{error}");
        assert!(self.world.loki.entries().is_empty());
        finished
    }
}
