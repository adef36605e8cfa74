//! What is behind one link. One that fails waits in the cursor, and holds up no other.

use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::model::Fault;
use tidemark_core::net::{Meaning, Page, decoded};
use tidemark_core::source::window::Window;
use tidemark_core::source::{Blame, MOST_WAITING, Retries, Unreadable};
use xxhash_rust::xxh3::xxh3_64;

use super::{Listed, Notes};
use crate::api::Ask;
use crate::decode::{Items, Text, Worth};
use crate::handover::{Handover, Listing};
use crate::paging::{Pointer, Signs, Visit};

/// The checkpoint holds each twice.
const LONGEST_WAITING: usize = 2000;
const MOST_GIVEN_UP: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Link {
    /// With no secret in it.
    pub link: String,
    pub listed_at: Timestamp,
}

enum Fetched {
    Delivered,
    Expired(String),
    Failed { reason: String, blame: Blame, reply: Option<Page> },
}

impl Link {
    fn digest(&self) -> u64 {
        xxh3_64(self.link.as_bytes())
    }
}

impl Notes {
    fn give_up(&mut self, link: &Link) {
        self.given_up.push((link.listed_at, link.digest()));
        self.given_up.drain(..self.given_up.len().saturating_sub(MOST_GIVEN_UP));
    }
}

impl Listed {
    pub(super) async fn take_listed(&self, link: &Link, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if window.notes().waiting.iter().all(|waiting| waiting.link != link.link) {
            self.take(link, window).await?;
        }
        Ok(())
    }

    pub(super) async fn retry_waiting(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let Notes { waiting, tried, .. } = window.notes();
        let (untried, mut retries) = (waiting[..waiting.len().saturating_sub(*tried)].to_vec(), Retries::default());
        for link in untried {
            // A run may have ended inside it.
            let position = link.listed_at.as_millisecond();
            window.reading.repeats().expect_too(position..position + 1).await?;
            retries.note(self.take(&link, window).await?);
            window.save().await?;
            if !retries.are_worthwhile() {
                break;
            }
        }
        Ok(())
    }

    /// False if it now waits, and is no nearer to being skipped.
    async fn take(&self, link: &Link, window: &mut Window<'_, '_, Self>) -> Result<bool, Fault> {
        let position = self.linked.position("", Some(&Pointer::Url(link.link.clone())));
        let fetched = Box::pin(self.fetch(link, window)).await?;
        let notes = window.notes();
        notes.waiting.retain(|waiting| waiting.link != link.link);
        let was_given_up = notes.given_up.iter().any(|(_, digest)| *digest == link.digest());
        match fetched {
            Fetched::Delivered => window.reading.readable(&position),
            _ if was_given_up => {}
            Fetched::Expired(said) => {
                notes.give_up(link);
                window.reading.readable(&position);
                window.reading.gap(format!("what was listed at {} expired before it was read: {said}", link.listed_at));
            }
            Fetched::Failed { reason, blame, reply } => {
                if notes.waiting.len() >= MOST_WAITING || link.link.len() > LONGEST_WAITING {
                    let count = notes.waiting.len();
                    return Err(Fault::Failed(format!(
                        "{count} links wait, and there is no room for {position}: {reason}"
                    )));
                }
                let mut beyond = notes.clone();
                beyond.give_up(link);
                notes.waiting.push(link.clone());
                notes.tried += 1;
                window.save().await?;
                let bytes = reply.map(|reply| decoded(reply.body()).unwrap_or_else(|_| reply.body().clone()));
                let item = Unreadable::new(position.clone(), reason, blame);
                let item = item.skippable(beyond, position, futures::stream::iter(bytes.map(Ok)).boxed());
                let is_counted = matches!(blame, Blame::Item | Blame::Server { neighbours_served: true });
                return Ok(window.unreadable(item).await? || is_counted);
            }
        }
        Ok(true)
    }

    async fn fetch(&self, link: &Link, window: &mut Window<'_, '_, Self>) -> Result<Fetched, Fault> {
        let (api, ask) = (&self.linked, Ask::Link(link.link.clone()));
        let reply = match api.send(&ask).await {
            Err(Fault::Failed(reason)) => {
                return Ok(Fetched::Failed { reason, blame: Blame::Circumstances, reply: None });
            }
            reply => reply?,
        };
        let failed = |reason: String, blame| Ok(Fetched::Failed { reason, blame, reply: Some(reply.clone()) });
        let by_the_server = Blame::Server { neighbours_served: self.has_served.load(Relaxed) };
        let meaning = api.http.meaning_of(&reply);
        if meaning.is_some() || !reply.status().is_success() {
            let refusal = api.refusal(&reply);
            return match (meaning, reply.status().as_u16()) {
                _ if matches!(refusal, Fault::Throttled(_)) => Err(refusal),
                (Some(Meaning::Expired), _) => Ok(Fetched::Expired(refusal.to_string())),
                (Some(Meaning::NeedsSetup), _) | (_, 401 | 429) => Err(refusal),
                (None, 404 | 410) => failed(refusal.to_string(), Blame::Item),
                (_, 408 | 502..=504) => failed(refusal.to_string(), Blame::Circumstances),
                _ => failed(refusal.to_string(), by_the_server),
            };
        }
        let text = Text::of(&reply);
        let page = match Items::parse(&text, api) {
            Ok(page) => page,
            Err(unparsed) => return failed(Fault::from(unparsed.clone()).to_string(), unparsed.blame),
        };
        let is_mute = page.is_blank() && window.notes().habits.vet(&page, api).ok() != Some(Worth::Telling);
        if is_mute || reply.status().as_u16() == 204 {
            return failed("the reply is empty, where JSON was expected".to_owned(), by_the_server);
        }
        if let Err(fault) = window.notes().habits.vet(&page, api) {
            return failed(fault.to_string(), by_the_server);
        }
        let signs = Signs::of(api, &Visit { ask: &ask, pointer: None, reply: &reply, largest: 0 }, &page);
        if page.count() > 0 && (signs.say_more() || signs.lead.is_some_and(|lead| lead.is_sure)) {
            return failed(
                "the reply has further pages, which `fetch` does not follow".to_owned(),
                Blame::Circumstances,
            );
        }
        self.has_served.store(true, Relaxed);
        let listing = Listing { at: link.listed_at, link: link.digest() };
        let mut handover = Handover::begin(&page, (api, &ask, link.listed_at), window.reading).behind(listing);
        for piece in page.items.pieces() {
            handover.all(&Vec::from_iter(&*piece), &|_| false, window.reading, &mut |_| {}).await?;
        }
        Ok(Fetched::Delivered)
    }
}
