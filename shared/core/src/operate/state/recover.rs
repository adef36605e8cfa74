//! Putting checkpoints back from the bucket and the archive.

use std::collections::BTreeSet;

use super::Desk;
use crate::config::{Config, Need};
use crate::destination::archive::{Archive, manifest_named};
use crate::engine::{Adoption, App, Loss, Position, WAS_LOST, estimate_in_words, estimated};
use crate::model::Error;
use crate::operate::health::{Remains, is_owned, source_named_in};
use crate::source::Side;
use crate::storage::bookmarks::{Bookmark, Bookmarks, SEED};
use crate::storage::checkpoint::{Checkpoint, Incident};

/// What became of a feed whose checkpoint had been lost.
#[derive(Clone, Debug)]
pub struct Recovered {
    pub key: String,
    /// What was done, or why nothing could be.
    pub outcome: Result<String, String>,
}

/// Where a feed had been.
pub(super) struct Found {
    pub checkpoint: Checkpoint,
    how: String,
}

impl App {
    /// For these sources, or all. Feeds that have lost nothing are left out.
    pub async fn state_recover(&self, config: &Config, sources: &[String]) -> Result<Vec<Recovered>, Error> {
        let desk = Desk::to_act(self, config).await?;
        let remains = Remains::in_bucket(&desk.bucket, &*desk.store).await?;
        let mut keys = desk.configured_keys();
        let archive = match config.has_archive() {
            true => Some(self.open_archive(config, Need::Archive).await?),
            false => None,
        };
        if let Some(archive) = &archive {
            let with_chains = archive.manifest_names().await?.into_iter().filter_map(|name| manifest_named(&name));
            keys.extend(
                with_chains.map(|(key, _)| key).filter(|key| is_owned(&desk.settings, key) && Side::of(key).is_none()),
            );
        }
        keys.extend(remains.iter().filter(|(_, left)| left.has_bookmark()).map(|(key, _)| key.clone()));
        let globs = Vec::from_iter(sources.iter().map(|source| wildmatch::WildMatch::new(source)));
        let is_meant = |glob: &wildmatch::WildMatch, key: &str| glob.matches(key) || glob.matches(source_named_in(key));
        if let Some((name, _)) =
            sources.iter().zip(&globs).find(|(_, glob)| !keys.iter().any(|key| is_meant(glob, key)))
        {
            return Err(config.no_such_source(name));
        }
        let mut all = Vec::new();
        for key in keys.into_iter().filter(|key| globs.is_empty() || globs.iter().any(|glob| is_meant(glob, key))) {
            let outcome = desk.recover(&key, &remains.get(&key).cloned().unwrap_or_default(), archive.as_ref()).await?;
            all.extend(outcome.map(|outcome| Recovered { key, outcome }));
        }
        Ok(all)
    }
}

impl Desk<'_> {
    async fn recover(
        &self,
        key: &str,
        left: &Remains,
        archive: Option<&Archive>,
    ) -> Result<Option<Result<String, String>>, Error> {
        let (own, act) = (self.checkpoint(key), self.act(key, "recover"));
        let mut found = self.find(&self.store.stored_key(key), &own, left).await?;
        if let Some(archive) = archive {
            found = self.further_by_the_chain(key, &own, found, archive).await?;
        }
        let Found { checkpoint: former, how } = match found {
            Some(Ok(found)) => found,
            Some(Err(why)) => return Ok(Some(Err(why))),
            None if own.cursor_reset.as_ref().is_some_and(tells_of_the_loss) => {
                self.edit(key, |checkpoint| {
                    checkpoint.cursor_reset.take_if(|it| tells_of_the_loss(it));
                    checkpoint.note(act.clone().with_values(Some("cursor_reset".to_owned()), None));
                    Ok(())
                })
                .await?;
                self.end_lives(key, left.lives_but(own.life())).await?;
                let cleared = "a run has put it back already, so its flag is cleared".to_owned();
                let raised = self.flag_uncounted(key, left).await?;
                return Ok(Some(Ok(raised.map_or(cleared.clone(), |raised| format!("{cleared}; {raised}")))));
            }
            None => {
                self.end_lives(key, left.lives_but(own.life())).await?;
                return Ok(self.flag_uncounted(key, left).await?.map(Ok));
            }
        };
        if let Some((ours, its)) = own.origin.as_ref().zip(former.origin.as_ref()).filter(|(ours, its)| ours != its) {
            return Ok(Some(Err(format!("it now reads {ours}, and its bookmark is of {its}"))));
        }
        if own.life() != former.life() {
            self.restart_later_feeds(&*self.store, self.items.keys(), (key, &former), "recover").await?;
        }
        let feed = self.feed(key);
        let new = self.edit(key, |checkpoint| {
            let old = self.in_words(key, checkpoint.cursor.as_ref());
            checkpoint.resume_from(former.clone(), Position::marks_of(feed.as_ref()));
            let new = self.in_words(key, checkpoint.cursor.as_ref());
            checkpoint.note(act.clone().with_values(old, new.clone()));
            if left.has_flagged_objects() {
                checkpoint.flag_objects(left.objects.len());
            }
            Ok(new)
        });
        let new = new.await?;
        self.list_feed(key).await?;
        // The seed's end also says that any ledger has been accounted for.
        let own_life = own.life().filter(|life| Some(*life) != former.life());
        let lives =
            left.lives_but(former.life()).into_iter().chain(own_life.into_iter().chain([SEED]).map(str::to_owned));
        self.end_lives(key, lives.collect()).await?;
        Ok(Some(Ok(new.map_or(how.clone(), |position| format!("{how}, at {position}")))))
    }

    /// The chain's last manifest is later than the bookmark, and may be all that is left.
    async fn further_by_the_chain(
        &self,
        key: &str,
        own: &Checkpoint,
        found: Option<Result<Found, String>>,
        archive: &Archive,
    ) -> Result<Option<Result<Found, String>>, Error> {
        let feed = self.feed(key);
        let adoption = Adoption { archive, bucket: &self.bucket, feed: feed.as_ref() };
        let from = match &found {
            Some(Ok(found)) => &found.checkpoint,
            None if !own.has_own_position() => own,
            _ => return Ok(found),
        };
        let mut checkpoint = Checkpoint { pk: key.to_owned(), ..from.clone() };
        let loss = adoption.catch_up(&mut checkpoint).await?.loss;
        if checkpoint.cursor == from.cursor || found.is_none() && !matches!(loss, Some(Loss::Resumed(_))) {
            return Ok(found);
        }
        Ok(Some(Ok(Found { checkpoint, how: "back to the last manifest of its chain in the archive".to_owned() })))
    }

    /// A run may have set records aside and been killed before its bookmark, and then the table was restored.
    async fn flag_uncounted(&self, key: &str, left: &Remains) -> Result<Option<String>, Error> {
        let (own, objects) = (self.checkpoint(key), left.objects.len());
        let counted = own.quarantined.saturating_add(own.pages_skipped.unwrap_or(0));
        let is_unflagged = own.life().is_some() && own.flagged_counts() == [0, 0] && left.has_flagged_objects();
        if !is_unflagged || objects as u64 <= counted && !self.has_later_object(&own, &left.objects).await? {
            return Ok(None);
        }
        let act = self.act(key, "recover").with_values(None, Some("quarantined".to_owned()));
        self.edit(key, |checkpoint| {
            checkpoint.flag_objects(objects);
            checkpoint.note(act.clone());
            Ok(Some("it has records in the quarantine that it had not counted, so their flag is raised".to_owned()))
        })
        .await
    }

    /// Whether one was set aside after the last run that `own` knows of.
    async fn has_later_object(&self, own: &Checkpoint, names: &[String]) -> Result<bool, Error> {
        let known_until = own.last_success.max(own.last_turn);
        for name in names {
            if self.bucket.get(name).await?.and_then(Result::ok).is_some_and(|object| Some(object.at) > known_until) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn end_lives(&self, key: &str, lives: Vec<String>) -> Result<(), Error> {
        for life in BTreeSet::from_iter(lives) {
            self.bookmarks(key).end(&life).await?;
        }
        Ok(())
    }

    /// What `own` should go back or on to. `key` is as it is stored. An error inside says why that cannot be read.
    pub(super) async fn find(
        &self,
        key: &str,
        own: &Checkpoint,
        left: &Remains,
    ) -> Result<Option<Result<Found, String>>, Error> {
        let (bookmarks, has_cursor) = (Bookmarks::new(&self.bucket, key), own.cursor.is_some());
        let others = left.lives.open().filter(|life| Some(*life) != own.life() && (*life != SEED || !has_cursor));
        let from_bookmark =
            |Bookmark { at, checkpoint }| Found { checkpoint, how: format!("back as it was at {at:.0}") };
        let began_afresh = |it: &Bookmark| own.life().is_some() && it.checkpoint.first_attempt > own.first_attempt;
        if let Some(bookmark) = bookmarks.earliest(others).await?.filter(|it| !it.as_ref().is_ok_and(began_afresh)) {
            return Ok(Some(bookmark.map(from_bookmark)));
        }
        // A table that was restored to an earlier time.
        if own.life().is_some_and(|life| !left.lives.has_ended(life))
            && let Some(bookmark) = bookmarks.later_than(own).await?
        {
            return Ok(Some(Ok(from_bookmark(bookmark))));
        }
        let estimate = estimated(&self.bucket, key, &left.lives, own).await?;
        Ok(estimate.map(|mut checkpoint| {
            let how = estimate_in_words(&checkpoint);
            checkpoint.gap = Some(Incident { at: self.app.runtime().now(), detail: how.clone() });
            Ok(Found { checkpoint, how })
        }))
    }
}

fn tells_of_the_loss(incident: &Incident) -> bool {
    incident.detail.starts_with(WAS_LOST)
}
