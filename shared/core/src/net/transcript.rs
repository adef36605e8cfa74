//! What a source asked, and what it made of each reply, for a preview. It holds secrets until they are taken out.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::{Http, Request};

/// What a source must find in a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aspect {
    Items,
    Id,
    Time,
    NextPage,
}

pub(crate) struct Exchange {
    pub request: Request,
    /// The status, or why there is none.
    pub answer: Option<Result<u16, String>>,
    pub found: BTreeMap<Aspect, String>,
    /// How many were handed over before the next request, and how many of those had no time of their own.
    pub records: u64,
    pub timeless: u64,
}

#[derive(Default)]
pub(crate) struct Transcript {
    pub exchanges: Mutex<Vec<Exchange>>,
    /// For each key of the config and a value written under it: whether a reply has matched that.
    pub settings: Mutex<BTreeMap<(String, String), bool>>,
}

impl Http {
    /// Whether a preview is listening, so that it pays to work out what to tell it.
    pub fn is_previewed(&self) -> bool {
        self.transcript.is_some()
    }

    /// Tells a preview how something was found in the latest reply. `how` must hold no value of a record.
    pub fn explain(&self, aspect: Aspect, how: impl FnOnce() -> String) {
        if let Some(transcript) = &self.transcript {
            transcript.exchanges.lock().last_mut().map(|latest| latest.found.insert(aspect, how()));
        }
    }

    /// Tells a preview that what is `written` under `key` was looked for.
    pub fn note_setting(&self, key: &str, written: &str, is_matched: bool) {
        if let Some(transcript) = &self.transcript {
            *transcript.settings.lock().entry((key.to_owned(), written.to_owned())).or_default() |= is_matched;
        }
    }

    /// Tells a preview of a request. Only one that goes by another way than [`Http`] needs this.
    pub fn note_request(&self, request: impl FnOnce() -> Request) -> Option<usize> {
        let mut exchanges = self.transcript.as_ref()?.exchanges.lock();
        exchanges.push(Exchange { request: request(), answer: None, found: BTreeMap::new(), records: 0, timeless: 0 });
        Some(exchanges.len() - 1)
    }

    pub(super) fn note_answer(&self, number: Option<usize>, answer: impl FnOnce() -> Result<u16, String>) {
        if let Some((transcript, number)) = self.transcript.as_ref().zip(number) {
            transcript.exchanges.lock().get_mut(number).map(|exchange| exchange.answer.insert(answer()));
        }
    }
}
