//! One seed's deployment: its sources, Loki, the storage and the config, and the processes that run there.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::net::Runtime;
use tidemark_core::operate::Health;
use tidemark_core::storage::store::Item;
use tidemark_standins::{Collector, Loki};
use tokio::time::{sleep, timeout};

use super::archive::ArchiveClient;
use super::audit;
use super::leaks::{self, WORD};
use super::names::{original, renamed};
use super::network::{LOKI, Network, OTLP, Services};
use super::process::{LARGEST_SKEW, Process, Role};
use super::sources::{self, LONGEST_LINE, Source, Supply};
use super::stage::Stage;
use super::status::{STALL_AFTER, Witness};
use super::storage::{Client, Storage};

pub(super) const AMPLE: Duration = Duration::from_mins(14);
/// As it stands in the config. It takes a few dozen records.
const BUDGET: &str = r#","max_bytes_per_day":6000"#;

pub(super) struct World {
    pub stage: Arc<Stage>,
    pub supply: Rc<Supply>,
    pub sources: Vec<Box<dyn Source>>,
    pub loki: Loki,
    pub collector: Collector,
    /// How often the table has been replaced, or a source renamed.
    pub upheavals: Cell<u32>,
    /// Whether the table has gone back in time, and `state recover` has yet to succeed.
    pub awaits_recovery: Cell<bool>,
    /// When it last found nothing to put back after that, since no bookmark was later than the table.
    pub went_back_unnoticed: Cell<Option<Timestamp>>,
    /// How many `state set` commands are under way.
    pub rewinds: Cell<u32>,
    pub storage: Arc<Storage>,
    /// With its text.
    config: RefCell<(Rc<Config>, String)>,
    pub witness: Witness,
    services: Arc<Services>,
    /// For each source, a function that has finished a run and kept its tokens.
    warm: RefCell<BTreeMap<&'static str, Function>>,
    processes_started: Cell<u64>,
}

pub(super) struct Function {
    pub app: App,
    pub process: Arc<Process>,
}

/// What is done to a run, at one of its steps.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    Undisturbed,
    Killed {
        step: u64,
    },
    /// It goes on later, perhaps long after its lease has gone to another.
    Frozen {
        step: u64,
        length: Duration,
    },
}

fn parsed(text: &str) -> Rc<Config> {
    Config::parse("tidemark.yaml", text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}")).into()
}

impl World {
    pub(super) fn new(stage: &Arc<Stage>) -> Self {
        let supply = Rc::new(Supply::new(stage));
        let sources = sources::choose(&supply);
        let clock = Arc::new({
            let stage = stage.clone();
            move || stage.now()
        });
        let (loki, collector) = (Loki::new(clock.clone()), Collector::new(clock));
        let mut services: Services = sources.iter().map(|source| source.service()).collect();
        services.insert(LOKI, Arc::new(loki.clone()));
        services.insert(OTLP, Arc::new(collector.clone()));

        let most_streams = if stage.chance(10) { 3 } else { 3000 };
        let budget = if (stage.has_archive || stage.has_otlp) && stage.chance(15) { BUDGET } else { "" };
        let mut text = format!(r#"loki: {{"url":"{LOKI}","max_catch_up_streams":{most_streams}{budget}}}"#) + "\n";
        if stage.has_archive {
            text += "archive: {}\n";
        }
        if stage.has_otlp {
            text += &format!("otlp: {}\n", json!({"url": OTLP}));
        }
        if stage.is_audited {
            text += &format!("audit: {}\n", supply.ages.config());
            loki.configure(|limits| limits.shards = stage.pick(&[0, 0, 3]));
            audit::watch_repairs(stage, &loki, &supply.offers);
        }
        if stage.hides_values {
            text += &format!("quarantine_key: {WORD}-is-the-key-of-the-quarantine\n");
            loki.configure(|limits| limits.max_line_bytes = LONGEST_LINE);
        }
        if services.contains_key(sources::SALESFORCE) {
            text += &format!("orgs: {}\n", json!({"prod": supply.org_config()}));
        }
        text += "sources:\n";
        let storage = Arc::<Storage>::default();
        for source in &sources {
            source.retention().into_iter().for_each(|retention| storage.watch.set_retention(source.name(), retention));
            let mut settings = source.config();
            settings["stall_after"] = STALL_AFTER.as_secs().into();
            text += &format!("  {}: {settings}\n", source.name());
        }
        stage.note(|| text.clone());
        Self {
            config: RefCell::new((parsed(&text), text)),
            stage: stage.clone(),
            supply,
            sources,
            loki,
            collector,
            upheavals: Cell::new(0),
            awaits_recovery: Cell::new(false),
            went_back_unnoticed: Cell::new(None),
            rewinds: Cell::new(0),
            storage,
            witness: Witness::default(),
            services: Arc::new(services),
            warm: RefCell::default(),
            processes_started: Cell::new(0),
        }
    }

    pub(super) fn config(&self) -> Rc<Config> {
        self.config.borrow().0.clone()
    }

    /// As the config now has it.
    pub(super) fn name_of(&self, source: &dyn Source) -> String {
        let config = self.config();
        config.source_names().into_iter().find(|name| original(name) == source.name()).expect("a source").to_owned()
    }

    /// False if it has been renamed already.
    pub(super) fn rename_in_config(&self, name: &str) -> bool {
        let before = self.config.borrow().1.clone();
        let text = before.replace(&format!("\n  {name}: "), &format!("\n  {}: ", renamed(name)));
        self.config.replace((parsed(&text), text.clone()));
        text != before
    }

    pub(super) fn lift_the_budget(&self) {
        let text = self.config.borrow().1.replace(BUDGET, "");
        self.config.replace((parsed(&text), text));
    }

    pub(super) fn replace_table(&self, items: BTreeMap<String, Item>) {
        self.upheavals.update(|count| count + 1);
        self.stage.note(|| format!("the table becomes {}", json!(items)));
        self.storage.replace_table(items);
        self.witness.forget(self.stage.now());
    }

    /// A cold start.
    pub(super) fn start(&self, source: &dyn Source, role: Role, may_be_skewed: bool) -> Function {
        let (stage, number) = (&self.stage, self.processes_started.replace(self.processes_started.get() + 1));
        let skew = stage.skew(if may_be_skewed { LARGEST_SKEW } else { 0 });
        let process = Arc::new(Process::new(stage, role, format!("{role:?}-{number}"), skew));
        let network = Network {
            process: process.clone(),
            services: self.services.clone(),
            spoils_pages: !self.supply.has_poison,
        };
        let runtime = Runtime::system()
            .with_clock(process.clone())
            .with_transport(Arc::new(network))
            .with_seed(stage.number(0..=u64::MAX));
        let client = Arc::new(Client { process: process.clone(), storage: self.storage.clone() });
        let archive = Arc::new(ArchiveClient(Client::clone(&client)));
        Function { app: source.app(runtime).with_storage(client.clone(), client).with_archive(archive), process }
    }

    /// Ends every warm function, and with them their skewed clocks.
    pub(super) fn cool_down(&self) {
        self.warm.borrow_mut().clear();
    }

    /// `None` if the run was killed, or failed as a whole.
    pub(super) async fn invoke(
        &self,
        source: &dyn Source,
        budget: Duration,
        fate: Fate,
        skewed: bool,
    ) -> Option<Reply> {
        let warm = self.warm.borrow_mut().remove(source.name());
        let function = warm.unwrap_or_else(|| self.start(source, Role::Function, skewed));
        let (started, process) = (self.stage.now(), &function.process);
        process
            .note(|| format!("polls {} at {} for {budget:?}, {fate:?}", source.name(), function.app.runtime().now()));
        let (config, event) = (self.config(), Event::new(&self.name_of(source), None));
        let run = function.app.run(&config, &event, function.app.runtime().now() + budget);
        let reply = self.drive(process, run, budget, fate).await;
        process.note(|| format!("ends with {reply:?}"));
        leaks::check(&self.stage, "a reply", || format!("{reply:?}").into());
        let reply = reply.and_then(Result::ok);
        self.witness.see_run(source.name(), (started, self.stage.now()), reply.as_ref());
        if reply.is_some() && self.stage.chance(70) {
            self.warm.borrow_mut().insert(source.name(), function);
        }
        reply
    }

    /// `None` if the run was killed.
    pub(super) async fn drive<T>(
        &self,
        process: &Process,
        run: impl Future<Output = T>,
        budget: Duration,
        fate: Fate,
    ) -> Option<T> {
        process.interrupt_at(match fate {
            Fate::Undisturbed => 0,
            Fate::Killed { step } | Fate::Frozen { step, .. } => step,
        });
        let mut run = Box::pin(run);
        tokio::select! {
            biased;
            () = process.interrupted() => {}
            // Lambda kills a function at its deadline.
            () = sleep(budget) => return None,
            reply = &mut run => return Some(reply),
        }
        let Fate::Frozen { length, .. } = fate else { return None };
        sleep(length).await;
        process.note(|| "thaws".to_owned());
        let reply = timeout(budget + Duration::from_mins(1), run).await;
        self.stage.require(reply.is_ok(), || "stuck: a run went on for a minute past its deadline".to_owned());
        reply.ok()
    }

    /// Asks for `status`, and checks it against what the runs have reported.
    pub(super) async fn checked_health(&self) -> Health {
        let monitor = self.start(&*self.sources[0], Role::Monitor, false);
        let health = monitor.app.health(&self.config()).await.expect("the monitor meets no fault");
        self.stage.note(|| format!("status {}", json!(health)));
        leaks::check(&self.stage, "status", || json!(health).to_string().into());
        self.witness.check(&self.stage, &health);
        health
    }
}
