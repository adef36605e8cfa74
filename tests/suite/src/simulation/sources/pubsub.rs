//! A Pub/Sub topic whose calls fail and whose subscriptions break.

use std::rc::Rc;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tidemark_core::{App, Runtime};
use tidemark_standins::pubsub::{Failure, Rpc, event_schema};
use tidemark_standins::{PubSub, Service};

use super::{Source, Supply};
use crate::simulation::records::Nature;

const TOPIC: &str = "/event/Order__e";

pub(super) struct Topic {
    supply: Rc<Supply>,
    bus: PubSub,
    schema_id: String,
}

impl Topic {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        let bus = PubSub::new(&supply.org);
        bus.configure(|settings| settings.batch_size = supply.stage.pick(&[1, 3, 40]));
        let schema_id = bus.define(TOPIC, &event_schema("Order__e", &[("Name__c", "string")]));
        let topic = Self { supply, bus, schema_id };
        topic.produce();
        topic
    }
}

impl Source for Topic {
    fn name(&self) -> &'static str {
        "stream"
    }

    fn config(&self) -> Value {
        json!({"type": "pubsub", "topics": [TOPIC], "idle": "1s", "endpoint": "http://127.0.0.1:4004"})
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
                let payload = [&[0xff; 12][..], &stage.number(0..=u64::MAX).to_be_bytes()].concat();
                records.expect(BASE64_STANDARD.encode(&payload), Nature::Unfit);
                self.bus.publish_bytes(TOPIC, &self.schema_id, payload);
            } else {
                let (created, name) = (self.supply.now().as_millisecond(), records.issue(Nature::Sound));
                self.bus.publish(TOPIC, &json!({"CreatedDate": created, "Name__c": name}));
            }
        }
    }

    fn disturb(&self) {
        let stage = &self.supply.stage;
        let failure = stage.pick(&[Failure::UNAVAILABLE, Failure::INTERNAL, Failure::OVER_LIMIT, Failure::BAD_TOKEN]);
        let rpc = stage.pick(&[Rpc::GetTopic, Rpc::GetSchema, Rpc::Subscribe]);
        match stage.number(1..=4) {
            1 => self.supply.disturb_org(),
            2 => self.bus.fail_next(stage.number(1..=6) as usize, rpc, failure),
            _ => self.bus.break_after(stage.number(0..=4) as usize, failure),
        }
    }

    fn calm_down(&self) {
        self.bus.clear_faults();
    }

    fn beginning(&self) -> Option<String> {
        Some("earliest".to_owned())
    }
}
