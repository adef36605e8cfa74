//! Ordinary and custom objects: oldest first, keyed on Id.

use std::time::Duration;

use tidemark_core::config::Timing;
use tidemark_core::json::Record;
use tidemark_core::window::{Order, Window, WindowReader};
use tidemark_core::{Fault, Opened};
use tidemark_salesforce::keyset::{self, Keyed, KeysetReader};
use tidemark_salesforce::{Client, Slices, soql};

use crate::object::{Object, version};

/// As many as fit in a URL beside the longest list of fields.
const IDS_PER_QUERY: usize = 200;

pub(crate) struct Ordinary(pub Object);

impl WindowReader for Ordinary {
    type Resume = String;
    type Notes = Slices;

    fn timing(&self) -> Timing {
        self.0.config.timing
    }

    fn order(&self) -> Order {
        Order::OldestFirstByKey
    }

    fn retention(&self) -> Option<Duration> {
        self.0.config.retention
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.0.open().await
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        keyset::read(self, window).await.map_err(|fault| match fault {
            Fault::Failed(why) if why.contains("BIG_OBJECT_UNSUPPORTED_OPERATION") => {
                Fault::Failed(format!("{why}; set `big_object: true` on {}", self.0.config.name))
            }
            other => other,
        })
    }
}

impl KeysetReader for Ordinary {
    fn client(&self) -> &Client {
        &self.0.client
    }

    fn time_field(&self) -> &str {
        self.0.time_field()
    }

    fn query(&self, conditions: &str, order: &str, is_sweep: bool) -> (String, Option<usize>) {
        match is_sweep {
            true => (self.0.select_only(&format!("Id,{}", self.time_field()), conditions, order), None),
            false => self.0.select(conditions, order),
        }
    }

    async fn take(&self, rows: &[Keyed<'_>], conditions: &str, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if !window.is_sweep() {
            rows.iter().for_each(|row| self.hand_over(row, window));
            return Ok(());
        }
        let missing: Vec<&Keyed<'_>> =
            rows.iter().filter(|row| !window.steps.has_delivered(&row.id, &version(row.time))).collect();
        for keys in missing.chunks(IDS_PER_QUERY) {
            let ids = soql::list(keys.iter().map(|row| row.id.as_str()));
            let mut next = Some(self.0.select(&format!("{conditions} AND Id IN {ids}"), "").0);
            while let Some(path) = next {
                let page = self.client().get(&path).await?;
                let page = self.client().rows::<Record<'_>>(&path, &page)?;
                for record in page.records {
                    self.hand_over(&Keyed::new(record, self.time_field())?, window);
                }
                next = page.next;
            }
            if let Some(last) = keys.last() {
                keyset::passed(last, window).await?;
            }
        }
        Ok(())
    }
}

impl Ordinary {
    fn hand_over(&self, row: &Keyed<'_>, window: &mut Window<'_, '_, Self>) {
        if !window.was_shipped(&row.id, row.time) {
            window.steps.record(&row.record, self.0.facts(&row.record, row.time).key(&row.id, &version(row.time)));
        }
    }
}
