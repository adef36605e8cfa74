//! Noting in a checkpoint what an audit must know of the feed's past.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Position;
use super::lease::Lease;
use crate::config::Digests;
use crate::model::Mark;
use crate::source::{BoxedFeed, Opened};
use crate::storage::checkpoint::Shaping;
use crate::storage::coverage::{ARCHIVE, Coverage};

/// A cursor that a person has set.
#[derive(Clone, Copy)]
pub(super) struct Edit {
    /// That of the one that it replaces.
    pub from: Option<Mark>,
}

impl Position {
    /// Where a poll reads from. A token may not say.
    fn place(&self) -> Option<Mark> {
        self.cursor.start_time().map(Mark::Time).or(Some(self.mark()).filter(|mark| *mark != Mark::Opaque))
    }
}

impl Lease<'_> {
    /// Before a poll from `position`.
    pub(super) fn note_coverage(&mut self, feed: &BoxedFeed, opened: &Opened, position: &Position, edit: Option<Edit>) {
        let (run, checkpoint, now) = (self.run, &mut self.checkpoint, self.run.runtime.now());
        let Some(shaping) = &run.shaping else { return };
        let Digests { form, selection, leaves_out } = run.source.digests(&opened.event_type, shaping);
        let has_read = checkpoint.last_success.is_some() || checkpoint.delivered != Some(0);
        let since = has_read.then_some(now);
        let place = position.place();
        let names = run.destinations.iter().map(|it| it.name()).chain(run.archive.map(|_| ARCHIVE));

        let coverage = checkpoint.coverage.get_or_insert_with(|| {
            since.iter().for_each(|now| checkpoint.pushed.note_unknown(checkpoint.last_turn.unwrap_or(*now)));
            let first_cursor = || Position::from(feed.0.start(checkpoint.first_attempt.unwrap_or(now)));
            // With nothing to say otherwise, an earlier release had today's Loki and took all that there was.
            Coverage {
                form: Shaping { digest: form.clone(), since },
                selection: Shaping { digest: selection.clone(), since: since.filter(|_| leaves_out) },
                destinations: run.destinations.iter().map(|it| (it.name().to_owned(), None)).collect(),
                event_type: opened.event_type.clone(),
                former_event_types: Default::default(),
                start: if has_read { first_cursor().place() } else { place },
                passed_over: Vec::new(),
                rewound_from: None,
                last_set: since,
                noted_from: since,
            }
        });
        for (noted, digest) in [(&mut coverage.form, form), (&mut coverage.selection, selection)] {
            if noted.digest != digest {
                *noted = Shaping { digest, since };
            }
        }
        let added = |name: &str| coverage.destinations.get(name).copied().unwrap_or(since);
        coverage.destinations = BTreeMap::from_iter(names.map(|name| (name.to_owned(), added(name))));
        let former = std::mem::replace(&mut coverage.event_type, opened.event_type.clone());
        coverage.former_event_types.extend(Some(former).filter(|former| *former != opened.event_type));

        coverage.last_set = coverage.last_set.max(edit.and(since));
        if let Some((Edit { from }, to)) = edit.zip(place) {
            let drained: Option<Timestamp> = checkpoint.last_caught_up.max(checkpoint.last_held);
            let from =
                from.filter(|from| *from != Mark::Opaque).or(drained.filter(|_| to.time().is_some()).map(Mark::Time));
            match from {
                None if !has_read => coverage.start = Some(to),
                from => coverage.note_move(from, to),
            }
        }
    }
}
