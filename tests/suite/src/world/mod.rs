//! One test's surroundings: the stand-ins on real HTTP, somewhere to store, a config, and ways to run Tidemark there.

mod checkpoints;
mod clock;
mod function;
mod outcomes;
mod programs;
mod quarantine;
mod tap;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tempfile::TempDir;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::model::Error;
use tidemark_core::net::Runtime;
use tidemark_standins::{Clock, Loki, Salesforce, Server, Traffic, salesforce, system_clock};

pub use self::checkpoints::Checkpoints;
pub use self::clock::{TestClock, days, hours, mins, secs};
use self::function::Function;
pub use self::function::Running;
pub use self::outcomes::Outcomes;
pub use self::programs::{Finished, wait_until};
pub use self::quarantine::Quarantine;
use self::tap::Tap;
pub use self::tap::aws_relay;
use crate::aws::Aws;

/// Where every test clock starts.
pub const NOON: &str = "2026-07-01T12:00:00Z";
/// The budget of a run that is in no hurry.
pub const AMPLE: SignedDuration = mins(14);

/// Where checkpoints and the quarantine are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Folders,
    /// DynamoDB and S3, played by moto.
    Aws,
}

impl Storage {
    pub const BOTH: [Self; 2] = [Self::Folders, Self::Aws];
}

pub struct World {
    /// The org `prod`.
    pub salesforce: Salesforce,
    pub loki: Loki,
    pub checkpoints: Checkpoints,
    pub quarantine: Quarantine,
    /// The YAML under `sources:`, unindented. Each run reads it anew.
    pub sources: String,
    /// The rest of the config. A key that is set to null is left out.
    pub config: Value,
    clock: Option<TestClock>,
    tap: Option<Arc<Tap>>,
    warm: Rc<Function>,
    servers: Vec<Server>,
    folder: TempDir,
}

impl World {
    /// Stores in folders, and lives by a [`TestClock`] that starts at [`NOON`].
    pub fn new(sources: &str) -> Self {
        Self::with_clock(sources, Some(TestClock::at(NOON.parse().expect("a time"))))
    }

    /// Lives by the wall clock, as it must when Tidemark runs in another process.
    pub fn in_real_time(sources: &str) -> Self {
        Self::with_clock(sources, None)
    }

    /// Lives by a [`TestClock`] that starts `age` ago, so that a program can meet what happened since.
    pub fn since(age: SignedDuration, sources: &str) -> Self {
        Self::with_clock(sources, Some(TestClock::at(Timestamp::now() - age)))
    }

    fn with_clock(sources: &str, clock: Option<TestClock>) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let (salesforce, loki) = (Salesforce::new(reading(clock.as_ref())), Loki::new(reading(clock.as_ref())));
        let (state, quarantine, loki_server) = (folder.path().join("state"), folder.path().join("aside"), loki.serve());
        let mut world = Self {
            config: json!({"state": state, "quarantine": quarantine, "loki": {"url": loki_server.url()}}),
            salesforce: salesforce.clone(),
            loki,
            checkpoints: Checkpoints::Folder(state),
            quarantine: Quarantine::Folder(quarantine),
            sources: sources.to_owned(),
            warm: Function::new(runtime(clock.as_ref(), None)),
            clock,
            tap: None,
            servers: vec![loki_server],
            folder,
        };
        world.connect("prod", &salesforce);
        world
    }

    pub fn stored_in(mut self, storage: Storage) -> Self {
        if storage == Storage::Aws {
            let aws = Aws::connect();
            let (table, bucket) = (aws.create_table(), aws.create_bucket());
            self.config["state"] = json!(format!("dynamodb://{}", table.name()));
            self.config["quarantine"] = json!(format!("s3://{}/{}", bucket.name(), Quarantine::PREFIX));
            (self.checkpoints, self.quarantine) = (Checkpoints::Table(table), Quarantine::Bucket(bucket));
        }
        self
    }

    /// Serves one more org, and names it in the config.
    pub fn add_org(&mut self, name: &str, settings: salesforce::Settings) -> Salesforce {
        let org = Salesforce::with_settings(self.standin_clock(), settings);
        self.connect(name, &org);
        org
    }

    fn connect(&mut self, name: &str, org: &Salesforce) {
        let (server, settings) = (org.serve(), org.settings());
        self.config["orgs"][name] = json!({"login_url": server.url(), "client_id": settings.client_id, "client_secret": settings.client_secret});
        self.servers.push(server);
    }

    /// Switches the org `prod` from client credentials to the JWT bearer flow.
    pub fn use_jwt_bearer(&mut self) {
        let key = self.write("key.pem", salesforce::private_key_pem());
        let org = &mut self.config["orgs"]["prod"];
        org.as_object_mut().expect("the org's settings").remove("client_secret");
        org["username"] = json!(self.salesforce.settings().username);
        org["private_key"] = json!(format!("${{file:{}}}", key.display()));
    }

    /// From now on, the AWS calls of runs in this process pass these hooks on their way to moto.
    pub fn tap_aws(&mut self) -> Arc<Traffic> {
        let traffic = Arc::new(Traffic::new(system_clock()));
        self.tap = Some(Arc::new(Tap::new(traffic.clone())));
        self.restart();
        traffic
    }

    pub fn clock(&self) -> &TestClock {
        self.clock.as_ref().expect("this world lives in real time")
    }

    /// This world's time, for a further stand-in.
    pub fn standin_clock(&self) -> Clock {
        reading(self.clock.as_ref())
    }

    pub fn now(&self) -> Timestamp {
        self.standin_clock()()
    }

    pub fn advance(&self, step: SignedDuration) {
        self.clock().advance(step);
    }

    /// A private folder, which is also where programs run.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into [`Self::folder`].
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder().join(name);
        fs::write(&path, content).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    pub fn config_text(&self) -> String {
        let settings = self.config.as_object().expect("a map of settings").iter().filter(|(_, value)| !value.is_null());
        let settings = settings.map(|(key, value)| format!("{key}: {value}\n"));
        settings
            .chain(["sources:\n".to_owned()])
            .chain(self.sources.lines().map(|line| format!("  {line}\n")))
            .collect()
    }

    /// Polls the first source in this process, with what earlier runs left warm.
    #[track_caller]
    pub fn run(&self) -> Reply {
        self.start(self.warm.clone(), None, AMPLE).finish()
    }

    /// As [`Self::run`], for any event.
    pub fn invoke(&self, source: &str, feed: Option<&str>) -> Result<Reply, Error> {
        self.start(self.warm.clone(), Some(Event::new(source, feed)), AMPLE).try_finish()
    }

    /// Any other call of the handler, in this process.
    #[track_caller]
    pub fn call<T>(&self, work: impl AsyncFnOnce(&App, &Config) -> T) -> T {
        let config = Config::parse("tidemark.yaml", self.config_text().as_bytes()).expect("a valid config");
        self.warm.call(async |app| work(app, &config).await)
    }

    /// A cold run of the first source, for the test to drive, pause or kill.
    pub fn begin(&self, budget: SignedDuration) -> Running {
        self.start(self.cold(), None, budget)
    }

    /// Forgets tokens, secrets and connections, as a cold start does.
    pub fn restart(&mut self) {
        self.warm = self.cold();
    }

    fn cold(&self) -> Rc<Function> {
        Function::new(runtime(self.clock.as_ref(), self.tap.clone()))
    }

    fn start(&self, function: Rc<Function>, event: Option<Event>, budget: SignedDuration) -> Running {
        let text = self.config_text();
        let config = Config::parse("tidemark.yaml", text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let event = event.unwrap_or_else(|| Event::new(config.source_names()[0], None));
        Running::new(function, config, event, self.now() + budget)
    }

    /// One field of every line that a log query shows, sorted.
    pub fn shown(&self, field: &str) -> Vec<String> {
        let value = |line: Value| line[field].as_str().map_or_else(|| line[field].to_string(), str::to_owned);
        let mut values: Vec<String> = self.loki.entries().iter().map(|entry| value(entry.json())).collect();
        values.sort();
        values
    }

    /// Asserts that a log query shows one line for each of these values of `field`, and no other.
    #[track_caller]
    pub fn assert_shown(&self, field: &str, expected: impl IntoIterator<Item = impl Into<String>>) {
        let (shown, mut expected) = (self.shown(field), expected.into_iter().map(Into::into).collect::<Vec<String>>());
        expected.sort();
        let lacking = |these: &[String], among: &[String]| {
            let among: BTreeSet<_> = among.iter().collect();
            these.iter().filter(|value| !among.contains(value)).take(5).cloned().collect::<Vec<_>>()
        };
        assert!(
            shown == expected,
            "Loki shows {} lines and should show {}; the first missing: {:?}; the first unexpected: {:?}",
            shown.len(),
            expected.len(),
            lacking(&expected, &shown),
            lacking(&shown, &expected),
        );
    }

    /// Asserts that Loki had no resend to hide.
    #[track_caller]
    pub fn assert_nothing_sent_twice(&self) {
        assert_eq!(self.loki.accepted_count(), self.loki.stored_count(), "entries accepted, and distinct among them");
    }
}

fn reading(clock: Option<&TestClock>) -> Clock {
    clock.map_or_else(system_clock, TestClock::for_standins)
}

fn runtime(clock: Option<&TestClock>, tap: Option<Arc<Tap>>) -> Runtime {
    let mut runtime = Runtime::system();
    if let Some(clock) = clock {
        runtime = runtime.with_clock(Arc::new(clock.clone()));
    }
    if let Some(tap) = tap {
        runtime = runtime.with_transport(tap);
    }
    runtime
}
