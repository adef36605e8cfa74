//! A Cosmos DB container whose ranges split and merge, and whose replies may hide what it holds.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};
use tidemark_standins::cosmos::{FalseEtag, is_read};
use tidemark_standins::{Cosmos, Fault, Reply, Service};

use super::draft::{LOGIN, hidden_key};
use super::{Source, Supply};
use crate::simulation::audit::Offer;
use crate::simulation::records::Nature;

const ORIGIN: &str = "http://127.0.0.1:4002";

pub(super) struct Container {
    supply: Rc<Supply>,
    cosmos: Cosmos,
    ranges: Cell<u64>,
    hides_keys: bool,
    documents: Cell<u64>,
}

impl Container {
    pub(super) fn new(supply: Rc<Supply>) -> Self {
        let ranges = supply.stage.number(1..=3);
        let cosmos = Cosmos::new(supply.clock.clone(), ranges as u32);
        let (largest, false_etag) =
            (supply.stage.pick(&[1, 3, usize::MAX, usize::MAX]), supply.stage.pick(&FalseEtag::ALL));
        cosmos.configure(|settings| (settings.largest_request, settings.false_etag) = (largest, false_etag));
        let hides_keys = supply.stage.hides_values && supply.stage.chance(40);
        let container = Self { supply, cosmos, ranges: Cell::new(ranges), hides_keys, documents: Cell::new(0) };
        container.produce();
        container
    }

    /// The next few reads bring none of their documents, though they keep their etags or lose them.
    fn hide_documents(&self) {
        let stage = &self.supply.stage;
        let error = r#"{"code":"ServiceUnavailable","message":"not ready","Documents":[],"_count":0}"#;
        let body = stage.pick(&[Some(error), Some(r#"{"Documents":[],"_count":1}"#), Some(""), None]);
        let hide = Fault::alter(move |reply| match body {
            Some(body) if reply.status == 200 => reply.body = body.into(),
            None if reply.status == 200 => *reply = Reply::empty(304),
            _ => {}
        });
        self.cosmos.traffic().fault_next(stage.number(1..=6), is_read, hide);
        stage.note(|| format!("the container's next pages are replaced by {body:?}"));
    }

    fn document(&self) -> Value {
        let (supply, now) = (&self.supply, self.supply.now());
        let (draft, reach) = (supply.draft(Nature::Sound), supply.reach(supply.has_poison));
        supply.offer(&draft.name, Offer { reach, ..Offer::new(self.name(), (now, now)) });
        let (mut document, number) = (draft.json(), self.documents.get());
        self.documents.set(number + 1);
        document["id"] = if self.hides_keys { hidden_key(number) } else { number.to_string() }.into();
        document
    }

    fn range_below(&self, end: u64) -> usize {
        self.supply.stage.number(0..=end - 1) as usize
    }
}

impl Source for Container {
    fn name(&self) -> &'static str {
        "orders"
    }

    fn config(&self) -> Value {
        let account = self.cosmos.settings();
        let config = self.supply.skipping(json!({
            "type": "cosmos",
            "endpoint": ORIGIN,
            "key": account.key,
            "database": account.database,
            "container": account.container,
            "page_size": self.supply.stage.pick(&[2, 5, 1000]),
        }));
        self.supply.hiding(config, if self.hides_keys { &[LOGIN, "id"] } else { &[LOGIN] }, "note")
    }

    fn service(&self) -> (&'static str, Arc<dyn Service>) {
        (ORIGIN, Arc::new(self.cosmos.clone()))
    }

    fn produce(&self) {
        let (supply, stage) = (&self.supply, &self.supply.stage);
        for _ in 0..stage.number(0..=4) {
            let range = self.range_below(self.ranges.get());
            if self.supply.plants_poison() {
                self.cosmos.write_raw(range, supply.draft(Nature::Poison).broken_json());
            } else if stage.chance(8) {
                self.cosmos.write_raw(range, json!(supply.draft(Nature::Unfit).text()).to_string());
            } else {
                let documents = (0..stage.pick(&[1, 1, 3])).map(|_| self.document());
                self.cosmos.write_transaction(range, documents);
            }
        }
    }

    fn disturb(&self) {
        if self.supply.stage.chance(30) {
            return self.hide_documents();
        }
        let ranges = self.ranges.get();
        if ranges > 1 && self.supply.stage.chance(40) {
            self.cosmos.merge(self.range_below(ranges - 1));
            self.ranges.set(ranges - 1);
        } else {
            self.cosmos.split(self.range_below(ranges));
            self.ranges.set(ranges + 1);
        }
        self.supply.stage.note(|| format!("the container goes from {ranges} ranges to {}", self.ranges.get()));
    }

    fn calm_down(&self) {
        self.cosmos.traffic().clear_faults();
    }

    fn beginning(&self) -> Option<String> {
        Some("beginning".to_owned())
    }
}
