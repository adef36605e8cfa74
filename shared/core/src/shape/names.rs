//! A JSON record's identity, and whether it has been delivered before.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{OneWay, Original, Ranking, Redacted, Shaper, Standing, Twins};
use crate::decode::json::Record;
use crate::model::time::TimeExt;
use crate::model::{Changes, Cover, Identity, SharedKey, Taken};

/// What an identity is made of.
#[derive(Clone, Copy)]
struct Basis<'a> {
    record: &'a Record<'a>,
    cover: Cover<'a>,
    is_dropped: bool,
    /// Set if transforms may have made the record like others.
    original: Option<Original>,
}

/// How the ledger and Loki know a record.
struct Names {
    /// What its entry is stamped and sampled by.
    entry: Identity,
    /// What the record says.
    exact: u128,
    /// For a key that may be shared: the key alone, and that it was the first, or the nth, with that key.
    shared: Option<(u128, u128)>,
}

impl Basis<'_> {
    /// Counts the record in among its `twins`. `bare` is a buffer.
    fn names(self, twins: &mut Twins, bare: &mut Vec<u8>) -> Names {
        let Self { record, cover, is_dropped, original } = self;
        // A column that is added later comes as null in the old rows, which are still the same rows.
        let mut content = |is_dropped| {
            bare.clear();
            record.write_without_nulls(bare);
            Identity::of_content(bare, cover.position, is_dropped)
        };
        // Transforms may make it like another.
        let is_alone = cover.is_alone_on_page && original.is_none();
        let Some((key, version)) = cover.key else {
            let content = content(is_dropped);
            return Names::of(match is_alone {
                true => content.with_rank(cover.twins_before),
                false => twins.rank_keyless(content, original, cover.twins_before),
            });
        };
        let by_key = Identity::of_key(key, version);
        let (content, shared) = match cover.shared_key() {
            Some(SharedKey { listed_version, .. }) => {
                let listed = if listed_version == version { by_key } else { Identity::of_key(key, listed_version) };
                let shared = (listed.value(), twins.nth_on_page(by_key, !cover.is_only_compared && !is_alone).value());
                (by_key.with_content(record.fingerprint(), is_dropped), Some(shared))
            }
            None if cover.is_known_by_content() => (content(is_dropped), None),
            None => return Names::of(by_key),
        };
        let rank = twins.rank_keyed(content, original);
        if let Some(original) = original.filter(|_| !cover.is_only_compared) {
            twins.carry_keyed(content, rank, original);
        }
        Names { entry: by_key.with_rank(rank), exact: content.with_rank(rank).value(), shared }
    }
}

impl Names {
    fn of(identity: Identity) -> Self {
        Self { entry: identity, exact: identity.value(), shared: None }
    }
}

impl Shaper {
    /// Notes a record that the ledger lacks, and gives the identity that its entry is stamped and sampled by.
    pub(super) fn identity_if_new(&mut self, record: &Record<'_>, cover: Cover<'_>) -> Result<Identity, Taken> {
        let Ranking { twins, bare, .. } = &mut self.ranking;
        let names = Basis { record, cover, is_dropped: false, original: None }.names(twins, bare);
        self.admit(names, cover, false)
    }

    /// The same for the `result` and the `body` that transforms made of `record`. Nothing that they hid is hashed.
    pub(super) fn redacted_identity_if_new(
        &mut self,
        record: &Record<'_>,
        (result, body): (&Record<'_>, &str),
        redacted: &Redacted,
        cover: Cover<'_>,
    ) -> Result<Identity, Taken> {
        let (standing, is_dropped) =
            (Standing { position: cover.position, time: cover.time.as_millisecond() }, redacted.is_dropped);
        let salt = self.shape.salt().unwrap_or(&self.salts.of_marks);
        let safe = cover.key.and_then(|key| redacted.safe_key(result, key, standing, salt));
        let position = redacted.safe_position(standing, salt);
        self.ranking.has_hidden_a_key |= safe.is_some();

        // Also for a record that they left as it was, since another may have been made like it.
        let mut original = Original { fingerprint: record.fingerprint(), time: cover.time, one_way: None };
        let is_nameless = safe.as_ref().map_or(cover.key.is_none() && redacted.is_lossy(), |safe| safe.is_nameless);
        let is_in_the_future = cover.time.lies_in_the_future(self.now);
        let one_way = self.ranking.is_one_way.then_some(OneWay { is_nameless, is_in_the_future });
        let basis = Basis { record: result, cover, is_dropped, original: Some(original) };
        let former_record = redacted.former_json.as_deref().and_then(|json| Record::parse(json).ok());
        let former = match cover.is_known_by_content() {
            true => Basis { record, cover, is_dropped: false, original: None },
            false => Basis { record: former_record.as_ref().unwrap_or(result), ..basis },
        };
        let Ranking { twins, former_twins, bare, .. } = &mut self.ranking;
        let mut was_key_met = false;
        let Names { exact, shared, .. } = former.names(former_twins, bare);
        let is_renamed = cover.is_known_by_content() && original.fingerprint != result.fingerprint();
        if is_renamed
            || is_nameless && twins.straggles_behind(cover.time, one_way).is_some()
            || safe.is_some()
            || former_record.is_some()
            || position != cover.position
        {
            // An old ledger's records take no rank from those that came later.
            if self.known.has(exact) || shared.is_some_and(|(key, _)| self.known.is_listed_as(key, exact)) {
                return Err(Taken::Repeat);
            }
            was_key_met = safe.is_some() && shared.is_some_and(|(_, nth)| self.known.has(nth));
        }

        original.one_way = one_way;
        let key = safe.as_ref().map(|safe| (&*safe.key, &*safe.version)).or(cover.key);
        let names = match (key, cover.key) {
            (Some((key, version)), Some(own)) if safe.as_ref().is_some_and(|safe| safe.is_lost) => {
                let may_be_shared = cover.shared_key().is_some() || cover.is_known_by_content();
                let content = if may_be_shared { original.fingerprint } else { 0 };
                original.fingerprint = Identity::of_key(own.0, own.1).with_content(content, false).value() as u64;
                let content = xxh3_64_with_seed(body.as_bytes(), result.fingerprint() ^ position as u64);
                let content = Identity::of_key(key, version).with_content(content, is_dropped);
                if cover.is_only_compared {
                    return Err(Taken::new_if(!self.known.has_met(content.value())));
                }
                Names::of(twins.rank_nameless(content, original))
            }
            _ => {
                Basis { cover: Cover { key, position, ..cover }, original: Some(original), ..basis }.names(twins, bare)
            }
        };
        self.admit(names, cover, was_key_met)
    }

    /// With `was_key_met`, an old ledger has a record of this key.
    fn admit(&mut self, names: Names, cover: Cover<'_>, was_key_met: bool) -> Result<Identity, Taken> {
        let (Names { entry, exact, shared }, known) = (names, &mut self.known);
        if let Some(((listed, nth), SharedKey { changes, .. })) = shared.zip(cover.shared_key()) {
            if known.is_listed_as(listed, exact) {
                return Err(Taken::Repeat);
            }
            let has_changed = (was_key_met || known.has_met(nth)) && !known.has_met(exact);
            if cover.is_only_compared {
                return Err(if has_changed { Taken::Changed } else { Taken::new_if(!known.has_met(exact)) });
            }
            if has_changed && changes.is_none() {
                self.ranking.twins.take_back();
                self.ranking.former_twins.take_back();
                return Err(Taken::Changed);
            }
            known.admit(cover.position, nth);
            if has_changed && changes == Some(Changes::AreNoise) {
                return Err(Taken::Repeat);
            }
        }
        known.admit(cover.position, exact).then_some(entry).ok_or(Taken::Repeat)
    }
}
