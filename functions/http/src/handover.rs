//! Hands a page's items to the engine.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::config::{HttpConfig, MarkType};
use tidemark_core::decode::json::LISTED;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Changes, Envelope, Fault, Mark, SharedKey, Taken};
use tidemark_core::source::Records;
use xxhash_rust::xxh3::xxh3_64;

use crate::api::{Api, Ask};
use crate::decode::{Item, Items, Lookalikes, OwnTime, Text, key_of, restored};

/// The time of items that have none, on a page that has none: when the feed was last caught up. A resend
/// gives the same entries, which it would not with the present time. After a long outage that is too old for Loki.
pub(crate) fn stamp(stored: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let this_hour = Timestamp::from_second(now.as_second() / 3600 * 3600).unwrap_or(now);
    stored.filter(|stamp| *stamp <= now && now.elapsed_since(*stamp) < Duration::from_hours(48)).unwrap_or(this_hour)
}

/// Serves one page, piece after piece.
pub(crate) struct Handover<'a> {
    api: &'a Api,
    ask: &'a Ask,
    /// The time of an item that has none.
    borrowed: Timestamp,
    is_sorted: bool,
    lookalikes: Option<Lookalikes>,
    /// How many items the engine has counted twins among, and the order of the last.
    counted: (usize, Option<Mark>),
    /// With how many of its items have been handed over.
    listing: Option<(Listing, u64)>,
}

/// The listed item whose link led to a page.
#[derive(Clone, Copy)]
pub(crate) struct Listing {
    /// The position of all the page's items.
    pub at: Timestamp,
    /// A digest.
    pub link: u64,
}

/// What the engine is to do with an item.
#[derive(Clone, Copy)]
enum Errand {
    Deliver {
        /// What it means if its key has been delivered with another content.
        changes: Option<Changes>,
        is_alone: bool,
        /// With the item's place on the page.
        listing: Option<(Listing, u64)>,
    },
    Compare,
}

impl<'a> Handover<'a> {
    /// `page` is the reply to `ask`, and `stamp` the time of last resort.
    pub(crate) fn begin(
        page: &Items<'_>,
        (api, ask, stamp): (&'a Api, &'a Ask, Timestamp),
        records: &mut Records<'_>,
    ) -> Self {
        records.ranks().turn_page();
        Self {
            api,
            ask,
            borrowed: page.items.time.unwrap_or(stamp),
            is_sorted: page.items.is_sorted,
            lookalikes: Lookalikes::in_long(&page.items, &api.config.id_field),
            counted: (0, None),
            listing: None,
        }
    }

    pub(crate) fn behind(self, listing: Listing) -> Self {
        Self { listing: Some((listing, 0)), ..self }
    }

    /// Hands over items, and calls `was_new` with those that are. One that `is_restated` is no news, whatever has
    /// changed in it.
    pub(crate) async fn all(
        &mut self,
        mut items: &[&Item<'_>],
        is_restated: &(dyn Fn(&Item<'_>) -> bool + Sync),
        records: &mut Records<'_>,
        was_new: &mut (dyn FnMut(&Item<'_>) + Send),
    ) -> Result<(), Fault> {
        let api = self.api;
        let changes = |item: &Item<'_>| is_restated(item).then_some(Changes::AreNoise).or(api.changes.get().copied());
        // Twice at most.
        loop {
            items = &items[self.up_to_a_change(items, &changes, records, was_new).await?..];
            let Some(changed) = items.first() else { return Ok(()) };
            let meaning = meaning_of(changed, api, self.ask).await?;
            api.changes.get_or_init(|| meaning);
        }
    }

    /// The same, but only up to the first item that has changed in a way that `changes` gives no meaning to. Says how
    /// many were taken.
    pub(crate) async fn up_to_a_change(
        &mut self,
        items: &[&Item<'_>],
        changes: &(dyn Fn(&Item<'_>) -> Option<Changes> + Sync),
        records: &mut Records<'_>,
        was_new: &mut (dyn FnMut(&Item<'_>) + Send),
    ) -> Result<usize, Fault> {
        for (index, item) in items.iter().enumerate() {
            if self.is_sorted {
                self.bound_the_count(item, records);
            }
            let is_alone = self.lookalikes.as_ref().is_some_and(|these| !these.have(item, &self.api.config.id_field));
            let listing = self.listing;
            self.listing.iter_mut().for_each(|(_, count)| *count += 1);
            match hand_over(
                item,
                Errand::Deliver { changes: changes(item), is_alone, listing },
                (&self.api.config, self.borrowed),
                records,
            ) {
                Taken::New => was_new(item),
                Taken::Repeat => {}
                Taken::Changed => return Ok(index),
            }
            records.make_room().await?;
        }
        Ok(items.len())
    }

    /// In a sorted page, no item has a twin before the first of its mark. The count may start afresh there.
    fn bound_the_count(&mut self, item: &Item<'_>, records: &mut Records<'_>) {
        let (count, latest) = self.counted;
        let may_start_afresh = count >= LISTED && item.order() != latest;
        if may_start_afresh {
            records.ranks().turn_page();
        }
        self.counted = (if may_start_afresh { 1 } else { count + 1 }, item.order());
    }
}

/// What would become of an item that has a key and a mark, and shares them with no other.
pub(crate) fn compare(item: &Item<'_>, api: &Api, records: &mut Records<'_>) -> Taken {
    hand_over(item, Errand::Compare, (&api.config, records.now()), records)
}

/// For an item of a file, with the time to borrow if it has none.
pub(crate) fn hand_over_saved(item: &Item<'_>, of: (&HttpConfig, Timestamp), records: &mut Records<'_>) {
    hand_over(
        item,
        Errand::Deliver { changes: Some(Changes::AreRecords), is_alone: false, listing: None },
        of,
        records,
    );
}

fn hand_over(
    item: &Item<'_>,
    errand: Errand,
    (config, borrowed): (&HttpConfig, Timestamp),
    records: &mut Records<'_>,
) -> Taken {
    let listing = if let Errand::Deliver { listing, .. } = errand { listing } else { None };
    let reached_at = listing.map(|(listing, _)| Mark::Time(listing.at)).or(item.mark);
    let position = reached_at.map_or(Mark::NO_POSITION, Mark::position);
    let record = match &item.record {
        _ if item.is_repeat => return Taken::Repeat,
        Ok(record) if !item.has_stray_bytes => record,
        _ => return set_aside(item, position, records),
    };
    let should_have_time = !config.timestamp_field.is_empty() || config.watermark.r#type == MarkType::Timestamp;
    let (time, lacks_time) =
        (item.time().unwrap_or(borrowed), should_have_time && !matches!(item.time, OwnTime::Read(_)));
    let envelope = Envelope::timed(record, Some(time).filter(|_| !lacks_time), time).position(position);
    let envelope = envelope.reached_at(reached_at.filter(|mark| *mark != Mark::Opaque)).level(config.level_of(record));
    let (envelope, changes) = match errand {
        Errand::Deliver { changes, is_alone, .. } => (envelope.alone_on_page(is_alone), changes),
        Errand::Compare => (envelope.only_compared(), None),
    };
    let mut key = key_of(record, &config.id_field);
    // Links come in no order, so records that are alike cannot be counted across them. Its place tells it apart.
    if let Some((listing, place)) = listing
        && (key.is_none() || records.may_be_made_alike())
    {
        key = Some(format!("{:016x}-{place}", listing.link).into());
    }
    let Some(key) = key else {
        return records.hand_over(envelope.after_twins(item.twins_before));
    };
    // An item that comes back with another mark has changed. With no mark, its content tells.
    let by_content = || xxh3_64(item.raw.as_bytes()).to_string();
    let version = match item.mark {
        Some(Mark::Integer(number)) => number.to_string(),
        Some(Mark::Time(time)) => time.as_nanosecond().to_string(),
        _ => by_content(),
    };
    let listed_version = item.lacks_main_mark.then(by_content);
    let listed_version = listed_version.as_ref().unwrap_or(&version);
    records.hand_over(envelope.key(&key, &version).key_may_be_shared(SharedKey { listed_version, changes }))
}

fn set_aside(item: &Item<'_>, position: i64, records: &mut Records<'_>) -> Taken {
    let why = item.record.as_ref().err().map_or("its bytes are not in the reply's charset", String::as_str);
    let reason = format!("an item cannot be used: {why}");
    match item.record {
        Ok(_) => records.misfits().json(item.raw, restored, position, &reason),
        Err(_) if item.has_stray_bytes => records.misfits().bytes(&restored(item.raw), position, &reason),
        Err(_) => records.misfits().bytes(item.raw.as_bytes(), position, &reason),
    }
}

/// Asks for the page again. If the item has changed once more, it is only written differently each time.
async fn meaning_of(changed: &Item<'_>, api: &Api, ask: &Ask) -> Result<Changes, Fault> {
    let text = Text::of(&api.success(ask).await?);
    let page = Items::parse(&text, api)?;
    let name = changed.digest(api, Changes::AreNoise);
    let namesakes = || page.items.iter().filter(|item| item.digest(api, Changes::AreNoise) == name);
    let is_noise = namesakes().next().is_some() && !namesakes().any(|item| item.says_the_same_as(changed));
    Ok(if is_noise { Changes::AreNoise } else { Changes::AreRecords })
}
