//! Microsoft 365, by its preset: a login by OAuth, a stream, and a list of links with the records behind them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::{Timestamp, TimestampRound, Unit};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tidemark_standins::saas::account::{CLIENT_ID, CLIENT_SECRET, TENANT_ID};
use tidemark_standins::saas::{Event, Product, Saas, Trap};
use tidemark_standins::{Clock, Reply, Request, RequestExt, Service};

use super::draft::LOGIN;
use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::records::Nature;
use crate::simulation::stage::MINUTE;

const ORIGIN: &str = "http://127.0.0.1:4004";
const STREAM: &str = "Audit.Exchange";
/// So far apart, no two times are gathered in one blob.
const BETWEEN_BLOBS: Duration = Duration::from_mins(2);

pub(super) struct Listed {
    supply: Rc<Supply>,
    tenant: Arc<Tenant>,
}

/// The stand-in, with the seed's own records in its events, and blobs that are listed late.
struct Tenant {
    saas: Saas,
    clock: Clock,
    /// The members that take the place of each event's probe.
    members: Mutex<Vec<String>>,
    /// When the blob of each time shows in the list.
    listed_from: Mutex<BTreeMap<Timestamp, Timestamp>>,
}

impl Service for Tenant {
    fn handle(&self, request: Request) -> Reply {
        let is_the_list = request.path().ends_with("/content");
        let mut reply = self.saas.handle(request);
        let mut text = String::from_utf8_lossy(&reply.body.to_bytes()).into_owned();
        if let (true, Ok(mut links)) = (is_the_list, serde_json::from_str::<Vec<Value>>(&text)) {
            let created =
                |link: &Value| link["contentCreated"].as_str().and_then(|it| it.parse().ok()).expect("a time");
            links.retain(|link| self.listed_from.lock()[&created(link)] <= (self.clock)());
            text = Value::from(links).to_string();
        } else if text.contains("probe-") {
            // Its addresses look like those that are hidden.
            text = text.replace("203.0.113.", "198.51.100.");
            for (number, members) in self.members.lock().iter().enumerate() {
                text = text.replace(&format!(r#""ObjectId":"probe-{number}-end""#), members);
            }
        }
        reply.body = text.into();
        reply
    }
}

impl Listed {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        let (clock, members, listed_from) = (supply.clock.clone(), Mutex::default(), Mutex::default());
        let saas = Saas::new(clock.clone(), Product::Microsoft365);
        saas.subscribe_all();
        let listed = Self { supply, tenant: Arc::new(Tenant { saas, clock, members, listed_from }) };
        listed.supply.backlog().into_iter().for_each(|time| listed.add_to_blob(time, Duration::ZERO));
        listed
    }

    /// To the first blob after `time`.
    fn add_to_blob(&self, time: Timestamp, delay: Duration) {
        let (supply, stage) = (&self.supply, &self.supply.stage);
        let grid = TimestampRound::new().smallest(Unit::Second).increment(BETWEEN_BLOBS.as_secs() as i64);
        let created = (time + BETWEEN_BLOBS).round(grid.mode(jiff::RoundMode::Floor)).expect("a time");
        let offer = Offer { reach: supply.reach(supply.has_poison), ..Offer::new(self.name(), (created, created)) };
        let surfaces = supply.overdue(&offer).filter(|_| !delay.is_zero()).unwrap_or(created + delay);
        let surfaces = *self.tenant.listed_from.lock().entry(created).or_insert(surfaces);
        for _ in 0..stage.number(1..=4) {
            let nature = if supply.plants_poison() && stage.chance(40) { Nature::Poison } else { Nature::Sound };
            let (draft, mut members) = (supply.draft(nature), self.tenant.members.lock());
            // The archive has it under its own time.
            let happened = created - stage.length(0..=60 * MINUTE);
            let (whole, given) = (Some(happened - Duration::from_secs(1)..created), surfaces..Timestamp::MAX);
            supply.offer(&draft.name, Offer { whole, given, ..offer.clone() });
            let json = if nature == Nature::Poison { draft.broken_json() } else { draft.json().to_string() };
            stage.note(|| format!("the blob of {created} has {json} from {surfaces}"));
            let event = Event::new(members.len() as u64, happened);
            members.push(json[1..json.len() - 1].to_owned());
            self.tenant.saas.add(STREAM, [event.visible_from(created)]);
        }
    }
}

impl Source for Listed {
    fn name(&self) -> &'static str {
        "office"
    }

    fn config(&self) -> Value {
        let config = json!({
            "type": "http",
            "preset": "microsoft365",
            "url": ORIGIN,
            "with": {"tenant_id": TENANT_ID, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET},
            "oauth2": {"token_url": format!("{ORIGIN}{}", Product::Microsoft365.token_path().expect("a path"))},
            "streams": [STREAM],
        });
        self.supply.hiding(self.supply.skipping(self.supply.lateness.configure(config)), &[LOGIN], "note")
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        (ORIGIN, self.tenant.clone())
    }

    fn produce(&self) {
        let Supply { stage, lateness, .. } = &*self.supply;
        for ahead in 0..stage.number(0..=2) as u32 {
            self.add_to_blob(self.supply.now() + BETWEEN_BLOBS * ahead, lateness.delay(stage));
        }
    }

    fn disturb(&self) {
        let (stage, saas) = (&self.supply.stage, &self.tenant.saas);
        match stage.number(1..=3) {
            1 => saas.revoke_access_tokens(),
            // An audit would count the repeats in two hours, and under a mask they pass for records of their own.
            2 if !stage.is_audited && !stage.hides_values => saas.play(Trap::RepeatedEvents),
            _ => saas.play(Trap::BlobFailsOnce),
        }
    }
}
