//! Adding to a chain. Only the holder of its checkpoint's lease does.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;

use super::forwarding::Held;
use super::gathered::{Gathered, Part};
use super::{Archiving, State};
use crate::destination::archive::{Break, Listed, Manifest, Resume, VERSION, manifest_name};
use crate::engine::lease::{Lease, Stop};
use crate::model::time::TimeExt;
use crate::model::{Fault, StorageError};
use crate::shape::without_digest;
use crate::source::Side;
use crate::storage::blobs::CALLS_AT_ONCE;
use crate::storage::chain::{Announcement, Chain, Chains};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::cipher::Cipher;

/// In one manifest. The checkpoint must hold their names, which may be long.
const MOST_OBJECTS: usize = 100;

/// What a new manifest is to say, beside its place in the chain.
pub(super) struct Content {
    pub at: Timestamp,
    pub objects: Vec<(Listed, Bytes)>,
    pub abandoned: Vec<String>,
    pub resume: Option<Resume>,
    /// With the number that the new chain starts at.
    pub after_break: Option<(u64, Break)>,
    /// See [`Gathered::parts`].
    pub parts: Vec<Option<Vec<Part>>>,
}

impl Content {
    pub(super) fn none(lease: &Lease<'_>) -> Self {
        let (objects, abandoned, after_break, parts) = Default::default();
        Self {
            at: lease.run.runtime.now(),
            resume: Resume::of(&lease.checkpoint),
            objects,
            abandoned,
            after_break,
            parts,
        }
    }
}

impl Archiving<'_> {
    /// Once this has succeeded, the cursor may move to `resume`.
    pub(in crate::engine) async fn commit(
        &self,
        lease: &mut Lease<'_>,
        Gathered { objects, parts }: Gathered,
        resume: Option<Resume>,
    ) -> Result<(), Stop> {
        self.wait_for_followers().await;
        let at = self.run.runtime.now();
        let mut objects = objects.finish(Side::source_in(&self.run.source.name), at)?;
        // The parts count lines by the objects of one manifest.
        let parts = if objects.len() > MOST_OBJECTS { Vec::new() } else { parts };
        while objects.len() > MOST_OBJECTS {
            let objects = objects.drain(..MOST_OBJECTS).collect();
            self.append(lease, Content { at, objects, ..Content::none(lease) }).await?;
        }
        self.append(lease, Content { at, objects, resume, parts, ..Content::none(lease) }).await
    }

    /// A destination that is only a little slower than the source is worth a short wait, which saves reading back.
    async fn wait_for_followers(&self) {
        let run = self.run;
        let is_about_to_be_sent = |state: &State, name: &str, held: &Held| {
            state
                .chains
                .get(self.key)
                .and_then(|it| it.positions.get(name))
                .is_some_and(|it| held.number <= it.through + 2)
        };
        let have_room = |state: &State| {
            let mut followers = state.followers.iter().zip(&run.destinations);
            !followers.any(|(it, to)| it.next.as_ref().is_some_and(|held| is_about_to_be_sent(state, to.name(), held)))
        };
        let limit = run.runtime.now().plus(run.budget.length / 8);
        run.while_fetching(run.with_grace_until(limit, self.wait_until(have_room))).await;
    }

    async fn store(&self, lease: &mut Lease<'_>, announced: Announcement, objects: Vec<Bytes>) -> Result<(), Stop> {
        self.change(|state| {
            state.chain(self.key).pending.push(announced.clone());
            state.news();
        });
        self.put_news_in(lease);
        lease.write().await?;
        let puts = futures::stream::iter(announced.names.into_iter().zip(objects))
            .map(|(name, content)| async move { self.archive.add_object(&name, content).await });
        Ok(self.in_time(puts.buffered(CALLS_AT_ONCE).try_collect()).await?)
    }

    pub(super) async fn append(&self, lease: &mut Lease<'_>, mut content: Content) -> Result<(), Stop> {
        let parts = std::mem::take(&mut content.parts);
        let objects = Vec::from_iter(content.objects.iter().map(|(_, bytes)| bytes.clone()));
        let transforms = if objects.is_empty() { BTreeSet::new() } else { self.notes_for_others() };
        // The positions that it gives must not be ahead of the flags that are stored before it.
        self.put_news_in(lease);
        let manifest = Manifest { transforms, ..self.manifest_of(&lease.checkpoint, content) };
        let (bytes, announcement) = self.in_time(manifest.sealed_by(self.archive.signer.as_ref())).await?;
        if !objects.is_empty() {
            self.store(lease, announcement, objects).await?;
        }
        let Some(sha256) = self.in_time(self.archive.append(&manifest, bytes.into())).await? else {
            let name = manifest_name(self.key, manifest.number);
            let advice = "the next run looks at it. If this goes on, two deployments may share `archive.url`";
            return Err(Fault::Failed(format!("another run has just written {name} in the archive; {advice}")).into());
        };
        self.change(|state| {
            let names = Vec::from_iter(manifest.names().cloned());
            state.chains.values_mut().for_each(|chain| chain.account_for(&names));
            state.chain(self.key).extend_by(&manifest, sha256, manifest.at);
            for (follower, parts) in state.followers.iter_mut().zip(parts).filter(|(it, _)| it.is_following) {
                follower.next = parts.map(|parts| Held::new(&manifest, parts));
            }
            state.news();
        });
        self.put_news_in(lease);
        Ok(())
    }

    /// See [`Chain::aliases`].
    fn notes_for_others(&self) -> BTreeSet<String> {
        let mut state = self.state.lock();
        let aliases = &mut state.chain(self.key).aliases;
        let for_others = |note: String| {
            let Some(start) = without_digest(&note) else { return note };
            let known = aliases.iter().find(|(_, it)| **it == note).map(|(alias, _)| alias.clone());
            let alias = known.unwrap_or_else(|| format!("{start} {}", self.run.runtime.unique_id()));
            aliases.insert(alias.clone(), note);
            alias
        };
        self.run.source.shape("").notes().into_iter().map(for_others).collect()
    }

    fn manifest_of(&self, checkpoint: &Checkpoint, content: Content) -> Manifest {
        let Content { at, objects, abandoned, resume, after_break, .. } = content;
        let objects = Vec::from_iter(objects.into_iter().map(|(listed, _)| listed));
        let resume = resume.map(|resume| resume.with_flags_of(checkpoint));
        let mut former: Chains = checkpoint.chains.iter().map(|(key, it)| (key.clone(), for_others(it))).collect();
        let head = former.remove(self.key).unwrap_or_default();
        let source = self.run.source;
        // A cursor may hold a value that the transforms hide, and the archive is for others to read.
        let (cursor, hidden) = if source.hides_values() { (None, resume) } else { (resume, None) };
        let encrypted =
            |resume| Cipher::new(self.run.quarantine.key()?)?.encrypt("", serde_json::to_vec(&resume).ok()?);
        Manifest {
            version: VERSION,
            key: self.key.to_owned(),
            number: after_break.as_ref().map_or(head.number + 1, |(number, _)| *number),
            at,
            previous: head.sha256.filter(|_| after_break.is_none()),
            records: objects.iter().map(|object| object.records).fold(head.records, u64::saturating_add),
            objects,
            abandoned,
            transforms: BTreeSet::new(),
            cursor,
            encrypted_cursor: hidden.and_then(encrypted).map(|(_, text)| text),
            positions: head.positions,
            former,
            after_break: after_break.map(|(_, after_break)| after_break),
            signed_by: self.archive.signer.as_ref().map(|signer| signer.id().to_owned()),
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, StorageError>>) -> Result<T, Fault> {
        let late = "the archive did not take the records before the run's end; check that it can be reached, or raise \
            the function's timeout or --budget";
        let answer = self.run.with_grace_until(self.run.budget.stop_remembering, Box::pin(call)).await;
        Ok(answer.ok_or_else(|| Fault::Failed(late.to_owned()))??)
    }
}

/// Without what only this checkpoint has a use for.
fn for_others(chain: &Chain) -> Chain {
    let mut chain = Chain { pending: Vec::new(), aliases: Default::default(), ..chain.clone() };
    chain.positions.values_mut().for_each(|reached| reached.trouble = None);
    chain
}
