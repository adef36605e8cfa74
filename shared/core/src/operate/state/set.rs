//! Moving cursors.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde_json::Value;

use super::{Desk, Reach};
use crate::config::{Config, Need, Settings, SourceConfig, split_key};
use crate::engine::{App, Position, is_in_the_future, shown};
use crate::model::time::{NO_TIME, parse_moment};
use crate::model::{Error, Mark};
use crate::operate::health::{is_owned, keys_of};
use crate::source::{BoxedFeed, Side};
use crate::storage::checkpoint::{Checkpoint, Shaping};

/// A cursor that was set.
#[derive(Clone, Debug)]
pub struct Moved {
    pub key: String,
    pub old: Option<String>,
    pub new: String,
    /// What will be sent again or passed over, as a sentence.
    pub effect: String,
}

/// A value that a feed has accepted.
struct Target {
    key: String,
    feed: BoxedFeed,
    /// As the feed stores it.
    cursor: String,
    mark: Mark,
    /// False for a token, which means something to one feed only.
    is_shared: bool,
    /// See [`Settings::shaping_of`]. `None` if the labels are out of reach.
    shaping: Option<String>,
}

impl App {
    /// Sets the cursors that a key, a glob or a source's name stands for, once each feed has accepted the value.
    pub async fn state_set(&self, config: &Config, pattern: &str, value: &str) -> Result<Vec<Moved>, Error> {
        let desk = Desk::to_act(self, config).await?;
        let mut known = desk.configured_keys();
        let has_cursor = |key: &str| !matches!(Side::of(key), Some(Side::Audit | Side::Repair));
        known.extend(desk.items.keys().filter(|key| is_owned(&desk.settings, key) && has_cursor(key)).cloned());
        // Until a wildcard has run, there is nothing to tell a new name from a mistyped one by.
        let is_new = |source: &SourceConfig| is_discovered(source, pattern) && keys_of(source, &desk.items).len() == 1;
        if desk.source_of(pattern).is_some_and(is_new) && !pattern.contains(['*', '?']) {
            known.insert(pattern.to_owned());
        }
        // A cursor in full says what its own feed has done, which holds for no other.
        let is_full = value.trim_start().starts_with('{');
        let keys = desk.select(pattern, &known, if is_full { Reach::OwnKey } else { Reach::EveryKey })?;
        let mut targets = desk.targets(config, &keys, value).await?;
        if targets.len() > 1 && (is_full || targets.iter().any(|it| !it.is_shared)) {
            let advice = "name one feed. Nothing was changed";
            return Err(Error::Usage(format!(
                "`{pattern}` stands for several feeds, but such a cursor is of one; {advice}"
            )));
        }
        // A listing that is moved first could find feeds whose own cursors are then not set.
        targets.sort_by_key(|target| desk.is_listing(&target.key));
        let mut moved = Vec::new();
        let way = |target: &Target| Some(target.mark.cmp(&mark_of(&target.feed, &desk.checkpoint(&target.key))?));
        let is_a_rewind = targets.iter().any(|target| way(target) == Some(Ordering::Less));
        for target in targets {
            if !is_a_rewind || way(&target) != Some(Ordering::Greater) {
                moved.push(desk.put_cursor(target, true).await?);
                continue;
            }
            let old = desk.checkpoint(&target.key).cursor.as_ref().map(shown);
            let effect = "It is further behind, and stays there. Only its own key moves it forward.".to_owned();
            moved.push(Moved { key: target.key, new: old.clone().unwrap_or_default(), old, effect });
        }
        moved.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(moved)
    }

    /// Gives a cursor to a feed that has none, even one that a wildcard has yet to find.
    pub async fn state_seed(&self, config: &Config, key: &str, value: &str) -> Result<(), Error> {
        let desk = Desk::to_act(self, config).await?;
        for target in desk.targets(config, &[key.to_owned()], value).await? {
            desk.put_cursor(target, false).await?;
        }
        Ok(())
    }

    /// Fails where [`App::state_seed`] would, and writes nothing. False if the key's source does not poll that feed.
    pub async fn state_can_seed(&self, config: &Config, key: &str, value: &str) -> Result<bool, Error> {
        let (desk, head) = (Desk::to_read(self, config).await?, split_key(key).0);
        let source = desk.settings.source(head).ok_or_else(|| config.no_such_source(head))?;
        if !is_discovered(source, key) && !keys_of(source, &desk.items).contains(&key.into()) {
            return Ok(false);
        }
        if desk.checkpoint(key).cursor.is_some() {
            return Err(has_checkpoint(key));
        }
        desk.accepted(desk.feed(key).ok_or_else(|| desk.unknown(key))?, key, value).map(|_| true)
    }
}

impl Desk<'_> {
    fn is_listing(&self, key: &str) -> bool {
        self.settings.source(key).is_some_and(|source| source.settings.has_wildcard())
    }

    async fn targets(&self, config: &Config, keys: &[String], value: &str) -> Result<Vec<Target>, Error> {
        let mut targets = Vec::new();
        for name in BTreeSet::from_iter(keys.iter().filter_map(|key| self.source_of(key)).map(|it| &*it.name)) {
            // The feed is only asked to read text, so it does without its secrets if they are out of reach.
            let resolved = self.app.resolve_at_leisure(config, &[Need::Source(name)]).await.ok();
            let settings = resolved.as_ref().unwrap_or(&self.settings);
            let Some(source) = settings.source(name) else { continue };
            let (source, shaping) =
                (self.app.source(settings, source, self.app.leisurely_http(), None)?, self.shaping(config, name).await);
            for key in keys.iter().filter(|key| self.source_of(key).is_some_and(|it| it.name == name)) {
                let feed = source.feed(split_key(key).1).ok_or_else(|| self.unknown(key))?;
                match self.accepted(feed, key, value) {
                    Ok(target) => targets.push(Target { shaping: shaping.clone(), ..target }),
                    // Its position may be of another kind than those of its feeds.
                    Err(_) if self.is_listing(key) && keys.iter().any(|it| it != key && split_key(it).0 == key) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(targets)
    }

    async fn shaping(&self, config: &Config, name: &str) -> Option<String> {
        let settings: Settings =
            self.app.resolve_at_leisure(config, &[Need::Labels(name), Need::LokiLabels]).await.ok()?;
        Some(settings.shaping_of(settings.source(name)?))
    }

    fn accepted(&self, feed: BoxedFeed, key: &str, value: &str) -> Result<Target, Error> {
        let now = self.app.runtime().now();
        let unusable =
            |why: String| Error::Usage(format!("`{value}` is no cursor for {key}: {why}. Nothing was changed"));
        let as_time =
            parse_moment(value, now).ok().and_then(|time| Position::decode(&feed, &time.to_string().into()).ok());
        let position = match as_time.filter(Position::is_timed) {
            Some(position) => position,
            None => Position::decode(&feed, &value.into()).map_err(|why| match why.contains(NO_TIME) {
                true => unusable(format!("{why}, a date, or how long ago, such as 2d")),
                false => unusable(why),
            })?,
        };
        let (cursor, mark) = (position.encode().map_err(|fault| unusable(fault.to_string()))?, position.mark());
        if is_in_the_future(mark, now) {
            return Err(unusable("it lies in the future".to_owned()));
        }
        // A word such as `earliest` is not stored.
        let is_shared = mark != Mark::Opaque || position.is_timed() || !cursor.contains(value.trim());
        Ok(Target { key: key.to_owned(), feed, cursor, mark, is_shared, shaping: None })
    }

    async fn put_cursor(&self, target: Target, may_replace: bool) -> Result<Moved, Error> {
        let (key, new) = (&*target.key, Value::from(&*target.cursor));
        let act = self.act(key, if may_replace { "set" } else { "import" });
        let before = self.edit(key, |checkpoint| {
            if !may_replace && checkpoint.cursor.is_some() {
                return Err(has_checkpoint(key));
            }
            let before = checkpoint.clone();
            checkpoint.note(
                act.clone().with_values(self.in_words(key, before.cursor.as_ref()), self.in_words(key, Some(&new))),
            );
            checkpoint.set_by_hand(target.cursor.clone());
            Ok(before)
        });
        let before = before.await?;
        self.list_feed(key).await?;
        let (old, effect) = (before.cursor.as_ref().map(shown), self.effect(&target, &before));
        Ok(Moved { key: target.key, old, new: target.cursor, effect })
    }

    /// Has a wildcard poll a feed that it has not found yet.
    pub(super) async fn list_feed(&self, key: &str) -> Result<(), Error> {
        if let (Some(source), (head, Some(name))) = (self.source_of(key), split_key(key))
            && is_discovered(source, key)
            && !keys_of(source, &self.items).iter().any(|listed| listed == key)
        {
            self.edit(head, |listing| Ok(listing.feeds.insert(name.to_owned()))).await?;
        }
        Ok(())
    }

    fn effect(&self, target: &Target, before: &Checkpoint) -> String {
        let Target { key, feed, mark, .. } = target;
        if self.is_listing(key) {
            return format!("This key only lists the feeds of `{key}`. One that it finds from now on starts there.");
        }
        let old = mark_of(feed, before);
        let mut effect = effect(old, *mark);
        if self.settings.loki.is_some() && old.is_some_and(|old| old > *mark || *mark == Mark::Opaque) {
            let holds = |it: &Shaping| it.since.is_none_or(|since| mark.time().is_some_and(|time| time >= since));
            effect +=
                match before.shaping.as_ref().filter(|it| Some(&it.digest) == target.shaping.as_ref() && holds(it)) {
                    Some(_) => " Loki hides exact repeats in log queries.",
                    None => {
                        " Labels, `slots` or transforms may have changed since then, and Loki then shows them twice."
                    }
                };
        }
        let is_unfinished = |old: String| [r#""open":"#, r#""waiting":"#].iter().any(|list| old.contains(list));
        if before.cursor.as_ref().map(shown).is_some_and(is_unfinished) {
            effect += " The files or logs that the old cursor lists as unfinished are passed over too, unless they lie \
                       after the new one.";
        }
        effect
    }
}

fn mark_of(feed: &BoxedFeed, checkpoint: &Checkpoint) -> Option<Mark> {
    Position::decode(feed, checkpoint.cursor.as_ref()?).ok().map(|position| position.mark())
}

fn is_discovered(source: &SourceConfig, key: &str) -> bool {
    matches!(split_key(key), (head, Some(name)) if head == source.name && source.settings.discovers(name))
}

fn has_checkpoint(key: &str) -> Error {
    Error::Usage(format!("{key} already has a checkpoint; `tidemark state delete {key}` removes it"))
}

fn effect(old: Option<Mark>, new: Mark) -> String {
    match (old, new) {
        (_, Mark::Opaque) => {
            "The feed goes on from this position. Tokens cannot be compared: what lies after it is sent, perhaps \
             again, and what lies before it is passed over."
                .to_owned()
        }
        (Some(old), new) if new < old => format!("Records from {new} to {old} will be sent again."),
        (Some(old), new) if new > old => format!("Records from {old} up to {new} will be passed over, and never sent."),
        (_, new) => format!(
            "Records from {new} on will be sent, perhaps again. Any before it that were not sent are passed over."
        ),
    }
}
