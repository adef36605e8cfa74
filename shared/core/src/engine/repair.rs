//! Records that an audit has found missing, on their way to just the destinations that lack them. With an archive they
//! go into a chain of their own, whose checkpoint has no cursor.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;

use super::archiving::{Archiving, Gathered};
use super::change::Flags;
use super::lease::{Lease, Stop};
use super::{App, Budget, Run};
use crate::config::{LOKI, Settings, SourceConfig, split_key};
use crate::destination::archive::{Archive, Lines};
use crate::destination::{Batch, Destination};
use crate::model::{Draft, Entry, Error, Fault, Identity, Metadata};
use crate::source::Side;
use crate::storage::quarantine::Origin;
use crate::storage::store::Store;

/// A poll that forwards what earlier repairs owe holds their lease only briefly.
const TRIES_FOR_THE_LEASE: u32 = 10;
const BETWEEN_TRIES: Duration = Duration::from_secs(2);

/// One missing record.
pub(crate) struct Parcel {
    pub entry: Entry,
    /// See [`Draft`].
    pub id: u128,
    pub text_of: Option<(Identity, Timestamp)>,
    pub for_archive: bool,
    pub for_loki: bool,
    /// For the destinations that cannot be read, if no poll has delivered it.
    pub for_others: bool,
}

/// Parcels that go out together.
pub(crate) struct Shipment<Tag> {
    pub parcels: Vec<Parcel>,
    pub tag: Tag,
}

impl Parcel {
    fn with_draft(&self, take: impl FnOnce(Draft<'_>)) {
        let (Self { entry, id, text_of, .. }, mut metadata) = (self, Metadata::default());
        entry.metadata.iter().for_each(|(name, value)| metadata.add(name, value));
        let (time, labels, line) = (entry.timestamp, &entry.labels.clone().into(), entry.line.as_bytes());
        take(Draft { id: *id, time, labels, line, metadata: &metadata, text_of: *text_of });
    }
}

impl App {
    /// Delivers shipments until there are no more. `was_sent` gets each tag, with how many parcels Loki did not take.
    pub(crate) async fn repair<Tag>(
        &self,
        (settings, source, key): (&Settings, &SourceConfig, &str),
        (store, archive): (&dyn Store, Option<&Archive>),
        budget: Budget,
        shipments: mpsc::Receiver<Shipment<Tag>>,
        was_sent: impl FnMut(Tag, u64),
    ) -> Result<Result<(), Fault>, Error> {
        let (quarantine, source) =
            (self.quarantine(settings).await, source.renamed(Side::Repair.name_for(&source.name)));
        let destinations = self.destinations(settings, archive.is_some(), budget.stop_delivering).await?;
        let run =
            Run { archive, may_pause: true, ..self.run_of(&source, store, &quarantine, destinations.each(), budget) };
        let repaired = Box::pin(run.repair(&source.key(split_key(key).1), shipments, was_sent)).await;
        run.with_grace_until(budget.stop_writing, destinations.finish()).await;
        repaired
    }
}

impl Run<'_> {
    async fn repair<Tag>(
        &self,
        key: &str,
        mut shipments: mpsc::Receiver<Shipment<Tag>>,
        mut was_sent: impl FnMut(Tag, u64),
    ) -> Result<Result<(), Fault>, Error> {
        let Some(mut lease) = self.wait_for_lease(key).await? else {
            return Ok(Err(Fault::Failed(format!("another run holds {key}; try again once it has ended"))));
        };
        lease.uncount_attempt();
        lease.recall_streams(true);
        let mut deliver_all = async |lease: &mut Lease<'_>, archiving: Option<&Archiving<'_>>| {
            let late = || Fault::OutOfTime("reading the missing records".to_owned());
            while let Some(Shipment { parcels, tag }) =
                self.while_delivering(shipments.recv()).await.ok_or_else(late)?
            {
                was_sent(tag, self.deliver_parcels(lease, archiving, &parcels).await?);
            }
            Ok(())
        };
        let work = async {
            lease.flag_what_was_set_aside().await?;
            let Some(archive) = self.archive else { return deliver_all(&mut lease, None).await };
            let archiving = &Archiving::open((self, archive), key, &mut lease, |_| true).await?;
            let work = async {
                match deliver_all(&mut lease, Some(archiving)).await {
                    ended @ (Ok(()) | Err(Stop::Fault(_))) => archiving.finish(&mut lease).await.and(ended),
                    stopped => stopped,
                }
            };
            archiving.forwarding_during(work).await
        };
        let (fault, worked) = match Box::pin(work).await {
            Err(Stop::Fault(fault)) => (Some(fault), Ok(())),
            other => (None, other),
        };
        let taken = || Fault::Failed(format!("an operator has changed {key} meanwhile"));
        Ok(match lease.let_go(worked).await? {
            Some(_) => fault.map_or(Ok(()), Err),
            None => Err(taken()),
        })
    }

    async fn wait_for_lease(&self, key: &str) -> Result<Option<Lease<'_>>, Error> {
        for _ in 0..TRIES_FOR_THE_LEASE {
            if let Ok(lease) = Lease::take(self, key, None).await? {
                return Ok(Some(lease));
            }
            if self.while_fetching(self.runtime.clock.sleep(BETWEEN_TRIES)).await.is_none() {
                break;
            }
        }
        Ok(None)
    }

    /// Gives how many were too old for Loki, or have gone to the quarantine.
    async fn deliver_parcels(
        &self,
        lease: &mut Lease<'_>,
        archiving: Option<&Archiving<'_>>,
        parcels: &[Parcel],
    ) -> Result<u64, Stop> {
        let key = lease.checkpoint.pk.clone();
        let (to_archive, direct): (Vec<_>, Vec<_>) =
            parcels.iter().partition(|it| it.for_archive && archiving.is_some());
        if let Some(archiving) = archiving.filter(|_| !to_archive.is_empty()) {
            let (mut lines, mut gathered) = (Lines::default(), Gathered::default());
            to_archive.iter().for_each(|parcel| parcel.with_draft(|draft| lines.add(draft)));
            let batches = self.destinations.iter().map(|it| self.batch_of(&to_archive, *it, &key).map(Some));
            gathered.add(lines, batches.collect::<Result<_, _>>()?)?;
            Box::pin(archiving.commit(lease, gathered, None)).await?;
        }
        // Loki last: once it has a record, no later look would send that to the others.
        let (mut destinations, mut refused) = (self.destinations.clone(), 0);
        destinations.sort_by_key(|it| it.name() == LOKI);
        for destination in destinations {
            refused = refused.max(Box::pin(self.send_parcels(lease, &direct, destination)).await?);
        }
        lease.checkpoint.count_delivered(parcels.len() as u64 - refused, self.runtime.now());
        lease.write().await.map(|()| refused)
    }

    /// Gives how many it has not taken.
    async fn send_parcels(
        &self,
        lease: &mut Lease<'_>,
        parcels: &[&Parcel],
        to: &dyn Destination,
    ) -> Result<u64, Stop> {
        let (key, late) = (lease.checkpoint.pk.clone(), || self.waiting_for_delivery());
        let receipt = self.while_delivering(self.batch_of(parcels, to, &key)?()).await;
        lease.note_active_streams();
        let receipt = receipt.ok_or_else(late)??;
        for group in receipt.refused {
            let mut flags = Flags::default();
            flags.note_quarantined(group.entries.len() as u64, &group.reason);
            // The flag first, since no later look meets a record that is in the quarantine.
            lease.raise(flags);
            lease.write().await?;
            let keep = self.keep_entries(Origin::new(&key, "in a repair"), to, group);
            self.while_delivering(Box::pin(keep)).await.ok_or_else(late)??;
        }
        let wanted = parcels.iter().filter(|parcel| is_for(parcel, to)).count() as u64;
        Ok(wanted.saturating_sub(receipt.delivered))
    }

    fn batch_of(&self, parcels: &[&Parcel], destination: &dyn Destination, key: &str) -> Result<Batch, Fault> {
        let (mut batcher, mut event_type) = (destination.batcher(key, self.runtime.now()), None);
        for parcel in parcels.iter().filter(|parcel| is_for(parcel, destination)) {
            let its = parcel.entry.labels.get("event_type");
            if std::mem::replace(&mut event_type, its) != its {
                batcher.expect_metadata(&self.source.shape(its.map_or("", String::as_str)).metadata_fields);
            }
            parcel.with_draft(|draft| batcher.add(draft));
        }
        batcher.take(self.runtime.now())
    }
}

fn is_for(parcel: &Parcel, destination: &dyn Destination) -> bool {
    if destination.name() == LOKI { parcel.for_loki } else { parcel.for_others }
}
