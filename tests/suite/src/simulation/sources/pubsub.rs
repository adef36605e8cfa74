//! A Pub/Sub topic whose calls fail, and whose subscriptions break, pause and end for no reason.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_core::engine::App;
use tidemark_core::net::Runtime;
use tidemark_standins::pubsub::{Failure, Rpc, Settings, event_schema};
use tidemark_standins::{PubSub, Service};

use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::records::Nature;

const TOPIC: &str = "/event/Order__e";
const HIDDEN: &str = "Buyer__c";

pub(super) struct Topic {
    supply: Rc<Supply>,
    bus: PubSub,
    schema_id: String,
}

impl Topic {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        let bus = PubSub::new(&supply.org);
        bus.configure(|settings| {
            settings.batch_size = supply.stage.pick(&[1, 3, 40]);
            settings.schema_time = SignedDuration::from_millis(supply.stage.pick(&[0, 200]));
            // A storm's runs are too short to wait for one, and a feed that never heard any would rightly be `lagging`.
            settings.keepalive_after = SignedDuration::from_millis(100);
        });
        let schema_id = bus.define(TOPIC, &event_schema("Order__e", &[("Name__c", "string"), (HIDDEN, "string")]));
        let topic = Self { supply, bus, schema_id };
        topic.produce();
        topic
    }

    /// Its date is in seconds, milliseconds or microseconds.
    fn publish(&self) {
        let (stage, draft) = (&self.supply.stage, self.supply.draft(Nature::Sound));
        let (now, reach) = (self.supply.now(), self.supply.reach(!stage.has_archive));
        self.supply.offer(&draft.name, Offer { reach, ..Offer::new(self.name(), (now, now)) });
        let created = now.as_microsecond() / stage.pick(&[1_000_000, 1000, 1000, 1]);
        self.bus.publish(TOPIC, &json!({"CreatedDate": created, "Name__c": draft.text(), HIDDEN: draft.hidden}));
    }
}

impl Source for Topic {
    fn name(&self) -> &'static str {
        "stream"
    }

    fn config(&self) -> Value {
        let config = json!({"type": "pubsub", "topics": [TOPIC], "idle": "1s", "endpoint": "http://127.0.0.1:4004"});
        self.supply.hiding(config, &[HIDDEN], "Name__c")
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        self.supply.org_service()
    }

    fn app(&self, runtime: Runtime) -> App {
        App::new(runtime).with_source_type(tidemark_pubsub::PubSub::default().with_channel(self.bus.channel()))
    }

    fn produce(&self) {
        let Supply { stage, records, .. } = &*self.supply;
        for _ in 0..stage.number(0..=6) {
            if stage.chance(6) {
                let (number, hidden) = (stage.number(0..=u64::MAX), self.supply.hidden_value().unwrap_or_default());
                let payload = [&[0xff; 12][..], &number.to_be_bytes(), hidden.as_bytes()].concat();
                records.expect(BASE64_STANDARD.encode(&payload), Nature::Unfit);
                self.bus.publish_bytes(TOPIC, &self.schema_id, payload);
            } else {
                self.publish();
            }
        }
    }

    fn disturb(&self) {
        let stage = &self.supply.stage;
        let failure = stage.pick(&[Failure::UNAVAILABLE, Failure::INTERNAL, Failure::OVER_LIMIT, Failure::BAD_TOKEN]);
        let rpc = stage.pick(&[Rpc::GetTopic, Rpc::GetSchema, Rpc::Subscribe]);
        match stage.number(1..=6) {
            1 => self.supply.disturb_org(),
            2 => self.bus.fail_next(stage.number(1..=6) as usize, rpc, failure),
            3 => self.bus.break_after(stage.number(0..=4) as usize, Failure::CLOSED),
            4 => self.bus.pause_after(stage.number(1..=4) as usize, SignedDuration::from_secs(stage.pick(&[2, 600]))),
            _ => self.bus.break_after(stage.number(0..=4) as usize, failure),
        }
    }

    fn calm_down(&self) {
        self.bus.clear_faults();
        self.bus.configure(|settings| settings.keepalive_after = Settings::default().keepalive_after);
        self.publish();
    }

    fn beginning(&self) -> Option<String> {
        Some("earliest".to_owned())
    }
}
