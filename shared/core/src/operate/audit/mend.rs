//! What is done about the missing records of a look: choosing those that may be sent, fetching them, and sending them.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::auditor::{Auditor, Subject};
use super::look::Look;
use super::picker::{Outlet, Picked, Picker, send};
use super::reply::{Details, Late};
use super::rereading::{Audience, Ended};
use super::table::{Facts, Print, Row};
use crate::destination::archive::Record;
use crate::engine::{Budget, Parcel, Resender, Shipment};
use crate::model::audit::Note;
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Error, Fault, Mark};
use crate::source::PositionKind;
use crate::storage::audited::Audited;
use crate::storage::ledger::{BY_POSITION, Ledger, Recalled, Segment};

const LARGEST_SHIPMENT: usize = 2 << 20;
/// And so how long its lease outlives a kill.
const LONGEST_REPAIR: Duration = Duration::from_hours(1);

/// What a second read has brought.
struct Fetched {
    late: Option<Late>,
    /// See [`Picked`].
    late_entries: Vec<(usize, (i64, u128))>,
    outcome: Result<(), Fault>,
}

#[derive(Default)]
pub(super) struct Mended {
    pub late: Option<Late>,
    pub details: Details,
}

impl Auditor<'_> {
    /// Counts what it sends in `look`, and notes there why the rest is not sent.
    pub(super) async fn mend(
        &self,
        (subject, audited): (&Subject, &Audited),
        look: &mut Look,
        repairs: bool,
    ) -> Result<Mended, Error> {
        let ([first, .., last] | [first @ last]) = &look.table.rows[..] else { return Ok(Mended::default()) };
        let mut details = Details { missing_between: Some([first.time(), last.time()]), ..Details::default() };
        let is_blind = look.found.iter().any(|it| it.notes.contains_key(&Note::LokiFailed));
        let noted = self.noted_as_delivered(subject, look).await;
        let is_undelivered = noted.as_ref().is_some_and(Recalled::is_empty);
        let choices = look.table.rows.iter().map(|row| self.may_send(row, (look, is_undelivered), audited));
        let choices = Vec::from_iter(choices);
        let wanted = Vec::from_iter(choices.iter().map(|choice| repairs && !is_blind && choice.is_ok()));
        let (sends, mut sent) = (wanted.contains(&true), vec![None; wanted.len()]);

        let (mut late, mut has_failed) = (None, false);
        // A second read tells nothing new of records that an earlier look has found.
        if sends || !self.is_scheduled || look.table.rows.iter().any(|row| !row.has(Facts::MISSED_BEFORE)) {
            let (outlet, shipments) = mpsc::channel(1);
            let was_sent = |places: Vec<usize>, refused: u64| {
                (0..).zip(places).for_each(|(number, place)| sent[place] = Some(number >= refused));
            };
            let (feed, storage) =
                ((&self.settings, &self.source, &*subject.key), (&*self.desk.store, self.archive.as_ref()));
            let budget = match self.is_scheduled {
                true => self.budget,
                false => Budget::new(self.now(), self.now().plus(LONGEST_REPAIR)),
            };
            let deliver = sends.then(|| self.app.repair(feed, storage, budget, shipments, was_sent));
            let fetch = self.fetch((subject, look), (&wanted, noted), outlet, &mut details);
            let (fetched, delivered) =
                futures::join!(Box::pin(fetch), Box::pin(futures::future::OptionFuture::from(deliver)));
            let Fetched { late: found_late, late_entries, outcome: fetched } = fetched?;
            let entries = late_entries.into_iter().filter(|(place, _)| sent[*place].is_some()).map(|(_, it)| it);
            if let Err(error) = self.tell_sweeps((subject, look), entries.collect()).await {
                tracing::warn!(key = subject.key, "a sweep may send what was repaired again: {error}");
            }
            let delivered =
                delivered.map_or(Ok(()), |it| it.unwrap_or_else(|error| Err(Fault::Failed(error.to_string()))));
            (late, has_failed) = (found_late, delivered.is_err() || fetched.is_err());
            details.errors.extend(delivered.and(fetched).err().map(|fault| self.presentable(fault)));
        }

        let rows = || look.table.rows.iter().copied().zip(&sent);
        let remembered =
            self.remember((subject, &look.hours), rows().filter(|it| it.1.is_some()).map(|it| it.0), true).await;
        details.errors.extend(remembered.err().map(|fault| self.presentable(fault)));
        for (place, (row, sent)) in rows().enumerate() {
            let found = &mut look.found[usize::from(row.hour)];
            match (sent, choices[place]) {
                (Some(true), _) => found.counts.repaired += 1,
                (None, _) if wanted[place] && has_failed => found.note(Note::RepairFailed, 1),
                (_, Ok(())) if wanted[place] => found.note(Note::Unrepairable, 1),
                (_, Err(note)) => found.note(note, 1),
                _ => {}
            }
        }
        Ok(Mended { late, details })
    }

    /// Loki also lacks what was erased on purpose, so the schedule sends less than a person may.
    /// With `is_undelivered`, no poll has delivered anything of the span.
    fn may_send(&self, row: &Row, (look, is_undelivered): (&Look, bool), audited: &Audited) -> Result<(), Note> {
        let (max_age, place) =
            (self.settings.loki.as_ref().map(|it| it.max_age()), look.hours.place(row.hour, row.time()));
        let has_aged = row.is_in_archive() && max_age.is_some_and(|max_age| row.time() < self.now().minus(max_age));
        let is_damaged = look.found[usize::from(row.hour)].notes.contains_key(&Note::ArchiveDamaged);
        let is_late = is_undelivered || self.archive.is_some() && !row.is_in_archive() && !is_damaged;
        let is_erased = look.is_loki_empty && self.reader().is_some() && !row.has_reached_loki() && !is_late;
        let is_dismissed = row.has(Facts::MISSED_BEFORE) && audited.has_dismissed(&look.hours.span_of(row.hour));
        let refusals = [
            (Note::Ambiguous, row.has(Facts::AMBIGUOUS)),
            (Note::Unrepairable, has_aged || !row.has(Facts::AT_SOURCE | Facts::IN_ARCHIVE)),
            (Note::RepairedBefore, self.is_scheduled && row.has(Facts::REPAIRED_BEFORE)),
            (Note::OlderShaping, self.is_scheduled && look.past.is_reshaped(place)),
            (Note::LokiIsEmpty, self.is_scheduled && is_erased),
            (Note::Dismissed, self.is_scheduled && is_dismissed),
        ];
        refusals.into_iter().find(|(_, holds)| *holds).map_or(Ok(()), |(note, _)| Err(note))
    }

    /// From the source or, what that no longer gives, from the archive.
    async fn fetch(
        &self,
        (subject, look): (&Subject, &Look),
        (wanted, delivered): (&[bool], Option<Recalled>),
        outlet: Outlet,
        details: &mut Details,
    ) -> Result<Fetched, Error> {
        let (stop, table) = (&self.app.own_stop(), &look.table);
        let picker = Picker {
            table,
            wanted,
            outlet,
            delivered: delivered.as_ref(),
            may_be_late: !subject.declared.is_token() || self.archive.is_some(),
            picked: Mutex::new(Picked::expecting(table)),
            stop: Some(stop).filter(|_| !wanted.contains(&true)),
        };
        let mut fetched = Ok(());
        if picker.picked.lock().to_come > 0 {
            let audience = Audience { onlooker: &picker, destination: Some(&picker), stop };
            fetched = match self.reread((subject, &look.past), (&look.hours.0, look.landmark), audience).await?.ended {
                Ended::Failed(why) | Ended::Interrupted(Some(why)) => Err(Fault::Failed(why)),
                Ended::Interrupted(None) if picker.stop.is_none() => Err(Fault::Failed("time was up".to_owned())),
                _ => Ok(()),
            };
        }
        let Picker { picked, outlet, .. } = picker;
        let mut picked = picked.into_inner();
        let from_archive = self.fetch_archived((subject, look), wanted, &outlet, &mut picked).await;
        details.examples = picked.examples;
        let late = picked.late.filter(|_| !subject.declared.is_token()).map(|(records, first)| {
            let at_most = look.at.elapsed_since(look.hours.place(first.hour, first.time()));
            let sweep_after = show_duration(Duration::from_hours(at_most.as_secs() / 3600 + 1));
            let certain = self.archive.is_some() || delivered.is_some();
            Late { records, certain, at_most_seconds: at_most.as_secs(), sweep_after }
        });
        Ok(Fetched { late, late_entries: picked.late_entries, outcome: fetched.and(from_archive) })
    }

    /// The feed's own, if it reads records again by their positions.
    fn live_ledger(&self, subject: &Subject, look: &Look) -> Option<Ledger<'_>> {
        let is_swept = subject.declared.reread_timing().is_some_and(|it| !it.sweep_after.is_off());
        let is_by_position = matches!(subject.declared.position, PositionKind::Time(_) | PositionKind::Integer(_));
        let is_kept = is_by_position && (is_swept || subject.declared.gives_again);
        let generation = look.past.live.ledger.as_ref().filter(|_| is_kept)?;
        Some(Ledger::new(&*self.desk.bucket.blobs, &subject.key, generation, self.source.ledger_life()))
    }

    /// Or one that is still to come would send these again.
    async fn tell_sweeps(&self, (subject, look): (&Subject, &Look), entries: Vec<(i64, u128)>) -> Result<(), Error> {
        let Some(ledger) = self.live_ledger(subject, look) else { return Ok(()) };
        Ok(ledger.write(Segment { scope: BY_POSITION.to_owned(), entries }, self.now()).await?)
    }

    /// The ledger is the poller's own word, and only tells a late record from one that Loki has lost.
    async fn noted_as_delivered(&self, subject: &Subject, look: &Look) -> Option<Recalled> {
        let span = &look.hours.0;
        let is_kept = self.now().elapsed_since(span.start) < self.source.ledger_life();
        // A cursor that was set by hand has started another ledger.
        let is_whole = look.past.live.coverage.as_ref().is_some_and(|it| it.last_set < Some(span.start));
        let ledger = self.live_ledger(subject, look).filter(|_| is_kept && is_whole && self.archive.is_none())?;
        let positions = match subject.declared.position {
            PositionKind::Time(_) => span.start.as_millisecond()..span.end.as_millisecond(),
            _ => look.landmark.map_or(i64::MIN, Mark::position)..i64::MAX,
        };
        let listed = ledger.list(BY_POSITION, positions.start).await.ok()?;
        ledger.read(&listed, positions, self.now()).await.ok().filter(|(_, is_whole)| *is_whole).map(|(it, _)| it)
    }

    async fn fetch_archived(
        &self,
        (subject, look): (&Subject, &Look),
        wanted: &[bool],
        outlet: &Outlet,
        picked: &mut Picked,
    ) -> Result<(), Fault> {
        let is_archived_only = |row: &Row| row.has(Facts::IN_ARCHIVE) && !row.has(Facts::AT_SOURCE);
        let Some(archive) = self.archive.as_ref().filter(|_| look.table.rows.iter().any(is_archived_only)) else {
            return Ok(());
        };
        let mut resender = Resender::new(&self.source);
        for holding in look.holdings.iter().filter(|it| look.table.has_rows_within(it.listed.first, it.listed.last)) {
            let Ok(content) = archive.object(&holding.listed, holding.at, self.now()).await? else { continue };
            let unusable = |why: String| Fault::Failed(format!("{} cannot be sent: {why}", holding.listed.name));
            let mut object = resender.open(&subject.key, content, &holding.transforms, 0).map_err(unusable)?;
            loop {
                let mut places = Vec::new();
                let mut is_wanted = |record: &Record| {
                    let place = look.table.find(Print::of(record.timestamp, record.line.as_bytes()));
                    let place = place.filter(|place| is_archived_only(&look.table.rows[*place]));
                    let place = place.filter(|place| !std::mem::replace(&mut picked.has_come[*place], true));
                    places.extend(place.filter(|place| wanted[*place]));
                    place.is_some_and(|place| wanted[place] || !wanted.contains(&true))
                };
                let Some(chunk) = resender.next(&mut object, LARGEST_SHIPMENT, &mut is_wanted).map_err(unusable)?
                else {
                    break;
                };
                let entries = &chunk.reshaped.entries;
                entries.iter().for_each(|entry| picked.give_as_example(entry.timestamp, entry.line.as_bytes()));
                let parcel = |entry: &crate::model::Entry| Parcel {
                    entry: entry.clone(),
                    id: 0,
                    text_of: chunk.text_of(entry),
                    for_archive: false,
                    for_loki: true,
                    for_others: false,
                };
                send(outlet, Shipment { parcels: entries.iter().map(parcel).collect(), tag: places }).await?;
            }
        }
        Ok(())
    }
}
